"""A queue of goals: each is planned only as the lanes run short of work, and starts once approved."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.project import documents, drafting, runs, tasks
from foreplan.project.naming import Request
from foreplan.project.parts import Parts

LOOK_EVERY = 0.05


@dataclass(frozen=True)
class Queued:
    results: list[RunResult | ForeplanError]  # in the order of the goals
    conflicts: list[tuple[str, str, list[str]]]  # two branches, and the files in which they conflict


async def work_through(parts: Parts, goals: Sequence[str], progress: Callable[[str], None]) -> Queued:
    started: list[asyncio.Future[RunResult | ForeplanError]] = []
    try:
        for goal in goals:
            while _fed(parts, sum(not task.done() for task in started)):
                await asyncio.sleep(LOOK_EVERY)
            progress(f"Planning: {goal}")
            try:
                path = drafting.save(parts, await drafting.draft(parts, goal))
                progress(f"Wrote {parts.relative(path)}")
                started.append(asyncio.ensure_future(_run(parts, documents.load(parts, path))))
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
    return Queued(results, parts.workspace.conflicts(branches) if len(branches) > 1 else [])


async def _run(parts: Parts, document: documents.Document) -> RunResult | ForeplanError:
    try:
        return await runs.start(parts, Request(document))
    except ForeplanError as error:
        return error


def _fed(parts: Parts, open: int) -> bool:
    """Whether a step stands ready for the next free lane, or enough plans already await a person."""
    engine, lanes = parts.engines.get(asyncio.get_running_loop()), parts.config.lanes
    sessions = engine.sessions.values() if engine else ()
    if not all(session.begun for session in sessions):
        return True
    return sum(session.scheduler.demand for session in sessions) > lanes or open > lanes
