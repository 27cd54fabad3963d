"""Finding and ending an attempt's processes, even after a crash.

An attempt has a unique string, its *marker*, whose hash is its *mark*. Each command runs in a session of its
own, with a *witness*: a small process whose command line, which every system shows, holds the mark and that
session's id. The command waits in `GATE` until its witness has started, so it never runs unseen. The mark is
in its environment too, which reveals a daemon that has left the session, on systems that show environments.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from foreplan.errors import ForeplanError
from foreplan.processes.threads import off_loop

if TYPE_CHECKING:
    import psutil

MARKS = "FOREPLAN_MARKS"  # a list, so that a Foreplan inside a step adds to its parent's marks
TERM_GRACE = 2.0  # between SIGTERM and SIGKILL
KILL_GRACE = 5.0  # after which a process counts as beyond our reach

# A shell that waits for GO or GO_WITH_INPUT on stdin. If Foreplan dies first, the program never starts.
GATE = ("/bin/sh", "-c", 'read _fp_go || exit; [ "$_fp_go" ] || exec </dev/null; exec "$@"', "sh")
GO, GO_WITH_INPUT = "\n", "input\n"
_WITNESS = "foreplan-witness"
_DRAIN = "cat <&1 >/dev/null & cat <&2 >/dev/null & exec >&- 2>&-;"


class Witness:
    """A process that lets a command be found.

    If Foreplan dies, or releases it with `stay`, the witness lives until the command's group ends. With
    `drain`, it then also empties the command's pipes. Otherwise SIGPIPE would end a daemon, or a migration
    that outlives a crash, at its next line of output.
    """

    def __init__(self, marks: Sequence[str], command: subprocess.Popen[bytes], drain: bool) -> None:
        script = f'read _; {_DRAIN * drain} while kill -s 0 -- "-$1"; do sleep 2; done'
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", script, _WITNESS, str(command.pid), *marks],
                cwd="/",
                env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
                stdin=subprocess.PIPE,
                stdout=command.stdout if drain else subprocess.DEVNULL,
                stderr=command.stderr if drain else subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise ForeplanError(f"cannot start a process: {error.strerror}") from None

    def release(self, stay: bool) -> None:
        if stay:
            threading.Thread(target=self._process.communicate, daemon=True).start()
        else:
            self._process.kill()
            self._process.communicate()


def find(marker: str) -> list[psutil.Process]:
    """The live processes of an attempt."""
    return _find(marker, set()) if marker else []


async def reap(marker: str, patience: float = 0) -> bool:
    """Give an attempt's processes `patience` seconds to end, then kill them. True if all are dead."""
    deadline = time.monotonic() + patience
    while found := await asyncio.to_thread(find, marker):
        if time.monotonic() >= deadline:
            return await off_loop(kill, marker)
        while any(map(_lives, found)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
    return True


def mark_of(marker: str) -> str:
    return hashlib.sha256(marker.encode()).hexdigest()[:24]


def pid_lives(pid: int) -> bool:
    import psutil

    try:
        return _lives(psutil.Process(pid))
    except psutil.Error:
        return False


def _lives(process: psutil.Process) -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _find(marker: str, sessions: set[int]) -> list[psutil.Process]:
    """The processes of each session that is witnessed or holds a marked process, and their descendants.

    Adds to `sessions` all that it finds.
    """
    import psutil

    mark, ours = mark_of(marker), os.getsid(0)
    others: list[tuple[psutil.Process, int]] = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (session := os.getsid(pid)) not in (ours, 0):  # 0: the kernel's own threads
                others.append((process := psutil.Process(pid), session))
                if session == pid and (witnessed := _witnessed(process, mark)):
                    sessions.add(witnessed)
                elif mark in process.environ().get(MARKS, ""):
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


def _witnessed(process: psutil.Process, mark: str) -> int | None:
    """The session that a process vouches for, if it is a witness for this mark."""
    import psutil

    words = process.cmdline()
    if words[3:4] != [_WITNESS] or mark not in words[5:]:
        return None
    session = int(words[4])
    with suppress(psutil.NoSuchProcess):
        if psutil.Process(session).create_time() > process.create_time():  # the session's id has been reused
            return None
    return session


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
