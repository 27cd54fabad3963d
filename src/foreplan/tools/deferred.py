"""Work that a tool has returned instead of doing: a coroutine that it did not await, or a generator.

The call is not over until that work is, and an exception in it is the tool's own.
"""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from types import CoroutineType
from typing import Any

from pydantic import BaseModel

from foreplan.errors import Blocked, Failed, RateLimited, Retry
from foreplan.plan import values
from foreplan.tools.forms import AS_IS

MAX_ITEMS = 10_000_000  # from one generator, which might never end


class ToolError(Exception):
    """A tool stopped in a way that says nothing of whether it acted."""


async def finished(result: Any) -> Any:
    """An async tool's result, once all the work that it returned has been done."""
    if type(result) is CoroutineType:
        result = await result
    return result if _is_data(result) else await _Finisher(_wait).whole(result)


def finished_here(result: Any) -> Any:
    """`finished` for a sync tool, on its thread. No loop runs while the tool's own code does."""
    if _is_data(result):
        return result
    with closing(asyncio.Runner()) as runner:

        async def block(pending: Any) -> Any:
            return runner.run(_wait(pending))

        try:
            _Finisher(block).whole(result).send(None)
        except StopIteration as end:  # at once, since `block` never suspends
            return end.value


def _is_data(result: Any) -> bool:
    return type(result) in AS_IS or values.is_plain(result)


async def _wait(pending: Any) -> Any:
    if isinstance(pending, AsyncIterator) and not inspect.isawaitable(pending):
        items = []
        async for item in pending:
            items.append(item)
            if len(items) > MAX_ITEMS:
                break
        return _bounded(items)
    return await (asyncio.wrap_future(pending) if isinstance(pending, Future) else pending)


def _bounded(items: list[Any]) -> list[Any]:
    if len(items) > MAX_ITEMS:
        raise ToolError(f"the tool returned a generator of more than {MAX_ITEMS:,} items")
    return items


class _Finisher:
    def __init__(self, wait: Callable[[Any], Awaitable[Any]]) -> None:
        self._wait = wait
        self._seen: dict[int, tuple[Any, Any]] = {}  # holds each object, so that its id is not used again

    async def whole(self, result: Any) -> Any:
        while inspect.iscoroutine(result):
            result = await self._wait(result)
        try:
            return await self._part(result, 0)
        except (Retry, Failed, Blocked, RateLimited) as error:
            # These say that nothing happened, but other parts may have acted.
            raise ToolError(f"part of the work that the tool returned raised {error!r}") from error

    async def _part(self, thing: Any, depth: int) -> Any:
        if depth > values.MAX_DEPTH:
            return thing
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, thing
            self._seen[id(thing)] = thing, await self._done(thing, depth + 1)
        return self._seen[id(thing)][1]

    async def _done(self, thing: Any, depth: int) -> Any:
        stream = hasattr(thing, "read")  # an open file is not work to be done
        if inspect.isawaitable(thing) or (isinstance(thing, Future | AsyncIterator) and not stream):
            return await self._part(await self._wait(thing), depth)
        if isinstance(thing, Iterator) and not stream:
            return await self._part(_bounded(list(islice(thing, MAX_ITEMS + 1))), depth)
        if type(thing).__module__ == "contextlib" and hasattr(thing, "gen"):
            raise ToolError('the tool returned a context manager, whose work is done only in a "with" block')
        members = _members(thing)
        done = {
            key: await self._part(item, depth) for key, item in members.items() if type(item) not in AS_IS
        }
        if all(item is members[key] for key, item in done.items()):
            return thing
        if isinstance(thing, dict | list | tuple):
            return members | done if isinstance(thing, dict) else list((members | done).values())
        thing = copy.copy(thing)
        for name, item in done.items():
            object.__setattr__(thing, name, item)
        return thing


def _members(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, dict):
        return dict(thing)
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing))
    if isinstance(thing, BaseModel):
        return vars(thing)
    if dataclasses.is_dataclass(thing):
        return {field.name: getattr(thing, field.name, None) for field in dataclasses.fields(thing)}
    return {}
