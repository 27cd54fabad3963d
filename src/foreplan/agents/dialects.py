"""How each coding agent is started, and what its stream of JSON events means."""

from __future__ import annotations

import json
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, Literal

from foreplan.agents.protocol import Task
from foreplan.core.config import AgentConfig
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json

Fault = Literal["limit", "login", "setup", "refusal", "budget", "passing"]
BY_STATUS: dict[Json, Fault] = {401: "login", 402: "setup", 403: "login", 404: "setup", 429: "limit"}


@dataclass
class Dialect(ABC):
    """One session of one program. `read` fills in the fields as events arrive."""

    version: ClassVar[str]  # the oldest that is known to work
    login: ClassVar[str]  # the command that signs in

    settings: AgentConfig
    task: Task
    dollars: float | None  # what the session may spend

    ended: bool = False
    text: str = ""  # the result; after a fault, the program's own words for it
    fault: Fault | None = None
    after: float | None = None  # seconds until a limit lifts
    model: str = ""
    tokens: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # in parts: input, cached, output
    usd: float | None = None

    @abstractmethod
    def command(self) -> list[str]: ...

    def env(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def read(self, event: dict[str, Json]) -> Iterator[str]:
        """Take in one event, and give what the step's log should say of it."""


class Claude(Dialect):
    version, login = "2.1", "claude auth login"
    FAULTS: ClassVar[dict[Json, Fault]] = {
        "rate_limit": "limit",
        "authentication_failed": "login",
        "billing_error": "setup",
        "refusal": "refusal",
        "error_max_budget_usd": "budget",
    }

    def command(self) -> list[str]:
        line = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence"]
        # None of the user's MCP servers: an effect is a step, where approval and policy cover it.
        line += ["--permission-prompts", "none", "--strict-mcp-config"]
        if self.task.writes:
            line += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
        else:
            line += ["--permission-mode", "dontAsk", "--tools", "Read,Glob,Grep" if self.task.survey else ""]
            line += ["--disallowedTools", "Read(**/.env)", "Read(**/.env.*)"]
        budget = None if self.dollars is None else f"{max(self.dollars, 0.0001):.4f}"
        options = {
            "--model": self.settings.model,
            "--effort": self.settings.reasoning,
            "--max-budget-usd": budget,
        }
        return line + [word for flag, value in options.items() if value for word in (flag, value)]

    def env(self) -> dict[str, str]:
        return {
            "CLAUDE_CODE_MAX_RETRIES": os.environ.get("CLAUDE_CODE_MAX_RETRIES", "3"),  # 10 take minutes
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # so that the first result is the last
        }

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model = model
            case {"type": "system", "subtype": "api_retry"}:
                yield f"retrying after {event.get('error')}"
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                self.after = max(at - time.time(), 0)
            case {"type": "assistant", "error": str(error)} if not event.get("parent_tool_use_id"):
                self.fault = self.FAULTS.get(error, "passing")
            case {"type": "assistant", "message": {"id": str(call), "content": list(blocks)} as message}:
                self.fault = None
                self.tokens[call] = self._count(message.get("usage") or {})
                for block in blocks:
                    yield (
                        _call(block["name"], block.get("input")) if "name" in block else block.get("text", "")
                    )
            case {"type": "result"}:
                self.ended, self.usd = True, event.get("total_cost_usd")
                self.text = event.get("result") or "; ".join(map(str, event.get("errors") or []))
                if models := event.get("modelUsage"):  # the final counts, with those of its subagents
                    self.tokens = {name: self._count(usage) for name, usage in models.items()}
                if event.get("is_error") or event.get("subtype", "success") != "success":
                    stated = self.FAULTS.get(event.get("subtype")) or self.FAULTS.get(
                        event.get("stop_reason")
                    )
                    self.fault = (
                        BY_STATUS.get(event.get("api_error_status")) or stated or self.fault or "passing"
                    )

    @staticmethod
    def _count(usage: dict[str, Json]) -> tuple[int, int, int]:
        counts = {name.replace("_", "").lower(): value or 0 for name, value in usage.items()}  # two spellings
        fresh, written, cached, output = (
            counts.get(f"{kind}tokens", 0)
            for kind in ("input", "cachecreationinput", "cachereadinput", "output")
        )
        return fresh + written + cached, cached, output


class Codex(Dialect):
    version, login = "0.177", "codex login"
    # A failed turn has no field but its message. The model's own words never come here.
    FAULTS: ClassVar[dict[str, Fault]] = {
        r"hit your usage limit|rate limit (reached|exceeded)": "limit",
        r"^Missing environment variable|log ?in again|sign in again": "login",
        r"^Quota exceeded": "setup",
    }

    def command(self) -> list[str]:
        line = ["codex", "exec", "--json", "--ephemeral", "--skip-git-repo-check"]
        own = "workspace-write" if self.task.writes else "read-only"
        # Its own sandbox cannot start inside Foreplan's, which then does the confining.
        line += ["--sandbox", "danger-full-access" if self.task.place.wrapper else own]
        line += ["--config", 'approval_policy="never"', "--disable", "unbounded_connection_retries"]
        if not (self.task.survey or self.task.writes):
            line += ["--disable", "shell_tool"]
        if self.settings.model:
            line += ["--model", self.settings.model]
        if self.settings.reasoning:
            line += ["--config", f"model_reasoning_effort={json.dumps(self.settings.reasoning)}"]
        return [*line, "-"]

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text = text
                yield text
            case {"type": "item.started", "item": {"command": command}}:
                yield _call("shell", command)
            case {"type": "item.completed", "item": {"changes": changes}}:
                yield _call("edit", changes)
            case {"type": "error", "message": str(warning)}:
                yield warning
            case {"type": "turn.completed"}:
                self.ended, usage = True, event.get("usage") or {}
                fields = (usage.get(f"{kind}_tokens", 0) for kind in ("input", "cached_input", "output"))
                self.tokens[""] = (next(fields), next(fields), next(fields))
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self.ended, self.text, self.after = True, message, _wait(message)
                status = re.search(r'\bstatus"?:? ?(\d{3})\b', message)
                known = (fault for words, fault in self.FAULTS.items() if re.search(words, message, re.I))
                self.fault = BY_STATUS.get(status and int(status[1])) or next(known, "passing")


class OpenCode(Dialect):
    version, login = "2.2", "opencode auth login"
    FAULTS: ClassVar[dict[Json, Fault]] = {
        "provider.rate-limit": "limit",
        "provider.chatgpt-limit": "limit",
        "provider.auth": "login",
        "provider.no-route": "setup",
        "provider.content-filter": "refusal",
    }
    _fresh = True  # the next text starts a reply, and does not continue one that was cut short

    def command(self) -> list[str]:
        line = ["opencode", "run", "--standalone", "--format", "json"]
        line += ["--title", f"Foreplan {self.task.role}"]
        model = "#".join(filter(None, (self.settings.model, self.settings.reasoning)))
        return [*line, "--model", model] if model else line

    def env(self) -> dict[str, str]:
        permission: dict[str, Json] = {"*": "deny"}
        if self.task.survey or self.task.writes:
            read = {"*": "allow", "*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}
            permission |= {"read": read, "glob": "allow", "grep": "allow"}
        if self.task.writes:
            permission |= {"edit": "allow", "bash": "allow"}
        try:
            config = json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")
            config["plugins"] = [*config.get("plugins", []), str(Path(__file__).with_name("opencode_plugin"))]
        except (ValueError, AttributeError):
            raise ForeplanError(
                "OPENCODE_CONFIG_CONTENT is not a plain JSON object\n  Correct it, or unset it."
            ) from None
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config | {"permission": permission})}

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        match event:
            case {"type": "step_start"} if self._fresh:
                self.text = ""
            case {"type": "text", "part": {"text": str(text)}}:
                self.text += text
                yield text
            case {"type": "tool_use", "part": {"tool": str(name), "state": dict(state)}}:
                yield _call(name, state.get("input"))
            case {"type": "step_finish", "part": dict(part)}:
                self.ended, self._fresh = part.get("reason") == "stop", part.get("reason") != "length"
                tokens = part.get("tokens") or {}
                cache = tokens.get("cache") or {}
                self.tokens[str(len(self.tokens))] = (
                    tokens.get("input", 0) + cache.get("read", 0) + cache.get("write", 0),
                    cache.get("read", 0),
                    tokens.get("output", 0) + tokens.get("reasoning", 0),
                )
                if part.get("cost"):  # it reports 0 for a model with no price
                    self.usd = (self.usd or 0) + part["cost"]
            case {"type": "error", "error": dict(error)}:
                self.ended, self.text = True, str(error.get("message") or error)
                self.fault = self.FAULTS.get(error.get("type")) or BY_STATUS.get(
                    error.get("status"), "passing"
                )


DIALECTS: dict[str | None, type[Dialect]] = {"claude": Claude, "codex": Codex, "opencode": OpenCode}


def _call(name: str, args: Json) -> str:
    return f"{name} {args if isinstance(args, str) else json.dumps(args, ensure_ascii=False)}"


def _wait(message: str) -> float | None:
    """The seconds until a limit lifts, where only the error's message tells."""
    if match := re.search(r"try again in (\d+(?:\.\d+)?) ?s", message, re.I):
        return float(match[1])
    if not (match := re.search(r"try again at (?:(\w+ \d+)\w*(, \d+) )?(\d+:\d+ [AP]M)", message, re.I)):
        return None
    now = datetime.now()
    day = match[1] + match[2] if match[1] else f"{now:%b %d, %Y}"
    try:
        at = datetime.strptime(f"{day} {match[3]}", "%b %d, %Y %I:%M %p") + timedelta(minutes=1)
    except ValueError:
        return None
    return (at - now).total_seconds() if at > now else None
