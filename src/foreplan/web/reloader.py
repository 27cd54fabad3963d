"""Notices when foreplan.toml or the tools' code has changed, since a server outlives both."""

from __future__ import annotations

import importlib
import sys
import sysconfig
import threading
import time
from functools import cache
from pathlib import Path

from foreplan import Project


class Reloader:
    def __init__(self, project: Project) -> None:
        self.project = project  # the latest that loaded
        self.retired: list[Project] = []  # runs may still be using these
        self._before = set(sys.modules)
        self._seen: dict[Path, int] = {}
        self._opened = time.time_ns()
        self._lock = threading.Lock()
        self.current()  # notes the files' stamps now, since their clock is too coarse to compare with ours

    def current(self) -> Project:
        """The project as its files now describe it. Raises for as long as they are invalid."""
        with self._lock:
            return self._current()

    def _current(self) -> Project:
        project, modules = self.project, self._users_modules()
        programs = (word for server in project.config.mcp.values() for word in server.command)
        files = {
            project.folder / name
            for name in ("foreplan.toml", *project.config.tools, *programs, *modules.values())
        }
        now, stamps = time.time_ns(), {file: _stamp(file) for file in files}
        # A file that is new to us was read at some time since the project was opened.
        known = {file: self._seen.setdefault(file, min(at, self._opened)) for file, at in stamps.items()}
        if stamps != known:
            old, self.project = self.project, Project(project.folder, trust_by=False)
            self.retired.append(old)
            self._seen, self._opened = stamps, now
            for name in modules:
                # With its packages, which hold it as an attribute even if they have no file of their own.
                while name and name not in self._before:
                    sys.modules.pop(name, None)
                    name = name.rpartition(".")[0]
            importlib.invalidate_caches()
        return self.project

    def _users_modules(self) -> dict[str, str]:
        """The files of the tools' modules, and of those that they import, short of installed libraries."""
        loaded = sys.modules.copy()
        files = {n: getattr(loaded[n], "__dict__", {}).get("__file__") for n in loaded.keys() - self._before}
        return {name: file for name, file in files.items() if file and not _installed(file)}


def _installed(file: str) -> bool:
    return "-packages/" in file or file.startswith(_libraries())


@cache
def _libraries() -> tuple[str, ...]:
    return f"{sysconfig.get_path('stdlib')}/", f"{Path(__file__).parents[1]}/"


def _stamp(file: Path) -> int:
    try:
        return file.stat().st_ctime_ns if file.is_file() else 0
    except OSError:
        return 0
