"""How far a plan's guards reach: the steps that each policy governs, and what a rollback would keep."""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.plan import graph
from foreplan.plan.approvers import in_words
from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing
from foreplan.views.wording import count

MOST_TOLD_APART = 50  # irreversible steps; more are grouped, since each costs a walk of the plan


@dataclass(frozen=True)
class Policy:
    steps: list[str]  # that it governs
    demands: list[str]  # in words
    place: str


@dataclass(frozen=True)
class Kept:
    """Steps that have an undo, which a rollback will not run once something irreversible rests on them."""

    steps: list[str]
    after: list[str]  # once one of these has acted


def policies(plan: Plan, catalogue: Catalogue) -> list[Policy]:
    calls = [step for step in plan.steps if step.tool is not None and step.waive is None]
    governed = ((rule, [step.id for step in calls if rule.governs(step.tool)]) for rule in catalogue.rules)
    return [Policy(steps, _demands(rule), rule.place) for rule, steps in governed if steps]


def _demands(rule: Rule) -> list[str]:
    def matching(other: str) -> str:
        same = [
            ours if ours == theirs else f"{ours} (its {theirs})"
            for ours, theirs in rule.same_in(other).items()
        ]
        return other + (f" with the same {listing(same, len(same))}" if same else "")

    reach = f"for the same {listing(rule.same, len(rule.same))}" if rule.same else "in a run"
    demands = [
        *(f"only after {matching(other)}" for other in rule.after),
        *([f"only if {rule.require}"] if rule.require else []),
        *(f"never after {matching(other)}" for other in rule.never_after),
        *([] if rule.max_calls is None else [f"at most {count(rule.max_calls, 'call')} {reach}"]),
        *[f"confirmed by {in_words(rule.approvers, rule.not_starter)}"] * rule.confirms,
    ]
    return [f"when {rule.when}: {demand}" for demand in demands] if rule.when else demands


def kept(plan: Plan, catalogue: Catalogue) -> list[Kept]:
    """The steps that a rollback would keep, as `core.undo.plan` decides. The plan must be valid."""
    undoable = [step.id for step in plan.steps if step.waive is None and catalogue.can_undo(step)]
    if not undoable:
        return []
    edges = graph.edges(plan.steps)
    later = graph.reach(graph.reverse(edges), undoable)
    blockers = [s.id for s in plan.steps if s.id in later and not s.always and catalogue.irreversible(s)]
    found: dict[tuple[str, ...], list[str]] = {}
    for group in [[id] for id in blockers] if len(blockers) <= MOST_TOLD_APART else [blockers]:
        before = graph.reach(edges, group)
        found.setdefault(tuple(id for id in undoable if id in before), []).extend(group)
    return [Kept(list(steps), after) for steps, after in found.items()]
