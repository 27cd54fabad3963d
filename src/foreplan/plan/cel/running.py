"""One evaluation, from its budget to a value that a plan can hold."""

from collections.abc import Mapping

from foreplan.plan.cel.budget import BUDGET, Budget, TooCostly, Undecided
from foreplan.plan.cel.compiler import program
from foreplan.plan.cel.kinds import exported
from foreplan.plan.model import Json
from foreplan.plan.words import clip


def run(expr: str, names: Mapping[str, Json], *, condition: bool) -> Json:
    """Evaluate, or raise Undecided. A condition's result is not copied, as only true and false count."""
    compiled, token = program(expr), BUDGET.set(Budget())
    try:
        result = compiled(dict(names))
        return result if condition else exported(result)
    except RecursionError:
        raise Undecided("it, or a value, is nested too deeply") from None
    except (TooCostly, ArithmeticError, ValueError) as error:  # such as a date beyond the year 9999
        raise Undecided(clip(str(error), 200)) from None
    finally:
        BUDGET.reset(token)
