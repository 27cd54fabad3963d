"""Locks on files. The system drops them when their process dies, so they also tell who is still alive."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def create(file: Path) -> int:
    """Make a file that is locked until `release` is given the descriptor."""
    fd = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def release(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough, since a forked child shares the descriptor
    os.close(fd)


def is_locked(file: Path) -> bool:
    """Those who only look take a shared lock, so they never mistake each other for its holder."""
    try:
        fd = os.open(file, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _take(fd, fcntl.LOCK_SH)
    finally:
        release(fd)


@contextmanager
def in_turn(folder: Path) -> Iterator[None]:
    """Wait for the lock on a folder."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        release(fd)


@contextmanager
def if_free(file: Path) -> Iterator[bool]:
    """Lock a file without waiting, and say whether that worked."""
    fd = os.open(file, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        yield _take(fd, fcntl.LOCK_EX)
    finally:
        release(fd)


def _take(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
