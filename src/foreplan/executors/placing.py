"""Decides where on this machine an attempt works: in this process, or in a folder that is prepared for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from foreplan.core.protocols import Attempt, Executor, Outcome, lane_code
from foreplan.errors import ForeplanError
from foreplan.workspace.changes import Changes

if TYPE_CHECKING:
    from foreplan.executors.lanes import LaneExecutor


class PlacingExecutor:
    """Wraps the executor `inner`. It asks for `lanes` late, so that a run of tools never loads git's code."""

    def __init__(self, inner: Executor, changes: Changes, lanes: Callable[[], LaneExecutor]) -> None:
        self._inner, self._changes, self._lanes = inner, changes, lanes

    async def execute(self, attempt: Attempt) -> Outcome:
        step = attempt.step
        if step.tool is None or (attempt.code is not None and lane_code(attempt)):
            return await self._lanes().execute(attempt)
        anything = () if attempt.effect == "read" else ("**",)  # no sandbox reaches into this process
        try:
            with self._changes.making(step.writes or anything):
                return await self._inner.execute(attempt)
        except ForeplanError as error:
            return Outcome.of(error)

    def alive(self, attempt: Attempt) -> bool:
        return self._lanes().alive(attempt)

    async def recover(self, attempt: Attempt) -> Outcome:
        return await self._lanes().recover(attempt)
