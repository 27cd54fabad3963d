"""Small means for tests that drive the real engine through the Python API."""

import asyncio
import subprocess
import sys
import textwrap
import time
from contextlib import closing

from foreplan import Plan, settings
from foreplan.journal import open_store, settle


def plan(*steps, **fields):
    return Plan.from_dict({"title": "Test", "steps": list(steps), **fields})


def step(id, tool=None, **fields):
    return {"id": id, **({"tool": tool} if tool else {}), **fields}


def go(project, plan, **options):
    project.approve(plan, by="tester")
    return project.run(plan, **options)


def states(result):
    return {id: step.state for id, step in result.steps.items()}


def events(project, run, kind=object):
    """As they are stored, which is more than the API tells."""
    with closing(open_store(settle(settings.load(project.folder, {})))) as journal:
        return [event for event in journal.events(run) if isinstance(event, kind)]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def python(folder, code, *arguments, **options):
    """Start a program in the folder."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, text=True, **options)
