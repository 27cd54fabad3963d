"""Which files in the user's own folder steps may be changing, so that a watch on it can excuse them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from msgspec import Struct


class Changes:
    def __init__(self) -> None:
        self._under_way: list[Collection[str]] = []  # the `writes` of each step that works there now
        self._watches: dict[object, set[str]] = {}  # for each, the `writes` of steps since it began
        self.ended = 0  # counts the changes, so that an earlier look can be known to be out of date

    def making(self, writes: Collection[str]) -> _Change:
        """Have every watch excuse these paths, while a step may be changing them."""
        return _Change(self, writes)

    @contextmanager
    def excused(self) -> Iterator[set[str]]:
        """Yields a set, which gathers the `writes` of every step that is at work during the block."""
        excused = self._watches[key := object()] = set(itertools.chain(*self._under_way))
        try:
            yield excused
        finally:
            del self._watches[key]


class _Change(Struct):
    """A class, because `contextmanager` is too slow for each tool call."""

    changes: Changes
    writes: Collection[str]

    def __enter__(self) -> None:
        self.changes._under_way.append(self.writes)
        for excused in self.changes._watches.values():
            excused.update(self.writes)

    def __exit__(self, *error: object) -> None:
        self.changes._under_way.remove(self.writes)
        self.changes.ended += 1
