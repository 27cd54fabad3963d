"""Values as JSON text that gives them back exactly.

A value made of JSON's own types is stored as it is. Any other is wrapped as `{"$typed": ...}`, and only
inside that wrapper does `{"$decimal": "950.00"}` stand for a Decimal. There, a dict with a key that
starts with `$` is stored as `{"$pairs": [[key, value], ...]}`, so data is never taken for a tag.
"""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json, to_jsonable_python

from foreplan.plan.values.kinds import CONTAINERS, Number, Sealed, SecretReference, Whole, is_plain

_WRAPPER = '{"$typed":'


def encode(value: Any) -> str:
    if is_plain(value):
        written = _json(value)
        if not written.startswith(_WRAPPER) and "NaN" not in written and "Infinity" not in written:
            return written
    return _json({"$typed": _tagged(value)})


def decode(text: str | bytes) -> Any:
    try:
        value = from_json(text)
    except ValueError:
        value = json.loads(text)
    wrapped = type(value) is dict and len(value) == 1 and "$typed" in value
    return _untagged(value["$typed"]) if wrapped else value


def copy(value: Any) -> Any:
    """A copy that shares no list or dict with the original."""
    if not isinstance(value, CONTAINERS):
        return value
    made: Any = dict(value) if isinstance(value, dict) else list(value)
    for key, item in made.items() if isinstance(value, dict) else enumerate(made):
        if isinstance(item, CONTAINERS):
            made[key] = copy(item)
    return made


def _json(value: Any) -> str:
    try:
        return to_json(value).decode()
    except PydanticSerializationError:  # a lone surrogate, as in a file name that is not UTF-8
        return json.dumps(value, separators=(",", ":"))


def _tagged(value: Any) -> Any:
    if value is None or isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, dict):
        if any(isinstance(key, Sealed) or str(key).startswith("$") for key in value):
            return {"$pairs": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
        return {key: _tagged(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_tagged(item) for item in value]
    if isinstance(value, Sealed):
        return {"$sealed": [value.kind, *value.parts]}
    if type(value) not in _KINDS:
        return _tagged(to_jsonable_python(value))
    kind, written = spell(value)
    return {f"${kind}": written}


def _untagged(value: Any) -> Any:
    if type(value) is list:
        return [_untagged(item) for item in value]
    if type(value) is not dict:
        return value
    if len(value) != 1 or not (tag := next(iter(value))).startswith("$"):
        return {key: _untagged(item) for key, item in value.items()}
    if tag == "$pairs":
        return {_untagged(key): _untagged(item) for key, item in value[tag]}
    if tag == "$sealed":
        kind, *parts = value[tag]
        return Sealed(
            tuple(part if isinstance(part, str) else SecretReference(*part) for part in parts), kind
        )
    return parse(tag[1:], value[tag])


def spell(value: Any) -> tuple[str, str]:
    """The kind of a text, number or time, and the text from which `parse` restores it."""
    kind, write, _ = _KINDS[type(value)]
    return kind, write(value)


def parse(kind: str, written: str) -> Any:
    return _READERS[kind](written)


def _write_datetime(value: datetime) -> str:
    zone = getattr(value.tzinfo, "key", None)
    return f"{value.isoformat()} {zone}" if zone else value.isoformat()


def _read_datetime(written: str) -> datetime:
    instant, _, zone = written.partition(" ")
    value = datetime.fromisoformat(instant)
    if zone:
        from zoneinfo import ZoneInfo

        # Where this machine lacks the zone or has other rules for it, the offset alone keeps the instant.
        with suppress(KeyError, ValueError, OSError):
            for fold in (0, 1):
                if (
                    zoned := value.replace(tzinfo=ZoneInfo(zone), fold=fold)
                ).utcoffset() == value.utcoffset():
                    return zoned
    return value


_TICK = timedelta(microseconds=1)
_KINDS: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    str: ("text", str, str),
    int: ("int", str, int),
    float: ("float", repr, float),
    Decimal: ("decimal", str, Decimal),
    Number: ("number", str, Number),
    Whole: ("whole", str, Whole),
    date: ("date", date.isoformat, date.fromisoformat),
    time: ("time", time.isoformat, time.fromisoformat),
    datetime: ("datetime", _write_datetime, _read_datetime),
    timedelta: ("microseconds", lambda value: str(value // _TICK), lambda written: int(written) * _TICK),
}
_READERS = {kind: read for kind, _, read in _KINDS.values()}
