"""The steps that the scheduler carries out itself. They touch nothing, so they need no attempt or lane."""

from __future__ import annotations

from datetime import UTC, datetime

from foreplan.core import events as ev
from foreplan.core import readers, repeating, waiting
from foreplan.core.facts import Emit, Facts
from foreplan.core.node import Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.readiness import Readiness
from foreplan.core.state import Run
from foreplan.core.timers import Timers
from foreplan.plan import conditions, references, values, waits
from foreplan.plan.model import LARGEST_OUTPUT, Json


class Laneless:
    def __init__(
        self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes, readiness: Readiness, timers: Timers
    ) -> None:
        self._run, self._facts, self._emit = run, facts, emit
        self._outcomes, self._readiness = outcomes, readiness
        self._timers = timers

    def repeat(self, head: Node) -> None:
        """Make the list of a step with `for_each` that is ready, or end the step once its copies have."""
        if head.copies is None:
            self._list(head)
        if head.copies is not None and not head.edges.unmet:
            self._emit(ev.StepEnded(step=head.id))

    def _list(self, head: Node) -> None:
        try:
            items = self._facts.secrets.seal(
                compute(head.step.for_each or "", self._readiness.names(head, None))
            )
        except conditions.BadCondition as error:
            self._outcomes.fail(head, "failed", str(error))
            return
        if items is None and (idle := next((it for it in readers.sources(head) if it.state != "done"), None)):
            self._emit(ev.StepEnded(step=head.id, state="skipped", reason=f'"{idle.id}" gave no list'))
        elif fault := repeating.unfit(self._run, head, items):
            self._outcomes.fail(head, "failed", fault)
        else:
            self._emit(ev.Listed(step=head.id, items=items, keys=repeating.keys_of(items)))

    def take(self, node: Node, now: float) -> None:
        """Carry out a `wait` or a `value` that is ready, and has passed its condition and gate."""
        try:
            (self._wait if node.kind.source == "clock" else self._value)(node, now)
        except ValueError as error:  # a bad expression, reference, time or name
            self._outcomes.fail(node, "failed", str(error))

    def _value(self, node: Node, now: float) -> None:
        names = self._readiness.names(node, None) | {conditions.NOW: datetime.fromtimestamp(now, UTC)}
        output = compute(getattr(node.step, node.step.action), names)
        self._emit(ev.Produced(step=node.id, output=self._facts.secrets.seal(output)))

    def _wait(self, node: Node, now: float) -> None:
        step, names, was = node.step, self._readiness.names(node, references.SKIPPED), node.wait
        since = was.since if was else now
        until = waits.end(references.resolve(step.wait, names), since)
        signal = step.signal and self._facts.secrets.redact(
            waits.name(references.resolve(step.signal, names))
        )
        wait = ev.WaitBegan(step=node.id, since=since, until=until, signal=signal)
        if was is None or (was.until, was.signal) != (until, signal):
            self._emit(wait)
        if (output := waiting.output(self._run, wait, now)) is not None:
            self._emit(ev.Produced(step=node.id, output=output))
        else:
            self._readiness.hold(node, "wait", waiting.in_words(wait))
            self._timers.wait(node.id, until)


def compute(expression: str, names: dict[str, Json]) -> Json:
    """Evaluate CEL to a value that the journal can hold. Raises BadCondition."""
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
