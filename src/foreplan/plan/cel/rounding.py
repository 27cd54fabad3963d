"""The only functions that lose digits. A half goes away from zero, as on an invoice."""

import math
from collections.abc import Callable
from datetime import timedelta
from fractions import Fraction

from foreplan.plan.cel.arithmetic import fraction, negate
from foreplan.plan.cel.budget import Undecided
from foreplan.plan.cel.kinds import as_number, wrong_type
from foreplan.plan.cel.lists import whole
from foreplan.plan.model import Json
from foreplan.plan.values import Number

MOST_PLACES = 100


def _nearest(number: Fraction) -> int:
    return math.floor(abs(number) + Fraction(1, 2)) * (-1 if number < 0 else 1)


def _to_places(name: str, to_whole: Callable[[Fraction], int]) -> Callable[..., Json]:
    def apply(value: Json, places: Json = 0) -> Json:
        if (number := as_number(value)) is None:
            raise wrong_type(f"{name}()", value)
        if abs(count := whole(places, name)) > MOST_PLACES:
            raise Undecided(f"{name}() takes at most {MOST_PLACES} places")
        units = to_whole(fraction(number) * Fraction(10) ** count)
        return Number(f"{units}e-{count}") if count > 0 else units * 10**-count

    return apply


def _abs(value: Json) -> Json:
    if isinstance(value, timedelta):
        return abs(value)
    if (number := as_number(value)) is None:
        raise wrong_type("abs()", value)
    return negate(number) if number < 0 else number


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "round": _to_places("round", _nearest),
    "floor": _to_places("floor", math.floor),
    "ceil": _to_places("ceil", math.ceil),
    "abs": _abs,
}
