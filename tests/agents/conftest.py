import asyncio

import pytest
from support.model_server import ModelServer

from foreplan.agents.protocol import ReadTool, Task
from foreplan.agents.roster import Roster
from foreplan.core.protocols import Place, Trace
from foreplan.errors import OverBudget
from foreplan.plan.catalogue import ToolSpec


class Recorder(Trace):
    def __init__(self):
        self.lines, self.usage, self.notes, self.holds = [], [], [], []
        self.dollars, self.calls_left = None, 1000
        self.deliver = None

    def log(self, text):
        self.lines.append(text)

    def note(self, text):
        self.notes.append(text)

    def hold(self, reason):
        self.holds.append(reason)

    def redact(self, text):
        return text.replace("hunter2", "[secret]")

    def listen(self, deliver):
        self.deliver = deliver

    def spend(self, usage):
        self.usage.append(usage)

    def afford(self):
        if len(self.usage) >= self.calls_left:
            raise OverBudget("spent")
        return self.dollars


@pytest.fixture
def trace():
    return Recorder()


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "the projéct").mkdir()
    return tmp_path / "the projéct"


@pytest.fixture
def stock():
    """One of the project's read tools."""

    async def look_up(args):
        return {"left": args["shelf"] * 6, "key": "hunter2"}

    shape = {"type": "object", "properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}
    return ReadTool(ToolSpec(name="shop.stock", parameters=shape, effect="read"), look_up)


@pytest.fixture
def work(folder, trace):
    """Gives one task to the executor of a configuration."""

    def work(config, prompt="Do it.", role="executor", place=None, **fields):
        task = Task(role, "Be brief.", prompt, place or Place(folder=folder), trace, **fields)
        return asyncio.run(Roster(config).agent(role).work(task))

    return work
