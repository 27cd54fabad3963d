"""Single attempts on the local executor, with no engine around them."""

import asyncio
import os
import time

import psutil

from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Place, Trace
from foreplan.executors.local import LocalExecutor
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan
from foreplan.tools.toolbox import Toolbox


class Notes(Trace):
    def __init__(self):
        self.logs, self.notes = [], []

    def log(self, text):
        self.logs.append(text)

    def note(self, text):
        self.notes.append(text)


def executor(folder, *tools, toolbox=None, **settings):
    config = Config.model_validate(settings)
    return LocalExecutor(toolbox or Toolbox(folder, config, tools), Roster(config), config, folder / "state")


def attempt(folder, step, **fields):
    step = Step(id="s", **step)
    token = fields.pop("token", os.urandom(8).hex())
    fields.setdefault("plan", Plan(title="T", steps=(step,)))
    place = Place(folder=folder, marker=token, env={"FOREPLAN_STEP": "s"})
    return Attempt(run="r", id="s", step=step, token=token, place=place, trace=Notes(), **fields)


async def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


async def cancelled(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


def lives(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
