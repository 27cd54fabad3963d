"""When steps must be looked at again, though nothing has happened to them."""

from __future__ import annotations

import heapq

from foreplan.core.state import Run

PAUSES = ("backoff", "limit")  # the holds that end by themselves
LONGEST_LIVE_WAIT = 60.0  # seconds; no process stays alive for a `wait` that ends later than this


class Timers:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._pauses: list[tuple[float, str]] = []
        self._deadlines: list[tuple[float, str]] = []  # unlike pauses, these keep no process alive
        self._waits: list[tuple[float, str]] = []
        self._now = 0.0

    def wait(self, step: str, until: float) -> None:
        heapq.heappush(self._waits, (until, step))

    def pause(self, step: str, until: float) -> None:
        heapq.heappush(self._pauses, (until, step))

    def deadline(self, step: str, at: float) -> None:
        heapq.heappush(self._deadlines, (at, step))

    def ring(self, now: float) -> None:
        """Mark the steps whose time has come."""
        run, self._now = self._run, now
        for heap in (self._pauses, self._deadlines, self._waits):
            while heap and heap[0][0] <= now:
                run.dirty[run.nodes[heapq.heappop(heap)[1]]] = None

    @property
    def pausing(self) -> bool:
        """Whether something will go on so soon that the process should stay."""
        soonest = self._soonest_wait()
        return self._paused() or (soonest is not None and soonest - self._now <= LONGEST_LIVE_WAIT)

    def _soonest_wait(self) -> float | None:
        while self._waits:
            until, id = self._waits[0]
            node = self._run.nodes[id]
            if node.hold == "wait" and node.wait and node.wait.until == until and not node.retired:
                return until
            heapq.heappop(self._waits)
        return None

    def _paused(self) -> bool:
        pauses = self._pauses
        while pauses and self._run.nodes[pauses[0][1]].hold not in PAUSES:
            heapq.heappop(pauses)
        return bool(pauses)

    @property
    def next(self) -> float | None:
        if not (self._pauses or self._waits or self._deadlines):
            return None
        times = [self._pauses[0][0]] if self._paused() else []
        if self._waits and (soonest := self._soonest_wait()) is not None:
            times.append(soonest)
        return min(times + [at for at, _ in self._deadlines[:1]], default=None)
