"""A probe and an undo for the tool of a real MCP server, through whole runs."""

import json
import sys

import pytest

from foreplan import ForeplanError, Plan, Project

# `trouble` says what becomes of the first order: the server dies before or after it, or is slow.
SERVER = """
import asyncio, json, os, pathlib
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, book = MCPServer("shop"), pathlib.Path("orders.json")
read = lambda: json.loads(book.read_text())

@server.tool()
async def create(item: str, reference: str, trouble: str = "") -> dict[str, int | str]:
    trouble, _ = "" if os.path.exists(reference) else trouble, open(reference, "w").close()
    if trouble == "before":
        os._exit(1)
    while trouble == "slow" and not os.path.exists("go"):
        await asyncio.sleep(0.02)
    order = {"id": len(read()) + 7, "item": item, "reference": reference}
    book.write_text(json.dumps([*read(), order]))
    return os._exit(1) if trouble == "after" else order

@server.tool()
def find(reference: str) -> dict[str, list]:
    return {"orders": [it for it in read() if it["reference"] == reference]}

@server.tool()
def get(reference: str) -> dict[str, list]:
    if not find(reference)["orders"]:
        raise ToolError("no such order")
    return find(reference)

@server.tool()
def cancel(id: int) -> None:
    book.write_text(json.dumps([it for it in read() if it["id"] != id]))

server.run()
"""
PROBE = {
    "tool": "find",
    "args": {"reference": "{{ key }}"},
    "found": "size(reply.orders) == 1",
    "absent": "size(reply.orders) == 0",
    "output": "{{ reply.orders[0] }}",
    "settle": 0.05,
}
UNDO = {"tool": "cancel", "args": {"id": "{{ output.id }}"}}


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "orders.json").write_text("[]")

    def project(undo=UNDO, **probe):
        tools = {"create": {"key": "reference", "undo": undo, "probe": PROBE | probe}}
        server = {"command": [sys.executable, "-c", SERVER], "effects": {"find": "read", "get": "read"}}
        return Project(tmp_path, mcp={"shop": server | {"tools": tools}})

    project.orders = lambda: [it["item"] for it in json.loads((tmp_path / "orders.json").read_text())]
    return project


def ordering(trouble, **fields):
    step = {"id": "order", "tool": "shop.create", "args": {"item": "tea", "trouble": trouble}, **fields}
    return Plan.model_validate({"title": f"Order {trouble}", "on_failure": "stop", "steps": [step]})


def run(project, plan):
    project.approve(plan)
    return project.run(plan)


@pytest.mark.parametrize(
    ("trouble", "probe"),
    [("after", {}), ("before", {}), ("before", {"tool": "get", "absent": 'error.contains("no such order")'})],
)
def test_a_call_that_is_cut_off_happens_once_and_can_be_undone(shop, trouble, probe):
    with shop(**probe) as project:
        result = run(project, ordering(trouble))
        assert (result.state, result.steps["order"].output["id"], shop.orders()) == ("done", 7, ["tea"])
        project.undo(result.run)
    assert shop.orders() == []


@pytest.mark.parametrize(
    ("probe", "said"),
    [({"tool": "get"}, "no such order"), ({"absent": "false"}, "neither found nor absent holds")],
)
def test_a_probe_that_cannot_tell_leaves_the_doubt(shop, probe, said):
    with shop(**probe) as project:
        step = run(project, ordering("before")).steps["order"]
    assert step.state == "in_doubt" and said in step.reason
    assert shop.orders() == []


def test_a_call_that_outlasts_its_timeout_is_not_made_again(shop, tmp_path, monkeypatch):
    from foreplan.executors.tool import ToolRunner

    recover = ToolRunner.recover

    async def once_timed_out(self, attempt):
        (tmp_path / "go").touch()
        return await recover(self, attempt)

    monkeypatch.setattr(ToolRunner, "recover", once_timed_out)
    with shop() as project:
        assert run(project, ordering("slow", timeout=1)).state == "done"
    assert shop.orders() == ["tea"]


def test_the_key_is_not_a_plans_to_give_and_the_guards_are_part_of_the_approval(shop):
    with shop() as project:
        assert not project.check(ordering("", args={"item": "tea", "reference": "mine"})).ok
        project.approve(plan := ordering(""))
    with shop(absent="true") as project:
        assert project.show(plan).approval.state == "stale"


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"tool": "fnd"}, 'no tool "fnd"\n  Did you mean "find"'),
        ({"tool": "cancel"}, "may change things"),
        ({"undo": UNDO | {"args": {"id": "{{ args.itm }}"}}}, 'no argument "itm"'),
        ({"args": {"reference": "{{ output.id }}"}}, "probe.args.* cannot be filled in"),
        ({"found": "size(result) == 1"}, 'reads "result"'),
        ({"absent": "size("}, "is not a condition"),
        ({"settle": "soon"}, "is not a duration"),
        ({"settle": [1]}, 'settle" cannot be'),
        ({"absnet": "true"}, 'Did you mean "absent"'),
    ],
)
def test_a_mistake_shows_before_any_call(shop, wrong, said):
    with pytest.raises(ForeplanError, match=said), shop(**wrong) as project:
        project.capabilities()
