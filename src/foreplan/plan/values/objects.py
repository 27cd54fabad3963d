"""Values from any Python object, such as a tool's result."""

import dataclasses
import enum
import math
import numbers
import operator
from collections import deque
from collections.abc import Iterator, Mapping, MappingView, Set
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from foreplan.plan.values.kinds import (
    CONTAINERS,
    DESCRIBED,
    MAX_DEPTH,
    MAX_DIGITS,
    WITHHELD,
    Number,
    Sealed,
    TooDeep,
    Whole,
    is_plain,
)
from foreplan.plan.values.storing import parse, spell
from foreplan.plan.values.writing import public

_KEPT = {type(None), bool, float, Decimal, Number, Whole, date, timedelta, Sealed}
_LONGEST_INT = 10 ** (MAX_DIGITS - 1)
_LONGEST_QUOTED = 200

Path = tuple[str | int, ...]


def of(thing: Any, lost: list[str] | None = None) -> Any:
    """A copy of any Python object, as a value.

    A part that cannot be a value raises ValueError, which names it. If `lost` is given, the message is added
    to that list instead, and a description stands in for that part alone. No step can act on a description.
    """
    if type(thing) in (dict, list) and is_plain(thing):
        with suppress(ValueError):  # a shortcut for what is JSON already
            if (copy := from_json(to_json(thing))) == thing and _is_shallow(copy):
                return copy
    return _Reader(lost).read(thing, ())


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        contents = (items.values() if type(items) is dict else items for items in level)
        if not (level := [item for items in contents for item in items if type(item) in (dict, list)]):
            return True
    return False


def whole_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("the text holds half of a surrogate pair, which is not Unicode") from None
    return text


class _Unfit(ValueError):
    """An error whose message already says where in the object the fault is."""


class _Reader:
    def __init__(self, lost: list[str] | None) -> None:
        self._lost = lost
        self._open: set[int] = set()

    def read(self, thing: Any, path: Path) -> Any:
        kind = type(thing)
        if kind in _KEPT or (kind is str and thing.isascii()) or (kind is int and abs(thing) < _LONGEST_INT):
            return thing
        if id(thing) in self._open:
            return self._unfit(thing, path, ValueError("it contains itself"))
        self._open.add(id(thing))
        try:
            return self._converted(thing, path)
        except Exception as error:  # an object's own methods can raise anything
            if self._lost is None and isinstance(error, (_Unfit, TooDeep)):
                raise
            return self._unfit(thing, path, error)
        finally:
            self._open.discard(id(thing))

    def _unfit(self, thing: Any, path: Path, error: Exception) -> Sealed:
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
        problem = f"{place}: {error}" if place else str(error)
        if self._lost is None:
            raise _Unfit(problem) from None
        self._lost.append(problem)
        # Quote it whole or not at all, since redaction would miss a secret that is cut.
        short = type(thing) in (str, bytes) and len(thing) <= _LONGEST_QUOTED
        return Sealed((repr(thing) if short else f"<{type(thing).__name__}>",), DESCRIBED)

    def _converted(self, thing: Any, path: Path) -> Any:
        if isinstance(thing, CONTAINERS):
            return self._collection(thing, path)
        if isinstance(thing, enum.Enum):
            return self.read(thing.value, path)
        if isinstance(thing, str):
            return whole_unicode(str.__str__(thing))
        if _is_secret(thing):
            return WITHHELD if thing.get_secret_value() not in ("", b"") else ""
        if hasattr(type(thing), "__pydantic_serializer__"):
            return self._model(thing, path)
        if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
            return self._collection({f.name: getattr(thing, f.name) for f in dataclasses.fields(thing)}, path)
        if hasattr(type(thing), "tolist"):  # numpy's numbers and arrays, and their like
            return self.read(thing.tolist(), path)
        if isinstance(thing, (Mapping, MappingView, Set, deque, range)) or _is_iterator(thing):
            return self._collection(thing, path)
        return _scalar(thing)

    def _collection(self, items: Any, path: Path) -> Any:
        if len(path) >= MAX_DEPTH:
            raise TooDeep
        if not isinstance(items, Mapping):
            return [self.read(item, (*path, at)) for at, item in enumerate(items)]
        copy = {}
        for key, item in items.items():
            name = key if type(key) is str and key.isascii() else _key(key)
            if name in copy:
                raise ValueError(f'two keys are both written "{name}"')
            copy[name] = self.read(item, (*path, name))
        return copy

    def _model(self, model: Any, path: Path) -> Any:
        serializer = model.__pydantic_serializer__
        typed = serializer.to_python(model, by_alias=True, warnings=False)
        with suppress(ValueError):  # a field with no JSON form is named when it is read
            typed = _merged(typed, serializer.to_python(model, mode="json", by_alias=True, warnings=False))
        return self.read(typed, path)


def _is_secret(thing: Any) -> bool:
    return hasattr(type(thing), "get_secret_value")


def _is_iterator(thing: Any) -> bool:
    return isinstance(thing, Iterator) and not hasattr(thing, "read")  # an open file is not a list of lines


def _merged(typed: Any, written: Any) -> Any:
    """A model's JSON form, with Decimals and times restored unless the model has its own format for them."""
    if isinstance(typed, dict) and isinstance(written, dict) and len(typed) == len(written):
        return {key: _merged(a, b) for a, (key, b) in zip(typed.values(), written.items(), strict=True)}
    if isinstance(typed, (list, tuple, deque)) and isinstance(written, list) and len(typed) == len(written):
        return list(map(_merged, typed, written))
    if (
        isinstance(typed, Set)
        or _is_iterator(typed)
        or (isinstance(typed, float) and not math.isfinite(typed))
    ):
        return typed
    if isinstance(typed, Number) or (_is_secret(typed) and written == str(typed)):
        return typed
    return (
        typed if isinstance(typed, (Decimal, date, time, timedelta)) and public(typed) == written else written
    )


def _key(key: Any) -> Any:
    if isinstance(key, Sealed):
        return key
    return whole_unicode(key if type(key) is str else next(iter(to_jsonable_python({key: None}))))


def _scalar(thing: Any) -> Any:
    # A time is read as the journal will give it back, so a step gets the same zone before and after a crash.
    if isinstance(thing, datetime):
        return parse(*spell(datetime.combine(thing.date(), thing.timetz())))
    if isinstance(thing, date):
        return date(thing.year, thing.month, thing.day)
    if isinstance(thing, time):
        return parse(*spell(datetime.combine(date.min, thing).timetz()))
    if isinstance(thing, timedelta):
        return timedelta(thing.days, thing.seconds, thing.microseconds)
    if isinstance(thing, Decimal):
        return Decimal(thing)
    if hasattr(type(thing), "__index__"):
        whole = int(operator.index(thing))
        return whole if abs(whole) < _LONGEST_INT else Number(whole)
    if isinstance(thing, numbers.Real) and not isinstance(thing, numbers.Rational):
        return float(thing)
    if isinstance(thing, PurePath):
        return whole_unicode(str(thing))
    try:
        return to_jsonable_python(thing)  # a UUID, a URL, bytes that are text
    except ValueError:
        raise ValueError(f"{type(thing).__name__} is not data that can be stored") from None
