"""Waiting for several tasks, so that an interruption reaches each and none is left behind."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

POLL = 0.1
_T = TypeVar("_T")


async def together(calls: Iterable[Callable[[], Awaitable[None]]], at_once: int) -> None:
    left = iter(calls)
    tasks: set[asyncio.Future[None]] = set()
    try:
        while True:
            tasks |= {asyncio.ensure_future(call()) for call in itertools.islice(left, at_once - len(tasks))}
            if not tasks:
                return
            done, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
    finally:
        await interrupt(tasks)


async def unless(overtaken: Callable[[], bool], work: Awaitable[_T]) -> _T | None:
    """The work's result, or None if `overtaken()` turns true first, as when someone else answers a prompt."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=POLL))[0]:
            if overtaken():
                return None
        return task.result()
    finally:
        await interrupt({task})


async def interrupt(tasks: set[asyncio.Future[_T]]) -> None:
    """Cancel the tasks and wait for them, passing on any further cancellation."""
    while tasks := {task for task in tasks if not task.done()}:
        for task in tasks:
            task.cancel()
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            continue
