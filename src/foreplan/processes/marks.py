"""Processes carry marks in their environment, by which they are found and ended, even after a crash."""

from __future__ import annotations

import asyncio
import hashlib
import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from foreplan.processes.threads import off_loop

if TYPE_CHECKING:
    import psutil

MARKS = "FOREPLAN_MARKS"  # a list, so that a Foreplan inside a step adds to its parent's marks
TERM_GRACE = 2.0  # between SIGTERM and SIGKILL
KILL_GRACE = 5.0  # after which a process counts as beyond our reach


def find(marker: str) -> list[psutil.Process]:
    """The live processes of an attempt."""
    return _find(marker, set()) if marker else []


async def reap(marker: str, patience: float = 0) -> bool:
    """Give an attempt's processes that long to end by themselves, then end them. True if all are dead."""
    deadline = time.monotonic() + patience
    while found := await asyncio.to_thread(find, marker):
        if time.monotonic() >= deadline:
            return await off_loop(kill, marker)
        while any(map(_lives, found)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
    return True


def mark_of(marker: str) -> str:
    return hashlib.sha256(marker.encode()).hexdigest()[:24]


def _lives(process: psutil.Process) -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _find(marker: str, sessions: set[int]) -> list[psutil.Process]:
    """Marked processes, with those that shed the mark but share their session or descend from them.

    Adds to `sessions` all that it finds.
    """
    import psutil

    mark, ours = mark_of(marker), os.getsid(0)
    others: list[tuple[psutil.Process, int]] = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (session := os.getsid(pid)) != ours:
                others.append((process := psutil.Process(pid), session))
                if mark in process.environ().get(MARKS, ""):
                    sessions.add(session)
    while found := {process.pid: process for process, session in others if session in sessions}:
        known = len(sessions)
        for process, session in others:
            with suppress(psutil.Error):
                if process.ppid() in found:
                    sessions.add(session)
        if len(sessions) == known:
            break
    return list(filter(_lives, found.values()))


def kill(marker: str, session: int | None = None) -> bool:
    import psutil

    sessions = set() if session is None else {session}
    start = time.monotonic()
    while found := _find(marker, sessions):  # again and again, since they may fork as they die
        waited = time.monotonic() - start
        if waited > TERM_GRACE + KILL_GRACE:
            return False
        polite = waited < TERM_GRACE
        for process in found:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGTERM if polite else signal.SIGKILL)
        until = start + TERM_GRACE if polite else time.monotonic() + 0.1
        while any(map(_lives, found)) and time.monotonic() < until:
            time.sleep(0.005)
    return True
