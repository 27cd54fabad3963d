"""Starting and following runs for a client that may go away at any moment."""

from __future__ import annotations

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.protocols import Prompt
from foreplan.errors import ForeplanError
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.project import approvals, documents, naming
from foreplan.project.parts import Parts
from foreplan.views import story
from foreplan.views.wording import as_text, shortened

POLL = 0.1
MOST_STEPS, LONGEST_VALUE = 100, 2000  # what is returned has to fit in an agent's context
# A client may end its server's process group, or all of its descendants. The run is in neither.
_DETACHED = "import os, runpy; os.fork() or runpy.run_module('foreplan', run_name='__main__')"
_URGENCY = {"in_doubt": 0, "failed": 0, "waiting": 0, "running": 1, "pending": 2}


async def start(parts: Parts, file: Path, inputs: Mapping[str, Json]) -> dict[str, Json]:
    """The run is `foreplan run`, which checks the approval itself and has no terminal to ask on."""
    document = documents.load(parts, file)
    bound, journal = bind(document.plan, inputs), parts.journal
    family = naming.family(document, bound)
    latest = next(map(parts.find, reversed(journal.runs(family=family))), None)
    if latest is None:
        documents.require_valid(parts, document)
        if objection := approvals.objection(parts, document):
            path = parts.relative(file)
            todo = _todo(Prompt(kind="plan", run=path, id="", text=objection, digest=document.digest))
            return {"run": None, "state": "waiting", "reason": objection, "for_the_person": [todo]}
    elif latest.stop is None and parts.live(latest.id):
        return await follow(parts, latest.id, 0)
    known = {latest.id: latest.length} if latest else {}
    parsed = {given.name for given in document.plan.inputs if given.type == "json"}
    words = [
        f"--input={name}={value if isinstance(value, str) and name not in parsed else json.dumps(value)}"
        for name, value in bound.items()
        if name in inputs
    ]
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _DETACHED, "run", str(file), "--json", *words],
        cwd=parts.root,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        os.set_blocking(process.stdout.fileno(), False)
        printed = b""  # its result, if it ends without starting an engine
        while (more := process.stdout.read()) != b"":
            printed += more or b""
            for id in journal.runs(family=family)[-1:]:
                if any(isinstance(event, ev.EngineStarted) for event in journal.events(id, known.get(id, 0))):
                    return await follow(parts, id, 0)
            await asyncio.sleep(POLL)
    said = json.loads(printed or "{}")
    if said.get("run") not in journal.runs(family=family):
        raise ForeplanError(said.get("error") or said.get("reason") or "the run's process ended unexpectedly")
    return await follow(parts, said["run"], 0)


async def follow(parts: Parts, id: str, wait: float) -> dict[str, Json]:
    """Waits until the run stops, or something new awaits a person."""
    run, deadline = parts.find(id), time.monotonic() + wait
    asked = views.prompts(run)
    while run.stop is None and parts.live(id) and time.monotonic() < deadline:
        await asyncio.sleep(POLL)
        if parts.journal.catch_up(run) and any(prompt not in asked for prompt in views.prompts(run)):
            break
    result = parts.result(run)
    whole = {name: value for name, value in result.to_dict().items() if name != "prompts"}
    steps = sorted(whole["steps"], key=lambda step: _URGENCY.get(step["state"], 3))
    return whole | {
        "output": _short(result.output),
        "counts": Counter(step["state"] for step in steps),
        "steps": [
            step | {key: _short(step[key]) for key in ("output", "reason")} for step in steps[:MOST_STEPS]
        ],
        "for_the_person": [_todo(prompt) for prompt in result.prompts[:MOST_STEPS]],
    }


def _short(value: Json) -> Json:
    text = as_text(value)
    return shortened(text, LONGEST_VALUE) if len(text) > LONGEST_VALUE else value


def _todo(prompt: Prompt) -> dict[str, Json]:
    commands = story.remedies(prompt)
    return {"kind": prompt.kind, "what": prompt.text, "args": _short(prompt.args), "commands": commands}
