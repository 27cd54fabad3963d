"""What a repair took out. The easiest way to mend a faulty safeguard is to delete it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from foreplan.plan import graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.model import Acceptance, Step
from foreplan.plan.plan import Plan

# The gates of a whole plan, each with the word by which a decision can say why it went.
_PLAN_GATES = {
    "acceptance checks": "acceptance",
    "checked assumptions": "assumption",
    "questions": "question",
}


@dataclass(frozen=True)
class Loss:
    text: str
    step: str | None
    grave: bool  # a `once` step is left with less protection, and the plan doesn't say why


def losses(old: Plan, new: Plan, catalogue: Catalogue, base: Plan | None) -> list[Loss]:
    """The steps, gates and orderings of a faulty draft that its repair lacks."""
    heirs = _heirs(old, new)
    acts = any(catalogue.effect(step) == "once" for step in heirs.values())
    reasons = " ".join(text for text in new.decisions if text not in old.decisions)
    standing = {step.id: step for step in base.steps} if base else {}
    old_edges, new_edges = graph.edges(old.steps), graph.edges(new.steps)

    def unexplained(pattern: str) -> bool:
        return acts and not re.search(rf"\b{pattern}\b", reasons)

    found = []
    for step in old.steps:
        heir, grave = heirs.get(step.id), unexplained(re.escape(step.id))
        if heir is None:
            could_stay = step.tool is None or step.tool in catalogue.tools
            found.append(Loss(f'step "{step.id}"', step.id, grave and could_stay))
        elif heir != step and heir != standing.get(heir.id):
            # A condition that was on the wrong step may move to the one that it should guard.
            moved = catalogue.effect(step) != "once" and _conditions(new) >= _conditions(old)
            for gate in (*_gates(step, heir), *_waits(step, old_edges, new_edges, heirs)):
                excused = moved and gate == "`when`"
                found.append(Loss(f'the {gate} of step "{step.id}"', step.id, grave and not excused))
    before, after = _plan_gates(old), _plan_gates(new)
    floor = _plan_gates(base) if base else {}
    for name, word in _PLAN_GATES.items():
        if after[name] < before[name] and after[name] != floor.get(name):
            found.append(Loss(f"some of the plan's {name}", None, unexplained(f"(?i:{word}s?)")))
    return found


def _heirs(old: Plan, new: Plan) -> dict[str, Step]:
    """Each old step's successor: the step of the same id, or a new one with the same action."""
    by_id = {step.id: step for step in new.steps}
    heirs = {step.id: by_id.pop(step.id) for step in old.steps if step.id in by_id}
    for step in old.steps:
        if step.id not in heirs:
            same = (other for other in by_id.values() if _deed(other) == _deed(step))
            if heir := next(same, None):
                heirs[step.id] = by_id.pop(heir.id)
    return heirs


def _deed(step: Step) -> str:
    return step.tool or step.run or step.ask or step.title


def _checks(part: Step | Acceptance | None) -> int:
    """Counted together, since a `check` that was a sentence is rightly moved to `accept`."""
    return len(part.check + part.expect + part.accept) if part else 0


def _conditions(plan: Plan) -> int:
    return sum(step.when is not None for step in plan.steps)


def _gates(step: Step, heir: Step) -> Iterator[str]:
    if step.confirm and not heir.gated:
        yield "`confirm`"
    if step.restricted and (step.approvers, step.not_starter) != (heir.approvers, heir.not_starter):
        yield "`approvers`" if step.approvers else "`not_starter`"
    if step.when and not heir.when:
        yield "`when`"
    if _checks(heir) < _checks(step):
        yield "checks"


def _plan_gates(plan: Plan) -> dict[str, int]:
    return {
        "acceptance checks": _checks(plan.acceptance),
        "checked assumptions": sum(bool(item.check or item.tool) for item in plan.assumptions),
        "questions": len(plan.questions),
    }


def _waits(step: Step, old: graph.Edges, new: graph.Edges, heirs: dict[str, Step]) -> Iterator[str]:
    """The steps that it no longer waits for. An edge on a cycle had to go, and doesn't count."""
    upstream = graph.reach(new, [heirs[step.id].id])
    for id in old[step.id]:
        if id in heirs and heirs[id].id not in upstream and step.id not in graph.reach(old, [id]):
            yield f'wait for "{id}"'
