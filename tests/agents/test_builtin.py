"""The providers' real clients, against the scripted server."""

import json
import subprocess
import sys

import pytest
from support import model_server
from support.model_server import KEY, Call, Error, ModelServer, Reply

from foreplan.agents import builtin
from foreplan.agents.protocol import ReadTool
from foreplan.agents.roster import DEFAULT_MODELS
from foreplan.core.config import Config
from foreplan.errors import Failed, ForeplanError, OverBudget, Overloaded, RateLimited, Retry
from foreplan.plan.catalogue import ToolSpec

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MODELS = {"anthropic": DEFAULT_MODELS["ANTHROPIC_API_KEY"], "responses": DEFAULT_MODELS["OPENAI_API_KEY"]}
SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "args": {"type": "object"}},
    "required": ["ok"],
}


def config_of(**agent):
    return Config.model_validate({"roles": {"executor": "a"}, "agents": {"a": agent}})


TOO_LARGE = "Request too large for gpt-x in organization o on tokens per min (TPM): Limit 30000."


@pytest.fixture(params=["anthropic", "responses", "chat"])
def api(request):
    return request.param


@pytest.fixture
def configure(server, monkeypatch):
    for name, value in server.env().items():
        monkeypatch.setenv(name, value)

    def configure(api, **more):
        local = {"model": "openai:llama:8b", "base_url": server.base_url}
        return config_of(**(local if api == "chat" else {"model": MODELS[api]}), **more)

    return configure


def test_reads_then_answers_and_records_each_call(api, configure, server, work, folder, trace):
    (folder / "a.txt").write_text("hello")
    server.script = [Call("read_file", path="a.txt"), "It mentions a rate limit."]
    assert work(configure(api), role="researcher") == "It mentions a rate limit."
    assert [request.api for request in server.requests] == [api, api]
    assert server.requests[1].results == ["hello"]
    assert server.requests[0].tools == ["list_files", "search", "read_file"]
    counts = [(u.role, u.input_tokens, u.cached_tokens, u.output_tokens) for u in trace.usage]
    assert counts == [("researcher", 100, 40, 10)] * 2
    assert all(u.usd is None if api == "chat" else 0 < u.usd < 0.01 for u in trace.usage)


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (Error(401, "bad key"), ForeplanError, r"(?s)HTTP 401: bad key.*(_API_KEY|api_key_env)"),
        (Error(404, "no such model"), ForeplanError, "no such model"),
        (Error(402, "no credit"), ForeplanError, "Add credit"),
        (Error(500), Retry, "HTTP 500"),
        (Error(529), Overloaded, "HTTP 529"),
        (Error(429, TOO_LARGE, retry_after=1), ForeplanError, "(?s)however long it waits.*tokens a minute"),
        (Error(400, "You have reached your specified API usage limits."), ForeplanError, "spending limit"),
        (Error(400, "Blocked by a content filtering policy", code="content_filter"), Failed, "Reword"),
        (Error(400, "prompt is too long", code="context_length_exceeded"), Failed, "Split the step"),
        (Reply('{"steps": [', stop="length"), Retry, "cut short"),
        (Reply("I won't.", stop="refusal"), Failed, "refused the task: I won't."),
        (Reply(""), Retry, "empty|no answer"),
    ],
)
def test_each_failure_has_its_kind_and_is_asked_once(api, configure, server, work, trace, reply, kind, words):
    server.script = [reply]
    with pytest.raises(kind, match=words):
        work(configure(api))
    assert len(server.requests) == 1
    assert len(trace.usage) == isinstance(reply, Reply)


def test_a_rate_limit_says_when_it_lifts(api, configure, server, work):
    server.script = [Error(429, retry_after=17)]
    with pytest.raises(RateLimited) as caught:
        work(configure(api))
    assert (caught.value.after, len(server.requests)) == (17, 1)


def test_a_truncated_tool_call_is_not_carried_out(server, work, folder):
    server.script = [Reply(calls=[Call("write_file", path="a", content="hal")], stop="length")]
    with pytest.raises(Retry):
        work(server.config(), writes=("a",))
    assert not (folder / "a").exists()


def test_a_stream_that_ends_early_is_not_an_answer(configure, server, work, monkeypatch):
    speak = model_server._anthropic
    monkeypatch.setattr(model_server, "_anthropic", lambda *given: (None, speak(*given)[1][:-3]))
    server.script = ["It is safe to"]
    with pytest.raises(Retry, match="cut short"):
        work(configure("anthropic"))


def test_a_reply_that_counts_no_tokens_has_no_cost(configure, server, work, trace, monkeypatch):
    speak = model_server._responses

    def uncounted(*given):
        whole, events = speak(*given)
        whole["usage"] = None
        return whole, events

    monkeypatch.setattr(model_server, "_responses", uncounted)
    server.script = ["Done."]
    assert work(configure("responses")) == "Done."
    assert [usage.usd for usage in trace.usage] == [None]


def test_a_short_limit_keeps_the_conversation_and_a_long_one_ends_it(server, work, trace):
    server.script = [Call("list_files"), Error(429, retry_after=0), "Done."]
    assert work(server.config()) == "Done."
    assert server.requests[2].body == server.requests[1].body
    assert ["rate limited" in reason for reason in trace.holds] == [True, False]

    server.script = [Call("list_files"), Error(429, retry_after=3600)]
    with pytest.raises(RateLimited):
        work(server.config())


def test_a_server_that_is_down_is_a_passing_failure(work):
    with ModelServer() as gone:
        config = gone.config()
    with pytest.raises(Retry, match=gone.base_url):
        work(config)


def test_no_call_starts_once_the_budget_is_spent(server, work, trace):
    server.script, trace.calls_left = lambda request: Call("list_files"), 2
    with pytest.raises(OverBudget):
        work(server.config())
    assert len(server.requests) == 2


def test_a_model_that_never_answers_is_stopped(server, work, monkeypatch):
    monkeypatch.setattr(builtin, "MAX_TURNS", 3)
    server.script = lambda request: Call("list_files")
    with pytest.raises(Retry, match="after 3 rounds"):
        work(server.config())


def test_another_server_never_gets_the_providers_credentials(server, work, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private")
    monkeypatch.setenv("LOCAL_KEY", "local")
    server.script = ["a", "b"]
    work(server.config())
    work(config_of(model="llama3:8b", base_url=server.base_url, api_key_env="LOCAL_KEY"))
    assert [r.headers.get("authorization") for r in server.requests] == [None, "Bearer local"]
    assert "private" not in str([r.headers for r in server.requests])
    assert [r.body["model"] for r in server.requests] == ["scripted", "llama3:8b"]


def test_api_key_env_replaces_a_providers_usual_key(configure, server, work, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "team")
    server.script = ["a", "b"]
    work(configure("anthropic"))
    work(configure("anthropic", api_key_env="TEAM_KEY"))
    keys = [r.headers.get("x-api-key") or r.headers["authorization"] for r in server.requests]
    assert [key.removeprefix("Bearer ") for key in keys] == [KEY, "team"]


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"model": "anthropic:any"}, "Set ANTHROPIC_API_KEY"),
        ({"model": "openai:any"}, "Set OPENAI_API_KEY"),
        ({"model": "openai:any", "api_key_env": "TEAM_KEY"}, "Set TEAM_KEY"),
        ({"model": "vercel:a/b"}, "Set VERCEL_AI_GATEWAY_API_KEY"),
        ({"model": "nobody:any"}, "cannot use the model nobody:any"),
    ],
)
def test_a_bad_set_up_names_the_remedy(work, agent, words):
    with pytest.raises(ForeplanError, match=words):
        work(config_of(**agent))


def test_a_model_with_no_price_has_no_cost(configure, server, work, trace):
    server.script = ["a"]
    work(config_of(model="openai:unheard-of"))
    assert trace.usage[0].usd is None


def test_caching_is_on(configure, server, work):
    server.script = ["a"]
    work(configure("anthropic"))
    assert "cache_control" in server.requests[0].body["system"][-1]


def test_reasoning_reaches_the_model(api, configure, server, work):
    server.script = ["a"]
    work(configure(api, reasoning="low"))
    assert 'effort": "low"' in json.dumps(server.requests[0].body)


def test_examples_are_turns_and_all_is_redacted(api, configure, server, work, folder):
    (folder / "a.txt").write_text("key=hunter2")
    server.script = [Call("read_file", path="a.txt"), "a"]
    work(configure(api), "Now hunter2.", examples=[("Q hunter2", "A hunter2")])
    (_, instructions), *turns = server.requests[1].turns
    assert "Be brief." in instructions
    assert turns == [
        ("user", "Q [secret]"),
        ("assistant", "A [secret]"),
        ("user", "Now [secret]."),
        ("tool", "key=[secret]"),
    ]


def test_a_schema_arrives_unchanged_and_needs_no_tool_calling(api, configure, server, work):
    server.script = [{"ok": True}]
    assert json.loads(work(configure(api), schema=SCHEMA, survey=False)) == {"ok": True}
    (request,) = server.requests
    assert request.tools == []
    if api == "anthropic":
        assert json.dumps(SCHEMA) in request.text
    else:
        assert request.schema["properties"]["args"].get("additionalProperties") is not False
        assert request.schema["required"] == ["ok"]


@pytest.mark.parametrize(
    ("rejects", "status", "with_tools", "with_schema"),
    [
        (lambda r: r.tools, 400, False, True),
        (lambda r: r.tools, 500, False, True),
        (lambda r: r.schema, 400, True, False),
        (lambda r: r.tools and r.schema, 400, True, False),
        (lambda r: r.tools or r.schema, 422, False, False),
    ],
)
def test_a_server_that_rejects_a_feature_is_asked_without(
    server, work, trace, rejects, status, with_tools, with_schema
):
    server.script = lambda r: (
        Error(status, "tools or response_format unsupported") if rejects(r) else {"ok": 1}
    )
    assert work(server.config(), schema=SCHEMA) == '{"ok": 1}'
    last = server.requests[-1]
    assert (bool(last.tools), bool(last.schema)) == (with_tools, with_schema)
    assert (json.dumps(SCHEMA) in last.text) != with_schema
    assert bool(trace.notes) != with_tools


def test_a_writer_cannot_do_without_tools(server, work):
    server.script = [Error(400, "this model does not support tools")]
    with pytest.raises(ForeplanError, match="does not support tools"):
        work(server.config(), writes=("a",), schema=SCHEMA)


def test_the_projects_read_tools_are_lent_and_mistakes_go_back_to_the_model(server, work):
    async def share(args):
        return {"value": 10 // args["n"]}

    shape = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = [ReadTool(ToolSpec(name=n, parameters=shape, effect="read"), share) for n in ("db.get", "search")]
    calls = [Call("db_get", n=5), Call("search_4", n=1), Call("db_get", n=0), Call("db_get"), Call("nope")]
    server.script = [Reply(calls=calls), "Done."]
    assert work(server.config(), tools=tools) == "Done."
    results = server.requests[1].results
    assert results[:2] == ['{"value": 2}', '{"value": 10}']
    assert [result.startswith("Error: ") for result in results[2:]] == [True] * 3


def test_choosing_an_agent_imports_no_model_library():
    code = (
        "import sys; from foreplan.agents.roster import Roster, Config;"
        "Roster(Config(), 'openai:any').agent('planner'); sys.exit('pydantic_ai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_tool_with_a_choice_of_shapes_at_its_top_works(configure, server, work):
    async def find(args):
        return sorted(args)

    by_id = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
    by_name = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    shape = {"anyOf": [by_id, {"$ref": "#/$defs/Name"}], "$defs": {"Name": by_name}}
    server.script = [Reply(calls=[Call("find", name="a"), Call("find")]), "Done."]
    work(
        configure("anthropic"), survey=False, tools=[ReadTool(ToolSpec(name="find", parameters=shape), find)]
    )
    offered = server.requests[0].body["tools"][0]["input_schema"]
    assert "anyOf" not in offered and list(offered["properties"]) == ["id", "name"]
    found, refused = server.requests[1].results
    assert found == '["name"]' and refused.startswith("Error: ")


def test_a_long_session_drops_old_results_and_finishes(api, configure, server, work, folder):
    for number in range(12):
        (folder / f"{number}.txt").write_text(f"file {number} " * 1000)

    def small_context(request):
        if len(request.text) > 30_000:
            return Error(400, "prompt is too long", code="context_length_exceeded")
        return Call("read_file", path=f"{len(request.results)}.txt") if len(request.results) < 12 else "Done."

    server.script = small_context
    assert work(configure(api), "Read them all.") == "Done."
    last = server.requests[-1]
    assert "Dropped" in last.results[0] and "file 11" in last.results[-1] and "Read them all." in last.text
    assert bool(last.body.get("stream")) == (api != "chat")


def test_a_configured_price_is_used(api, configure, server, work, trace):
    server.script = ["Done."]
    work(configure(api, price={"input": 10, "cached": 1, "output": 100}))
    assert trace.usage[0].usd == pytest.approx((60 * 10 + 40 * 1 + 10 * 100) / 1e6)
