"""A timeout that does not discard work which has in fact finished."""

from __future__ import annotations

import asyncio
from types import TracebackType

LATE = 0.2  # seconds; a timer this late shows that the process was suspended
# After a suspend, the deadline is extended by GRACE seconds, at most GRACES times.
GRACE, GRACES = 1.0, 3
BRIEF = 0.05  # seconds; work that ends sooner than this never needs a timer of its own


class DeadlineTimers:
    """Delays setting deadlines' timers by `BRIEF`, so that the many that end sooner never set one."""

    def __init__(self) -> None:
        self.unset: dict[Deadline, None] = {}
        self._coming = False

    def add(self, deadline: Deadline, loop: asyncio.AbstractEventLoop) -> None:
        self.unset[deadline] = None
        if not self._coming:
            self._coming = True
            loop.call_later(BRIEF, self._set)

    def _set(self) -> None:
        unset, self.unset, self._coming = self.unset, {}, False
        for deadline in unset:
            deadline.set_timer()


class Deadline:
    """Like `asyncio.timeout`, but after a suspend or SIGSTOP it first lets finished work report its end."""

    def __init__(self, seconds: float | None, timers: DeadlineTimers | None = None) -> None:
        self._seconds, self._timers, self.expired = seconds, timers, False
        self._timer: asyncio.TimerHandle | None = None

    def restart(self, seconds: float | None, graces: int = GRACES) -> None:
        self._stop()
        self._start(seconds, graces)

    def _stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._timers is not None:
            self._timers.unset.pop(self, None)

    def _start(self, seconds: float | None, graces: int) -> None:
        if seconds is None:
            return
        self._due, self._graces = self._loop.time() + seconds, graces
        if self._timers is not None and seconds > BRIEF:
            self._timers.add(self, self._loop)
        else:
            self.set_timer()

    def set_timer(self) -> None:
        self._timer = self._loop.call_at(self._due, self._ring)

    def _ring(self) -> None:
        if self._graces and self._loop.time() - self._due > LATE:
            self.restart(GRACE, self._graces - 1)
        else:  # expire after the callbacks that are ready now, one of which may finish the work
            self._timer = self._loop.call_later(0, self._expire)

    def _expire(self) -> None:
        self.expired = True
        self._task.cancel()

    def __enter__(self) -> Deadline:
        task = asyncio.current_task()
        assert task is not None
        self._task, self._loop, self._cancels = task, task.get_loop(), task.cancelling()
        self._start(self._seconds, GRACES)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stop()
        if self.expired and self._task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
            raise TimeoutError from error
