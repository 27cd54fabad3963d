"""Work on one event loop that is awaited from another.

A journal on the network makes its caller wait. So the work of an async call moves to Foreplan's own loop,
and what belongs to the host program (async tools, approvers, callbacks) goes back to the loop that called.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeVar, cast

T = TypeVar("T")
host: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("host", default=None)


async def across(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T] | asyncio.Task[T]) -> T:
    """As `await work`, on that loop. Each cancellation is passed on, and the work's end is waited for."""
    here = asyncio.get_running_loop()
    tasks: list[asyncio.Future[T]] = []
    ended = here.create_future()

    def begin() -> None:
        tasks.append(asyncio.ensure_future(work))
        tasks[0].add_done_callback(lambda _: soon(here, wake))

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    loop.call_soon_threadsafe(begin)
    while not (tasks and tasks[0].done()):
        try:
            await ended
        except asyncio.CancelledError:
            if loop.is_closed():
                raise
            ended = here.create_future()
            soon(loop, lambda: tasks[0].cancel())
    return tasks[0].result()


def soon(loop: asyncio.AbstractEventLoop, call: Callable[..., object], *args: object) -> None:
    with suppress(RuntimeError):  # it has been closed
        loop.call_soon_threadsafe(call, *args)


def on_host(work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
    loop = host.get()
    return work if loop is None or loop is asyncio.get_running_loop() else across(loop, work)


class _Hosted:
    def __init__(self, part: object) -> None:
        self._part = part

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._part, name)
        if inspect.iscoroutinefunction(found):
            return lambda *args, **options: on_host(found(*args, **options))
        return found


def hosted(part: T) -> T:
    """An object of the host's, whose async methods run on the host's loop."""
    return cast(T, _Hosted(part))
