"""Blocking work that must not be left half done."""

import asyncio
import importlib
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def off_loop(function: Callable[..., T], *args: object) -> T:
    """Call in a thread. A cancellation waits for the call, so nothing is released while it is in use."""
    call, cancelled = await _outlast(function, *args)
    if cancelled:
        raise cancelled from call.exception()
    return call.result()


async def to_the_end(function: Callable[..., T], *args: object) -> T:
    """Call in a thread, and give the result even if cancelled meanwhile. For a task's last act."""
    call, _ = await _outlast(function, *args)
    return call.result()


async def preload(module: str) -> None:
    """Import, in a thread, a module that takes a second or so to load, so that other lanes go on."""
    await asyncio.to_thread(importlib.import_module, module)


async def _outlast(
    function: Callable[..., T], *args: object
) -> tuple[asyncio.Future[T], asyncio.CancelledError | None]:
    call = asyncio.get_running_loop().run_in_executor(None, function, *args)
    cancelled = None
    while not call.done():
        try:
            await asyncio.wait([call])
        except asyncio.CancelledError as error:
            cancelled = error
    return call, cancelled
