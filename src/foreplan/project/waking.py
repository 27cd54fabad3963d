"""Polls for runs that can go on. While none can, each poll is one indexed query."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from foreplan.errors import ForeplanError, JournalLost
from foreplan.journal.store import Store

LOOK = 0.25  # seconds between looks for runs that are due
SWEEP = 1.0  # seconds between looks for runs whose process has died, which no commit announces
LONGEST_PAUSE = 60.0  # before a run that did not go on is offered again


class _Offer(NamedTuple):
    wake_at: float | None
    pause: float
    again: float


async def wakeful(journal: Store, *, recover: bool) -> AsyncIterator[str]:
    """The id of each run whose time, signal or answer has come.

    With `recover`, first all that might go on, and then also the runs and batches whose process has died.
    """
    lookout = _Lookout(journal, recover)
    trouble: object = None
    while True:
        try:
            for id in lookout.look():
                yield id
            trouble = None
        except ForeplanError as error:  # a database that is down may come back
            # Warn once per outage, though its error message may vary.
            if trouble != (trouble := JournalLost if isinstance(error, JournalLost) else str(error)):
                logging.getLogger("foreplan").warning("%s\n  Still watching.", error)
        await asyncio.sleep(LOOK)


class _Lookout:
    def __init__(self, journal: Store, recover: bool) -> None:
        self._journal, self._recover, self._begun = journal, recover, False
        self._offers: dict[str, _Offer] = {}
        self._sweep = 0.0

    def look(self) -> Iterator[str]:
        journal = self._journal
        found = journal.due(journal.now())
        if time.monotonic() < self._sweep:
            found = [id for id in found if id not in self._offers]
        else:
            if self._recover:
                found += [*journal.abandoned(), *(batch.id for batch in journal.open_batches())]
                found += () if self._begun else journal.restless()
            self._offers = {id: self._offers[id] for id in found if id in self._offers}
            self._sweep = time.monotonic() + SWEEP
        yield from filter(self._offer, dict.fromkeys(found))
        self._begun = True

    def _offer(self, id: str) -> bool:
        """Whether to offer the run now. Back off from a run that stays stuck, as on a missing variable."""
        journal, now, last = self._journal, time.monotonic(), self._offers.get(id)
        if journal.live(id):
            return False
        wake_at = summary.wake_at if journal.stopped_as(id) and (summary := journal.summary(id)) else None
        if last is None or last.wake_at != wake_at:
            pause = SWEEP
        elif now < last.again:
            return False
        else:
            pause = min(last.pause * 2, LONGEST_PAUSE)
        self._offers[id] = _Offer(wake_at, pause, now + pause)
        return not (self._begun and self._interrupted_batch(id))

    def _interrupted_batch(self, id: str) -> bool:
        journal = self._journal
        rows = journal.batch_rows(id) if journal.family(id) is None else ()
        return any(row.run and journal.stopped_as(row.run) == "interrupted" for row in rows)
