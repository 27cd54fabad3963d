"""Hands the pool's lanes to the ready steps of all an engine's runs, best first."""

from __future__ import annotations

from collections.abc import Collection, Generator

from foreplan.core.jobs import Denial, Reservation
from foreplan.core.pool import Pool, in_use
from foreplan.core.scheduler import Scheduler


class Dispatcher:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.schedulers: dict[str, Scheduler] = {}  # by run
        self.served: dict[str, None] = {}  # the runs whose tickets came up in the last `decide`

    def decide(self, awake: Collection[Scheduler], now: float) -> Generator[Reservation, Denial | None, None]:
        """Advance these runs, and start ready steps until no more can start.

        It yields each reservation that an intent needs, and is sent the store's answer.
        """
        pool, self.served = self.pool, {}
        for scheduler in awake:
            scheduler.advance(now)
        while (ticket := pool.best()) is not None:
            scheduler, self.served[ticket.run] = self.schedulers[ticket.run], None
            blocker, denial = scheduler.barrier(ticket) or pool.blocker(ticket), None
            if blocker is None and (reservation := scheduler.reservation(ticket)):
                denial = yield reservation
            if denial is not None and denial.resource:
                blocker = in_use(denial.resource, denial.holders)
            if blocker is not None:
                pool.park(ticket, blocker)
                scheduler.blocked(ticket, blocker)
            else:
                pool.take(ticket)
                if not scheduler.start(ticket, now, denial.refusal if denial else None):
                    scheduler.advance(now)  # a refusal has consequences, which come before any other start
        for scheduler in awake:
            scheduler.explain()

    def decide_alone(self, now: float) -> None:
        """`decide` for all the runs, where there is no store to deny anything, as in a prediction."""
        for _ in self.decide(self.schedulers.values(), now):
            pass
