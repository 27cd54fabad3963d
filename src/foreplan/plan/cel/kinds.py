"""The kinds of value that an expression meets, and how one is read as another."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Context, Decimal
from fractions import Fraction

from pydantic import TypeAdapter

from foreplan.plan import values
from foreplan.plan.cel.budget import CHARACTERS, Undecided, spend
from foreplan.plan.model import Json
from foreplan.plan.references import SKIPPED
from foreplan.plan.scalars import exact, read_number, read_time
from foreplan.plan.words import clip

NUMBERS = frozenset({int, float, Decimal, values.Number, values.Whole, Fraction})  # a Fraction holds 1 / 3
Exact = int | Decimal | Fraction
_ROUNDED = Context(prec=34)
_NANOSECONDS = {"ns": 1, "us": 1000, "µs": 1000, "ms": 10**6, "s": 10**9, "m": 60 * 10**9}
_NANOSECONDS |= {"h": 3600 * 10**9, "d": 86400 * 10**9}
_SPAN = re.compile(r"([0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h|d)")


@dataclass(frozen=True, slots=True)
class Type:
    """What `type(x)` gives."""

    name: str


class Joined(str):
    """The result of `+` on two texts that read as numbers. A sum may have been meant, so it is no number."""

    __slots__ = ()


_TYPES: tuple[tuple[Json, str, str], ...] = (
    (type(None), "null_type", "null"),
    (bool, "bool", "the boolean"),
    (int, "int", "the number"),
    (values.Whole, "int", "the number"),
    (float | Decimal | Fraction, "double", "the number"),
    (str, "string", "the text"),
    (date | time, "timestamp", "the time"),
    (timedelta, "duration", "the duration"),
    (bytes, "bytes", "bytes"),
    (list | tuple, "list", "a list"),
    (Mapping, "map", "an object"),
    (values.Sealed, "secret", "a secret or an object that was not kept"),
    (object, "type", "a type"),
)


def type_of(value: Json) -> Type:
    return Type(next(name for kind, name, _ in _TYPES if isinstance(value, kind)))


def described(value: Json) -> str:
    words = next(words for kind, _, words in _TYPES if isinstance(value, kind))
    if isinstance(value, str):
        return f'{words} "{clip(value[:200], 40)}"'
    return f"{words} {clip(spelt(value), 40)}" if words.startswith("the") else words


def wrong_type(operation: str, *given: Json) -> Undecided:
    if any(type(value) is Joined for value in given):
        return Undecided(
            "+ joins texts, even if they read as numbers; to add them, write double(A) + double(B)"
        )
    verb = "is" if len(given) == 1 else "are"
    return Undecided(f"{' and '.join(map(described, given))} {verb} of the wrong type for {operation}")


def spelt(value: Json) -> str:
    """A single value as text, as JSON has it."""
    return values.text(rounded(value) if isinstance(value, Fraction) else value)


def rounded(value: Fraction) -> Decimal:
    return values.Number(_ROUNDED.divide(value.numerator, value.denominator))


def as_text(value: Json, operation: str) -> str:
    """Text, or a value that JSON holds as text."""
    if isinstance(value, str):
        spend(len(value) // CHARACTERS)
        return value
    if isinstance(value, Decimal | date | time | timedelta):
        return spelt(value)
    raise wrong_type(operation, value)


def as_number(value: Json) -> Exact | None:
    kind = type(value)
    if kind is str:
        spend(1 + len(value) // CHARACTERS)
        return read_number(value)
    if kind not in NUMBERS:
        return None
    number: Exact = exact(value)
    if isinstance(number, Decimal) and number.is_nan():
        raise Undecided("a value is NaN, which is not a number")
    return number


def as_time(value: Json) -> date | time | None:
    if isinstance(value, str):
        spend(4)
        return read_time(value) if len(value) < 100 else None
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None:
        # Within one named zone Python goes by the wall clock, which is wrong when the clocks change.
        return value.replace(tzinfo=timezone(offset))
    return value if isinstance(value, date | time) else None


def as_duration(value: Json) -> timedelta | None:
    """Text may be written as CEL does, like 1h30m, or as JSON does, like PT1H30M."""
    if not isinstance(value, str) or len(value) > 100:
        return value if isinstance(value, timedelta) else None
    spend(4)
    unsigned = value[value.startswith(("+", "-")) :]
    if re.fullmatch(r"PT?[0-9][0-9.YMWDTHS]+", unsigned):
        spend(100)
        return TypeAdapter(timedelta).validate_python(value)
    if not unsigned or (unsigned != "0" and _SPAN.sub("", unsigned)):
        return None
    total = sum(Fraction(count) * _NANOSECONDS[unit] for count, unit in _SPAN.findall(unsigned)) / 1000
    return timedelta(microseconds=round(-total if value[0] == "-" else total))


def compact(number: Decimal) -> float | Decimal:
    """The number as a float if that loses no digits, or else as an exact `Number`."""
    return float(number) if exact(float(number)) == number else values.Number(number)


def exported(value: Json) -> Json:
    """A copy of a result, with only the types that a plan's values may have."""
    if isinstance(value, str):
        spend(len(value) // CHARACTERS)
        return str(value)
    if isinstance(value, list | tuple):
        spend(len(value))
        return [exported(item) for item in value]
    if isinstance(value, Mapping):
        spend(len(value))
        return {spelt(exported(key)): exported(item) for key, item in value.items()}
    if isinstance(value, bytes | Type):
        raise Undecided(f"it gives {described(value)}, which a plan cannot hold; wrap it in string()")
    return rounded(value) if isinstance(value, Fraction) else None if value is SKIPPED else value
