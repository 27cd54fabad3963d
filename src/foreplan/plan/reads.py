"""Where a step reads other things. All that follows data through a plan asks here."""

from collections.abc import Iterator

from foreplan.plan import conditions, references
from foreplan.plan.model import Step


def expressions(step: Step) -> Iterator[str]:
    """All its CEL."""
    for expression in (step.when, step.value):
        if expression is not None:
            yield expression
    yield from step.expect


def data(step: Step) -> list[tuple[str, str]]:
    """The (root, name) of all that goes into what it does or gives."""
    found = references.mentions(step.args) if step.args else []
    if step.value is not None:
        found += conditions.mentions(step.value)
    return found


def mentions(step: Step) -> list[tuple[str, str]]:
    """Its `data`, and all that its conditions read."""
    found = data(step)
    if step.when is not None:
        found += conditions.mentions(step.when)
    for condition in step.expect:
        found += conditions.mentions(condition)
    return found
