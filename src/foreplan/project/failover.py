"""What a replica leaves to others, and how it waits for a journal that it has lost."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from foreplan.core.state import Run
from foreplan.errors import JournalLost
from foreplan.project.components import Components

RETRY = 0.25  # seconds
_T = TypeVar("_T")


def in_another_clone(components: Components, run: Run) -> bool:
    """Whether the run's git branch, and so its work, is somewhere else."""
    if run.branch is None or components.settings.journal is None:
        return False
    if run.branch.clone == components.journal.clone():
        return False
    ref = f"refs/heads/{run.branch.branch}"
    return not (components.settings.in_git and components.workspace.repository.ref(ref))


async def hold(run: str, lost: JournalLost, go_on: Callable[[], Awaitable[_T]]) -> _T:
    logging.getLogger("foreplan").warning("Run %s is held: %s", run, str(lost).partition("\n")[0])
    while True:
        await asyncio.sleep(RETRY)
        try:
            return await go_on()
        except JournalLost:
            if interrupted():
                raise


def interrupted() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
