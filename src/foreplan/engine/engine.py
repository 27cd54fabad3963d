"""The loop. Each turn is one transaction: outcomes in, decisions out. Attempts start only after it commits.

Whatever finishes while a commit is on its way to the disk shares the next one.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from foreplan.core.dispatcher import Dispatcher
from foreplan.core.events import Noted
from foreplan.core.facts import Facts
from foreplan.core.jobs import Denial, Reservation
from foreplan.core.pool import Pool
from foreplan.core.state import Run
from foreplan.engine.attempts import traced
from foreplan.engine.services import Observer, Services
from foreplan.engine.session import EngineContext, Session
from foreplan.errors import JournalLost
from foreplan.journal import Claim, open_store
from foreplan.plan import policy
from foreplan.plan.bulk import in_bulk

POLL = 0.1  # seconds between looks for what other processes have written
log = logging.getLogger("foreplan")


class Engine:
    """Drives runs on the current event loop. They share its lanes and `writes`."""

    def __init__(self, services: Services) -> None:
        settings = services.settings
        self.services, self.loop = services, asyncio.get_running_loop()
        self.journal = open_store(settings, lambda: self._shared.now)
        self._epoch = self.journal.now() - time.monotonic()  # so that a jump of the clock moves no deadline
        self._dispatcher = Dispatcher(Pool(settings.config.lanes, settings.config.capacities))
        self._shared: EngineContext = EngineContext(
            services, self.journal, self._dispatcher, self.loop, self.wake, self._hurry
        )
        self.sessions: dict[str, Session] = {}
        self.error: BaseException | None = None
        self._awake: dict[Session, None] = {}
        self._version: int | None = None  # the journal's `news` number at the last catch-up
        self._new: list[Run] = []  # taken up since the last turn
        self._turn_due = False
        # Claims on resources whose engine has died; their attempts may still be running.
        self._orphans: set[Claim] = set()
        self._dead: set[Claim] = set()  # orphans whose attempts are known to have ended
        self._timer: asyncio.TimerHandle | None = None

    def _now(self) -> float:
        return int((self._epoch + time.monotonic()) * 1e6) / 1e6

    async def drive(
        self, run: Run, facts: Facts, observers: Sequence[Observer], *, tidy_only: bool = False
    ) -> None:
        """Take a run as far as it can go. The caller holds its lock.

        Cancelling this interrupts the run: calls that must not be cut off finish first, unless it is
        cancelled again.
        """
        session = Session(self._shared, run, facts, observers, tidy_only)
        self.sessions[run.id] = session
        self._new.append(run)
        self.wake(session)
        interruption = None
        while not session.finished.done():
            try:
                await asyncio.wait([session.finished])
            except asyncio.CancelledError as error:
                interruption = error
                session.interrupt()
        session.finished.result()
        if interruption is not None:
            raise interruption

    def wake(self, session: Session) -> None:
        self._awake[session] = None
        if not self._turn_due:
            self._turn_due = True
            self.loop.call_soon(self._turn)

    def _hurry(self, session: Session) -> None:
        """Like `wake`, but take the turn at once if no other run could share it."""
        if self._turn_due or len(self.sessions) > 1:
            self.wake(session)
        else:
            self._awake[session] = None
            self._turn()

    def note(self, run: Run, text: str) -> None:
        """Record a note for an observer, which may not write to the journal itself."""
        if run.stop is None and (session := self.sessions.get(run.id)):
            session.record(Noted(step="", text=text))

    def _turn(self) -> None:
        self._turn_due = False
        try:
            if self.error is None and self._awake:
                self._advance()
        except Exception as error:
            self.error = error
        if self.error is not None:
            self._abandon(self.error)

    def _advance(self) -> None:
        with in_bulk(), self.journal.turn():
            now = self._shared.now = self._now()
            self._catch_up()
            awake, self._awake, changed, schedulers = self._awake, {}, [], []
            for session in awake:
                if not session.finished.done():
                    todo, session.todo = session.todo, []
                    for action in todo:
                        action()
                    changed.append(session)
                    schedulers.append(session.scheduler)
            decisions = self._dispatcher.decide(schedulers, now)
            if (reservation := next(decisions, None)) is not None:
                with suppress(StopIteration):
                    while True:
                        reservation = decisions.send(self._reserve(reservation))
            # The pool may have started steps of runs that had no news of their own.
            for id in self._dispatcher.served:
                if (session := self.sessions[id]) not in awake and session.fresh:
                    changed.append(session)
            for session in changed:
                session.conclude()
        if self._orphans:
            self._look_for_orphans()
        for session in changed:
            session.act()
            self._publish(session)
        if self._timer is None and self.sessions:
            self._timer = self.loop.call_later(POLL, self._poll)
        for session in changed:
            if (wake_at := session.scheduler.wake_at) is not None and wake_at - self._now() < POLL:
                self.loop.call_later(wake_at - self._now(), self.wake, session)

    def _catch_up(self) -> None:
        runs, self._new = self._new, []
        if (version := self.journal.news()) != self._version:
            self._version, runs = version, [session.run for session in self.sessions.values()]
        for run in self.journal.behind(runs) if runs else ():
            if events := self.journal.catch_up(run):
                session = self.sessions[run.id]
                session.fresh += events
                self._awake[session] = None

    def _publish(self, session: Session) -> None:
        events, session.fresh = session.fresh, []
        for observe in (*session.observers, *self.services.observers) if events else ():
            try:
                observe(session.run, events)
            except Exception:
                log.exception("an observer of run %s failed", session.run.id)
        if session.run.stop is not None:
            self._leave(session)
            session.finished.set_result(None)

    def _leave(self, session: Session) -> None:
        del self.sessions[session.run.id]
        self._awake.pop(session, None)
        self._dispatcher.schedulers.pop(session.run.id, None)
        if other := next(iter(self.sessions.values()), None):
            self.wake(other)  # other runs may be waiting for the lanes or files that this run held
            return
        self.journal.close()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _poll(self) -> None:
        self._timer = self.loop.call_later(POLL, self._poll)
        try:
            news = self.error is not None or self.journal.news() != self._version
        except Exception as error:
            self.error, news = error, True
        news = self._dispatcher.pool.wake_resources() or news
        for session in self.sessions.values():
            wake_at = None if session.todo else session.scheduler.wake_at
            if news or (wake_at is not None and wake_at - self._now() < POLL):
                self.wake(session)

    def _abandon(self, error: BaseException) -> None:
        """After a failed turn, memory may be ahead of the journal, so give up every run.

        Each leaves once its attempts have ended, and can be resumed from the journal.
        """
        self._awake = {}
        for session in list(self.sessions.values()):
            session.abandon()
            if not session.tasks:
                if isinstance(error, JournalLost):
                    session.keep_outcomes()
                self._leave(session)
                session.finished.set_exception(error)

    def _reserve(self, wanted: Reservation) -> Denial | None:
        """Check a reservation against the journal.

        The answer stays true until the turn commits the intent.
        """
        for resource, room in wanted.resources.items():
            if len(holders := self._held_elsewhere(resource)) >= room:
                return Denial(resource=resource, holders=holders)
        for limit in wanted.limits:
            calls = self.journal.counted(limit, self.sessions[wanted.run].run, wanted.key)
            if len(calls) >= limit.most:
                return Denial(refusal=policy.exceeded(limit, calls))
        return None

    def _held_elsewhere(self, resource: str) -> Sequence[str]:
        """The steps of other engines that hold a resource.

        Claims of attempts known to be dead are dropped.
        """
        holders = []
        for claim in self.journal.claims(resource):
            ours = claim.project == self.journal.project
            if ours and claim.run in self.sessions:
                continue
            if claim in self._dead:
                self.journal.drop_claim(claim)
                self._dead.remove(claim)
                continue
            if not claim.live:
                self._orphans.add(claim)
            where = "" if ours else f" in {claim.project or 'the top of the repository'}"
            holders.append(f"{claim.run} ({claim.step}){where}")
        return holders

    def _look_for_orphans(self) -> None:
        """Find out which orphans are dead.

        This searches processes or asks a server, so not in a transaction.
        """
        while self._orphans:
            claim = self._orphans.pop()
            if not self.services.recoverer.alive(traced(claim.run, claim.step, claim.token)):
                self._dead.add(claim)
