"""One engine owns a run, through a lock that dies with its process."""

from __future__ import annotations

import fcntl
import hashlib
import os
import time
from pathlib import Path

from foreplan.journal.database import failure

PATIENCE = 0.25  # long enough to outlast someone who is only looking


def slug(name: str) -> str:
    """A file name for any id: recognisable, and distinct from that of any other."""
    plain = "".join(c if c.isalnum() or c in "-_" else "_" for c in name)[:48]
    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


class RunLock:
    def __init__(self, state: Path, run: str) -> None:
        self._path = state / "locks" / slug(run)
        self._fd: int | None = None

    def acquire(self) -> bool:
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise failure(self._path.parent.parent, error) from error
        deadline = time.monotonic() + PATIENCE
        while not _take(fd, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                os.close(fd)
                return False
            time.sleep(0.01)
        self._fd = fd
        return True

    def release(self) -> None:
        if self._fd is not None:
            fcntl.flock(self._fd, fcntl.LOCK_UN)  # a child that a tool forked may share the descriptor
            os.close(self._fd)
            self._fd = None

    @property
    def taken(self) -> bool:
        """Whether any engine holds it, this process's included."""
        try:
            fd = os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _take(fd, fcntl.LOCK_SH)
        finally:
            os.close(fd)


def _take(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
