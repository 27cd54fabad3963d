"""Confining programs with bubblewrap: the system is read-only, and the journal and checkout are hidden."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from foreplan.errors import ForeplanError

_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
)
# Coding agents keep their logins and sessions here, and fail if they cannot write.
_AGENT_STATE = (".claude", ".codex", ".local/share/opencode", ".local/state/opencode")
# These would run code the next time that the user starts the agent, outside the sandbox.
_AGENT_SETTINGS = (".claude/settings.json", ".claude/hooks", ".claude/plugins", ".codex/config.toml")


def require() -> str:
    """The path of a bubblewrap that works here."""
    program = shutil.which("bwrap")
    if problem := _problem(program) if program else "bubblewrap (bwrap) is not installed":
        raise ForeplanError(
            f"foreplan.toml asks for a sandbox, but {problem}\n"
            "  Install bubblewrap (Linux only) and allow user namespaces, or set sandbox = false."
        )
    return str(program)


@cache
def _problem(program: str) -> str:
    done = subprocess.run([program, *_BASE, "true"], capture_output=True, text=True, errors="replace")
    return f"bubblewrap cannot start: {done.stderr.strip()}" if done.returncode else ""


def wrapper(
    *, writable: Sequence[Path], readable: Sequence[Path], hidden: Sequence[Path], agent: bool
) -> tuple[str, ...]:
    """The command line to put before a program. The rule for the longest path wins."""
    if agent:
        writable = [*writable, *(Path.home() / name for name in _AGENT_STATE)]
        readable = [*readable, *(Path.home() / name for name in _AGENT_SETTINGS)]
    tools = [
        path for path in _toolchains() if any(path != top and path.is_relative_to(top) for top in hidden)
    ]
    rules = {
        path.resolve(): option
        for option, paths in (("--ro-bind", (*tools, *readable)), ("--bind", writable), ("--tmpfs", hidden))
        for path in paths
        if path.exists()
    }
    line = [require(), *_BASE]
    for path, option in sorted(rules.items()):
        line += [option, str(path)] if option == "--tmpfs" else [option, str(path), str(path)]
    for path, option in rules.items():
        if option == "--tmpfs":  # so that a write fails, and does not just vanish
            line += ["--remount-ro", str(path)]
    return (*line, "--")


def _toolchains() -> Iterable[Path]:
    """Folders on PATH, each with its environment if it is part of one."""
    for entry in filter(os.path.isabs, os.environ.get("PATH", "").split(os.pathsep)):
        folder = Path(entry).resolve()
        whole = (folder.parent / "pyvenv.cfg").exists() or folder.parent.name == "node_modules"
        yield folder.parent if whole else folder
