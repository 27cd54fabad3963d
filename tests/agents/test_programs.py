"""Command agents, and small scripts that misbehave in a coding agent's place."""

import asyncio
import json
import os
import sys
import time

import pytest

from foreplan.agents.protocol import Task
from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError, OverBudget, RateLimited, Retry

CLAUDE = Config(roles={"executor": "claude"})
RESULT = {"type": "result", "subtype": "success", "is_error": False}


def command(*words, **settings):
    return Config.model_validate(
        {"roles": {"executor": "a"}, "agents": {"a": {"command": words}}, **settings}
    )


@pytest.fixture
def claude_says(tmp_path, monkeypatch):
    def claude_says(*events, then=""):
        lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
        (tmp_path / "events").write_text("\n".join(lines) + "\n")
        (tmp_path / "claude").write_text(f"#!/bin/sh\n[ $1 = -p ] || exit\ncat '{tmp_path}/events'\n{then}\n")
        (tmp_path / "claude").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return claude_says


def test_a_command_gets_the_whole_brief_and_gives_its_whole_output(work, trace):
    prompt = "hunter2 " + "é" * 1_000_000
    brief = work(command("cat"), prompt, examples=[("Q1", "A1")], schema={"type": "array"})
    assert brief.startswith("Be brief.")
    assert brief.endswith(prompt.replace("hunter2", "[secret]"))
    assert all(part in brief for part in ("Q1", "A1", '{"type": "array"}'))
    assert [(usage.model, usage.usd) for usage in trace.usage] == [("a", None)]


def test_a_command_runs_in_the_folder_without_the_secrets(work, folder, monkeypatch):
    monkeypatch.setenv("TOKEN", "private")
    code = "import os; print(os.getcwd(), os.getenv('TOKEN'), os.getenv('FOREPLAN_ROLE'))"
    config = command(sys.executable, "-c", code, secrets=["TOKEN"])
    assert work(config, role="planner") == f"{folder.resolve()} None planner"


def test_a_command_that_fails_is_missing_or_is_over_budget(work, trace):
    with pytest.raises(Retry, match="status 4\nbroken"):
        work(command("sh", "-c", "echo broken >&2; exit 4"))
    with pytest.raises(ForeplanError, match="no-such-agent"):
        work(command("no-such-agent"))
    trace.calls_left = 0
    with pytest.raises(OverBudget):
        work(command("cat"))


def test_a_huge_result_arrives_whole_among_noise_though_the_program_hangs(claude_says, work):
    text = "x" * 1_000_000
    noise = ["a banner", "[1]", {"type": "new"}, {"type": "assistant"}]
    claude_says(*noise, RESULT | {"result": text}, then="sleep 600")
    assert work(CLAUDE) == text


def test_a_usage_limit_dressed_as_success_holds(claude_says, work):
    info = {"status": "rejected", "resetsAt": int(time.time()) + 3600}
    claude_says(
        {"type": "rate_limit_event", "rate_limit_info": info},
        {"type": "assistant", "error": "rate_limit"},
        RESULT | {"result": "Come back later."},
    )
    with pytest.raises(RateLimited, match="Come back later") as caught:
        work(CLAUDE)
    assert caught.value.after == pytest.approx(3600, abs=120)


def test_an_exit_with_no_result_is_no_success(claude_says, work):
    claude_says({"type": "system"}, then="echo crashed >&2")
    with pytest.raises(Retry, match="no result\ncrashed"):
        work(CLAUDE)


def test_an_old_version_is_told_to_update(claude_says, work):
    claude_says(then="echo \"error: unknown option '--permission-prompts'\" >&2; exit 1")
    with pytest.raises(ForeplanError, match="Update it"):
        work(CLAUDE)


def test_a_cancelled_session_still_counts_its_tokens(claude_says, folder, trace):
    message = {"id": "1", "content": [{"text": "Working."}], "usage": {"input_tokens": 7}}
    claude_says({"type": "assistant", "message": message}, then="sleep 600")

    async def cancel():
        task = Task("executor", "", "Do it.", Place(folder=folder), trace)
        session = asyncio.create_task(Roster(CLAUDE).agent("executor").work(task))
        while not (trace.lines or session.done()):
            await asyncio.sleep(0.01)
        session.cancel()
        await asyncio.wait([session])

    asyncio.run(cancel())
    assert [(usage.input_tokens, usage.usd) for usage in trace.usage] == [(7, None)]
