"""Arithmetic that never rounds. A result with too many digits is refused."""

import operator
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation, Overflow
from fractions import Fraction

from foreplan.plan.cel.budget import CHARACTERS, Undecided, spend
from foreplan.plan.cel.comparing import midnight
from foreplan.plan.cel.kinds import (
    NUMBERS,
    Exact,
    Joined,
    as_duration,
    as_number,
    as_text,
    as_time,
    described,
    wrong_type,
)
from foreplan.plan.model import Json
from foreplan.plan.scalars import read_number
from foreplan.plan.values import Number

MAX_DIGITS = 1000
_LARGEST = 10**MAX_DIGITS
_EXACT = Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[Inexact, InvalidOperation, Overflow])
_TOO_LONG = f"a number is infinite or has more than {MAX_DIGITS:,} digits, which is the limit"


def add(a: Json, b: Json) -> Json:
    if type(a) in NUMBERS and type(b) in NUMBERS:
        return _calculate("+", a, b, operator.add, _EXACT.add)
    if isinstance(a, str) and isinstance(b, str):
        spend((len(a) + len(b)) // CHARACTERS)
        numeric = all(type(text) is Joined or read_number(text) is not None for text in (a, b))
        return Joined(a + b) if numeric else a + b
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        spend(len(a) + len(b))
        return [*a, *b]
    if isinstance(a, bytes) and isinstance(b, bytes):
        spend((len(a) + len(b)) // CHARACTERS)
        return a + b
    if isinstance(a, timedelta) or isinstance(b, timedelta):
        return _shift("+", a, b) if isinstance(b, timedelta) else _shift("+", b, a)
    text, other = (a, b) if isinstance(a, str) else (b, a)
    amount = isinstance(other, Decimal)
    if type(text) is str and (as_number(text) is None if amount else isinstance(other, date | time)):
        return as_text(a, "+") + as_text(b, "+")
    return _calculate("+", a, b, operator.add, _EXACT.add)


def subtract(a: Json, b: Json) -> Json:
    if isinstance(b, timedelta):
        return _shift("-", a, -b)
    if type(a) not in NUMBERS and isinstance(x := as_time(a), date) and isinstance(y := as_time(b), date):
        start, end = midnight(y), midnight(x)
        if (start.tzinfo is None) != (end.tzinfo is None):
            bare = described(a if end.tzinfo is None else b)
            raise Undecided(f"{bare} has no time zone, and the other has one; timestamp() takes it as UTC")
        return end - start
    return _calculate("-", a, b, operator.sub, _EXACT.subtract)


def _shift(sign: str, start: Json, span: timedelta) -> Json:
    if isinstance(moment := as_time(start), date):
        by_days = not isinstance(moment, datetime) and not span % timedelta(days=1)
        return (moment if by_days else midnight(moment)) + span
    if (other := as_duration(start)) is None:
        raise wrong_type(sign, start, span)
    return other + span


def multiply(a: Json, b: Json) -> Json:
    if isinstance(a, timedelta) != isinstance(b, timedelta):
        return timedelta(microseconds=round(multiply(_microseconds(a), _microseconds(b))))
    return _calculate("*", a, b, operator.mul, _EXACT.multiply)


def divide(a: Json, b: Json) -> Json:
    if isinstance(a, timedelta):
        quotient = divide(_microseconds(a), _microseconds(b))
        return quotient if isinstance(b, timedelta) else timedelta(microseconds=round(quotient))
    return _calculate("/", a, b, operator.truediv, None)


def _microseconds(value: Json) -> Json:
    return value // timedelta(microseconds=1) if isinstance(value, timedelta) else value


def remainder(a: Json, b: Json) -> Json:
    """With the sign of `a`, as in CEL and unlike Python."""
    return _calculate("%", a, b, lambda x, y: abs(x) % abs(y) * (-1 if x < 0 else 1), None)


def negate(a: Json) -> Json:
    if isinstance(a, timedelta):
        return -a
    if (number := as_number(a)) is None:
        raise wrong_type("-", a)
    return Number(number.copy_negate()) if isinstance(number, Decimal) else -number


def _calculate(
    sign: str,
    a: Json,
    b: Json,
    rational: Callable[[Json, Json], Json],
    decimal: Callable[[Json, Json], Decimal] | None,
) -> Exact:
    """Apply an operator. `decimal` is the faster form of `rational`, and keeps the places of 12.50."""
    x, y = as_number(a), as_number(b)
    if x is None or y is None:
        raise wrong_type(sign, a, b)
    try:
        if type(x) is int and type(y) is int and sign != "/":
            whole: int = rational(x, y)
            return _bounded(whole)
        if decimal is not None and Fraction not in (type(x), type(y)):
            return Number(decimal(x, y))  # so that JSON gets a number, and not text
        return _simplest(rational(fraction(x), fraction(y)))
    except ZeroDivisionError:
        raise Undecided("it divides by zero") from None
    except DecimalException:
        raise Undecided(_TOO_LONG) from None


def fraction(number: Exact) -> Fraction:
    if isinstance(number, Decimal) and not (number.is_finite() and abs(number.adjusted()) <= MAX_DIGITS):
        raise Undecided(_TOO_LONG)
    spend(10)
    return Fraction(_EXACT.plus(number) if isinstance(number, Decimal) else number)


def _bounded(whole: int) -> int:
    if abs(whole) >= _LARGEST:
        raise Undecided(_TOO_LONG)
    return whole


def _simplest(value: Fraction) -> Exact:
    above, below = _bounded(value.numerator), _bounded(value.denominator)
    if below == 1:
        return above
    ends = pow(10, below.bit_length(), below) == 0
    return Number(_EXACT.divide(above, below)) if ends else value
