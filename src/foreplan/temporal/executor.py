"""The executor that the engine uses when attempts go to workers."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import ForeplanError
from foreplan.temporal.flight import PATIENCE, Flight
from foreplan.temporal.messages import Host, unsent
from foreplan.temporal.server import TemporalServer


class TemporalExecutor:
    def __init__(self, host: Host) -> None:
        config = host.settings.config.temporal
        assert config is not None
        self._host, self._server = host, TemporalServer(config, host.settings.root)
        self._flying: set[str] = set()
        self._ended: dict[str, Outcome] = {}  # those that the engine may ask about
        self._lookouts: dict[str, asyncio.Task[None]] = {}

    async def execute(self, attempt: Attempt) -> Outcome:
        flight = Flight(self._host, self._server, attempt)
        try:
            try:
                refusal = await flight.prepare(self._flying)
            except asyncio.CancelledError:
                refusal = unsent()
            except Exception as error:  # whatever it is, nothing has been sent
                refusal = Outcome.of(error if isinstance(error, ForeplanError) else ForeplanError(error))
            if refusal is not None:
                await flight.tidy()
                return refusal
            return await self._follow(flight)
        finally:
            self._flying.discard(flight.id)

    async def recover(self, attempt: Attempt) -> Outcome:
        if not _travels(attempt):
            return await self._host.placing_executor.recover(attempt)
        if outcome := self._ended.get(attempt.token):
            return outcome
        flight = Flight(self._host, self._server, attempt, recovered=True)
        if flight.never_sent:
            await flight.tidy()
            return unsent()
        return await self._follow(flight)

    async def _follow(self, flight: Flight) -> Outcome:
        """A cancellation is passed on to the worker, which gets a little time to answer."""
        try:
            return await flight.follow()
        except asyncio.CancelledError:
            flight.cancel = "stopped"
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    outcome = await flight.follow()
                    if outcome.result != "stopped":
                        return outcome  # it never began, or it ended by itself
                    if not outcome.alive:
                        self._ended[flight.attempt.token] = outcome
            raise

    def alive(self, attempt: Attempt) -> bool:
        """Whether the attempt may still be running. This never blocks, so the engine asks repeatedly."""
        token, flight = attempt.token, Flight(self._host, self._server, attempt)
        if _travels(attempt) and token not in self._ended and not flight.never_sent:
            lookout = self._lookouts.get(token)
            if lookout is None or lookout.cancelled() or (lookout.done() and lookout.exception()):
                lookout = self._lookouts[token] = asyncio.get_running_loop().create_task(flight.outlast())
            if not lookout.done():
                return True
        return self._host.placing_executor.alive(attempt)


def _travels(attempt: Attempt) -> bool:
    return attempt.phase in ("act", "probe", "undo") and attempt.step.kind.travels
