"""With a Postgres journal, `Project`'s async methods do their work on Foreplan's own event loop.

The store is synchronous, and would otherwise block the *host*: the loop of the program that calls us.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from foreplan.settings import Settings

_T = TypeVar("_T")
_Method = Callable[..., Coroutine[Any, Any, Any]]
_QUESTIONS = {"confirm"}  # callbacks whose answer is awaited; all others are only notified


def never_blocks_its_host(kind: type[_T]) -> type[_T]:
    for name, method in inspect.getmembers(kind, inspect.iscoroutinefunction):
        if not (name.startswith("_") or hasattr(method, "__wrapped__")):  # skip those wrapped in a base class
            setattr(kind, name, _moved(method))
    return kind


def _moved(method: _Method) -> _Method:
    @wraps(method)
    async def call(self: Any, *args: Any, **options: Any) -> Any:
        settings = self._components.settings
        if settings.journal is None:
            return await method(self, *args, **options)

        args = tuple(_passed(settings, it) for it in args)
        options = {key: _passed(settings, it, key) for key, it in options.items()}
        return await _away(method(self, *args, **options))

    return call


def _passed(settings: Settings, given: Any, keyword: str = "") -> Any:
    if not callable(given):
        return given
    return _asked_on_host(given) if keyword in _QUESTIONS else relayed(settings, given)


def _asked_on_host(callback: Callable[..., Any]) -> _Method:
    from foreplan.processes import loops

    async def ask(*args: Any) -> Any:
        answer = callback(*args)
        return await answer if inspect.isawaitable(answer) else answer

    return lambda *args: loops.on_host(ask(*args))


async def _away(work: Coroutine[Any, Any, Any]) -> Any:
    import asyncio

    from foreplan.processes import loops
    from foreplan.project import blocking
    from foreplan.project.launch import Launch

    ours, theirs = blocking.loop(), asyncio.get_running_loop()
    if ours is theirs:
        return await work
    token = loops.host.set(theirs)
    try:
        result = await loops.across(ours, work)
    finally:
        loops.host.reset(token)
    if isinstance(result, Launch) and result.task is not None:
        result = replace(result, task=theirs.create_task(loops.across(ours, result.task)))
        await asyncio.sleep(0)  # let the task begin, or cancelling it would not reach the run
    return result


async def iterated(settings: Settings, make: Callable[[], AsyncIterator[_T]]) -> AsyncIterator[_T]:
    """Relay an iterator that reads the journal. With Postgres, it is made and advanced on Foreplan's loop."""
    items: list[AsyncIterator[_T]] = []

    async def advance() -> list[_T]:
        items[:] = items or [make()]
        async for item in items[0]:
            return [item]
        return []

    while found := await (advance() if settings.journal is None else _away(advance())):
        yield found[0]


def relayed(settings: Settings, callback: Callable[..., None]) -> Callable[..., None]:
    """Wrap a callback so that it runs on the caller's event loop, in order, whichever loop calls it."""
    import asyncio

    if settings.journal is None or (loop := asyncio._get_running_loop()) is None:
        return callback
    from foreplan.processes import loops
    from foreplan.project import blocking

    return callback if loop is blocking.loop() else partial(loops.soon, loop, callback)
