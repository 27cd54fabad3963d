"""Speeds up creating many long-lived objects."""

from __future__ import annotations

import gc


class in_bulk:
    """Pauses the garbage collector inside the block, so that it does not rescan the same live objects.

    Those scans can take two fifths of a wide run's time. The block must not await, or call users' code.
    """

    __slots__ = ("_collecting",)

    def __enter__(self) -> None:
        self._collecting = gc.isenabled()
        gc.disable()

    def __exit__(self, *error: object) -> None:
        if self._collecting:
            gc.enable()
