"""Codex. It never asks for permission: its sandbox, or Foreplan's, decides."""

from __future__ import annotations

import json
from collections.abc import Iterator

from foreplan.agents.dialects.base import Dialect
from foreplan.agents.faults import Trouble
from foreplan.agents.lending import SERVER, TOKEN
from foreplan.agents.session import call
from foreplan.plan.model import Json


class Codex(Dialect):
    login, key = "codex login", "CODEX_API_KEY"

    def command(self) -> list[str]:
        task = self.task
        line = [
            "codex",
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--disable",
            "unbounded_connection_retries",
        ]
        own = "workspace-write" if task.writes else "read-only"
        # Its own sandbox cannot start inside Foreplan's, which then does the confining.
        line += ["--sandbox", "danger-full-access" if task.place.wrapper else own]
        if task.conversation is None:
            line += ["--ephemeral"]
        if not task.writes:  # a hook is a command, and may write
            line += ["--disable", "hooks"]
        if not (task.survey or task.writes):
            line += ["--disable", "shell_tool"]
        if self.settings.model:
            line += ["--model", self.settings.model]
        config = {
            "approval_policy": "never",
            "sandbox_workspace_write.network_access": True,  # without it, a test cannot even open a socket
            "model_reasoning_effort": self.settings.reasoning,
        }
        if (limits := task.place.limits) and task.writes:
            config["sandbox_workspace_write.writable_roots"] = list(map(str, limits.writable))
        if self.loan:
            server = {"url": self.loan.url, "bearer_token_env_var": TOKEN, "required": True}
            config |= {f"mcp_servers.{SERVER}.{key}": value for key, value in server.items()}
        for key, value in config.items():
            line += ["--config", f"{key}={json.dumps(value)}"] if value else []
        return [*line, "resume", self.earlier["id"], "-"] if self.earlier else [*line, "-"]

    def env(self) -> dict[str, str]:
        return dict(limits.env) if (limits := self.task.place.limits) else {}

    def read(self, event: dict[str, Json]) -> Iterator[str]:
        match event:
            case {"type": "thread.started", "thread_id": str(id)}:
                self.id = id
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.text, self.answered = text, True
                yield text
            case {"type": "item.started", "item": {"command": command}}:
                self.answered = True
                yield call("shell", command)
            case {"type": "item.completed", "item": {"changes": changes}}:
                self.answered = True
                yield call("edit", changes)
            case {"type": "error", "message": str(warning)}:
                yield warning
            case {"type": "turn.completed"}:
                self.ended, usage = True, event.get("usage") or {}
                self.count_all(*(usage.get(f"{it}_tokens", 0) for it in ("input", "cached_input", "output")))
            case {"type": "turn.failed", "error": {"message": str(message)}}:  # it has no other field
                self.ended, self.trouble = True, Trouble(message)
