"""A table from each kind of event to the function that applies it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from foreplan.core.events import Event
from foreplan.core.state import Run

_E = TypeVar("_E", bound=Event)


class Folds(dict[type[Event], Callable[[Run, Any], None]]):
    def of(self, kind: type[_E]) -> Callable[[Callable[[Run, _E], None]], None]:
        return lambda fold: self.__setitem__(kind, fold)
