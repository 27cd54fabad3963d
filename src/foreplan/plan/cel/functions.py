"""The functions and macros of the language. To add one, add it to a table at the end.

`x.f(y)` and `f(x, y)` are the same call. A function whose work grows with its arguments calls `spend`.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from foreplan.plan.cel import lists, rounding, texts
from foreplan.plan.cel.arithmetic import fraction
from foreplan.plan.cel.budget import CHARACTERS, Undecided, Unknown, spend
from foreplan.plan.cel.comparing import member, midnight
from foreplan.plan.cel.kinds import (
    NUMBERS,
    Type,
    as_duration,
    as_number,
    as_text,
    as_time,
    compact,
    described,
    spelt,
    type_of,
    wrong_type,
)
from foreplan.plan.model import Json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
Body = Callable[[Json], Json]  # a macro's expression, as a function of the item


def _size(value: Json) -> int:
    if value is None:  # such as the output of a skipped step
        return 0
    return len(value if isinstance(value, str | bytes | list | tuple | Mapping) else as_text(value, "size()"))


def _contains(whole: Json, part: Json) -> bool:
    if isinstance(whole, list | tuple | Mapping):
        return member(part, whole)
    return as_text(part, "contains()") in as_text(whole, "contains()")


def _starts_with(text: Json, start: Json) -> bool:
    part = as_text(start, "startsWith()")
    return (text if isinstance(text, str) else as_text(text, "startsWith()")).startswith(part)


def _ends_with(text: Json, end: Json) -> bool:
    part = as_text(end, "endsWith()")
    return (text if isinstance(text, str) else as_text(text, "endsWith()")).endswith(part)


def _matches(text: Json, pattern: Json) -> bool:
    spend(10)
    return _regex(as_text(pattern, "matches()")).search(as_text(text, "matches()")) is not None


@lru_cache(maxsize=128)
def _regex(pattern: str) -> Json:
    import re2  # type: ignore[import-untyped]

    spend(100 + len(pattern))
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise Undecided(f"{described(pattern)} is not a regular expression in RE2's syntax") from None


def _int(value: Json) -> int:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, date):
        return (_timestamp(value) - _EPOCH) // timedelta(seconds=1)
    if isinstance(value, timedelta):
        return int(value.total_seconds())
    if isinstance(value, str):
        value = str(value)
        if re.fullmatch(r"-?0[xX][0-9a-fA-F]{1,200}", value):
            return int(value, 16)
    if (number := as_number(value)) is None:
        raise wrong_type("int()", value)
    whole = int(fraction(number))
    if isinstance(value, str) and whole != number:
        raise Undecided(f"{described(value)} is not a whole number; write double() in place of int()")
    return whole


def _uint(value: Json) -> int:
    if (whole := _int(value)) < 0:
        raise Undecided(f"uint() takes no negative number, such as {whole}")
    return whole


def _double(value: Json) -> Json:
    if isinstance(value, str):
        value = str(value)
        if value.lower().lstrip("+-") in ("inf", "infinity"):
            return float(value)
    if (number := as_number(value)) is None:
        raise wrong_type("double()", value)
    return compact(Decimal(number)) if isinstance(number, int | Decimal) else number


def _string(value: Json) -> str:
    if isinstance(value, bytes):
        spend(len(value) // CHARACTERS)
        return value.decode()
    if isinstance(value, timedelta):
        return f"{Decimal(value // timedelta(microseconds=1)).scaleb(-6).normalize():f}s"
    if isinstance(value, Type):
        return value.name
    if value is None:
        return "null"
    return spelt(value) if type(value) in (bool, *NUMBERS) else str(as_text(value, "string()"))


def _bool(value: Json) -> bool:
    if isinstance(value, int):
        return bool(value)
    word = value.lower() if isinstance(value, str) and len(value) < 6 else None
    if word not in ("true", "t", "1", "false", "f", "0"):
        raise wrong_type("bool()", value)
    return word in ("true", "t", "1")


def _bytes(value: Json) -> bytes:
    return value if isinstance(value, bytes) else as_text(value, "bytes()").encode()


def _timestamp(value: Json) -> datetime:
    """A time with no zone is taken as UTC, and a number as seconds since 1970."""
    if type(value) is int:
        return _EPOCH + timedelta(seconds=value)
    moment = as_time(value)
    if moment is None and isinstance(value, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
    if not isinstance(moment, date):
        raise Undecided(f"{described(value)} is not a time such as 2030-01-31T09:00:00Z")
    moment = midnight(moment)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _duration(value: Json) -> timedelta:
    span = timedelta(seconds=value) if type(value) is int else as_duration(value)
    if span is None:
        raise Undecided(f"{described(value)} is not a duration such as 90s or 1h30m")
    return span


def _zone(name: Json) -> tzinfo:
    if found := re.fullmatch(r"([+-]?)(\d\d?):(\d\d)", as_text(name, "a time zone")):
        offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
        return timezone(-offset if found[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise Undecided(f"{described(name)} is not a time zone such as Europe/Paris or +01:00") from None


def _date(value: Json, zone: Json = None) -> date:
    if type(day := as_time(value)) is date:
        return day
    return _timestamp(value).astimezone(UTC if zone is None else _zone(zone)).date()


def _part(of_time: Callable[[datetime], int], unit: timedelta | None = None) -> Callable[..., int]:
    """A function that gives one part of a time, or a whole duration in some unit."""

    def part(value: Json, zone: Json = None) -> int:
        if isinstance(value, timedelta) and unit is not None and zone is None:
            return int(value / unit)
        moment = _timestamp(value)
        if type(as_time(value)) is date:  # a day is the same day in every zone
            return of_time(moment)
        return of_time(moment.astimezone(UTC if zone is None else _zone(zone)))

    return part


def truth(value: Json) -> bool:
    if type(value) is not bool:
        raise Undecided(f"{described(value)} is neither true nor false; compare it with something")
    return value


def settle(decisive: bool, items: Iterable[Json], test: Body) -> bool:
    """CEL's `||` (if `decisive` is true) and `&&`: one decisive item outweighs errors in the others."""
    doubt: Undecided | None = None
    for item in items:
        try:
            if truth(test(item)) is decisive:
                return decisive
        except Undecided as error:
            spend(20)
            if doubt is None or isinstance(error, Unknown):
                doubt = error
    if doubt is not None:
        raise doubt
    return not decisive


def _filter(items: Iterable[Json], test: Body) -> list[Json]:
    return [item for item in items if truth(test(item))]


def _map(items: Iterable[Json], *bodies: Body) -> list[Json]:
    return list(map(bodies[-1], _filter(items, bodies[0]) if len(bodies) == 2 else items))


class Macro(NamedTuple):
    """`items.NAME(x, EXPRESSION...)`, where each expression sees one item as `x`."""

    apply: Callable[..., Json]
    expressions: Sequence[int] = (1,)  # how many it takes


MACROS = {
    "all": Macro(partial(settle, False)),
    "exists": Macro(partial(settle, True)),
    "exists_one": Macro(lambda items, test: len(_filter(items, test)) == 1),
    "filter": Macro(_filter),
    "map": Macro(_map, (1, 2)),
    "sortBy": Macro(lists.sort_by),
    "minBy": Macro(lists.min_by),
    "maxBy": Macro(lists.max_by),
    "groupBy": Macro(lists.group_by),
}

FUNCTIONS: dict[str, Callable[..., Json]] = {
    **lists.FUNCTIONS,
    **rounding.FUNCTIONS,
    **texts.FUNCTIONS,
    "size": _size,
    "contains": _contains,
    "startsWith": _starts_with,
    "endsWith": _ends_with,
    "matches": _matches,
    "int": _int,
    "uint": _uint,
    "double": _double,
    "string": _string,
    "bool": _bool,
    "bytes": _bytes,
    "timestamp": _timestamp,
    "date": _date,
    "duration": _duration,
    "type": type_of,
    "dyn": lambda value: value,
    "getFullYear": _part(lambda at: at.year),
    "getMonth": _part(lambda at: at.month - 1),
    "getDate": _part(lambda at: at.day),
    "getDayOfMonth": _part(lambda at: at.day - 1),
    "getDayOfWeek": _part(lambda at: at.isoweekday() % 7),
    "getDayOfYear": _part(lambda at: at.timetuple().tm_yday - 1),
    "getHours": _part(lambda at: at.hour, timedelta(hours=1)),
    "getMinutes": _part(lambda at: at.minute, timedelta(minutes=1)),
    "getSeconds": _part(lambda at: at.second, timedelta(seconds=1)),
    "getMilliseconds": _part(lambda at: at.microsecond // 1000, timedelta(milliseconds=1)),
}
