"""Confining programs with bubblewrap: the system is read-only, and the journal and checkout are hidden."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from foreplan.errors import ForeplanError

_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
)
# These would run code, or give orders, when the user next starts the agent.
_CLAUDE = ("settings.json", "hooks", "plugins", "skills", "commands", "agents", "rules", "CLAUDE.md")
_CODEX = ("config.toml", "hooks.json", "hooks", "rules", "skills", "prompts", "AGENTS.md")
# Each coding agent's folders: the variable that moves one, its place under HOME, its name there, and
# what in it must stay read-only.
_AGENT_FOLDERS = (
    ("claude", "CLAUDE_CONFIG_DIR", ".claude", "", _CLAUDE),
    ("codex", "CODEX_HOME", ".codex", "", _CODEX),
    ("opencode", "XDG_DATA_HOME", ".local/share", "opencode", ()),
    ("opencode", "XDG_STATE_HOME", ".local/state", "opencode", ()),
    ("opencode", "XDG_CONFIG_HOME", ".config", "opencode", (".",)),
)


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
    *,
    writable: Sequence[Path],
    readable: Sequence[Path],
    hidden: Sequence[Path],
    links: Mapping[Path, Path],
    agent: bool,
) -> tuple[str, ...]:
    """The command line to put before a program. The rule for the longest path wins."""
    for program, variable, default, name, settings in _AGENT_FOLDERS if agent else ():
        if shutil.which(program):
            folder = Path(os.environ.get(variable) or Path.home() / default, name)
            with suppress(OSError):  # it fails without them, and cannot make them from inside
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            writable, readable = [*writable, folder], [*readable, *(folder / name for name in settings)]
    tools = [
        path for path in _toolchains() if any(path != top and path.is_relative_to(top) for top in hidden)
    ]
    rules = {
        path.resolve(): option
        for option, paths in (("--bind", writable), ("--ro-bind", (*tools, *readable)), ("--tmpfs", hidden))
        for path in paths
        if path.exists()
    }
    line = [require(), *_BASE]
    for path, option in sorted(rules.items()):
        line += [option, str(path)] if option == "--tmpfs" else [option, str(path), str(path)]
    for link, target in links.items():
        line += ["--symlink", str(target), str(link)]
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
