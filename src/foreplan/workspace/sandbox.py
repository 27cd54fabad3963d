"""Bubblewrap: whether it works here, and the command line that shows a program only some of the files."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from foreplan.errors import ForeplanError
from foreplan.workspace import files

TMP = Path("/tmp")
_BASE = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
)


def problem() -> tuple[str, str] | None:
    """Why bubblewrap cannot be used here, and the remedy."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux", "Run Foreplan in a Linux virtual machine or container."
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap (bwrap) is not installed", "Install it, as with: sudo apt install bubblewrap"
    if failure := _failure(program):
        remedy = "Let bwrap make user namespaces: an AppArmor profile, a sysctl or a container may forbid it."
        return f"bubblewrap cannot start: {failure}", remedy
    return None


def require() -> str:
    """The path of a bubblewrap that works here."""
    if found := problem():
        raise ForeplanError(
            f'foreplan.toml asks for a sandbox, but {found[0]}\n  {found[1]}\n  Or set sandbox = "auto".'
        )
    return str(shutil.which("bwrap"))


@cache
def _failure(program: str) -> str:
    try:
        done = subprocess.run(
            [program, *_BASE, "true"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=20,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip() or f"it exited {done.returncode}") if done.returncode else ""


def wrapper(
    *,
    tmp: Path,
    writable: Iterable[Path] = (),
    readable: Iterable[Path] = (),
    hidden: Iterable[Path] = (),
    needed: Iterable[Path] = (),
    stand_ins: Mapping[Path, Path] | None = None,
    links: Mapping[Path, Path] | None = None,
    variables: Mapping[str, str] | None = None,
) -> tuple[str, ...]:
    """The command line to put before a program. All is read-only, and `tmp` stands in for /tmp.

    A rule holds for what a path leads to, and the rule for the longest path wins. At one path, hiding
    wins over reading, and that over writing. `needed` paths are readable if they would be out of sight.
    """
    writable, readable, needed = [tmp, *writable], list(readable), list(needed)
    rules = {files.real(TMP): "tmp"}
    for rule, paths in (("write", writable), ("read", readable), ("hide", hidden)):
        rules |= {files.real(path): rule for path in paths if os.path.exists(path)}

    def out_of_sight(path: Path) -> bool:
        return next((rules[it] for it in (path, *path.parents) if it in rules), "") in ("hide", "tmp")

    for path in sorted(map(files.real, filter(os.path.exists, needed))):
        if out_of_sight(path):
            rules.setdefault(path, "read")
    # A link that is out of sight no longer leads anywhere, so it is made again.
    ways = (_first_link(path) for path in (*writable, *readable, *needed))
    links = {link: files.real(link) for link in ways if link and out_of_sight(link.parent)} | dict(
        links or {}
    )

    line, sealed = [require(), *_BASE], []
    for path, rule in sorted(rules.items()):
        if rule == "tmp":
            line += ["--bind", str(tmp), str(path)]
        elif rule != "hide":
            line += ["--bind" if rule == "write" else "--ro-bind-try", str(path), str(path)]
        elif out_of_sight(path.parent):
            continue
        elif path.is_dir():
            line += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]  # so that a write fails, and does not just vanish
        else:
            line += ["--ro-bind", os.devnull, str(path)]  # reads fail too, as this mount allows no devices
    for path, stand_in in (stand_ins or {}).items():
        if not out_of_sight(path):
            line += ["--ro-bind", str(stand_in), str(path)]
    for link, target in links.items():
        if link.parent == TMP:  # the private /tmp outlives one program, so make the link on disk
            with suppress(FileExistsError):
                (tmp / link.name).symlink_to(target)
        else:
            line += ["--symlink", str(target), str(link)]
    for name, value in (variables or {}).items():
        line += ["--setenv", name, value]
    return (*line, *sealed, "--")


def _first_link(path: Path) -> Path | None:
    return next(filter(os.path.islink, (*reversed(path.parents), path)), None)
