"""The steps that the scheduler carries out itself. They touch nothing, so they need no attempt or lane."""

from __future__ import annotations

from datetime import UTC, datetime

from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.node import Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.readiness import Readiness
from foreplan.plan import conditions, values
from foreplan.plan.model import LARGEST_OUTPUT, Json


class Laneless:
    def __init__(self, facts: Facts, emit: Emit, outcomes: Outcomes, readiness: Readiness) -> None:
        self._facts, self._emit, self._outcomes, self._readiness = facts, emit, outcomes, readiness

    def take(self, node: Node, now: float) -> None:
        """Take on a step that is ready, and whose condition and gate have let it through."""
        try:
            names = self._readiness.names(node, None) | {conditions.NOW: datetime.fromtimestamp(now, UTC)}
            output = compute(node.step.value or "", names)
        except conditions.BadCondition as error:
            self._outcomes.fail(node, "failed", str(error))
        else:
            self._emit(ev.Produced(step=node.id, output=self._facts.secrets.seal(output)))


def compute(expression: str, names: dict[str, Json]) -> Json:
    """A result that is fit for the journal. Raises BadCondition."""
    result = conditions.evaluate(expression, names)
    try:
        stored = values.encode(result := values.of(result))
    except ValueError as error:
        raise conditions.BadCondition(f"`{expression}` gives what a plan cannot hold: {error}") from None
    if len(stored.encode()) > LARGEST_OUTPUT:
        raise conditions.BadCondition(
            f"`{expression}` gives more than the limit of {LARGEST_OUTPUT >> 20} MiB"
        )
    return result
