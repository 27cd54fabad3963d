"""Starting a run in the background, for a caller that needs its id long before its result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from foreplan.core.views import RunResult
from foreplan.project.components import Components
from foreplan.project.runs import AlreadyRunning, InAnotherClone, OnLive
from foreplan.project.tasks import POLL, interrupt

PATIENCE = 10  # seconds to wait for another engine that owns the run to start or release it


@dataclass(frozen=True)
class Launch:
    """What `launch` gives: a run that is under way, or the reason why it could not start or go on."""

    result: RunResult  # as of the moment that the launch returned
    begun: bool  # False if no run was made, as when the plan awaits approval
    task: asyncio.Task[RunResult] | None = None  # while this process drives it; cancelling interrupts it

    @property
    def run(self) -> str:
        """The run's id."""
        return self.result.run


async def launch(components: Components, work: Callable[[OnLive], Awaitable[RunResult]]) -> Launch:
    """Returns once an engine, here or elsewhere, has the run. Raises whatever refused it."""
    live: asyncio.Future[RunResult] = asyncio.get_running_loop().create_future()
    task = asyncio.create_task(_or_join(components, lambda: work(live.set_result)))
    try:
        await asyncio.wait([task, live], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        await interrupt({task})
        raise
    if not task.done():
        return Launch(live.result(), True, task)
    result = task.result()
    return Launch(result, components.journal.family(result.run) is not None)


async def _or_join(components: Components, work: Callable[[], Awaitable[RunResult]]) -> RunResult:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return await work()
        except InAnotherClone:
            raise
        except AlreadyRunning as refusal:
            run = components.journal.load(refusal.run)
            if run is not None and run.stop is None:
                return replace(components.result(run), joined="unfinished")
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(POLL)
