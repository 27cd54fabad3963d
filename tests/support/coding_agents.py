"""The real coding agents, set up offline against the scripted model server.

    @pytest.mark.parametrize("name", NAMES)
    def test_it(name, monkeypatch):
        with coding_agent(name, monkeypatch) as agent:
            agent.server.script = [agent.write("a.txt", "hello"), "Done."]
            (project / "foreplan.toml").write_text(agent.toml)   # or Roster(agent.config())
            ...

That one call changes this process's environment, and so its children's: PATH gains this agent
alone, with a dummy key, and with updates and telemetry off. `agent.env` holds the same variables.
Paths in `agent.write` and `agent.read` are relative to wherever the agent works; `agent.shell` runs a
command there. For parallel steps, use a function as the script:

    lambda request: "Done." if request.results else agent.write("a.txt", "hello")

`.ci/install-agents DIR` installs the programs, and FOREPLAN_TEST_AGENTS=DIR finds them.
"""

import json
import os
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.model_server import KEY, Call, ModelServer

from foreplan.core.config import Config

NAMES = ("claude", "codex", "opencode")
NODE = shutil.which("node")  # found before any test narrows PATH


@dataclass
class CodingAgent:
    name: str
    server: ModelServer
    env: dict

    @property
    def toml(self):
        return f'[roles]\nplanner = "{self.name}"\n'

    def config(self, **settings):
        return Config.model_validate({"roles": {"planner": self.name}, **settings})

    def write(self, path, content):
        """The call with which this agent's model would write a file."""
        if self.name == "claude":
            return Call("Write", file_path=path, content=content)
        if self.name == "opencode":
            return Call("write", path=path, content=content)
        folder = shlex.quote(str(Path(path).parent))
        return self.shell(f"mkdir -p {folder} && printf %s {shlex.quote(content)} > {shlex.quote(path)}")

    def read(self, path):
        if self.name == "claude":
            return Call("Read", file_path=path)
        return Call("read", path=path) if self.name == "opencode" else self.shell(f"cat {shlex.quote(path)}")

    def shell(self, command):
        if self.name == "codex":
            return Call("exec_command", cmd=command, login=False)
        return Call("Bash" if self.name == "claude" else "shell", command=command)


@contextmanager
def coding_agent(name, monkeypatch, script=()):
    program = Path(os.environ.get("FOREPLAN_TEST_AGENTS", "/nowhere"), "node_modules/.bin", name)
    if not (program.exists() and NODE):
        stop = pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip
        stop(f"{name} is not installed: run .ci/install-agents DIR and set FOREPLAN_TEST_AGENTS=DIR")
    home = Path(os.environ["HOME"])  # fresh for each test
    folder = home / f"{name}-bin"
    folder.mkdir()
    (folder / name).symlink_to(program.resolve())
    (folder / "node").symlink_to(NODE)
    with ModelServer(script) as server:
        env = {"claude": _claude, "codex": _codex, "opencode": _opencode}[name](server, home)
        env["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        # Any request meant for another host ends at the scripted server, which turns it down.
        env |= {"HTTPS_PROXY": server.url, "HTTP_PROXY": server.url, "NO_PROXY": "127.0.0.1,localhost"}
        for variable, value in env.items():
            monkeypatch.setenv(variable, value)
        yield CodingAgent(name, server, env)


def _claude(server, home):
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    env = dict.fromkeys((*off, "DISABLE_ERROR_REPORTING"), "1")
    return env | {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}


def _codex(server, home):
    features = "apps plugins remote_plugin api_key_model_discovery daemon_auto_start daemon_updates"
    off = "\n".join(f"{name} = false" for name in f"{features} in_app_updates system_proxy_fallback".split())
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[model_providers.scripted]
name = "scripted"
base_url = "{server.base_url}"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

[features]
{off}
""")
    return {"SCRIPTED_KEY": KEY}


def _opencode(server, home):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": server.base_url, "apiKey": KEY},
        "models": {
            "scripted": {"cost": {"input": 1, "output": 2}},
            "other": {"variants": {"low": {"reasoningEffort": "low"}}},
        },
    }
    config = {"model": "local/scripted", "enabled_providers": ["local"], "provider": {"local": provider}}
    off = "AUTOUPDATE MODELS_FETCH FREE_MODELS DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off.split()}
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
