"""Work on one event loop that is awaited from another.

A journal on the network makes its caller wait. So the work of an async call moves to Foreplan's own loop,
and what belongs to the host program (async tools, approvers, callbacks) goes back to the loop that called.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeAlias, TypeVar, cast

T = TypeVar("T")
host: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("host", default=None)
_Loop: TypeAlias = asyncio.AbstractEventLoop
_outgoing: dict[tuple[_Loop, _Loop], list[Callable[[], None]]] = {}  # by sender and receiver


async def across(loop: _Loop, work: Coroutine[Any, Any, T] | asyncio.Task[T]) -> T:
    """Await `work` on another loop. Each cancellation is passed on, and the work's end is still awaited."""
    crossing = _Crossing(here := asyncio.get_running_loop(), loop, work)
    _post(here, loop, crossing.begin)
    while crossing.task is None or not crossing.task.done():
        try:
            await crossing.ended
        except asyncio.CancelledError:
            if loop.is_closed():
                raise
            crossing.ended = here.create_future()
            _post(here, loop, crossing.cancel)
    return cast(T, crossing.task.result())


class _Crossing:
    __slots__ = ("context", "ended", "here", "task", "there", "work")

    def __init__(self, here: _Loop, there: _Loop, work: Coroutine[Any, Any, Any] | asyncio.Task[Any]) -> None:
        self.here, self.there, self.work, self.context = here, there, work, copy_context()
        self.task: asyncio.Task[Any] | None = None
        self.ended: asyncio.Future[None] = here.create_future()

    def begin(self) -> None:
        work = self.work
        if self.there.is_closed():
            if not self.ended.done():
                self.ended.set_exception(RuntimeError("Event loop is closed"))
            return
        # Avoid `create_task(context=...)`, which a host's task factory may not accept.
        task = work if isinstance(work, asyncio.Task) else self.context.run(self.there.create_task, work)
        task.add_done_callback(self._report, context=self.context)
        self.task = task

    def cancel(self) -> None:
        if self.task is not None and not self.there.is_closed():
            self.task.cancel()

    def _report(self, task: object) -> None:
        _post(self.there, self.here, self._wake)

    def _wake(self) -> None:
        if not (self.ended.done() or self.here.is_closed()):
            self.ended.set_result(None)


def _post(here: _Loop, there: _Loop, call: Callable[[], None]) -> None:
    """Queue a call for another loop. Waking a thread is costly, so each pass of this loop sends one batch."""
    if (calls := _outgoing.get((here, there))) is None:
        calls = _outgoing[here, there] = []
        here.call_soon(_send, here, there)
    calls.append(call)


def _send(here: _Loop, there: _Loop) -> None:
    calls = _outgoing.pop((here, there))
    try:
        there.call_soon_threadsafe(_deliver, calls)
    except RuntimeError:  # the other loop is closed, which each call checks for
        _deliver(calls)


def _deliver(calls: list[Callable[[], None]]) -> None:
    for call in calls:
        call()


def soon(loop: asyncio.AbstractEventLoop, call: Callable[..., object], *args: object) -> None:
    with suppress(RuntimeError):  # the loop has been closed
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
    """Wrap an object of the host program's, so that its async methods run on the host's loop."""
    return cast(T, _Hosted(part))
