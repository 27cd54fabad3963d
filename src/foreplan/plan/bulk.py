"""Making many objects that will stay."""

from __future__ import annotations

import gc


class in_bulk:
    """The cycle collector waits until the block ends, instead of walking the same live objects many times.

    That was two fifths of a wide run's time. The block must not await, or call users' code.
    """

    __slots__ = ("_collecting",)

    def __enter__(self) -> None:
        self._collecting = gc.isenabled()
        gc.disable()

    def __exit__(self, *error: object) -> None:
        if self._collecting:
            gc.enable()
