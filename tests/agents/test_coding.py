"""The real Claude Code, Codex and OpenCode, against the scripted server."""

import os
import time

import pytest
from support.coding_agents import NAMES, coding_agent
from support.model_server import Error, Reply

from foreplan.core.protocols import Place
from foreplan.errors import Failed, ForeplanError, OverBudget, RateLimited
from foreplan.workspace import sandbox


@pytest.fixture(params=NAMES)
def agent(request, monkeypatch):
    with coding_agent(request.param, monkeypatch) as agent:
        yield agent


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def test_a_writer_edits_and_runs_commands_without_the_secrets(agent, work, folder, trace, monkeypatch):
    monkeypatch.setenv("DATABASE", "private")
    result = "I fixed the rate limit: HTTP 429, usage limit reached."
    command = 'echo "$DATABASE/$FOREPLAN_KEY/$FOREPLAN_ROLE" > seen'
    agent.server.script = [agent.write("src/a.txt", "héllo"), agent.shell(command), result]
    prompt = "Use hunter2. " + "A long brief. " * 15_000 + "The end."
    place = Place(folder=folder, env={"FOREPLAN_KEY": "k1"})

    assert work(agent.config(secrets=["DATABASE"]), prompt, place=place, writes=("**",)) == result
    assert (folder / "src/a.txt").read_text() == "héllo"
    assert (folder / "seen").read_text() == "/k1/executor\n"
    assert prompt.replace("hunter2", "[secret]") in agent.server.requests[0].text
    assert any("src/a.txt" in line for line in trace.lines)
    (usage,) = trace.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (300, 120, 30)
    assert usage.usd is None if agent.name == "codex" else 0 < usage.usd < 0.01


def test_a_read_only_role_reads_but_changes_nothing(agent, work, folder):
    (folder / "a.txt").write_text("the answer")
    (folder / ".env").write_text("KEY=private")
    attempts = [agent.read("a.txt"), agent.write("b.txt", "x"), agent.shell("touch c.txt")]
    attempts += [] if agent.name == "codex" else [agent.read(".env")]  # Codex has no such rule
    agent.server.script = [*attempts, {"ok": True}]
    assert work(agent.config(), role="reviewer", schema={"title": "Verdict"}) == '{"ok": true}'
    last = agent.server.requests[-1]
    assert "the answer" in last.results[0]
    assert '{"title": "Verdict"}' in last.text
    assert "KEY=private" not in last.text
    assert sorted(path.name for path in folder.iterdir()) == [".env", "a.txt"]


def test_model_and_reasoning_are_passed_on_and_the_survey_can_be_forbidden(agent, work):
    model = {"claude": "claude-sonnet-5-5", "codex": "other", "opencode": "local/other"}[agent.name]
    agents = {agent.name: {"use": agent.name, "model": model, "reasoning": "low"}}
    agent.server.script = ["Done."]
    assert work(agent.config(agents=agents), survey=False) == "Done."
    (request,) = agent.server.requests
    assert request.body["model"] == model.removeprefix("local/")
    assert "effort': 'low'" in str(request.body)
    assert not {agent.read("a").name, agent.shell("a").name} & set(request.tools)


def test_it_works_in_the_sandbox_and_is_confined_by_it(agent, work, folder, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    try:
        wrapper = sandbox.wrapper(writable=[folder, scratch], readable=[], hidden=[], links={}, agent=True)
    except ForeplanError as error:
        (pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip)(str(error))
    env = {"TMPDIR": str(scratch), "XDG_CACHE_HOME": str(scratch)}
    agent.server.script = [agent.shell("touch inside ../outside"), "Done."]
    work(agent.config(), place=Place(folder=folder, env=env, wrapper=wrapper), writes=("**",))
    assert (folder / "inside").exists()
    assert not (tmp_path / "outside").exists()


def test_a_bad_key_is_refused_with_the_remedy(agent, work, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "1")
    agent.server.script = lambda request: Error(401)
    with pytest.raises(ForeplanError, match=f"Run `{agent.name} .*login`"):
        work(agent.config())


def test_a_rate_limit_holds_at_once(agent, work):
    agent.server.script = lambda request: Error(429, retry_after=600)
    with pytest.raises(RateLimited):
        work(agent.config())
    assert len(agent.server.requests) == 1


@only("opencode")
def test_a_short_limit_is_not_retried_in_silence_for_long(agent, work):
    agent.server.script = lambda request: Error(429, retry_after=1)
    with pytest.raises(RateLimited):
        work(agent.config())
    assert len(agent.server.requests) == 3


@only("codex")
@pytest.mark.parametrize("seconds", [900, 200_000])
def test_a_usage_limit_says_when_it_lifts(agent, work, seconds):
    details = {"type": "usage_limit_reached", "resets_at": int(time.time()) + seconds}
    agent.server.script = [Error(429, details=details)]
    with pytest.raises(RateLimited) as caught:
        work(agent.config())
    assert caught.value.after == pytest.approx(seconds, abs=120)


@only("claude", "opencode")
def test_the_budget_ends_a_session(agent, work, trace, folder):
    (folder / "a").write_text("a")
    trace.dollars = 0.5
    agent.server.script = lambda request: Reply(calls=[agent.read("a")], output_tokens=100_000)
    with pytest.raises(OverBudget):
        work(agent.config())
    assert trace.usage[0].usd >= 0.5
    assert trace.usage[0].output_tokens >= 100_000


@only("claude")
def test_a_refusal_is_final(agent, work):
    agent.server.script = lambda request: Reply("No.", stop="refusal")
    with pytest.raises(Failed, match="refused the task"):
        work(agent.config())
