"""Reading, removing, copying and watching files. Only reading ever follows a link."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from foreplan.errors import PlanError
from foreplan.plan.encoding import decode

# What tools leave behind as they run. If untracked, it is never saved as work, whatever .gitignore says.
LITTER = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".coverage"),
    *(".venv", "node_modules", ".DS_Store"),
}


def is_litter(path: str) -> bool:
    return not LITTER.isdisjoint(path.split("/"))


def left_by_reading(path: Path) -> bool:
    """Whether the file is one that SQLite creates just to read a database: its -shm, or an empty -wal."""
    database, _, ending = path.name.rpartition("-")
    if ending not in ("shm", "wal") or not (database and path.with_name(database).is_file()):
        return False
    with suppress(OSError):
        return ending == "shm" or path.stat().st_size == 0
    return True  # the last reader has just removed it


def real(path: Path) -> Path:
    """Where a path leads. Unlike `Path.resolve`, it does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def text(path: Path) -> str:
    """The file's text, or "" if unreadable. Decoded as file names are, so any path in it can be opened."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def digest(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def under(entries: Collection[str], path: str) -> bool:
    return any(f"{path}/".startswith(f"{entry.rstrip('/')}/") for entry in entries)


def walk(folder: Path, path: str = "", but: Collection[Path] = ()) -> Iterator[str]:
    """The files and links at or under a path, less litter, git's own, and the folders in `but`."""
    pending, skipped = [path.rstrip("/")], set(map(str, but))
    while pending:
        here = pending.pop()
        if (full := os.path.join(folder, here)) in skipped:
            continue
        if os.path.islink(full) or os.path.isfile(full):
            yield here
            continue
        with suppress(OSError):
            names = (name for name in os.listdir(full) if name not in LITTER and name != ".git")
            pending += (os.path.join(here, name) for name in names)


def size(folder: Path, paths: Iterable[str]) -> int:
    """Roughly what it costs git to store these files."""
    return sum(max(found[0], 10_000) for path in paths if (found := _stat(folder / path)))


def unlock(folder: Path) -> None:
    """Make a tree removable, where a tool has left its folders read-only."""
    folder.chmod(0o700)
    for here, names, _ in os.walk(folder):
        for child in (Path(here, name) for name in names):
            if not child.is_symlink():
                child.chmod(child.stat().st_mode | stat.S_IRWXU)


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        unlock(path)
        shutil.rmtree(path)


def make_room(folder: Path, path: str) -> Path:
    """Make the parents of `path` real folders, replacing any link or file, and return the full path."""
    for part in Path(path).parent.parts:
        folder = folder / part
        try:
            folder.mkdir()  # don't test first, since lanes make their common parent at the same time
        except FileExistsError:
            if folder.is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir()
    return folder / Path(path).name


def copy(source: Path, target: Path) -> None:
    """Make `target` the same as `source`, touching only what differs."""
    if source.is_symlink():
        remove(target)
        target.symlink_to(source.readlink())
    elif source.is_dir():
        if target.is_symlink() or not target.is_dir():
            remove(target)
            target.mkdir()
        names = set(os.listdir(source))
        for name in set(os.listdir(target)) - names:
            remove(target / name)
        for name in names:
            copy(source / name, target / name)
    elif source.is_file() and _stat(source) != _stat(target):
        remove(target)
        shutil.copy2(source, target)


def stamps(folder: Path, paths: Iterable[str]) -> dict[str, object]:
    """A value for each path that changes when its file does, unless Foreplan itself changed it."""
    streams = set()  # skip the files that our own output goes to, as in `foreplan run > log`
    for descriptor in (1, 2):
        with suppress(OSError):
            streams.add(os.fstat(descriptor).st_ino)
    found: dict[str, object] = {}
    for path in paths:
        found[path] = None
        with suppress(OSError):
            status = os.lstat(full := os.path.join(folder, path))
            if status.st_ino in streams:
                del found[path]
            elif path.endswith(".md") and stat.S_ISREG(status.st_mode):  # perhaps a plan, being ticked
                found[path] = hash(unticked(Path(full).read_bytes()))
            else:
                found[path] = (status.st_size, status.st_mtime_ns, status.st_mode)
    return found


def unticked(data: bytes) -> bytes:
    """The text with its headings' boxes cleared, so that ticking a plan does not count as a change."""
    with suppress(PlanError):
        text = decode(data, "").text
        return re.sub(r"(?m)^([^\S\n]*#[^\[\n]*)\[[xX\s]\]", r"\1[ ]", text).encode()
    return data


def differing(before: dict[str, object], after: dict[str, object]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})


def _stat(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_mode
