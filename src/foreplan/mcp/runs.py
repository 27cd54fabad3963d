"""Starting and following runs for a client that may go away at any moment."""

from __future__ import annotations

import asyncio
import os
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from foreplan import Project, Prompt
from foreplan.plan.model import Json
from foreplan.plan.secrets import shown
from foreplan.views import story
from foreplan.views.wording import as_text, shortened

POLL = 0.1
MOST_STEPS, LONGEST_VALUE = 100, 2000  # what is returned has to fit in an agent's context
_URGENCY = {"in_doubt": 0, "failed": 0, "waiting": 0, "running": 1, "pending": 2}


async def start(project: Project, file: Path, inputs: Mapping[str, Json]) -> dict[str, Json]:
    """The run gets a process of its own, which checks the approval itself and has nobody to ask."""
    launched = await project.launch(file, inputs, detach=True)
    result = launched.result
    if launched.begun:
        return await follow(project, launched.run, 0) | {"joined": result.joined}
    path = os.path.relpath(file.resolve(), project.folder)
    todo = _todo(Prompt(kind="plan", run=path, id="", text=result.reason, digest=result.digest))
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
    return whole | {
        "output": _short(whole["output"]),
        "counts": Counter(step["state"] for step in steps),
        "steps": [
            step | {key: _short(step[key]) for key in ("output", "reason")} for step in steps[:MOST_STEPS]
        ],
        "for_the_person": [shown(_todo(prompt)) for prompt in result.prompts[:MOST_STEPS]],
    }


def _short(value: Json) -> Json:
    text = as_text(value)
    return shortened(text, LONGEST_VALUE) if len(text) > LONGEST_VALUE else value


def _todo(prompt: Prompt) -> dict[str, Json]:
    commands = story.remedies(prompt)
    return {"kind": prompt.kind, "what": prompt.text, "args": _short(prompt.args), "commands": commands}
