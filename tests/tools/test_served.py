"""The arguments and replies of MCP tools, and their servers' listings and lives."""

import asyncio
import json
import multiprocessing
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
from support.attempts import attempt, executor

from foreplan.core.config import Config
from foreplan.errors import Failed, ForeplanError
from foreplan.plan import values
from foreplan.plan.catalogue import Rule
from foreplan.plan.plan import Plan
from foreplan.temporal.messages import write_order
from foreplan.tools.counting import counter
from foreplan.tools.toolbox import Toolbox

SDK = """
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("crm")

class Patch(BaseModel):
    name: str | None = None
    phone: str | None = None

@server.tool()
def find(items: list):
    return items

server.tool(name="create")(find)

@server.tool()
def update(patch: Patch, amount: str = "0", notify: bool = True, limit: int = None):
    return {"patch": patch.model_dump(exclude_unset=True), "amount": amount, "notify": notify}

@server.tool()
def count() -> int:
    return 1

server.run()
"""
# Its argument maps each cursor to the tools of that page and the next cursor, for each time that it is asked.
BY_HAND = """
import json, os, sys
pages = json.loads(sys.argv[1])
for line in sys.stdin:
    ask = json.loads(line)
    params, result = ask.get("params") or {}, None
    if ask["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        result = {"protocolVersion": params["protocolVersion"], **about}
    elif ask["method"] == "tools/list" and (turns := pages.get(params.get("cursor", "first"))):
        name, cursor = turns.pop(0) if len(turns) > 1 else turns[0]
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}}], "nextCursor": cursor}
    elif ask["method"] == "tools/call":
        texts = params["arguments"].get("texts", [str(os.getpid())])
        result = {"content": [{"type": "text", "text": text} for text in texts]}
        if params["arguments"].get("structured"):
            result["structuredContent"] = json.loads(texts[0])
    if "id" in ask:
        reply = {"result": result} if result else {"error": {"code": -32602, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **reply}), flush=True)
"""


def by_hand(folder, pages=None, **config):
    command = [sys.executable, "-c", BY_HAND, json.dumps(pages or {"first": [["say", None]]})]
    return closing(Toolbox(folder, Config(mcp={"s": {"command": command, **config}})))


@pytest.fixture(scope="module")
def sdk(tmp_path_factory):
    server = {"command": [sys.executable, "-c", SDK], "effects": {"find": "read"}}
    with closing(Toolbox(tmp_path_factory.mktemp("sdk"), Config(mcp={"s": server}))) as toolbox:
        yield toolbox


def attempt_at(folder, name, args, when=None, form=None, **step):
    made = attempt(folder, {"tool": f"s.{name}", **step}, args=args, form=form)
    steps = [made.step.to_data(), {"id": "next", "run": "true", "when": when}]
    made.plan = Plan.from_dict({"title": "Tidy", "steps": steps})
    return made


def call(folder, toolbox, *args, **fields):
    call.attempt = attempt_at(folder, *args, **fields)
    return asyncio.run(executor(folder, toolbox=toolbox).execute(call.attempt))


@pytest.mark.parametrize("item", [{"id": 1, "name": "Ann"}, "Ann"])
def test_a_list_from_the_sdk_is_counted_rightly_or_not_at_all(tmp_path, sdk, item):
    when = "size(steps.s) > 1"
    for count in range(3):
        args = {"items": [item] * count}
        assert call(tmp_path, sdk, "find", args, when, returns={"type": "array"}).output == args["items"]
        counted = call(tmp_path, sdk, "find", args, when)
        if count == 0 or (count == 2 and item != "Ann"):
            assert counted.output == args["items"]
        else:
            assert counted.result == "failed"
    one = {"items": [item]}
    assert call(tmp_path, sdk, "find", one).output == item
    refused = call(tmp_path, sdk, "find", one, when)
    assert refused.result == "failed" and when in refused.reason and '{"type": "array"}' in refused.reason
    acted = call(tmp_path, sdk, "create", one, when)
    assert acted.result == "ok" and not acted.output_known and "Ann" in call.attempt.trace.notes[0]


@pytest.mark.parametrize(
    ("texts", "output", "countable"),
    [
        (['[{"id": 1}]'], [{"id": 1}], True),
        (['{"id": 1}', '{"id": 2}'], [{"id": 1}, {"id": 2}], True),
        ([], [], True),
        (["one text"], "one text", False),
        (['{"id": 1}'], {"id": 1}, False),
        (["Found:", "Ann"], "Found:\nAnn", False),
    ],
)
def test_blocks_from_any_other_server(tmp_path, texts, output, countable):
    with by_hand(tmp_path, effects={"say": "read"}) as toolbox:
        assert call(tmp_path, toolbox, "say", {"texts": texts}).output == output
        counted = call(tmp_path, toolbox, "say", {"texts": texts}, expect=["size(output) < 9"])
        assert counted.result == ("ok" if countable else "failed")


@pytest.mark.parametrize(
    ("when", "counts"),
    [
        ("size(steps.s) == 1", True),
        ("1 < steps.s.size()", True),
        ("size( steps['s'] ) > 0.5", True),
        ("size(steps.s) >= 10", True),
        ("steps.s.all(it, it != '')", True),
        ("steps.s[0] == 'Ann'", True),
        ("size(steps.s) > 0", False),
        ("size(steps.s.rows) > 1", False),
        ("size(steps.so) > 1 && steps.s.id == 1", False),
    ],
)
def test_which_conditions_count_an_output_here_and_on_a_worker(tmp_path, when, counts):
    made = attempt_at(tmp_path, "find", {}, when)
    assert counter(made) == (when if counts else None)
    made.plan = Plan.model_validate(write_order(made)["plan"])
    assert counter(made) == (when if counts else None)


def test_a_policy_may_count_it_too(tmp_path):
    rule = Rule(tool="merge", after=("s.find",), require='size(after["s.find"]) > 1')
    assert counter(attempt_at(tmp_path, "find", {}), [rule]) == rule.require


def test_stated_defaults_are_shown_and_a_field_that_was_left_out_stays_so(tmp_path, sdk):
    given = {"patch": {"name": "Ann"}, "amount": Decimal("1.10")}
    args, form = sdk.specs()["s.update"].bind(given)
    assert args == given | {"patch": {"name": "Ann", "phone": None}, "notify": True}
    assert asyncio.run(sdk.prepare("s.update", given)) == (args, form)
    sent = call(tmp_path, sdk, "update", args, form=form).output
    assert sent == {"patch": {"name": "Ann"}, "amount": "1.10", "notify": True}


def test_values_are_sent_in_json_types_or_not_at_all(tmp_path, sdk):
    items = [{"on": date(2027, 1, 4)}, {"price": values.loads("1.10")}]
    assert call(tmp_path, sdk, "find", {"items": items}).output == [{"on": "2027-01-04"}, {"price": 1.1}]
    for number in (float("inf"), float("nan"), values.loads("0.123456789012345678901")):
        with pytest.raises(Failed, match="cannot be sent exactly"):
            asyncio.run(sdk.prepare("s.find", {"items": [number]}))


def test_a_structured_reply_keeps_its_digits(tmp_path):
    with by_hand(tmp_path) as toolbox:
        args = {"texts": ['{"rate": 0.123456789012345678901}'], "structured": True}
        assert call(tmp_path, toolbox, "say", args).output == {"rate": Decimal("0.123456789012345678901")}


def test_an_output_from_a_person_must_fit_the_stated_schema(sdk):
    assert asyncio.run(sdk.returned("s.count", {"result": 2})) == {"result": 2}
    with pytest.raises(ForeplanError, match="not something that"):
        asyncio.run(sdk.returned("s.count", None))


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({"first": [["a", ""]], "": [["b", "x"]], "x": [["c", None]]}, "abc"),
        ({"first": [["a", "x"]], "x": [["b", "x"], ["c", "x"], ["d", None]]}, "abcd"),
        ({"first": [["a", ""]], "": [["a", ""]]}, "a"),
        ({"first": [["a", ""]]}, "a"),
    ],
    ids=["empty", "one for all pages", "empty starts again", "empty is refused"],
)
def test_every_page_is_read_whatever_its_cursor(tmp_path, pages, names):
    with by_hand(tmp_path, pages) as toolbox:
        assert list(toolbox.specs()) == [f"s.{name}" for name in names]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("calls", [0, 1])
def test_a_forked_process_has_its_own_server_and_leaves_the_parents(tmp_path, calls):
    def child():
        assert all(call(tmp_path, toolbox, "say", {}).output not in (None, first) for _ in range(calls))
        toolbox.close()

    with by_hand(tmp_path) as toolbox:
        first = call(tmp_path, toolbox, "say", {}).output
        worker = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0
        assert call(tmp_path, toolbox, "say", {}).output == first
