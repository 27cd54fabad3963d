"""Warnings about plans that can run, but are harder to trust."""

from collections.abc import Sequence
from itertools import pairwise

from foreplan.plan import asks, graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Findings
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical
from foreplan.plan.words import listing

# A plan within these limits can be skimmed in a minute. Instructions are for agents, and do not count.
_STEPS = 12
_WORDS = 500

Steps = Sequence[tuple[int, Step]]  # each with its position


def give(plan: Plan, catalogue: Catalogue, findings: Findings) -> None:
    live = [(at, step) for at, step in enumerate(plan.steps) if step.waive is None]

    def warn(steps: Steps, code: str, message: str, remedy: str) -> None:
        """One warning for each step, or one for them all if they are many."""
        for at, step in steps if len(steps) <= 3 else steps[:1]:
            others = f" (likewise {listing([other.id for _, other in steps[1:]])})" if len(steps) > 3 else ""
            findings.step(at, step.id).warn((), code, message + others, remedy)

    unverified = [(at, step) for at, step in live if _unverified(step, catalogue)]
    warn(unverified, "no-verification", "has no verification", 'Add a "check", "expect" or "accept".')
    unsized = [(at, step) for at, step in live if step.effort is None and step.kind.effort]
    if unsized and not _is_chain(plan):
        remedy = 'Add one such as "effort: 10m", so that long paths start first.'
        warn(unsized, "no-effort", "has no effort", remedy)
    writers = [] if catalogue.in_git else [(at, step) for at, step in live if step.writes]
    message = "writes outside a git repository, so nothing isolates its changes"
    warn(
        writers,
        "no-git",
        message,
        'Run "git init" and commit, to give each step a working folder of its own.',
    )
    if plan.check and not any(step.writes for step in plan.steps):
        message = 'has a "check" for each commit, which never runs, since no step has "writes"'
        findings.about("the plan").warn("check", "unused-check", message, 'Move it under "## Acceptance".')
    unread = asks.unread(plan)
    message = "asks, but no condition reads its answer: a no will fail it, and any other words will pass"
    remedy = 'To pass only on a yes, add "expect: output == true"; on any answer, "expect: true".'
    warn([(at, step) for at, step in live if step.id in unread], "unread-answer", message, remedy)
    message = "makes the same once call as an earlier step"
    warn(_repeats(live, catalogue), "repeated-call", message, "Remove it, unless the effect is wanted twice.")
    if len(live) > _STEPS or _words(plan, [step for _, step in live]) > _WORDS:
        size = f"{len(live):,} steps" if len(live) > _STEPS else f"over {_WORDS} words, instructions aside"
        remedy = 'Shorten it, or give each stream of work to a "role: planner" step.'
        findings.about("the plan").warn((), "too-long", f"is too long to read in a minute: {size}", remedy)


def _is_chain(plan: Plan) -> bool:
    """Whether the plan's steps can run in only one order."""
    before = graph.edges(plan.steps)
    return all(first in before.get(second, ()) for first, second in pairwise(graph.order(before)))


def _repeats(live: Steps, catalogue: Catalogue) -> Steps:
    """The steps that repeat an earlier step's `once` call.

    Steps with a `when` are exempt, as they may exclude each other. So are calls with no arguments, as such a
    tool may be working through a queue.
    """
    skippable, first = graph.skippable([step for _, step in live]), dict[tuple[str, str], int]()
    return [
        (at, step)
        for at, step in live
        if step.tool and step.args and step.id not in skippable and catalogue.effect(step) == "once"
        if first.setdefault((step.tool, canonical([step.args, step.for_each])), at) != at
    ]


def _unverified(step: Step, catalogue: Catalogue) -> bool:
    if step.check or step.expect or step.accept or step.produces or step.returns is not None:
        return False
    judged = step.kind.source != "attempt" or step.role in ("planner", "reviewer")
    return not judged and not (step.tool is not None and catalogue.effect(step) == "read")


def _words(plan: Plan, steps: Sequence[Step]) -> int:
    texts = [plan.title, plan.goal, *plan.out_of_scope, *plan.decisions]
    texts += [part.text for part in plan.assumptions] + [part.text for part in plan.questions]
    texts += [part.text for part in plan.sections]
    texts += [text for step in steps for text in (step.title, *step.accept, *step.check)]
    return sum(len(text.split()) for text in texts)
