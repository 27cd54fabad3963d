"""A process beside each worker, which sees to it that no attempt outlives its lease.

That is how the coordinator can know an attempt to be dead when all that it hears is silence. The worker
cannot promise it alone: it may be killed and leave its programs behind, be frozen, or have a tool in a
thread that will not end.
"""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from foreplan import processes
from foreplan.errors import ForeplanError


def now() -> float:
    """A clock that processes share, and that runs on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Warden:
    def __init__(self) -> None:
        # In a session of its own, so that signals to the worker's group miss it.
        command = [sys.executable, "-P", "-m", __name__, str(os.getpid())]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True)
        assert self._process.stdout is not None
        self._process.stdout.read()  # it closes the pipe when it is ready
        self._process.stdout.close()

    def check(self) -> None:
        if self._process.poll() is not None:
            raise ForeplanError("the process that guards this worker's attempts has died\n  Start it again.")

    def lease(self, marker: str, until: float | None) -> None:
        """Have the attempt's processes killed at `until`, unless renewed. None says that it has ended."""
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([marker, until]).encode() + b"\n")

    def close(self) -> None:
        self._process.communicate()


def _watch(worker: int) -> None:
    leases: dict[str, float] = {}
    rest = b""
    os.close(1)
    while True:
        if select.select([0], [], [], 0.05)[0]:
            if not (data := os.read(0, 65536)):
                break
            *lines, rest = (rest + data).split(b"\n")
            leases |= dict(map(json.loads, lines))
            leases = {marker: until for marker, until in leases.items() if until is not None}
        elif os.getppid() != worker:  # a fork of the worker may hold the pipe open
            break
        if leases and min(leases.values()) < now() and not select.select([0], [], [], 0)[0]:
            with suppress(OSError):
                os.write(2, b"error: an attempt has outlived its lease, so this worker is being ended\n")
            os.kill(worker, signal.SIGKILL)
            break
    while found := [process for marker in leases for process in processes.find(marker)]:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it while the worker drains
    _watch(int(sys.argv[1]))
