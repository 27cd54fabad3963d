"""Detects a dead owner without waiting for its lease to lapse, if it shared our state folder.

Each process locks a file in that folder for as long as it lives. These are also the only processes whose
attempts we can look for.
"""

from __future__ import annotations

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from foreplan import locks
from foreplan.journal.folder import OWNERS

KEPT_SECONDS = 24 * 3600  # after that, a dead process counts as one on another machine

_mine: dict[Path, tuple[str, int]] = {}  # by state folder: the name, and the descriptor with the lock
_mutex = threading.Lock()


def _leave_in_child() -> None:
    while _mine:
        os.close(_mine.popitem()[1][1])
    _mutex.release()


os.register_at_fork(before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_leave_in_child)


def name(state: Path) -> str:
    """This process's name, PID@HOST/FILE/INODE. The inode keeps a copied folder from passing for ours."""
    with _mutex:
        if state not in _mine:
            (folder := state / OWNERS).mkdir(mode=0o700, exist_ok=True)
            _sweep(folder)
            file = os.urandom(8).hex()
            fd = locks.create(folder / file)
            _mine[state] = f"{os.getpid()}@{socket.gethostname()}/{file}/{os.fstat(fd).st_ino}", fd
        return _mine[state][0]


def known(state: Path) -> str | None:
    return _mine[state][0] if state in _mine else None


def has_died(state: Path, process: str) -> bool:
    """Whether the process is surely dead. False if it lives, or if we cannot tell from here."""
    _, file, inode = process.rsplit("/", 2)
    with suppress(OSError):
        path = state / OWNERS / file
        return str(path.stat().st_ino) == inode and not locks.is_locked(path)
    return False


def _sweep(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if path.lstat().st_mtime < time.time() - KEPT_SECONDS and not locks.is_locked(path):
                path.unlink()
