"""When each attempt ran, and in which lane, on a clock that stands still while nothing runs."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from foreplan.core import events as ev


class Span(NamedTuple):
    step: str
    phase: str
    lane: int
    start: float


class EndedSpan(NamedTuple):
    step: str
    phase: str
    lane: int
    start: float
    end: float
    result: str


class Timeline:
    def __init__(self) -> None:
        self.open: dict[str, Span] = {}
        self.ended: list[EndedSpan] = []
        self.length = 0  # events added
        self._clock = self._at = 0.0
        self._lanes: dict[str, int] = {}  # so that a step keeps its lane from one phase to the next

    def add(self, event: ev.Event) -> None:
        self.length += 1
        if isinstance(event, ev.EngineStarted):
            self._at = event.at
        if not isinstance(event, ev.AttemptStarted | ev.AttemptEnded):
            return
        self._clock += max(event.at - self._at, 0.0) if self.open else 0.0
        self._at = event.at
        if isinstance(event, ev.AttemptEnded):
            self.ended.append(EndedSpan(*self.open.pop(event.step), round(self._clock, 4), event.result))
            return
        taken = {span.lane for span in self.open.values()}
        choices = itertools.chain([self._lanes.get(event.step, 0)], itertools.count())
        lane = self._lanes[event.step] = next(lane for lane in choices if lane not in taken)
        self.open[event.step] = Span(event.step, event.phase, lane, round(self._clock, 4))

    def clock(self, now: float | None) -> float:
        """The clock's reading. `now` is the time of day, or None if no process is carrying out the run."""
        return self._clock + (max(now - self._at, 0.0) if self.open and now is not None else 0.0)
