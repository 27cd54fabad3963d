"""`resume --all --watch`: resumes whatever `waking.py` finds, until it is cancelled."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from foreplan.core import events as ev
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.words import listing
from foreplan.project import batches, runs, tasks, waking
from foreplan.project.batches.driving import SPARE_RUNS
from foreplan.project.components import Components
from foreplan.views.batches import BatchResult, RowResult


class Watcher:
    def __init__(self, components: Components, stopped: Callable[[RowResult], None] | None) -> None:
        self._components, self._stopped = components, stopped or _log
        self._turns: dict[str, asyncio.Future[None]] = {}
        self._errors: dict[str, str] = {}  # the last error reported for each run, so as not to repeat it

    async def watch(self) -> None:
        components, turns = self._components, self._turns
        try:
            async for id in waking.wakeful(components.journal, recover=True):
                if id not in turns:
                    turns[id] = asyncio.ensure_future(self._turn(id))
                while len(turns) >= components.config.lanes + SPARE_RUNS:
                    await asyncio.wait(turns.values(), return_when=asyncio.FIRST_COMPLETED)
        finally:
            await tasks.interrupt(set(turns.values()))

    async def _turn(self, id: str) -> None:
        try:
            await (self._run(id) if self._components.journal.family(id) else self._batch(id))
        except runs.AlreadyRunning:
            pass
        except ForeplanError as error:
            self._tell(RowResult(run=id, error=f"{id}: {error}"))
        except Exception:  # one run's trouble must not stop the others
            logging.getLogger("foreplan").exception("%s could not be resumed", id)
        finally:
            del self._turns[id]

    async def _run(self, id: str) -> None:
        run = self._components.find(id)
        tools = dict.fromkeys(
            node.step.tool for node in run.steps() if node.step.tool and not node.step.waive
        )
        if missing := [name for name in tools if name not in self._components.catalogue.tools]:
            # Resuming here would mark the approval stale, even for the program that does have these tools.
            raise ForeplanError(
                f"it calls {listing(missing)}, which this project lacks\n  Resume it where it has its tools."
            )
        before, taken = run.stop, list[RunResult]()
        try:
            result = await runs.resume(self._components, run, taken.append)
        except asyncio.CancelledError:
            if taken:
                self._hand_over(id)
            raise
        stop = run.stop
        if not (before and stop and (before.state, before.reason) == (stop.state, stop.reason)):
            self._tell(RowResult(run=id, result=result))

    async def _batch(self, id: str) -> None:
        seen: list[BatchResult] = []
        try:
            result = await batches.resume_all(
                self._components, None, lambda result: None if seen else seen.append(result), only=id
            )
        except asyncio.CancelledError:
            for row in seen[0].rows if seen else ():
                if row.run and row.result and row.result.state == "interrupted":
                    self._hand_over(row.run)
            raise
        for row in result.rows:
            if row.error or (row.run and row.outcome != "ended_before"):
                self._tell(row)

    def _hand_over(self, id: str) -> None:
        """Mark a run that stopped with this watcher as ready, or it would seem interrupted by a person."""
        with suppress(ForeplanError), self._components.writing(run := self._components.find(id)) as emit:
            if run.stop is not None and run.stop.state == "interrupted":
                emit(ev.ready())

    def _tell(self, row: RowResult) -> None:
        key = row.run or f"{row.batch}:{row.line}"
        repeated = self._errors.pop(key, None) == row.error
        if row.error:
            self._errors[key] = row.error
        if not (row.error and repeated):
            self._stopped(row)


def _log(row: RowResult) -> None:
    if row.error:
        logging.getLogger("foreplan").warning("%s", row.error)
