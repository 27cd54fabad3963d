"""Blocking work that must not be left half done."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


async def off_loop(function: Callable[..., T], *args: object) -> T:
    """Call in a thread. A cancellation waits for it, so that nothing is let go while it is at work."""
    call = asyncio.get_running_loop().run_in_executor(None, function, *args)
    cancelled = None
    while not call.done():
        try:
            await asyncio.wait([call])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from call.exception()
    return call.result()
