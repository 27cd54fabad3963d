"""Agent steps: hand over the brief, and read the reply."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from foreplan.agents.protocol import Agent, ReadTool, Task, find_json
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Outcome
from foreplan.executors import brief, review
from foreplan.plan.model import Json, Role
from foreplan.plan.values import REDACTED, checked, dumps, loads
from foreplan.tools import threads
from foreplan.tools.text import output_of
from foreplan.tools.toolbox import Toolbox

_WAY_OUT = {"type": "string", "description": "Only if you are blocked: the reason. Otherwise leave it out."}
_BLOCKED = r"[#*`> ]*BLOCKED[*`]*(?::[*`]*|\s*\Z)(.*)"


async def run_agent(agent: Agent, role: Role, attempt: Attempt, toolbox: Toolbox, config: Config) -> Outcome:
    schema = review.SCHEMA if role == "reviewer" else attempt.step.returns
    asked = _with_way_out(schema)
    lent = await asyncio.wrap_future(threads.submit(toolbox.lendable))
    if attempt.trace.redact(given := dumps(attempt.args)) != given:
        attempt.trace.note(f"its arguments hold a secret, so the agent is given {REDACTED} in its place")
    task = Task(
        role=role,
        instructions=brief.instructions(attempt.plan),
        prompt=brief.prompt(attempt, role, config.workspace.check),
        place=replace(attempt.place, env={**attempt.place.env, **brief.withheld(attempt)}),
        trace=attempt.trace,
        writes=attempt.step.writes,
        schema=asked,
        tools=[ReadTool(spec, partial(toolbox.read, spec.name, place=attempt.place)) for spec in lent],
    )
    reply = (await agent.work(task)).strip()
    output = _output(reply, schema)
    reason = _blocked(reply, output, schema)
    if asked is not schema and isinstance(output, dict) and isinstance(output.get("blocked", 0), str | None):
        reason = output.pop("blocked") or reason
    if reason is not None:
        return Outcome("blocked", reason=reason.strip() or "the agent is blocked, and gave no reason")
    return _review(output, reply) if role == "reviewer" else Outcome("ok", output)


def _with_way_out(schema: dict[str, Json] | None) -> dict[str, Json] | None:
    """A server may hold its model to the schema, which must then leave room to say "blocked".

    It is a further property, since providers refuse a choice of shapes at the top.
    """
    properties = schema.get("properties") if schema else None
    if not (schema and properties) or "blocked" in properties:
        return schema
    return schema | {"properties": {"blocked": _WAY_OUT, **properties}}


def _output(reply: str, schema: dict[str, Json] | None) -> Json:
    """The reply as data. If it is not what `returns` asks for, verification will say so."""
    if schema is None:
        fenced = re.fullmatch(r"```(?:json)?\s*\n(.*)\n```", reply, re.S)
        return output if fenced and not isinstance(output := output_of(fenced[1]), str) else output_of(reply)
    with suppress(ValueError):
        value = checked(loads(reply))
        return reply if schema.get("type") == "string" and not isinstance(value, str) else value
    if schema.get("type") != "string":
        with suppress(ValueError):
            return checked(find_json(reply))
    return reply


def _blocked(reply: str, output: Json, schema: dict[str, Json] | None) -> str | None:
    """The reason, if the reply opens or closes with the word. A mere mention of it is no signal."""
    closing = (reply.rpartition("\n\n")[2], reply.rpartition("\n")[2])
    for said in (re.match(_BLOCKED, reply, re.S | re.I), *(re.match(_BLOCKED, end, re.S) for end in closing)):
        if said:
            return said[1]
    if isinstance(output, dict) and "blocked" not in (schema or {}).get("properties", {}):
        reason = output.get("blocked")
        return reason if len(output) == 1 and isinstance(reason, str) else None
    return None


def _review(output: Json, reply: str) -> Outcome:
    """A review that finds faults has done its job; only one with no verdict has failed."""
    if verdict := review.verdict_of(output):
        return Outcome("ok", asdict(verdict))
    wanted = '{"ok": true or false, "findings": [...]}, with a finding for each fault'
    return Outcome("rejected", reason=f"the review must be the JSON {wanted}, but it was:\n{reply[-2000:]}")
