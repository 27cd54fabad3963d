"""For a warning: the questions to a person that look like gates, though the plan does not spell that out.

What a no does in a run is decided by `core/readers.py`, which also sees copies and the parent plan.
"""

from foreplan.plan import conditions, graph, reads, references
from foreplan.plan.model import Plan, Step


def unread(plan: Plan) -> set[str]:
    """The asks that other steps wait for, but whose answer nothing reads. A no fails these."""
    live = [step for step in plan.steps if step.waive is None]
    if not (asks := [step for step in live if step.ask and not _judged(step)]):
        return set()
    read, awaited = set(references.mentions(plan.output)), set[str]()
    if plan.acceptance is not None:
        read.update(
            references.mentions(plan.acceptance.args), *map(conditions.mentions, plan.acceptance.expect)
        )
    for step in live:
        found = graph.links(step)
        awaited.update(found.needs, found.after)
        read.update(reads.mentions(step))
        read.update(("steps", id) for id in (*found.needs, *found.after) if step.agent_role)
    return {step.id for step in asks if step.id in awaited and ("steps", step.id) not in read}


def _judged(ask: Step) -> bool:
    only_typed = ask.returns == {"type": "boolean"}  # which a no fits
    return bool(ask.expect or ask.check or ask.accept or ask.produces or (ask.returns and not only_typed))
