"""Equality, order and membership. Unclear comparisons raise, so that no gate opens on a mistaken type."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from foreplan.plan.cel.budget import BUDGET, CHARACTERS, Undecided, spend
from foreplan.plan.cel.kinds import (
    NUMBERS,
    Joined,
    Type,
    as_duration,
    as_number,
    as_time,
    described,
    spelt,
    type_of,
    wrong_type,
)
from foreplan.plan.model import Json

_WIDEST_ZONE = timedelta(hours=14)
_PERIOD = re.compile(r"([0-9]{4})(?:-(0[1-9]|1[0-2]))?")
# What people read as an amount or a time, though Foreplan does not: $1,200, 85%, 9 GB, 1.10.2, 3 Jan.
_FIGURE = re.compile(r"(?:[A-Z]{3} )?\W*+\d[\d\W]*+[^\W\d]*+\W*")
_DAY_FIRST = re.compile(
    r"^\d\d?[/.-]\d\d?[/.-]\d{4}|^\d\d?/\d\d?/\d\d|\d ?[ap]m\b"
    r"|^(?=.*\d).*\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t?ember|ober)?\b",
    re.IGNORECASE,
)


def equal(a: Json, b: Json) -> bool:
    if (verdict := _equal(a, b)) is None:
        raise wrong_type("a comparison", a, b)
    return verdict


def _equal(a: Json, b: Json) -> bool | None:
    """None if the two are of kinds that cannot be compared."""
    if type(a) is type(b) and type(a) in (int, bool):
        return bool(a == b)
    if isinstance(a, str) and isinstance(b, str):
        if len(a) > 100:
            spend(len(a) // CHARACTERS)
        return a == b or (_is_zoned(a) and _is_zoned(b) and order(a, b) == 0)
    if a is None or b is None:
        return a is b
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        if len(a) != len(b):
            return False
        spend(2 * len(a))
        return all(map(_equal, a, b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if len(a) != len(b):
            return False
        spend(2 * len(a))
        return all(key in b and _equal(item, b[key]) for key, item in a.items())
    if (sign := _typed_order(a, b)) is not None:
        return sign == 0
    if "" in (a, b) and any(isinstance(side, Decimal | date | time) for side in (a, b)):
        return False  # an empty text commonly stands for no amount or date
    return bool(a == b) if type_of(a) == type_of(b) != Type("secret") else None


def _is_zoned(text: str) -> bool:
    return text[4:5] == "-" and getattr(as_time(text), "tzinfo", None) is not None


def order(a: Json, b: Json) -> int:
    """Negative, zero or positive, as `a` is less than, equal to or more than `b`."""
    if isinstance(a, str) and isinstance(b, str):
        return _text_order(a, b)
    if (sign := _typed_order(a, b)) is None:
        raise wrong_type("a comparison", a, b)
    return sign


def _sign(a: Json, b: Json) -> int:
    return int(a > b) - int(a < b)


def _typed_order(a: Json, b: Json) -> int | None:
    """Compare two values of one type, one of which may be written as text. None if their types differ."""
    if type(a) in NUMBERS or type(b) in NUMBERS:
        x, y = as_number(a), as_number(b)
        return None if x is None or y is None else _sign(x, y)
    if isinstance(a, date | time) or isinstance(b, date | time):
        return _time_order(a, b)
    if isinstance(a, timedelta) or isinstance(b, timedelta):
        spans = as_duration(a), as_duration(b)
        return None if None in spans else _sign(*spans)
    if type(a) is type(b) and type(a) in (bool, bytes):
        return _sign(a, b)
    return None


def _text_order(a: str, b: str) -> int:
    if Joined in (type(a), type(b)):
        raise wrong_type("a comparison", a, b)
    numbers = as_number(a), as_number(b)
    if None not in numbers:
        return _sign(*numbers)
    if (sign := _time_order(a, b)) is not None:
        return sign or _sign(_nanoseconds(a), _nanoseconds(b))
    if numbers != (None, None) or as_time(a) or as_time(b) or _misleading(a, b):
        raise Undecided(
            f"{described(a)} and {described(b)} cannot be put in order: "
            "write both as plain numbers, like 1200.50, or as times, like 2030-01-31T09:00:00Z"
        )
    return _sign(a, b)


def _nanoseconds(text: str) -> Decimal:
    """The digits of a time that are finer than Python keeps."""
    found = re.search(r"[.,][0-9]{6}([0-9]+)", text)
    return Decimal(f"0.{found[1]}" if found else 0)


def _misleading(a: str, b: str) -> bool:
    """Whether two texts are figures whose order as text may not be their order."""
    if max(len(a), len(b)) > 60:
        return False
    spend(10)
    if _DAY_FIRST.search(a) and _DAY_FIRST.search(b):
        return True
    aligned = re.sub(r"\d", "0", a) == re.sub(r"\d", "0", b) and not re.match(r"\D*[-−(]", a)
    return not aligned and bool(_FIGURE.fullmatch(a) and _FIGURE.fullmatch(b))


def _time_order(a: Json, b: Json) -> int | None:
    x, y = as_time(a) or _period(a), as_time(b) or _period(b)
    if x is None or y is None or isinstance(x, time) != isinstance(y, time):
        return None
    zones = getattr(x, "tzinfo", None), getattr(y, "tzinfo", None)
    if (zones[0] is None) == (zones[1] is None):
        return _sign(x, y) if type(x) is type(y) else _sign(midnight(x), midnight(y))
    # One time has no zone, so answer only if the order is the same in every zone that could be meant.
    zoned, bare, flip = (x, y, 1) if zones[0] else (y, x, -1)
    if isinstance(zoned, datetime):
        gap = zoned - midnight(bare).replace(tzinfo=UTC)
        shifts = (_WIDEST_ZONE, -_WIDEST_ZONE) if isinstance(bare, datetime) else (zoned.utcoffset(), None)
        signs = {_sign(gap + (shift or timedelta()), timedelta()) for shift in shifts}
        if len(signs) == 1:
            return flip * signs.pop()
    raise Undecided(
        f"{described(bare)} has no time zone, so it may be before or after {spelt(zoned)}; "
        "give both a zone, like 2030-01-31T09:00:00Z"
    )


def _period(value: Json) -> date | None:
    """The start of a year or a month, such as "2030-01"."""
    found = _PERIOD.fullmatch(value) if isinstance(value, str) else None
    return date(int(found[1]) or 1, int(found[2] or 1), 1) if found else None


def midnight(day: Json) -> datetime:
    """A date as its first moment."""
    return day if isinstance(day, datetime) else datetime.combine(day, time())


def member(item: Json, among: Json) -> bool:
    if isinstance(among, Mapping):
        return key_in(among, item) in among
    if isinstance(among, str):
        raise Undecided('"in" takes a list or an object; for text, write TEXT.contains(PART)')
    if not isinstance(among, list | tuple):
        raise wrong_type('"in"', among)
    if len(among) > 16:
        kind, items = _as_set(among)
        if type(item) is kind and not (isinstance(item, str) and _is_zoned(item)):
            return item in items
    comparable = not among
    for other in among:
        spend(2)
        if verdict := _equal(item, other):
            return True
        comparable |= verdict is not None
    if not comparable:
        raise wrong_type('"in"', item, among[0])
    return False


def _as_set(items: Json) -> tuple[type | None, frozenset[Json]]:
    """The items' one type, and the items as a set. Cached, so filtering one list by another is linear."""
    searched = BUDGET.get().searched
    if id(items) not in searched:
        spend(len(items))
        kinds = set(map(type, items))
        uniform = kinds in ({str}, {int})
        searched[id(items)] = (
            (items, kinds.pop(), frozenset(items)) if uniform else (items, None, frozenset())
        )
    return searched[id(items)][1:]


def key_in(mapping: Mapping[Json, Json], key: Json) -> Json:
    """The key that a value stands for. A JSON object's keys are text, even if they are numbers or dates."""
    if isinstance(key, str) or key is None:
        return key
    if isinstance(key, list | tuple | Mapping | bytes | Type):
        raise wrong_type("a key", key)
    return key if key in mapping else spelt(key)
