"""Values from JSON text, plans and inputs."""

import json
import math
from collections import Counter
from datetime import date, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any

from foreplan.plan.scalars import read_number
from foreplan.plan.values.kinds import CONTAINERS, MAX_DEPTH, MAX_DIGITS, Number, TooDeep, Whole
from foreplan.plan.values.objects import of, whole_unicode
from foreplan.plan.values.writing import text
from foreplan.plan.words import BOOLEANS, clip

_EXPECTED = {
    "string": "text",
    "number": "a number such as 1200 or 0.5, with no separator of thousands",
    "boolean": "yes or no",
    "json": "JSON",
}


def checked(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy of a value that JSON text can spell, as a plan's must be. Raises ValueError."""
    if isinstance(value, str):
        return value if value.isascii() else whole_unicode(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Decimal) and value.is_finite():
        return value if isinstance(value, Number) else _number(str(value))
    if not isinstance(value, CONTAINERS):
        raise ValueError(f"{value!r:.60} is not a JSON value")
    if not depth:
        raise TooDeep
    if not isinstance(value, dict):
        return [checked(item, depth - 1) for item in value]
    copy = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise ValueError("the keys of a JSON object must be text")
        copy[key if key.isascii() else checked(key)] = checked(item, depth - 1)
    return copy


def loads(text: str) -> Any:
    """Parse JSON, keeping every digit. Refuses a repeated key, lest a person approve the unused value."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise TooDeep from None


def loads_own(text: str) -> Any:
    """The same for text that `dumps` wrote, which repeats no key."""
    return json.loads(text, parse_float=_fraction)


def loads_at(text: str, start: int) -> tuple[Any, int]:
    """The JSON that begins at `start`, and where it ends."""
    return _DECODER.raw_decode(text, start)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError(f'the key "{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is given twice')
    return result


def _fraction(written: str) -> float | Number:
    if repr(near := float(written)) == written:
        return near
    try:
        exact = Number(written)
        if "e" in written.lower() and exact == Decimal(repr(near)):
            return near
        if abs(exact.adjusted()) < MAX_DIGITS:
            return exact
    except InvalidOperation:
        pass
    raise ValueError(f"the number {clip(written)} has more than {MAX_DIGITS:,} digits, which is the limit")


def _number(written: str) -> int | float | Number:
    return (
        int(written) if written.lstrip("+-").isdigit() and len(written) < MAX_DIGITS else _fraction(written)
    )


_DECODER = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_fraction)


def convert(value: Any, kind: str | None, *, typed: bool = False) -> Any:
    """A value as an input of this type. Unless `typed`, text for a `json` input is parsed."""
    kind = kind or "string"
    detail = ""
    try:
        if kind == "json":
            if typed:
                return checked(value)
            return checked(loads(value.strip())) if isinstance(value, str) else of(value)
        if (result := _SCALARS[kind](of(value))) is not None:
            return result
    except ValueError as error:
        detail = f" ({error})"
    raise ValueError(f"must be {_EXPECTED[kind]}, not {clip(repr(value))}{detail}")


def _as_string(value: Any) -> str | None:
    fits = type(value) in (str, int, Decimal) or isinstance(value, (date, time, timedelta))
    return text(value) if fits else None


def _as_boolean(value: Any) -> bool | None:
    if isinstance(value, str):
        return {**BOOLEANS, "1": True, "0": False}.get(value.strip().lower())
    return value if isinstance(value, bool) else None


def _as_number(value: Any) -> int | float | Number | None:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) in (int, float):
        return checked(value)  # type: ignore[no-any-return]
    written = str(value).strip() if isinstance(value, (str, Decimal)) else ""
    if read_number(written) is None:
        return None
    number = _number(written)
    if type(number) is not int and -(2**53) < number < 2**53 and number == int(number):
        return Whole(written)
    return number


_SCALARS = {"string": _as_string, "boolean": _as_boolean, "number": _as_number}
