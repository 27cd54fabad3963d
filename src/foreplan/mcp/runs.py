"""Starting and following runs for a client that may go away at any moment."""

from __future__ import annotations

import asyncio
import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import asdict

from foreplan import Project, Prompt, Remedy, RunResult
from foreplan.plan.approvers import Restriction
from foreplan.plan.model import Json
from foreplan.plan.secrets import shown
from foreplan.views.remedies import approval, by_problem, pasted
from foreplan.views.run import OpenWait
from foreplan.views.wording import as_text, command, shortened

POLL = 0.1
MOST_STEPS, LONGEST_VALUE = 100, 2000  # what is returned has to fit in an agent's context
_AT_WORK = ("id", "what", "doing", "latest", "attempt", "since")
_URGENCY = {"in_doubt": 0, "failed": 0, "waiting": 0, "running": 1, "pending": 2}


async def start(
    project: Project, file: Path, inputs: Mapping[str, Json], env: str | None, agent: str
) -> dict[str, Json]:
    """The run gets a process of its own, which checks the approval itself and has nobody to ask."""
    launched = await project.launch(file, inputs, env=env, agent=agent, detach=True)
    result = launched.result
    if launched.begun:
        return await follow(project, launched.run, 0) | {"joined": result.joined}
    path = os.path.relpath(file.resolve(), project.folder)
    prompt = replace(result.prompts[0], run=path)
    todo = shown(_todo(approval(prompt), prompt))
    return {"run": None, "state": "waiting", "reason": result.reason, "for_the_person": [todo]}


async def follow(project: Project, id: str, wait: float) -> dict[str, Json]:
    """Waits until the run stops, or something new awaits a person."""
    run, deadline = project.watch(id), time.monotonic() + wait
    asked = run.prompts()
    while run.live and time.monotonic() < deadline:
        await asyncio.sleep(POLL)
        if run.refresh() and any(prompt not in asked for prompt in run.prompts()):
            break
    result = run.status()
    whole: dict[str, Json] = shown({name: it for name, it in result.to_dict().items() if name != "prompts"})
    steps = sorted(whole["steps"], key=lambda step: _URGENCY.get(step["state"], 3))
    prompts: dict[tuple[str, str], Prompt] = {(prompt.kind, prompt.id): prompt for prompt in result.prompts}
    problems = [(it, prompts.get(key)) for key, it in by_problem(result.remedies).items() if key[0] != "run"]
    return whole | {
        "remedies": whole["remedies"][:MOST_STEPS],
        "output": _short(whole["output"]),
        "counts": Counter(step["state"] for step in steps),
        "steps": [
            step | {key: _short(step[key]) for key in ("output", "reason")} for step in steps[:MOST_STEPS]
        ],
        "at_work": [{name: getattr(it, name) for name in _AT_WORK} for it in run.at_work()[:MOST_STEPS]],
        "merge_queue": to_builtins(run.merge_queue()[:MOST_STEPS]),
        "waits": [_wait(id, it) for it in run.waits()[:MOST_STEPS]],
        "for_the_person": [shown(_todo(*problem)) for problem in problems[:MOST_STEPS]] + _shipping(result),
    }


def _wait(run: str, wait: OpenWait) -> dict[str, Json]:
    return asdict(wait) | {"the_person_may_send": wait.signal and command("signal", run, wait.signal)}


def _shipping(result: RunResult) -> list[dict[str, Json]]:
    if result.state != "done" or result.branch is None:
        return []
    what = f"The work is on the branch {result.branch}"
    return [{"kind": "ship", "what": what, "args": None, "commands": [command("ship", result.run)]}]


def receipts(project: Project, id: str) -> dict[str, Json]:
    found = project.receipts(id)
    rows = [shown(vars(it)) for it in found[-MOST_STEPS:]]
    return {
        "receipts": [row | {key: _short(row[key]) for key in ("args", "output")} for row in rows],
        "earlier": len(found) - len(rows),
    }


def _short(value: Json) -> Json:
    text = as_text(value)
    return shortened(text, LONGEST_VALUE) if len(text) > LONGEST_VALUE else value


def _todo(remedies: list[Remedy], prompt: Prompt | None) -> dict[str, Json]:
    allowed = prompt and Restriction(prompt.approvers, prompt.barred)
    return ({"for": allowed.who} if allowed else {}) | {
        "kind": remedies[0].about,
        "what": prompt.text if prompt else remedies[0].problem,
        "args": _short(prompt.args) if prompt else None,
        "commands": list(map(pasted, remedies)),
    }
