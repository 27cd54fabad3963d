"""The ACP client, against a scripted agent."""

import asyncio
import json
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support import acp_agent
from support.runs import until

from foreplan import Plan, processes
from foreplan.agents.lending import Loan, lend
from foreplan.agents.protocol import Task
from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Place
from foreplan.errors import Failed, ForeplanError, OverBudget, Overloaded, RateLimited, Retry
from foreplan.project.pins import pins

END = {"result": {"stopReason": "end_turn"}}
CALL = {"update": {"sessionUpdate": "tool_call", "toolCallId": "c", "title": "Look around"}}


def agent(*moves, able=(), **more):
    """It implements only the three methods that every agent must, and those in `more`."""
    script = {
        "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": dict(able)}}],
        "session/new": [{"result": {"sessionId": "s1"}}],
        "session/prompt": moves,
        **{name.replace("_", "/", 1): value for name, value in more.items()},
    }
    return program(sys.executable, "-S", acp_agent.__file__, json.dumps(script))


def program(*words):
    return Config.model_validate({"roles": {"executor": "a"}, "agents": {"a": {"acp": words}}})


def heard():
    return [json.loads(line) for line in (Path.home() / "heard.jsonl").read_text().splitlines()]


def costing(usd):
    return {"update": {"sessionUpdate": "usage_update", "cost": {"amount": usd, "currency": "USD"}}}


def test_three_methods_are_enough_and_text_just_after_the_end_is_in_the_output(work, trace, folder):
    odd = {"update": {"sessionUpdate": "not_yet_invented"}}
    config = agent({"say": "Let me look."}, CALL, odd, {"say": "It is "}, END, {"say": "déjà done."})
    assert work(config, "Use hunter2.", conversation={}) == "It is déjà done."
    assert [it["method"] for it in heard()] == ["initialize", "session/new", "session/prompt"]
    assert heard()[2]["params"]["prompt"][0]["text"].endswith("Use [secret].")
    assert trace.lines == ["Let me look.", "Look around", "It is déjà done."]
    assert (trace.usage[0].usd, trace.deliver) == (None, None)

    assert work(config, conversation=trace.usage[0].conversation) == "It is déjà done."
    assert heard()[-2]["method"] == "session/new" and "further attempt" not in str(heard()[-1])


def test_history_that_is_replayed_on_resuming_is_not_output_and_is_not_paid_twice(work, trace, tmp_path):
    work(agent({"say": "Old."}, costing(2), END), conversation={})
    replay = [{"say": "Old."}, {"result": {}}, {"say": "Old, and late."}]
    config = agent({"say": "New."}, costing(3), END, able={"loadSession": True}, session_load=replay)
    earlier = trace.usage[0].conversation
    assert work(config, conversation=earlier) == "New."
    assert heard()[-2]["method"] == "session/load" and trace.usage[1].usd == 1

    work(config, conversation=earlier, place=Place(folder=tmp_path))  # another lane
    assert heard()[-2]["method"] == "session/new"
    assert work(agent({"say": "Afresh."}, END, able={"loadSession": True}), conversation=earlier) == "Afresh."


@pytest.mark.parametrize("writes", [(), ("src/**",)])
def test_permission_follows_the_role_and_writes_and_a_denial_fails_nothing(
    work, trace, folder, stock, writes
):
    (folder / "src").mkdir()
    (folder / "src/out").symlink_to(folder.parent)
    cases = [  # the kind, the title, the paths, and whether a reader and a writer may
        ("read", "Read", ["a.py"], True, True),
        ("read", "Read", [".env.example"], True, True),
        ("read", "Read", [".env.local"], False, True),
        ("search", "Search", ["../other"], False, True),
        ("edit", "Edit", [f"{folder}/src/a.py"], False, True),
        ("move", "Move", ["src/a.py", "b.py"], False, False),
        ("edit", "Edit", ["src/out/a.py"], False, False),
        ("delete", "Delete", ["src/.git/config"], False, False),
        ("execute", "mcp__foreplan__shop_stock", [], False, True),
        ("other", "mcp__foreplan__shop_stock", [], True, True),
        ("other", "mcp__mail__shop_stock", [], False, False),
        ("switch_mode", "Allow everything", [], False, False),
    ]
    asks = [
        {"ask": {"toolCallId": n, "kind": kind, "title": title, "locations": [{"path": it} for it in paths]}}
        for n, (kind, title, paths, *_) in enumerate(cases)
    ]
    allowed = [case[4 if writes else 3] for case in cases]
    answers = work(agent(*asks, END), writes=writes, tools=[stock]).split()
    assert answers == ["allow_once" if it else "reject_once" for it in allowed]
    assert len(trace.notes) == allowed.count(False)


def test_goose_names_its_tools_only_in_an_extension_and_reports_errors_as_text(work, stock):
    tools = ["developer__shell", "edit", "foreplan__shop_stock", "write", "slack__write"]
    paths = ["", "a", "", "b", "a"]
    asks = [
        {
            "ask": {
                "kind": "other",
                "rawInput": {"path": path},
                "_meta": {"goose": {"toolCall": {"toolName": it}}},
            }
        }
        for it, path in zip(tools, paths, strict=True)
    ]
    assert work(agent(*asks, END), writes=("a",), tools=[stock]).split() == 3 * ["allow_once"] + 2 * [
        "reject_once"
    ]
    hello = [{"result": {"protocolVersion": 1, "agentInfo": {"name": "goose"}}}]
    with pytest.raises(RateLimited):
        work(agent({"say": "Ran into this error: Rate limit exceeded: wait."}, END, initialize=hello))


def test_only_an_answer_for_once_is_chosen_and_otherwise_it_cancels(work, trace):
    lasting = ["allow_always", "reject_always"]
    asks = [{"ask": {"kind": kind, "title": kind}, "kinds": lasting} for kind in ("read", "edit")]
    assert work(agent(*asks, END)) == "cancelled cancelled"
    assert len(trace.notes) == 2


def test_read_tools_reach_an_agent_that_takes_only_stdio(work, stock):
    calls = [{"lent": "shop_stock", "args": {"shelf": shelf}} for shelf in (7, "top")]
    found, _, refused = work(agent(*calls, END), tools=[stock]).partition("Error: ")
    assert found == '{"left": 42, "key": "[secret]"}' and "shelf" in refused


def test_the_bridge_outlives_a_message_that_the_server_refuses(folder, trace, stock):
    async def main():
        async with lend(Task("executor", "", "", Place(folder=folder), trace, tools=[stock])) as loan:
            said = 'nonsense\n{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
            return await processes.run(loan.bridge(), Place(folder=folder, env=loan.env()), stdin=said)

    refusal, pong = map(json.loads, asyncio.run(main()).stdout.splitlines())
    assert "error" in refusal and (pong["id"], pong["result"]) == (1, {})


@pytest.mark.parametrize(("upper", "lower", "both"), [("*", "", "*"), ("a", "b", "a,b,127.0.0.1")])
def test_hosts_that_bypass_the_proxy_still_do(monkeypatch, upper, lower, both):
    monkeypatch.setenv("NO_PROXY", upper)
    monkeypatch.setenv("no_proxy", lower)
    env = Loan("", "", []).env()
    assert env["NO_PROXY"] == env["no_proxy"] == both


def test_read_tools_need_the_token_and_end_with_the_task(folder, trace, stock):
    async def main():
        async with lend(
            Task("executor", "", "", Place(folder=folder), trace, ("**",), tools=[stock])
        ) as loan:
            assert loan.tools == ["shop_stock"]
            with pytest.raises(urllib.error.HTTPError, match="403"):
                await asyncio.to_thread(urllib.request.urlopen, loan.url, b"{}")
        return loan.url

    with pytest.raises(urllib.error.URLError, match="refused"):
        urllib.request.urlopen(asyncio.run(main()), b"{}")


def failing(code=-32603, **data):
    return {"error": {"code": code, "message": "Internal error", "data": data}}


@pytest.mark.parametrize(
    ("move", "kind", "words"),
    [
        (failing(errorKind="rate_limit"), RateLimited, "rate limited"),
        (failing(codexErrorInfo="usageLimitExceeded", message="Try again later"), RateLimited, "again later"),
        (failing(errorKind="overloaded"), Overloaded, "overloaded"),
        (failing(-32000), ForeplanError, "yourself to sign in"),
        (failing(details="socket closed"), Retry, "socket closed"),
        ({"result": {"stopReason": "refusal"}}, Failed, "refused the task"),
        ({"result": {"stopReason": "max_tokens"}}, Retry, "cut short"),
        ({"exit": 3}, Retry, "status 3 and no result\nit broke"),
    ],
)
def test_each_end_has_its_kind(work, move, kind, words):
    with pytest.raises(kind, match=words):
        work(agent({"say": "Half of it"}, move))


def test_what_is_no_acp_agent_is_refused_with_the_remedy(work):
    with pytest.raises(ForeplanError, match=r"(?s)status 2.*unknown flag.*starts an ACP agent"):
        work(program("sh", "-c", "echo usage; echo unknown flag >&2; exit 2"))
    with pytest.raises(ForeplanError, match="no such program"):
        work(program("no-such-agent"))
    with pytest.raises(ForeplanError, match="version 7 of ACP"):
        work(agent(initialize=[{"result": {"protocolVersion": 7}}]))


def test_the_budget_ends_a_session_that_would_go_on(work, trace):
    trace.dollars = 1
    assert work(agent({"say": "Done."}, costing(1.2), END)) == "Done."
    with pytest.raises(OverBudget):
        work(agent(costing(1.5), CALL, {"await": "never"}))
    assert trace.usage[1].usd == 1.5
    login = {"method": "_auth/status_update", "params": {"authStatus": {"kind": "account", "label": "Max"}}}
    assert work(agent(login, costing(1.5), CALL, {"say": "Done."}, END)) == "Done."
    assert trace.usage[2].subscription and "Paid for by: Max" in trace.lines


def test_an_agent_that_gives_up_at_a_denial_is_told_why_and_goes_on(work):
    gives_up = [{"ask": {"kind": "edit", "title": "Edit a"}}, {"result": {"stopReason": "cancelled"}}]
    assert work(agent({"then": [{"say": "Done."}, END]}, *gives_up)) == "Done."
    assert "Edit a was denied: this step may only read." in str(heard()[-1])


def test_a_cancelled_agent_is_asked_to_stop_and_its_tokens_count(folder, trace):
    stopped = {"result": {"stopReason": "cancelled", "usage": {"totalTokens": 9, "outputTokens": 2}}}
    config = agent(CALL, {"await": "session/cancel"}, stopped)

    async def main():
        task = Task("executor", "", "Do it.", Place(folder=folder), trace, conversation={})
        session = asyncio.create_task(Roster(config).agent("executor").work(task))
        await until(lambda: trace.lines or session.done())
        session.cancel()
        await asyncio.wait([session])
        assert session.cancelled()

    asyncio.run(main())
    assert [(it.input_tokens, it.output_tokens, it.conversation["id"]) for it in trace.usage] == [
        (7, 2, "s1")
    ]


def test_another_program_makes_an_approval_stale():
    plan = Plan.from_dict({"title": "T", "steps": [{"id": "a"}]})
    assert pins(plan, program("one"), {}) != pins(plan, program("another"), {})


def test_text_that_is_cut_inside_an_emoji_and_fields_of_the_wrong_type_are_taken(work):
    odd = {"update": {"sessionUpdate": "tool_call", "toolCallId": "c", "locations": 3}}
    hello = [{"result": {"protocolVersion": 1, "agentInfo": "mine", "agentCapabilities": [1]}}]
    assert work(agent(odd, {"say": "a\ud83d"}, {"say": "\ude00b"}, END, initialize=hello)) == "a😀b"


@pytest.mark.parametrize("error", ["it broke", {"code": "E_BROKE", "message": "it broke"}])
def test_an_error_in_the_wrong_shape_is_still_reported(work, error):
    with pytest.raises(Retry, match="it broke"):
        work(agent({"error": error}))
