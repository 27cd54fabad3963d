"""Claude Code. Its input stays open, so that it can ask for permission."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace

from foreplan.agents.dialects.base import Dialect
from foreplan.agents.faults import Trouble
from foreplan.agents.lending import SERVER, TOKEN
from foreplan.agents.programs import OWN_SANDBOX
from foreplan.agents.protocol import Task
from foreplan.agents.session import call
from foreplan.plan.model import Json

KINDS = {
    **dict.fromkeys(("Read", "Glob", "Grep"), "read"),
    **dict.fromkeys(("Write", "Edit", "NotebookEdit"), "edit"),
    "Bash": "execute",
    "SandboxNetworkAccess": "execute",  # a command in its own sandbox wants to reach a host
}


def settings(task: Task) -> dict[str, Json]:
    """Claude Code's settings for a task. They are laid over the user's own, whose denials still hold."""
    if task.writes:
        return {}
    # A hook is a command, and may write.
    denied = ["Read(**/.env)", "Read(**/.env.*)", "Read(!**/.env.example)"]
    return {"disableAllHooks": True, "permissions": {"deny": denied}}


def reading_tools(task: Task) -> list[str]:
    return ["Read", "Glob", "Grep"] if task.survey else []


def variables() -> dict[str, str]:
    return {
        "CLAUDE_CODE_MAX_RETRIES": os.environ.get("CLAUDE_CODE_MAX_RETRIES", "3"),  # 10 take minutes
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",  # so that the first result is the last
    }


class Claude(Dialect):
    login, key = "claude auth login", "ANTHROPIC_API_KEY"
    _after: float | None = None
    _asked: frozenset[str] = frozenset()  # the calls that Foreplan has judged

    def command(self) -> list[str]:
        task = self.task
        line = [
            "claude",
            "-p",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--verbose",
        ]
        # None of the user's MCP servers: an effect is a step, where approval and policy cover it.
        line += ["--permission-prompt-tool", "stdio", "--strict-mcp-config"]
        line += ["--settings", json.dumps(settings(task) | self._own_sandbox())]
        if task.writes:
            line += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
            line += ["--disallowedTools", "AskUserQuestion"]  # a question is put in the reply
        else:
            line += ["--permission-mode", "dontAsk", "--tools", ",".join(reading_tools(task))]
        if self.loan:
            server = {
                "type": "http",
                "url": self.loan.url,
                "headers": {"Authorization": f"Bearer ${{{TOKEN}}}"},
            }
            line += ["--mcp-config", json.dumps({"mcpServers": {SERVER: server}})]
            line += ["--allowedTools", f"mcp__{SERVER}"]
        if task.conversation is None:
            line += ["--no-session-persistence"]
        options = {
            "--resume": self.earlier.get("id"),
            "--model": self.settings.model,
            "--effort": self.settings.reasoning,
            "--max-budget-usd": None if self.dollars is None else f"{max(self.dollars, 0.0001):.4f}",
        }
        return line + [word for flag, value in options.items() if value for word in (flag, value)]

    def env(self) -> dict[str, str]:
        limits = self.task.place.limits
        return variables() | dict(limits.env if limits and self._own_sandbox() else {})

    def _own_sandbox(self) -> dict[str, Json]:
        """The settings for Claude Code's own sandbox, which confines its shell. Its other tools ask first."""
        if not ("claude" in OWN_SANDBOX and self.task.writes and (limits := self.task.place.limits)):
            return {}
        folder = self.task.place.folder
        hidden = [path for path in limits.hidden if path.exists() and not folder.is_relative_to(path)]
        paths = {"allowWrite": limits.writable, "denyRead": hidden}
        sandbox = {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {rule: list(map(str, given)) for rule, given in paths.items()},
            "network": {"allowLocalBinding": True},
        }
        return {"sandbox": sandbox}

    def begin(self) -> None:
        self.send({"type": "user", "message": {"role": "user", "content": self.brief()}})

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        match event:
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model, self.id = model, event.get("session_id", "")
            case {"type": "system", "subtype": "api_retry"}:
                yield f"retrying after {event.get('error')}"
            case {"type": "control_request", "request_id": id, "request": dict(request)}:
                self.send(
                    {"type": "control_response", "response": {"request_id": id, **self._answer(request)}}
                )
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                self._after = max(at - time.time(), 0)
            case {"type": "assistant", "error": str(error)} if not event.get("parent_tool_use_id"):
                self.trouble = Trouble("", [error])
            case {"type": "assistant", "message": {"id": str(id), "content": list(blocks)} as message}:
                self.trouble, self.answered = None, True
                self.tokens[id] = _count(message.get("usage") or {})
                for block in blocks:
                    yield (
                        call(block["name"], block.get("input")) if "name" in block else block.get("text", "")
                    )
            case {"type": "result"}:
                self._finish(event)

    def _answer(self, request: dict[str, Json]) -> dict[str, Json]:
        if request.get("subtype") != "can_use_tool":
            return {"subtype": "error", "error": "Foreplan answers only requests for permission"}
        tool, given = request.get("tool_name", ""), request.get("input") or {}
        self._asked |= {request.get("tool_use_id", "")}
        if reason := self.permissions.refusal(KINDS.get(tool, "other"), _paths(given), _named(tool, given)):
            return {"subtype": "success", "response": {"behavior": "deny", "message": f"Denied: {reason}."}}
        return {"subtype": "success", "response": {"behavior": "allow", "updatedInput": given}}

    def _finish(self, event: dict[str, Json]) -> None:
        self.ended = True
        if (usd := event.get("total_cost_usd")) is not None:
            self.usd = self.since_resuming("usd", usd)
        self.text = event.get("result") or "; ".join(map(str, event.get("errors") or []))
        if models := event.get("modelUsage"):  # the final counts, with those of its subagents
            self.count_all(*map(sum, zip(*map(_count, models.values()), strict=True)))
        for denial in event.get("permission_denials") or []:
            if denial.get("tool_use_id") not in self._asked:
                what = _named(denial.get("tool_name", ""), denial.get("tool_input") or {})
                self.permissions.report(what, "its permission rules forbid it")
        if event.get("is_error") or event.get("subtype", "success") != "success":
            codes = [event.get("subtype"), event.get("stop_reason"), *(self.trouble or Trouble("")).codes]
            self.trouble = Trouble("", codes, event.get("api_error_status"))
        if self.trouble:
            self.trouble = replace(self.trouble, message=self.text, after=self._after)


def _paths(given: dict[str, Json]) -> list[str]:
    return [str(given[key]) for key in ("file_path", "notebook_path", "path") if given.get(key)]


def _named(tool: str, given: dict[str, Json]) -> str:
    return call(tool, next(iter(_paths(given)), None) or given.get("command") or given)


def _count(usage: dict[str, Json]) -> tuple[int, int, int]:
    counts = {name.replace("_", "").lower(): value or 0 for name, value in usage.items()}  # two spellings
    fresh, written, cached, output = (
        counts.get(f"{kind}tokens", 0) for kind in ("input", "cachecreationinput", "cachereadinput", "output")
    )
    return fresh + written + cached, cached, output
