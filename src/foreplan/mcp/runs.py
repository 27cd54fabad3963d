"""Starting and following runs for a client that may go away at any moment."""

from __future__ import annotations

import asyncio
import json
import shlex
import subprocess
import sys
import tempfile
import threading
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
from foreplan.project import approvals, documents, runs
from foreplan.project.parts import Parts

POLL = 0.1
MOST_STEPS, LONGEST_VALUE = 100, 2000  # what is returned has to fit in an agent's context
_URGENCY = {"in_doubt": 0, "failed": 0, "waiting": 0, "running": 1, "pending": 2}


async def start(parts: Parts, file: Path, inputs: Mapping[str, Json], again: bool) -> dict[str, Json]:
    """The run gets a process and a session of its own, so that the server's end cuts off no step.

    That process is `foreplan run`, which checks the approval itself and has no terminal to ask on.
    """
    document = documents.load(parts, file)
    bound, journal = bind(document.plan, inputs), parts.journal
    family = runs.name(document, bound)
    known = {id: parts.find(id).length for id in journal.runs(family=family)[-1:]}
    if again or not known:
        documents.require_valid(parts, document)
        if objection := approvals.objection(parts, document):
            step = f"foreplan show {(path := shlex.quote(parts.relative(file)))} && foreplan approve {path}"
            todo = [{"what": objection, "command": step}]
            return {"run": None, "state": "waiting", "reason": objection, "for_the_person": todo}
    elif parts.live(id := next(iter(known))):
        return await follow(parts, id, 0)
    parsed = {given.name for given in document.plan.inputs if given.type == "json"}
    words = [
        f"--input={name}={value if isinstance(value, str) and name not in parsed else json.dumps(value)}"
        for name, value in bound.items()
        if name in inputs
    ]
    with tempfile.TemporaryFile() as result:
        process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "foreplan",
                "run",
                str(file),
                "--json",
                *words,
                *["--again"] * again,
            ],
            cwd=parts.root,
            stdin=subprocess.DEVNULL,
            stdout=result,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
        while process.returncode is None:
            for id in journal.runs(family=family)[-1:]:
                if any(isinstance(event, ev.EngineStarted) for event in journal.events(id, known.get(id, 0))):
                    return await follow(parts, id, 0)
            await asyncio.sleep(POLL)
        result.seek(0)
        said = json.loads(result.read() or "{}")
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
    steps = sorted(result.to_dict()["steps"], key=lambda step: _URGENCY.get(step["state"], 3))
    whole = {name: value for name, value in result.to_dict().items() if name != "prompts"}
    return whole | {
        "output": _short(result.output),
        "counts": Counter(step["state"] for step in steps),
        "steps": [
            step | {key: _short(step[key]) for key in ("output", "reason")} for step in steps[:MOST_STEPS]
        ],
        "for_the_person": [_todo(prompt) for prompt in result.prompts[:MOST_STEPS]],
    }


def _short(value: Json) -> Json:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    more = len(text) - LONGEST_VALUE
    return f"{text[:LONGEST_VALUE]}… ({more:,} more characters)" if more > 0 else value


def _todo(prompt: Prompt) -> dict[str, Json]:
    run, id = shlex.quote(prompt.run), shlex.quote(prompt.id)
    target = shlex.quote(f"{prompt.run}/{prompt.id}".rstrip("/"))
    command = {
        "confirm": f"foreplan answer {run} {id} (--yes | --no)",
        "ask": f"foreplan answer {run} {id} (--yes | --no | --text ANSWER)",
        "question": f"foreplan answer {run} {id} (--yes | --no | --text ANSWER)",
        "doubt": f"foreplan resolve {run} {id} (--done | --retry | --failed)",
        "budget": f"foreplan resume {run}",
    }.get(prompt.kind, f"foreplan show {target} && foreplan approve {target}")
    return {"kind": prompt.kind, "what": prompt.text, "args": _short(prompt.args), "command": command}
