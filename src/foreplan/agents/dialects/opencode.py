"""OpenCode, versions 1 and 2."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from foreplan.agents import programs
from foreplan.agents.dialects.base import Dialect
from foreplan.agents.faults import Trouble
from foreplan.agents.lending import SERVER, TOKEN, Loan
from foreplan.agents.protocol import Task
from foreplan.agents.session import call
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json

PLUGIN = Path(__file__).parents[1] / "opencode_plugin"
# Its tools and its kinds of permission, under the names of both versions.
READING = ("read", "glob", "grep")
WRITING = ("edit", "write", "patch", "apply_patch", "bash", "shell")
NEVER: tuple[str, ...] = (
    "task",
    "webfetch",
    "websearch",
    "question",
    "skill",
    "todowrite",
    "external_directory",
)
NEVER += ("execute", "opencode_*")  # version 2's ways to run code, and to manage its sessions and worktrees
DENIED = r"^(Denied|Permission denied): |rule which prevents you"


def is_version_1(program: str) -> bool:
    return (programs.version(program) or (2,)) < (2,)


def variables(task: Task, version_1: bool, loan: Loan | None) -> dict[str, str]:
    """The environment variables that limit OpenCode to the task's tools.

    In OpenCode the last rule that matches wins, so any "allow" of ours would undo a denial of the user's. The
    configuration therefore only denies, which hides those tools from the model. The plugin then refuses all
    but the allowed ones, whatever a later rule says.
    """
    allowed = [*(READING if task.survey or task.writes else ()), *(WRITING if task.writes else ())]
    denied = {name: "deny" for name in (*READING, "edit", "bash", *NEVER) if name not in allowed}
    servers = {}
    if loan:
        allowed += [f"{SERVER}_{name}" for name in loan.tools]
        headers = {"Authorization": f"Bearer {{env:{TOKEN}}}"}
        servers[SERVER] = {"type": "remote", "url": loan.url, "headers": headers, "oauth": False}
        servers[SERVER] |= {} if version_1 else {"codemode": False}
    plugins, plugin = ("plugin", (PLUGIN / "first.js").as_uri()) if version_1 else ("plugins", str(PLUGIN))
    try:
        config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
        config[plugins] = [*config.get(plugins, []), plugin]
        if isinstance(config.get("permission"), str):
            config["permission"] = {"*": config["permission"]}
        for key, value in {"permission": denied, "mcp": servers}.items():
            config[key] = config.get(key, {}) | value
    except (ValueError, AttributeError, TypeError):
        raise ForeplanError(
            "OPENCODE_CONFIG_CONTENT is not a plain JSON object\n  Correct it, or unset it."
        ) from None
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "FOREPLAN_OPENCODE_TOOLS": " ".join(allowed)}


class OpenCode(Dialect):
    login = "opencode auth login"
    _fresh = True  # the next text starts a reply, and does not continue one that was cut short

    def command(self) -> list[str]:
        line = ["opencode", "run", "--format", "json", "--title", f"Foreplan {self.task.role}"]
        model, variant = self.settings.model, self.settings.reasoning
        if is_version_1("opencode"):
            line += ["--auto", "--dir", str(self.task.place.folder)]
            options = {"--model": model, "--variant": variant}
        else:
            line += ["--standalone"]
            options = {"--model": "#".join(filter(None, (model, variant)))}
        options["--session"] = self.earlier.get("id")
        return line + [word for flag, value in options.items() if value for word in (flag, value)]

    def env(self) -> dict[str, str]:
        return variables(self.task, is_version_1("opencode"), self.loan)

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        self.id = self.id or event.get("sessionID", "")
        match event:
            case {"type": "step_start"} if self._fresh:
                self.text = ""
            case {"type": "text", "part": {"text": str(text)}}:
                self.text += text
                yield text
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)}}:
                yield (what := call(name, state.get("input")))
                if name != "invalid" and re.search(DENIED, str(state.get("error"))):
                    self.permissions.report(what, "its permission rules forbid it")
            case {"type": "step_finish", "part": dict(part)}:
                self.ended, self._fresh = part.get("reason") == "stop", part.get("reason") != "length"
                self.answered, tokens = True, part.get("tokens") or {}
                cache = tokens.get("cache") or {}
                self.tokens[str(len(self.tokens))] = (
                    tokens.get("input", 0) + cache.get("read", 0) + cache.get("write", 0),
                    cache.get("read", 0),
                    tokens.get("output", 0) + tokens.get("reasoning", 0),
                )
                if part.get("cost"):  # it reports 0 for a model with no price
                    self.usd = (self.usd or 0) + part["cost"]
            case {"type": "error", "error": {"name": name, "data": dict(data)}}:  # version 1
                message = str(data.get("message") or name)
                self.ended, self.trouble = True, Trouble(message, [name], data.get("statusCode"))
            case {"type": "error", "error": dict(error)}:
                message = str(error.get("message") or error)
                self.ended, self.trouble = True, Trouble(message, [error.get("type")], error.get("status"))
            case {"type": "foreplan.retry"}:
                self.ended, self.trouble = True, retry_trouble(event)


def retry_trouble(event: dict[str, Json]) -> Trouble:
    """The error that version 1 is about to wait out, as our plugin reports it.

    The event has only a message and a delay. A long delay was asked for by the provider, so it means a rate
    limit.
    """
    message, after = str(event.get("message")), event.get("after", 0)
    return Trouble(message, status=429, after=after) if after > 30 else Trouble(message)
