"""Calling a service again after a transient fault. A step's own retries are events: see core/outcomes.py."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def with_retries(
    call: Callable[[], Awaitable[T]],
    *transient: type[Exception],
    pauses: Iterable[float],
    before_pause: Callable[[Exception, float], None],
    after_pause: Callable[[], None] = lambda: None,
    longest_wait: float = math.inf,
) -> T:
    """Make the call, and once more after each of the `pauses` for as long as it raises a `transient` error.

    An error's own `after`, such as a Retry-After header, takes the place of a pause. The error is raised
    at once if the pauses would add up to more than `longest_wait`. `before_pause` is given each error and
    the seconds to come, and may raise to give up.
    """
    waited = 0.0
    for pause in pauses:
        try:
            return await call()
        except transient as error:
            seconds = pause if (asked := getattr(error, "after", None)) is None else asked
            waited += seconds
            if waited > longest_wait:
                raise
            before_pause(error, seconds)
        await asyncio.sleep(seconds)
        after_pause()
    return await call()
