"""One attempt as the coordinator sees it: sent to a worker, and followed to its end."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Attempt, Outcome, Usage
from foreplan.errors import ForeplanError, OverBudget
from foreplan.executors.lanes import work_ref
from foreplan.plan.durations import seconds
from foreplan.plan.model import Json
from foreplan.processes import off_loop
from foreplan.temporal import messages
from foreplan.temporal.commits import Commits
from foreplan.temporal.messages import WITHDRAWN, Host, Report, needs_commits, unsent
from foreplan.temporal.server import PAUSE, Missing, Sighting, TemporalServer, Unavailable, persist
from foreplan.workspace import files

MOST_IN_FLIGHT = 256  # whatever `lanes` says
MARGIN = 3.0  # seconds for a warden to end an attempt whose lease has run out
PATIENCE = 10.0  # for an attempt that has been told to stop


class Flight:
    """An attempt that is sent to a worker.

    A file in the state folder lets it be recovered after a crash. It holds "unsent" until the attempt is
    about to be sent, and then the number of trace entries that have been passed on. Only "unsent" proves that
    it was never sent: a server that lacks it may have forgotten it, or lost its database.
    """

    def __init__(
        self, host: Host, server: TemporalServer, attempt: Attempt, *, recovered: bool = False
    ) -> None:
        self._host, self._server, self.attempt, self._recovered = host, server, attempt, recovered
        name = fingerprint(attempt.token)
        self.id = attempt.token if len(attempt.token) <= 200 else name
        self.cancel = ""  # the reason for which it is to be cancelled
        self._file = host.settings.state / "flights" / name
        self._queue = attempt.step.queue or server.config.queue
        self._lease = seconds(server.config.lease)
        self._order: Json = None  # until the server has it
        self._held = ""  # the reason last given
        self._told_over_budget = False
        self._page = self._paged = 0  # the next page to read, and the entries before it
        self._unheard: float | None = None  # since when the server has not shown it as open
        noted = files.text(self._file)
        self.never_sent, self._relayed = noted == "unsent", int(noted) if noted.isdigit() else 0

    async def prepare(self, flying: set[str]) -> Outcome | None:
        """Make the order and push the commits. Gives an outcome only if the attempt is not to be sent."""
        attempt, host = self.attempt, self._host
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.write_text("unsent")
        if attempt.step.writes and attempt.code is None:
            raise ForeplanError(
                f'step "{attempt.id}" has writes, and only git can bring files back from a worker\n'
                "  Run git init, and set remote under [temporal]."
            )
        order = host.secrets.seal(messages.write_order(attempt)) | {"pins": messages.pins(host, attempt)}
        while attempt.trace.wanted():
            try:
                if self.id not in flying and len(flying) >= MOST_IN_FLIGHT:
                    raise Unavailable(f"{MOST_IN_FLIGHT} attempts are in flight, which is the limit")
                flying.add(self.id)
                await self._server.check()
                if attempt.code and needs_commits(attempt):
                    tip = await off_loop(host.workspace.repository.tip, attempt.code.branch)
                    await Commits(host, attempt.token).send(tip=tip, work=attempt.code.work)
                order["usd"] = attempt.trace.afford() if attempt.step.kind.model else None
                self._order = await self._server.pack(f"{self.id}/order", order)
            except Unavailable as error:
                self._hold(str(error))
                await asyncio.sleep(PAUSE)
            else:
                with self._file.open("w") as file:
                    os.fsync(file.fileno())
                return None
        return unsent()

    async def follow(self) -> Outcome:
        """Wait for its outcome. Only a cancellation raises, since an error would imply that nothing ran."""
        try:
            outcome = await self._follow()
        except Missing as error:
            outcome = Outcome("stopped", reason=f"the Temporal server no longer has its outcome ({error})")
        except Exception as error:
            return Outcome("stopped", reason=f"it could not be followed: {error}", alive=True)
        self._hold("")
        if not outcome.alive:
            await self.tidy()
        return outcome

    async def _follow(self) -> Outcome:
        attempt, server, since = self.attempt, self._server, time.monotonic()
        if self._order is not None:
            message = {"order": self._order, "lease": self._lease}
            await persist(
                partial(server.start, self.id, self._queue, message, self._lease + MARGIN), self._hold
            )
            self._order = None
        while True:
            seen = await persist(self._look, self._hold)
            report = Report(**seen.message) if seen and seen.message else Report()
            await persist(partial(self._relay, report), self._hold)
            if self._over(seen):
                return await self._conclude(seen, report)
            waited = time.monotonic() - since
            if seen is None or not seen.open:
                self._hold("the Temporal server has let it go; waiting for any worker's lease to run out")
                await asyncio.sleep(PAUSE)
                continue
            if report.outcome and not (self._recovered and waited < PATIENCE):
                return Outcome(**report.outcome["value"])
            if not (self.cancel or attempt.trace.wanted()):
                # The engine stops its own repeatable attempts, but only waits for those that it recovers.
                self.cancel = "stopped" if self._recovered and attempt.effect != "once" else WITHDRAWN
            if self.cancel and not seen.cancel_reason:
                await server.cancel(self.id, self.cancel)
            elif self.cancel not in ("", WITHDRAWN, seen.cancel_reason):  # it can be cancelled only once
                await persist(partial(server.shelve, f"{self.id}/stop", True), self._hold)
            if seen.worker is None and waited > 1:
                self._hold(
                    f'waits for a free worker on the queue "{self._queue}"; '
                    f"start one with: foreplan worker --queue {self._queue}"
                )
            elif seen.worker is not None:
                self._hold(report.hold)
            await server.wait(self.id)

    async def outlast(self) -> None:
        """Wait until the attempt is known to have ended on its worker."""
        while not self._over(await persist(self._look, lambda reason: None)):
            await asyncio.sleep(PAUSE)

    async def _look(self) -> Sighting | None:
        try:
            return await self._server.look(self.id)
        except Missing:
            await self._server.check()  # it may be the namespace that is missing
            return None

    def _over(self, seen: Sighting | None) -> bool:
        if seen is not None and seen.open:
            self._unheard = None
            return False
        if seen is not None and (seen.completed or seen.expired or seen.worker is None):
            return True
        # It was terminated or forgotten, so its worker can renew no lease, but may have one still.
        self._unheard = self._unheard or time.monotonic()
        return time.monotonic() - self._unheard > self._lease + MARGIN

    async def _conclude(self, seen: Sighting | None, report: Report) -> Outcome:
        attempt = self.attempt
        if seen is None:  # it may also have begun here, before the project used Temporal
            outcome = await self._host.placing_executor.recover(attempt)
            return replace(outcome, reason="the Temporal server has no record of it")
        if seen.worker is None:
            return unsent()
        if not seen.completed:
            return Outcome("unknown", reason=f"its worker, {seen.worker}, was lost")
        outcome = Outcome(**await persist(partial(self._server.unpack, report.outcome), self._hold))
        ref = work_ref(attempt)
        if outcome.commit and self._host.workspace.repository.git.resolve(ref) != outcome.commit:
            await persist(partial(Commits(self._host, attempt.token).receive, result=ref), self._hold)
        return outcome

    async def _relay(self, report: Report) -> None:
        """Pass on the entries of the worker's trace that have not been passed on yet."""
        while self._page < report.pages:
            entries = await self._server.fetch(f"{self.id}/trace/{self._page}")
            self._tell(entries, self._paged)
            self._page, self._paged = self._page + 1, self._paged + len(entries)
        self._tell(report.entries, report.shelved)
        if self.attempt.step.kind.model and not self._told_over_budget:
            try:
                self.attempt.trace.afford()
            except OverBudget as error:  # other attempts spend from the same budget
                await self._server.shelve(f"{self.id}/budget", str(error))
                self._told_over_budget = True

    def _tell(self, entries: list[tuple[str, Json]], first: int) -> None:
        trace = self.attempt.trace
        if news := entries[max(self._relayed - first, 0) :]:
            for kind, value in news:
                if kind == "spend":
                    trace.spend(Usage(**value))
                else:
                    (trace.note if kind == "note" else trace.log)(value)
            self._relayed = first + len(entries)
            with suppress(OSError):
                self._file.write_text(str(self._relayed))

    def _hold(self, reason: str) -> None:
        if reason.partition(" (")[0] != self._held.partition(" (")[0]:  # the bracketed cause may vary
            self._held = reason
            self.attempt.trace.hold(reason)

    async def tidy(self) -> None:
        with suppress(ForeplanError, OSError):
            if needs_commits(self.attempt):
                await Commits(self._host, self.attempt.token).tidy()
        with suppress(OSError):
            self._file.unlink()
