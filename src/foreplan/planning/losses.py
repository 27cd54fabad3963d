"""What a repair took out. The easiest way to mend a faulty safeguard is to delete it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from foreplan.plan.catalogue import Catalogue
from foreplan.plan.graph import links
from foreplan.plan.model import Acceptance, Plan, Step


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
    found: list[tuple[str, str | None, bool]] = []  # what, of which step, and whether it could have stayed
    for step in old.steps:
        heir = heirs.get(step.id)
        if heir is None:
            possible = step.tool is None or step.tool in catalogue.tools
            found.append((f'step "{step.id}"', step.id, possible))
        elif heir != step and heir != standing.get(heir.id):
            lost = [*_gates(step, heir), *(f'wait for "{id}"' for id in _waits(step, old, new, heirs))]
            # A condition that was on the wrong step may move to the one that it should guard.
            moved = catalogue.effect(step) != "once" and _conditions(new) >= _conditions(old)
            found += [(f'the {x} of step "{step.id}"', step.id, x != "`when`" or not moved) for x in lost]
    before, after = _plan_gates(old), _plan_gates(new)
    floor = _plan_gates(base) if base else {}
    for name, count in before.items():
        if after[name] < count and after[name] != floor.get(name):
            found.append((f"some of the plan's {name}", None, True))
    return [
        Loss(text, id, acts and possible and not re.search(rf"\b{re.escape(id or '')}\b", reasons))
        for text, id, possible in found
    ]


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
    if step.confirm and not heir.confirm:
        yield "`confirm`"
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


def _waits(step: Step, old: Plan, new: Plan, heirs: dict[str, Step]) -> list[str]:
    """The steps that it no longer waits for. An edge on a cycle had to go, and doesn't count."""
    edges, upstream = links(step), _upstream(new, heirs[step.id].id)
    return [
        id
        for id in (*edges.needs, *edges.after)
        if id in heirs and heirs[id].id not in upstream and step.id not in _upstream(old, id)
    ]


def _upstream(plan: Plan, id: str) -> set[str]:
    steps = {step.id: step for step in plan.steps}
    seen, pending = {id}, [id]
    while pending:
        if step := steps.get(pending.pop()):
            edges = links(step)
            pending += (fresh := {*edges.needs, *edges.after} - seen)
            seen |= fresh
    return seen
