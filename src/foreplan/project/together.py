"""Runs that start at the same moment share one transaction, and so one wait for the disk.

On Postgres they also share one *glance*, a single read that answers their first lookups, and runs that stop
at the same moment release their leases together.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from foreplan.journal import Ownership, Store
from foreplan.plan.bulk import in_bulk

MOST = 50  # in one transaction, since every other writer in the project waits for it

_waiting: dict[Store, list[Change]] = {}  # a store belongs to one thread
_looking: dict[Store, _Look] = {}
_leaving: dict[Store, list[Ownership]] = {}


@dataclass
class _Look:
    names: set[str] = field(default_factory=set)
    glance: AbstractContextManager[None] | None = None


@dataclass(eq=False)
class Change:
    write: Callable[[], None]  # inside the transaction, where it sees the changes ahead of it
    forget: Callable[[], None]  # undoes the effects of `write` in memory, after a failed transaction
    names: Collection[str]  # the run names that `write` looks up
    task: asyncio.Task[object] | None = field(default_factory=asyncio.current_task)
    taken: bool = False
    committed: bool = False


async def glance_soon(journal: Store, names: Collection[str]) -> AbstractContextManager[None]:
    """Share one glance among all tasks that are ready. It is read after each has asked, so it is fresh."""
    look = _looking.setdefault(journal, _Look())
    look.names.update(names)
    try:
        await asyncio.sleep(0)
    finally:
        if _looking.get(journal) is look:
            del _looking[journal]
    look.glance = look.glance or journal.glance(look.names)
    return look.glance


async def release_soon(journal: Store, ownership: Ownership) -> None:
    _leaving.setdefault(journal, []).append(ownership)
    try:
        await asyncio.sleep(0)
    finally:
        journal.release(_leaving.pop(journal, ()))


def commit(journal: Store, changes: Sequence[Change]) -> None:
    try:
        names = {name for change in changes for name in change.names}
        with in_bulk(), journal.transaction(), journal.glance(names):
            for change in changes:
                change.write()
    except BaseException:
        for change in changes:
            change.forget()
        raise
    for change in changes:
        change.committed = True


async def commit_soon(journal: Store, change: Change) -> None:
    """Commit with other ready tasks' changes. If that fails, each retries alone, to get its own error."""
    waiting = _waiting.setdefault(journal, [])
    waiting.append(change)
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        if (task := change.task) is None or not change.committed:
            raise
        # Its run exists, so the cancellation is kept for the engine, which records the interruption.
        task.uncancel()
        task.cancel()
    finally:
        if not change.taken:
            waiting.remove(change)
        if not waiting and _waiting.get(journal) is waiting:
            del _waiting[journal]
    if waiting and not change.taken:
        others, waiting[: MOST - 1] = waiting[: MOST - 1], []
        for other in others:
            other.taken = True
        if wanted := [it for it in others if not (it.task and it.task.cancelling())]:
            with suppress(Exception):
                commit(journal, [change, *wanted])
    if not change.committed:
        commit(journal, [change])
