"""What a step reads from other steps, inputs and answers. All analyses of data flow use this."""

from operator import attrgetter

from foreplan.plan import conditions, references
from foreplan.plan.model import COMPUTED, Json, Step

_single_expressions = attrgetter("when", *COMPUTED)


def expressions(step: Step) -> tuple[str, ...]:
    """All of the step's CEL expressions."""
    return (*filter(None, _single_expressions(step)), *step.expect)


def templated(step: Step) -> dict[str, Json]:
    """The fields in which references are resolved."""
    if step.wait is None:
        return {"args": step.args}
    return {"args": step.args, "wait": step.wait, "signal": step.signal}


def data(step: Step) -> list[tuple[str, str]]:
    """The (root, name) of each value that feeds the step's action or output, conditions aside."""
    found = references.mentions(step.args if step.wait is None else templated(step))
    for name in COMPUTED:
        if (expression := getattr(step, name)) is not None:
            found += conditions.mentions(expression)
    return found


def mentions(step: Step) -> list[tuple[str, str]]:
    """The step's `data`, and all that its conditions read."""
    found = data(step)
    if step.when is not None:
        found += conditions.mentions(step.when)
    for condition in step.expect:
        found += conditions.mentions(condition)
    return found


def failures(step: Step) -> list[str]:
    """The ids that the step passes to `failed('ID')`."""
    return [id for expression in expressions(step) for id in conditions.failures(expression)]


def list_of(step: Step) -> str | None:
    """The step's `for_each` in a normal form. Steps for which this is the same are paired by item."""
    return None if step.for_each is None else conditions.spelling(step.for_each)
