"""Says which values made a condition false."""

from collections.abc import Callable, Mapping
from itertools import islice

from foreplan.plan import conditions, values
from foreplan.plan.model import Json
from foreplan.plan.secrets import shown
from foreplan.plan.words import clip

MOST = 6  # values, and items of a list
Seal = Callable[[Json], Json]  # hides the project's secrets in a value


def unsealed(value: Json) -> Json:
    return value


def compared(expr: str, names: Mapping[str, Json], seal: Seal = unsealed) -> str:
    """Such as " (args.amount is 900)", or nothing if it reads no value."""
    found = [f"{path} is {_brief(it, seal)}" for path, it in islice(conditions.readings(expr, names), MOST)]
    return f" ({', '.join(found)})" if found else ""


def _brief(value: Json, seal: Seal) -> str:
    """A value in short. A large one is only named, since each item of a `for_each` may report it."""
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple) and (
        len(value) > MOST or any(isinstance(it, Mapping | list | tuple) for it in value)
    ):
        return f"a list of {len(value):,}"
    return clip(values.dumps(shown(seal(value))))
