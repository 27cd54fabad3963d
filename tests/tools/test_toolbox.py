import asyncio
import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from support.attempts import attempt, executor

from foreplan.core.config import Config
from foreplan.errors import Failed, ForeplanError
from foreplan.tools.define import Context, tool
from foreplan.tools.toolbox import Toolbox

FILE = """
from __future__ import annotations
from dataclasses import dataclass
from foreplan.tools.define import tool

@dataclass
class Who:
    name: str

@tool(effect="read")
def who(like: Who) -> Who:
    return Who(like.name + "{mark}")
"""


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


class Offer(BaseModel):
    id: int


def test_a_tool_is_still_its_function_and_its_annotations_are_its_schema(tmp_path):
    @tool(name="hr.offer", undo=lambda output: None)
    def offer(
        ctx: Context,
        schema: Literal["a", "b"],
        salary: int = Field(5, description="A year's."),
        note: str = "hi",
        at: datetime = datetime.min,
    ) -> Offer:
        """Send an offer."""
        return Offer(id=salary)

    assert offer(Context(), "a", 3) == Offer(id=3) and offer.__name__ == "offer"
    spec = Toolbox(tmp_path, Config(), [offer]).specs()["hr.offer"]
    assert (spec.description, spec.effect, spec.undo, spec.probe) == ("Send an offer.", "once", True, False)
    assert spec.returns["required"] == ["id"]
    assert spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["schema"],
        "properties": {
            "schema": {"enum": ["a", "b"], "type": "string"},
            "salary": {"default": 5, "description": "A year's.", "type": "integer"},
            "note": {"default": "hi", "type": "string"},
            "at": {"format": "date-time", "type": "string"},
        },
    }


def test_methods_can_be_tools(tmp_path):
    class Desk:
        stock = 3

        @tool(effect="read")
        def count(self, extra: int):
            return self.stock + extra

    assert asyncio.run(Toolbox(tmp_path, Config(), [Desk().count]).read("count", {"extra": 1})) == 4


def needs_socket(given: asyncio.Queue): ...
def act(amount: int): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [tool("read")], "by keyword"),
        (lambda: [tool(act, effect="write")], '"read", "idempotent" or "once"'),
        (lambda: [tool(lambda: 1)], "cannot be the name"),
        (lambda: [tool(needs_socket)], 'cannot take "given" from a plan'),
        (lambda: [tool(act, undo=lambda amuont: 1)], 'the undo of tool "act" needs "amuont"'),
        (lambda: [tool(act), tool(lambda: 1, name="act")], 'two tools are named "act"'),
    ],
)
def test_a_bad_definition_is_refused_before_any_call(tmp_path, make, message):
    with pytest.raises(ForeplanError, match=message):
        Toolbox(tmp_path, Config(), make()).specs()


def test_files_of_one_name_in_two_projects_stay_apart_and_leave_no_trace(tmp_path):
    for mark in "12":
        (folder := tmp_path / mark).mkdir()
        (folder / "tools.py").write_text(FILE.format(mark=mark))
        toolbox = Toolbox(folder, Config(tools=("tools.py",)))
        assert asyncio.run(toolbox.read("who", {"like": {"name": "n"}})) == {"name": f"n{mark}"}
        assert [path.name for path in folder.iterdir()] == ["tools.py"]


def test_a_tool_that_arrives_by_a_module_and_by_a_file_is_one_tool(tmp_path):
    (tmp_path / "desk_tools.py").write_text(FILE)
    (tmp_path / "more.py").write_text("from desk_tools import who")
    config = Config(tools=("desk_tools.py", "more.py", "desk_tools"))
    assert list(Toolbox(tmp_path, config).specs()) == ["who"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no file"),
        ("\nimport no_such_library", "^t.py:2: .*No module named 'no_such_library'"),
        ("\ndef broken(:", "^t.py:2: .*SyntaxError"),
        ("raise SystemExit(2)", "^t.py:1: .*SystemExit"),
        ("def plain(): ...", "has no tools"),
    ],
)
def test_a_file_that_will_not_load_is_named_with_its_line(tmp_path, text, message):
    if text:
        (tmp_path / "t.py").write_text(text)
    toolbox = Toolbox(tmp_path, Config(tools=("t.py",)))
    assert toolbox.specs([]) == {}
    with pytest.raises(ForeplanError, match=message):
        toolbox.specs()


def test_only_read_tools_can_be_called_outside_a_step(tmp_path):
    calls = []
    toolbox = Toolbox(tmp_path, Config(), [tool(lambda: calls.append(1), name="pay", effect="idempotent")])
    with pytest.raises(ForeplanError, match='only "read" tools'):
        asyncio.run(toolbox.read("pay", {}))
    with pytest.raises(ForeplanError, match='Did you mean "pay"'):
        asyncio.run(toolbox.read("pai", {}))
    assert not calls


def test_the_manuals_example_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text()
    (tmp_path / "hr_tools.py").write_text(manual.split("```python\n")[1].split("```")[0])
    local = executor(tmp_path, toolbox=Toolbox(tmp_path, Config(tools=("hr_tools.py",))))
    undo = attempt(tmp_path, {"tool": "send_offer"}, args={"candidate": "17", "salary": 1})
    undo.output = asyncio.run(local.execute(undo)).output
    undo.phase = "undo"
    assert asyncio.run(local.execute(undo)).result == "ok" and undo.trace.logs[-1] == "withdrew offer 1"


def test_text_that_spells_no_number_does_not_reach_a_tool_as_one(tmp_path):
    @tool(effect="read")
    def double(amount: float) -> float:
        return 2 * amount

    toolbox = Toolbox(tmp_path, Config(), [double])
    assert asyncio.run(toolbox.read("double", {"amount": "1.5"})) == 3
    for text in ("nan", "inf"):
        with pytest.raises(Failed, match="finite"):
            asyncio.run(toolbox.read("double", {"amount": text}))


def test_agents_are_not_lent_a_tool_that_a_wildcard_policy_governs(tmp_path):
    tools = [tool(lambda: 1, name=name, effect="read") for name in ("hr_salary", "weather")]
    toolbox = Toolbox(tmp_path, Config(policy=[{"tool": "hr_*", "confirm": True}]), tools)
    assert [spec.name for spec in toolbox.lendable()] == ["weather"]
