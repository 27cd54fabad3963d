"""When steps must be looked at again, though nothing has happened to them."""

from __future__ import annotations

import heapq

from foreplan.core.state import Run

PAUSES = ("backoff", "limit")  # the holds that end by themselves


class Timers:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._pauses: list[tuple[float, str]] = []
        self._deadlines: list[tuple[float, str]] = []  # for people: unlike pauses, these keep no run live

    def pause(self, step: str, until: float) -> None:
        heapq.heappush(self._pauses, (until, step))

    def deadline(self, step: str, at: float) -> None:
        heapq.heappush(self._deadlines, (at, step))

    def ring(self, now: float) -> None:
        """Mark the steps whose time has come."""
        run = self._run
        for heap in (self._pauses, self._deadlines):
            while heap and heap[0][0] <= now:
                run.dirty[run.nodes[heapq.heappop(heap)[1]]] = None

    @property
    def pausing(self) -> bool:
        pauses = self._pauses
        while pauses and self._run.nodes[pauses[0][1]].hold not in PAUSES:
            heapq.heappop(pauses)
        return bool(pauses)

    @property
    def next(self) -> float | None:
        times = [self._pauses[0][0]] if self.pausing else []
        return min(times + [at for at, _ in self._deadlines[:1]], default=None)
