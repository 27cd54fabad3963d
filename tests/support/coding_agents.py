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
`.ci/install-acp` and FOREPLAN_TEST_ACP do the same for the rest of `PROGRAMS`.
"""

import json
import os
import shlex
import shutil
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.model_server import KEY, Call, ModelServer

from foreplan.core.config import Config

NAMES = ("claude", "codex", "opencode")
NODE = shutil.which("node")  # found before any test narrows PATH


# For each: the variable that finds it, its program, whose tools its model calls, and its words for ACP.
PROGRAMS = {
    "claude": ("AGENTS", "claude", "claude", None),
    "codex": ("AGENTS", "codex", "codex", None),
    "opencode": ("AGENTS", "opencode", "opencode", None),
    "opencode-1": ("ACP", "opencode", "opencode-1", None),
    "claude-acp": ("ACP", "claude-agent-acp", "claude", []),
    "codex-acp": ("ACP", "codex-acp", "codex", []),
    "opencode-acp": ("AGENTS", "opencode", "opencode", ["acp"]),
    "copilot": ("ACP", "copilot", "copilot", None),
    "gemini": ("ACP", "gemini", "gemini", None),
    "qwen": ("ACP", "qwen", "qwen", None),
}
# The tool that writes a file and its two arguments, the one that reads and its argument, and the shell.
TOOLS = {
    "claude": ("Write", "file_path", "content", "Read", "file_path", "Bash"),
    "opencode": ("write", "path", "content", "read", "path", "shell"),
    "opencode-1": ("write", "filePath", "content", "read", "filePath", "bash"),
    "copilot": ("create", "path", "file_text", "view", "path", "bash"),
    "gemini": ("write_file", "file_path", "content", "read_file", "file_path", "run_shell_command"),
    "qwen": ("write_file", "file_path", "content", "read_file", "file_path", "run_shell_command"),
}


@dataclass
class CodingAgent:
    name: str
    server: ModelServer
    env: dict

    def __post_init__(self):
        _, self.program, self.family, self._acp = PROGRAMS[self.name]

    @property
    def toml(self):
        if self._acp is None:
            return f'[roles]\nplanner = "{self.program}"\n'
        command = json.dumps([self.program, *self._acp])
        return f'[roles]\nplanner = "{self.name}"\n\n[agents.{self.name}]\nacp = {command}\n'

    def config(self, **settings):
        return Config.model_validate(tomllib.loads(self.toml) | settings)

    def write(self, path, content):
        """The call with which this agent's model would write a file. Copilot and Qwen need a whole path."""
        if self.family == "codex":
            folder = shlex.quote(str(Path(path).parent))
            return self.shell(f"mkdir -p {folder} && printf %s {shlex.quote(content)} > {shlex.quote(path)}")
        tool, where, what, *_ = TOOLS[self.family]
        return Call(tool, **{where: path, what: content})

    def read(self, path):
        if self.family == "codex":
            return self.shell(f"cat {shlex.quote(path)}")
        *_, tool, where, _ = TOOLS[self.family]
        return Call(tool, **{where: path})

    def shell(self, command):
        if self.family == "codex":
            return Call("exec_command", cmd=command, login=False)
        about = {"description": "Run it"} if self.family in ("copilot", "opencode-1") else {}
        return Call(TOOLS[self.family][-1], command=command, **about)

    def lent(self, tool, **args):
        """A call of one of the project's read tools."""
        if self.family == "codex":
            (call := Call(tool, **args)).namespace = "mcp__foreplan"
            return call
        prefixes = {"claude": "mcp__foreplan__", "qwen": "mcp__foreplan__", "gemini": "mcp_foreplan_"}
        return Call((prefixes | {"copilot": "foreplan-"}).get(self.family, "foreplan_") + tool, **args)


@contextmanager
def coding_agent(name, monkeypatch, script=()):
    source, command, family, _ = PROGRAMS[name]
    installed = Path(os.environ.get(f"FOREPLAN_TEST_{source}", "/nowhere"))
    program = installed / "node_modules/.bin" / command
    node = installed / "env/bin/node" if source == "ACP" else NODE
    if not (program.exists() and node):
        stop = pytest.fail if os.environ.get("FOREPLAN_TEST_ALL") == "1" else pytest.skip
        how = f"run .ci/install-{source.lower()} DIR and set FOREPLAN_TEST_{source}=DIR"
        stop(f"{name} is not installed: {how}")
    home = Path(os.environ["HOME"])  # fresh for each test
    folder = home / f"{name}-bin"
    folder.mkdir()
    (folder / command).symlink_to(program.resolve())
    (folder / "node").symlink_to(node)
    with ModelServer(script) as server:
        env = SET_UP[family](server, home)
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


def _copilot(server, home):
    env = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false", "COPILOT_MODEL": "scripted"}
    return env | {"COPILOT_PROVIDER_BASE_URL": server.base_url, "COPILOT_PROVIDER_API_KEY": KEY}


def _gemini(server, home):
    _settings(home / ".gemini", "gemini-api-key", model={"name": "gemini-2.5-pro"})
    return {"GOOGLE_GEMINI_BASE_URL": server.url, "GEMINI_API_KEY": KEY}


def _qwen(server, home):
    _settings(home / ".qwen", "openai")
    return {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": KEY, "OPENAI_MODEL": "scripted"}


def _settings(folder, login, **more):
    folder.mkdir()
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": login}},
    }
    (folder / "settings.json").write_text(json.dumps(settings | more))


SET_UP = {"claude": _claude, "codex": _codex, "opencode": _opencode, "opencode-1": _opencode}
SET_UP |= {"copilot": _copilot, "gemini": _gemini, "qwen": _qwen}
