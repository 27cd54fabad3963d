"""A deadline that a known outcome wins over."""

from __future__ import annotations

import asyncio
from types import TracebackType

LATE = 0.2  # seconds; a timer that is later than this shows that the process was not running
GRACE, GRACES = 1.0, 3


class Deadline:
    """Like `asyncio.timeout`, but after a sleep or a SIGSTOP it first lets finished work report its end."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._timeout = seconds, asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None

    @property
    def expired(self) -> bool:
        return self._timeout.expired()

    def restart(self, seconds: float | None, graces: int = GRACES) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if seconds is not None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(seconds, self._ring, loop.time() + seconds, graces)

    def _ring(self, due: float, graces: int) -> None:
        now = asyncio.get_running_loop().time()
        if graces and now - due > LATE:
            self.restart(GRACE, graces - 1)
        else:
            self._timeout.reschedule(now)

    async def __aenter__(self) -> Deadline:
        await self._timeout.__aenter__()
        self.restart(self._seconds)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.restart(None)
        await self._timeout.__aexit__(kind, error, trace)
