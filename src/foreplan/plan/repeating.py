"""What can be wrong with `for_each`, `max_items`, `optional` and `failed()`, before a plan runs."""

from foreplan.plan import conditions, reads
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.model import COMPUTED, Step
from foreplan.plan.plan import Plan

_FIELDS = {"max_items", "optional", "when", "expect", *COMPUTED}


def check(plan: Plan, findings: Findings) -> None:
    steps, first = {step.id: step for step in plan.steps}, dict[str, Step]()
    for at, step in enumerate(plan.steps):
        if step.model_fields_set.isdisjoint(_FIELDS) or step.waive is not None:
            continue
        it = findings.step(at, step.id)
        if step.max_items is not None and step.for_each is None:
            it.error("max_items", "misplaced-field", 'has "max_items" but no "for_each"', "Remove it.")
        if step.optional and step.kind.plans:
            remedy = "Tell the planner which of its steps are to be optional."
            it.error("optional", "misplaced-field", "is a planner, which cannot be optional", remedy)
        if (name := reads.list_of(step)) and (other := first.setdefault(name, step)).times != step.times:
            message = f'allows {step.times:,} items, and "{other.id}" allows {other.times:,} of the same list'
            it.warn("max_items", "bad-value", message, "The lower limit holds for both, so give them one.")
        for id in filter(steps.__contains__, reads.failures(step)):
            _failure(it, step, steps[id])


def _failure(it: Subject, step: Step, asked: Step) -> None:
    asking = (name for name in ("when", *COMPUTED) if getattr(step, name))
    field = next((name for name in asking if asked.id in conditions.failures(getattr(step, name))), "expect")
    message = f"asks failed('{asked.id}'), but would never run after that failure"
    if asked.id in step.needs:
        it.error(field, "bad-condition", message, f'Move "{asked.id}" from "needs" to "after".')
    elif not (asked.optional or step.always):
        it.error(field, "bad-condition", message, f'Add "optional: yes" to "{asked.id}".')
