"""Real ACP agents against the scripted server. They are slow to start, so each test covers much."""

import json
import threading
from collections import Counter
from pathlib import Path

import pytest
from support.coding_agents import coding_agent
from support.model_server import Error
from support.repos import git, make_repo
from support.runs import events, wait_until

from foreplan import Project
from foreplan.agents.protocol import ReadTool
from foreplan.core import events as ev
from foreplan.core import outcomes

STEP = {"id": "greet", "title": "Greet", "writes": ["hello.txt"], "accept": ["It greets."], "retries": 0}


@pytest.mark.parametrize("name", ["claude-acp", "codex-acp", "copilot"])
def test_it_plans_builds_asks_takes_a_message_sits_out_a_limit_and_reviews(name, tmp_path, monkeypatch):
    monkeypatch.setattr(outcomes, "FIRST_LIMIT_WAIT", 0.1)
    steerable, stage, seen, ended = name != "copilot", ["planning"], {}, threading.Event()

    def model(request):
        if not request.tools:  # the agent wants a title for its session
            return "A title"
        seen[now := stage[0]] = request
        if now == "planning":
            return {"title": "Greet", "steps": [STEP]}
        if now == "limited":
            stage[0] = "asking"
            return Error(429, "Rate limit reached", retry_after=600)
        if now == "asking":
            return "QUESTION: In which language?"
        if now == "answered":
            stage[0] = "told"
            with Project(root) as other:
                other.tell("r", "greet", "Use capitals.", by="ann")
            wait_until(
                lambda: events(project, "r", ev.Heard) if steerable else "told" in seen or ended.is_set()
            )
            return agent.shell("true")
        if now == "told":
            stage[0] = "built"
            return agent.shell("echo BONJOUR > hello.txt")
        if now == "built":
            stage[0] = "reviewing"
            return "I wrote it."
        return {"ok": True, "findings": []}

    with coding_agent(name, monkeypatch, model) as agent:
        root = make_repo(tmp_path / "app", {"foreplan.toml": agent.toml})
        project = Project(root)
        project.approve(plan := project.plan("Greet people"), by="ann")
        stage[0] = "limited"
        (question,) = project.run(plan, id="r").prompts
        assert question.text == "In which language?"
        project.answer("r", question.id, "French, please.", by="ann")
        stage[0] = "answered"
        result = project.resume("r")
        ended.set()

    assert (result.state, result.steps["greet"].output) == ("done", "I wrote it.")
    assert git(root, "show", f"{result.branch}:hello.txt") == "BONJOUR"
    ends = Counter(it.result for it in events(project, "r", ev.AttemptEnded))
    assert (ends["limit"], ends["asked"], ends["stopped"]) == (1, 1, 0 if steerable else 1)
    assert ("assistant", "QUESTION: In which language?") in seen["answered"].turns  # its own conversation
    assert "French, please." in seen["answered"].text and "Use capitals." in seen["told"].text
    assert "+BONJOUR" in seen["reviewing"].text
    assert "assistant" not in dict(seen["reviewing"].turns)  # a reviewer starts afresh
    assert result.usage.output_tokens >= 40


@pytest.mark.parametrize("name", ["claude-acp", "copilot", "gemini", "qwen", "opencode-acp"])
def test_a_reader_is_lent_the_read_tools_and_goes_on_after_a_denial(
    name, monkeypatch, work, folder, trace, stock
):
    async def count(args):
        return args["shelf"] * 6

    if name == "gemini":  # which has its own reading of a result that is not an object
        stock = ReadTool(stock.spec, count)
    with coding_agent(name, monkeypatch) as agent:
        script = [agent.write(f"{folder}/a", "x"), agent.shell("touch b"), agent.lent("shop_stock", shelf=7)]
        agent.server.script = lambda request: (
            script[len(request.results)] if request.tools and len(request.results) < 3 else {"ok": True}
        )
        assert json.loads(work(agent.config(), role="reviewer", tools=[stock])) == {"ok": True}
    told = [request.results[2] for request in agent.server.requests if len(request.results) == 3]
    assert any("42" in it and "expected record" not in it for it in told)
    assert not list(Path(folder).iterdir())
    # The others are not even offered the tools that write.
    assert len(trace.notes) == (2 if name in ("copilot", "gemini", "qwen") else 0)
    assert (trace.usage[0].input_tokens, trace.usage[0].output_tokens) == (400, 40)
