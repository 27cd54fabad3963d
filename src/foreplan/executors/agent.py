"""Agent steps: hand over the brief, and turn the reply into an outcome."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, replace
from functools import partial

from foreplan.agents.protocol import Agent, ReadTool, Task
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import Failed
from foreplan.executors import brief, diffs, replies, review
from foreplan.plan.model import Role
from foreplan.plan.values import REDACTED, dumps
from foreplan.plan.words import paragraphs
from foreplan.tools.toolbox import Toolbox


async def run_agent(agent: Agent, role: Role, attempt: Attempt, toolbox: Toolbox, config: Config) -> Outcome:
    lent = await asyncio.to_thread(toolbox.lendable)
    if attempt.trace.redact(given := dumps(attempt.args)) != given:
        attempt.trace.note(f"its arguments hold a secret, so the agent is given {REDACTED} in its place")
    keys = list(replies.KEYS) if role == "executor" else ["blocked", "question"]
    task = Task(
        role=role,
        instructions=brief.instructions(attempt.plan, attempt.briefing.parents),
        prompt=brief.prompt(attempt, role, config.workspace.check),
        place=replace(attempt.place, env={**attempt.place.env, **brief.withheld(attempt)}),
        trace=attempt.trace,
        writes=attempt.step.writes,
        schema=replies.with_keys(review.SCHEMA if role == "reviewer" else attempt.step.returns, keys),
        tools=[ReadTool(spec, partial(toolbox.read, spec.name, place=attempt.place)) for spec in lent],
    )
    if role == "reviewer":
        return await _review(agent, task, attempt, keys)
    text = (await agent.work(replace(task, conversation=attempt.briefing.conversation))).strip()
    reply = replies.read(text, attempt.step.returns, keys, admissions=role == "executor")
    return _unfinished(reply, attempt) or Outcome("ok", reply.output, caveat=reply.caveat)


def _unfinished(reply: replies.Reply, attempt: Attempt) -> Outcome | None:
    """The outcome if the agent is blocked, or wants something of a person."""
    writes = attempt.step.writes
    if reply.blocked is not None:
        return Outcome("blocked", reason=reply.blocked or "the agent is blocked, and gave no reason")
    if reply.question:
        return Outcome("asked", reply.output, reply.question)
    if reply.scope and not writes:
        return Outcome("blocked", reason=f"the step is read-only, and needs to change files: {reply.scope}")
    if reply.scope:
        denied = replies.named_files(reply.scope, attempt.place.folder, writes)
        return Outcome("scope", reply.output, reply.scope, denied=denied, caveat=reply.caveat)
    return None


async def _review(agent: Agent, task: Task, attempt: Attempt, keys: list[str]) -> Outcome:
    """A review that finds faults has done its job; only one with no verdict has failed."""
    verdicts = []
    try:
        parts = diffs.parts(attempt.trace.redact(attempt.briefing.diff))
    except diffs.TooLarge as error:
        raise Failed(str(error)) from None
    for part in parts:
        text = (await agent.work(replace(task, prompt=paragraphs(task.prompt, part)))).strip()
        reply = replies.read(text, review.SCHEMA, keys, admissions=False)
        if unfinished := _unfinished(reply, attempt):
            return unfinished
        if (verdict := review.verdict_of(reply.output)) is None:
            wanted = '{"ok": true or false, "findings": [...]}, with a finding for each fault'
            reason = f"the review must be the JSON {wanted}, but it was:\n{text[-2000:]}"
            return Outcome("rejected", reason=reason)
        verdicts.append(verdict)
    return Outcome("ok", asdict(review.combined(verdicts)))
