"""A queue of goals: each is planned only as the lanes run short of work, and starts once approved."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.journal.starts import Scope
from foreplan.project import documents, drafting, runs, tasks
from foreplan.project.components import Components
from foreplan.project.naming import Request
from foreplan.settings import environments

LOOK_EVERY = 0.05


@dataclass(frozen=True)
class Queued:
    results: list[RunResult | ForeplanError]  # in the order of the goals
    conflicts: list[tuple[str, str, list[str]]]  # two branches, and the files in which they conflict


async def work_through(
    components: Components, goals: Sequence[str], environment: str | None, progress: Callable[[str], None]
) -> Queued:
    environments.require_set(components.config, environment)  # before any planning is paid for
    started: list[asyncio.Future[RunResult | ForeplanError]] = []
    try:
        for goal in goals:
            while _fed(components, sum(not task.done() for task in started)):
                await asyncio.sleep(LOOK_EVERY)
            progress(f"Planning: {goal}")
            try:
                path = drafting.save(components, await drafting.draft(components, goal))
                progress(f"Wrote {components.relative(path)}")
                request = Request(documents.load(components, path), scope=Scope(environment))
                started.append(asyncio.ensure_future(_run(components, request)))
            except ForeplanError as error:
                started.append(asyncio.get_running_loop().create_future())
                started[-1].set_result(error)
            await asyncio.sleep(LOOK_EVERY)  # so that its steps count before the next goal is planned
        if started:
            await asyncio.wait(started)
    finally:
        await tasks.interrupt(set(started))
    results = [task.result() for task in started]
    branches = [result.branch for result in results if isinstance(result, RunResult) and result.branch]
    return Queued(results, components.workspace.conflicts(branches) if len(branches) > 1 else [])


async def _run(components: Components, request: Request) -> RunResult | ForeplanError:
    try:
        return await runs.start(components, request)
    except ForeplanError as error:
        return error


def _fed(components: Components, open: int) -> bool:
    """Whether a step stands ready for the next free lane, or enough plans already await a person."""
    engine, lanes = components.engines.get(asyncio.get_running_loop()), components.config.lanes
    sessions = engine.sessions.values() if engine else ()
    if not all(session.begun for session in sessions):
        return True
    return sum(session.scheduler.demand for session in sessions) > lanes or open > lanes
