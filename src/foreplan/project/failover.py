"""What a replica leaves to others, and how it waits for a journal that it has lost."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from foreplan.core.state import Run
from foreplan.errors import JournalLost
from foreplan.project.components import Components

RETRY = 0.25  # seconds
_T = TypeVar("_T")
_held: ContextVar[str | None] = ContextVar("held", default=None)


def in_another_clone(components: Components, run: Run) -> bool:
    """Whether the run's git branch, and so its work, is somewhere else."""
    if run.branch is None or components.settings.journal is None:
        return False
    if run.branch.clone == components.journal.clone():
        return False
    ref = f"refs/heads/{run.branch.branch}"
    return not (components.settings.in_git and components.workspace.repository.ref(ref))


async def hold(run: str, lost: JournalLost, go_on: Callable[[], Awaitable[_T]]) -> _T:
    """Try to go on until that works, or the task is cancelled."""
    if _interrupted() or _held.get() == run:  # the hold that is already on it goes round again
        raise lost
    logging.getLogger("foreplan").warning("Run %s is held: %s", run, str(lost).partition("\n")[0])
    token = _held.set(run)
    try:
        while True:
            await asyncio.sleep(RETRY)
            try:
                return await go_on()
            except JournalLost:
                if _interrupted():
                    raise
    finally:
        _held.reset(token)


def _interrupted() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
