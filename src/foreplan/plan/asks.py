"""Finds `ask` steps whose answer nothing reads. A "no" fails such a step, so `check` warns of them."""

from foreplan.plan import conditions, graph, reads, references
from foreplan.plan.plan import Plan

_YES_OR_NO = {"type": "boolean"}  # any other `returns` defines for itself which answers pass


def read_steps(plan: Plan) -> set[str]:
    """The steps whose output a reference or a condition reads."""
    live = [step for step in plan.steps if step.waive is None]
    found = {*references.mentions(plan.output), *(it for step in live for it in reads.mentions(step))}
    if (acceptance := plan.acceptance) is not None:
        found.update(references.mentions(acceptance.args), *map(conditions.mentions, acceptance.expect))
    return {name for root, name in found if root == "steps"} | {step.id for step in live if step.expect}


def unread(plan: Plan) -> set[str]:
    """The asks that other steps wait for, but whose answer nothing reads."""
    live = [step for step in plan.steps if step.waive is None]
    if not (asks := {step.id for step in live if step.ask and (step.returns or _YES_OR_NO) == _YES_OR_NO}):
        return set()
    awaited = {id for links in map(graph.links, live) for id in (*links.needs, *links.after)}
    return asks & awaited - read_steps(plan)
