"""Answering an agent that asks whether it may do something, from its role and its `writes`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from foreplan.agents.protocol import Task
from foreplan.plan import globs

MOST_NOTES = 20  # further denials go only to the log
_ENV_FILE = re.compile(r"\.env(\.(?!example$).*)?", re.I)


class Permissions:
    def __init__(self, agent: str, task: Task) -> None:
        self._agent, self._task = agent, task
        self._reported: set[str] = set()

    def refusal(self, kind: str, paths: Sequence[str], what: str) -> str | None:
        """Why the agent may not do it, or None if it may. A refusal is reported. `kind` is as in ACP."""
        if reason := self._reason(kind, paths):
            self.report(what, reason)
        return reason

    def report(self, what: str, reason: str) -> None:
        trace = self._task.trace
        text = f"{self._agent} was denied {' '.join(trace.redact(what).split())[:200]}: {reason}"
        if text not in self._reported:
            self._reported.add(text)
            (trace.note if len(self._reported) <= MOST_NOTES else trace.log)(text)

    def _reason(self, kind: str, paths: Sequence[str]) -> str | None:
        task = self._task
        if kind == "think":
            return None
        if kind in ("read", "search"):
            if not (task.survey or task.writes):
                return "this task needs no files"
            if task.writes:  # its shell reads the same
                return None
            if any(_ENV_FILE.fullmatch(os.path.basename(path)) for path in paths):
                return "such a file may hold secrets"
            return "that is outside the project" if None in map(self._name, paths) else None
        if kind not in ("edit", "delete", "move", "execute"):
            return "Foreplan gives agents only the project's files, its read tools, and with writes a shell"
        if not task.writes:
            return "this step may only read"
        # What a command changes, or an edit that names no path, is judged when the work is saved.
        names = () if kind == "execute" else map(self._name, paths)
        if all(name is not None and globs.covers(task.writes, name) for name in names):
            return None
        return f"this step may change only {', '.join(task.writes)}"

    def _name(self, path: str) -> str | None:
        """Where a path leads in the project, through any links; None if that is outside it, or git's."""
        folder = self._task.place.folder.resolve()
        target = Path(os.path.realpath(folder / os.path.expanduser(path)))
        if not target.is_relative_to(folder):
            return None
        name = target.relative_to(folder)
        return None if ".git" in map(str.lower, name.parts) else name.as_posix()
