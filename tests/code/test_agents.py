"""Every kind of agent as planner and executor, through the real program. Only the model is scripted."""

import json
import sys
from types import SimpleNamespace

import pytest
from support.coding_agents import NAMES, coding_agent
from support.model_server import Call, Error, ModelServer

PLAN = {
    "title": "Greet",
    "goal": "There is a greeting.",
    "steps": [
        {
            "id": "greet",
            "title": "Add the greeting",
            "role": "executor",
            "instructions": "Write hello.",
            "writes": ["src/hello.txt"],
            "check": ["grep -q hello src/hello.txt"],
        }
    ],
}
STEP = "### greet: Add the greeting\n- writes: src/hello.txt\n"

# An agent as a user would write one: it asks the model, and writes the file that it is told to.
PROGRAM = """
import json, os, sys, urllib.error, urllib.request
messages = [{"role": "user", "content": sys.stdin.read()}]
try:
    answer = urllib.request.urlopen(sys.argv[1], json.dumps({"messages": messages}).encode())
except urllib.error.HTTPError as error:
    print(error, file=sys.stderr)
    sys.exit({401: 77, 429: 75}.get(error.code, 1))
message = json.load(answer)["choices"][0]["message"]
for call in message.get("tool_calls", []):
    args = json.loads(call["function"]["arguments"])
    os.makedirs(os.path.dirname(args["path"]), exist_ok=True)
    open(args["path"], "w").write(args["content"])
print(message["content"] or "Done.")
"""


@pytest.fixture(params=[*NAMES, "built-in", "command"])
def agent(request, monkeypatch, shop):
    if request.param in NAMES:
        monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "0")
        with coding_agent(request.param, monkeypatch) as agent:
            shop.configure(roles=agent.toml)
            yield agent
        return
    with ModelServer() as server:
        command = json.dumps([sys.executable, "-c", PROGRAM, f"{server.base_url}/chat/completions"])
        own = f'[roles]\nplanner = "own"\n[agents.own]\ncommand = {command}\n'
        shop.configure(roles=own if request.param == "command" else server.toml())
        yield SimpleNamespace(
            server=server, write=lambda path, text: Call("write_file", path=path, content=text)
        )


def model(agent):
    def reply(request):
        if "# Your step: greet" not in request.text:
            return PLAN
        return "Done." if request.results else agent.write("src/hello.txt", "hello")

    return reply


def test_it_plans_and_carries_a_step_to_a_landed_commit(shop, agent):
    agent.server.script = model(agent)
    shop("plan", "add a greeting", "-o", "plans/work.md")
    assert "add a greeting" in agent.server.requests[0].text
    result = shop.run()
    assert shop.landed() == ["greet"] and shop.read("src/hello.txt") == "hello"
    assert result["usage"]["calls"] >= 1
    assert shop.git("status --porcelain") == "?? plans/"


@pytest.mark.parametrize("agent", NAMES, indirect=True)
def test_its_first_use_may_be_in_the_sandbox(shop, agent, bubblewrap):
    shop.configure(roles=agent.toml, workspace="sandbox = true")
    agent.server.script = model(agent)
    shop("plan", "add a greeting", "-o", "plans/work.md")
    shop.run()
    assert shop.read("src/hello.txt") == "hello"


def test_a_bad_key_fails_the_step_with_no_retry_and_no_replan(shop, agent):
    agent.server.script = lambda request: Error(401)
    shop.plan(STEP, on_failure="replan")
    (step,) = shop.run(code=1)["steps"]
    assert (step["state"], step["attempts"]) == ("failed", 1)
    assert "key" in step["reason"]
    assert len(agent.server.requests) == 1


def test_a_rate_limit_holds_the_step_and_spends_no_attempt(shop, agent):
    agent.server.script = lambda request: Error(429, retry_after=600)
    shop.plan(STEP + "- retries: 0\n", on_failure="replan")
    with shop.running() as process:
        assert any("limit to lift" in line for line in process.stderr)
        step = shop.step("greet")
    assert (step["state"], step["attempts"]) == ("pending", 0) and "limit to lift" in step["reason"]
    assert all("# Your step: greet" in request.text for request in agent.server.requests)


@pytest.mark.parametrize("agent", ["built-in"], indirect=True)
def test_the_step_lands_once_the_limit_lifts(shop, agent):
    agent.server.script = [Error(429, retry_after=1), model(agent), model(agent)]
    shop.plan(STEP + "- retries: 0\n")
    assert shop.run()["steps"][0]["attempts"] == 1
    assert shop.landed() == ["greet"]
