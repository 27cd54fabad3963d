"""One evaluation, from its budget to a value that a plan can hold."""

from collections.abc import Mapping
from fractions import Fraction

from foreplan.plan.cel.budget import BUDGET, Budget, TooCostly, Undecided, spend
from foreplan.plan.cel.compiler import program
from foreplan.plan.cel.kinds import Type, described, rounded, spelt
from foreplan.plan.model import Json
from foreplan.plan.references import SKIPPED
from foreplan.plan.words import clip


def run(expr: str, names: Mapping[str, Json], *, condition: bool) -> Json:
    """Raises Undecided. What a condition gives is not copied, since only true and false are of use."""
    compiled, token = program(expr), BUDGET.set(Budget())
    try:
        result = compiled(dict(names))
        return result if condition else _exported(result)
    except RecursionError:
        raise Undecided("it, or a value, is nested too deeply") from None
    except (TooCostly, ArithmeticError, ValueError) as error:  # such as a date beyond the year 9999
        raise Undecided(clip(str(error), 200)) from None
    finally:
        BUDGET.reset(token)


def _exported(value: Json) -> Json:
    if isinstance(value, list | tuple):
        spend(len(value))
        return [_exported(item) for item in value]
    if isinstance(value, Mapping):
        spend(len(value))
        return {spelt(key): _exported(item) for key, item in value.items()}
    if isinstance(value, bytes | Type):
        raise Undecided(f"it gives {described(value)}, which a plan cannot hold; wrap it in string()")
    if isinstance(value, Fraction):
        return rounded(value)
    return str(value) if isinstance(value, str) else None if value is SKIPPED else value
