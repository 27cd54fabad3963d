"""The loop. Each turn is one transaction: outcomes in, decisions out. Attempts start only after it commits.

Whatever finishes while a commit is on its way to the disk shares the next one.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from foreplan.core.events import Noted
from foreplan.core.pool import Pool
from foreplan.core.scheduler import decide
from foreplan.core.state import Run
from foreplan.core.terms import Terms
from foreplan.engine.attempts import traced
from foreplan.engine.services import Observer, Services
from foreplan.engine.session import Session
from foreplan.journal import open_store

POLL = 0.1  # seconds between looks for what other processes have written
log = logging.getLogger("foreplan")


class Engine:
    """Drives runs on the current event loop. They share its lanes and `writes`."""

    def __init__(self, services: Services) -> None:
        settings = services.settings
        self.services, self.loop = services, asyncio.get_running_loop()
        self._epoch = time.time() - time.monotonic()  # so that a jump of the clock moves no deadline
        self._began = 0.0  # the present turn's time, which all its events share
        self.journal = open_store(settings, lambda: self._began)
        self.pool = Pool(settings.config.lanes, settings.config.resources, self._held_elsewhere)
        self.sessions: dict[str, Session] = {}
        self.error: BaseException | None = None
        self._thread = threading.get_ident()
        self._awake: dict[Session, None] = {}
        self._version: int | None = None
        self._turn_due = self._turning = False
        self._timer: asyncio.TimerHandle | None = None

    def _now(self) -> float:
        return int((self._epoch + time.monotonic()) * 1e6) / 1e6

    async def drive(
        self, run: Run, terms: Terms, observers: Sequence[Observer], *, tidy_only: bool = False
    ) -> None:
        """Take a run as far as it can go. The caller holds its lock.

        Cancelling this interrupts the run: calls that must not be cut off finish first, unless it is
        cancelled again.
        """
        run.plans = self.journal.plan
        session = Session(self, run, replace(terms, counted=self.journal.counted), observers, tidy_only)
        self.sessions[run.id] = session
        self._version = None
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

    def note(self, run: Run, text: str) -> None:
        """For an observer, which may not write to the journal itself."""
        if run.stop is None and (session := self.sessions.get(run.id)):
            session.later(partial(session.emit, Noted(step="", text=text)))

    def commit_now(self, session: Session, action: Callable[[], None]) -> None:
        if threading.get_ident() != self._thread:
            self.loop.call_soon_threadsafe(session.later, action)
            return
        session.later(action)
        if not self._turning:
            self._turn()
        if self.error is not None:
            raise self.error

    def _turn(self) -> None:
        self._turn_due, self._turning = False, True
        try:
            if self.error is None and self._awake:
                self._advance()
        except Exception as error:
            self.error = error
        finally:
            self._turning = False
        if self.error is not None:
            self._abandon(self.error)

    def _advance(self) -> None:
        with self.journal.transaction():
            self._began = self._now()
            if (version := self.journal.version()) != self._version:
                self._version = version
                for session in self.sessions.values():
                    if events := self.journal.catch_up(session.run):
                        session.fresh += events
                        self._awake[session] = None
            awake, self._awake = {s: None for s in self._awake if not s.finished.done()}, {}
            for session in awake:
                todo, session.todo = session.todo, []
                for action in todo:
                    action()
            decide([session.scheduler for session in awake], self.pool, self._began)
            # The pool may have started steps of runs that had no news of their own.
            changed = [s for s in self.sessions.values() if s.fresh or s in awake]
            for session in changed:
                session.conclude()
        for session in changed:
            session.act()
            self._publish(session)
        if self._timer is None and self.sessions:
            self._timer = self.loop.call_later(POLL, self._poll)
        for session in changed:
            if (wake_at := session.scheduler.wake_at) is not None and wake_at - self._now() < POLL:
                self.loop.call_later(wake_at - self._now(), self.wake, session)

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
        if other := next(iter(self.sessions.values()), None):
            self.wake(other)  # for what this run held
            return
        self.journal.close()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _poll(self) -> None:
        self._timer = self.loop.call_later(POLL, self._poll)
        try:
            news = self.error is not None or self.journal.version() != self._version
        except Exception as error:
            self.error, news = error, True
        news = self.pool.wake_resources() or news
        for session in self.sessions.values():
            wake_at = None if session.todo else session.scheduler.wake_at
            if news or (wake_at is not None and wake_at - self._now() < POLL):
                self.wake(session)

    def _abandon(self, error: BaseException) -> None:
        """Memory is ahead of the journal. Each run leaves once its attempts have ended, to be resumed."""
        self._awake = {}
        for session in list(self.sessions.values()):
            session.abandon()
            if not session.tasks:
                self._leave(session)
                session.finished.set_exception(error)

    def _held_elsewhere(self, resource: str) -> Sequence[str]:
        """The steps of other engines that hold a resource. A dead engine's go once their attempts do."""
        holders = []
        for claim in self.journal.claims(resource):
            ours = claim.project == self.journal.project
            if ours and claim.run in self.sessions:
                continue
            if claim.live or self.services.recoverer.alive(traced(claim.run, claim.step, claim.token)):
                where = "" if ours else f" in {claim.project or 'the top of the repository'}"
                holders.append(f"{claim.run} ({claim.step}){where}")
            else:
                self.journal.drop_claim(claim)
        return holders
