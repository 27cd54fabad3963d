"""What may still run once a run winds down, and when an `always` step has to run again."""

from __future__ import annotations

from foreplan.core.graph import ancestors, ancestors_short_of
from foreplan.core.lifecycle import JUDGING
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.plan.words import listing

TAKEN_DOWN = "may have taken down what this step needs"


def bar(run: Run, node: Node) -> str | None:
    """Why the step may not go on, if the run or its plan is being cancelled or undone."""
    if run.goes_on(node.stream):
        return None
    undo, would_land = run.undoing(node.stream), bool(node.writes) and run.branch is not None
    if node.receipt is not None and node.next in JUDGING and not would_land:
        return None
    if undo is not None and not undo.stale and node.action is not None and node.action.unsure == node.step:
        return None  # the step is finished first, so that there is a receipt to undo
    skipped = (run.cancel is not None and run.cancel.now) or (undo is not None and undo.stale)
    if node.step.always and not node.kind.plans and not skipped and is_owed(node):
        return None
    if run.cancel is not None:
        return "the run was cancelled"
    return "the run is being undone" if undo is run.undo else "its plan is being undone"


def is_owed(node: Node) -> bool:
    """Whether anything has begun that an `always` step could have to clean up after."""
    return any(
        before.action is not None
        or before.state in ("done", "undone")
        or (before.state == "failed" and before.result.cause != "assumption")
        for before in ancestors(node)
    )


def is_outdated(node: Node) -> bool:
    """Whether a step ahead of this clean-up has acted since the clean-up ended, as after a retry."""
    if node.edges.unmet or node.state not in ("done", "skipped", "failed"):
        return False
    if node.state == "failed" and has_acted_once(node):  # a person has to say what it did
        return False
    since = node.action.index if node.action and node.state == "done" else node.result.index
    return any(
        (action := before.action) is not None
        and action.index > since
        and action.happened is not False
        and action.intent.effect != "read"
        for before in ancestors(node)
    )


def has_acted_once(node: Node) -> bool:
    """Whether the step has made a call that may not happen twice, as far as anyone knows."""
    action, receipt = node.action, node.receipt
    if receipt is not None and receipt.intent.effect == "once" and receipt.happened is not False:
        return True
    return action is not None and action.intent.effect == "once" and action.happened is not False


def done_after(run: Run, node: Node) -> list[Node]:
    """The `always` steps that have cleaned up after this one."""
    ran = (it for it in run.steps() if it.step.always and it.state == "done") if run.cleanups else ()
    return [it for it in ran if node in ancestors(it)]


def undone_work(run: Run) -> list[Node]:
    """The `always` steps that were owed, and have not done their work."""
    if not run.cleanups:
        return []
    return [node for node in run.steps() if node.step.always and not node.passed and is_owed(node)]


class Teardowns:
    """Finds the steps whose set-up a clean-up may have taken down, as when a retry follows the clean-up.

    The plan does not say which steps a clean-up takes back, so a person is asked.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._as_of = run, -1
        self._latest: dict[Node, Node] = {}  # for each step, the last clean-up after it that has acted

    def of(self, node: Node) -> Node | None:
        """The last clean-up that comes after this step in the plan and has already acted."""
        if self._as_of != self._run.history.restarted:
            self._as_of = self._run.history.restarted
            ran = sorted((it for it in self._run.steps() if it.step.always and _acted_at(it)), key=_acted_at)
            self._latest = {before: it for it in ran for before in ancestors(it)}
        return None if node.step.always else self._latest.get(node)

    def setups(self, node: Node) -> list[Node]:
        """The step's ancestors that acted before that clean-up, unless a step has relied on them since."""
        if (cleanup := self.of(node)) is None or _acted_at(node) > (since := _acted_at(cleanup)):
            return []

        def newer(it: Node) -> bool:
            return _acted_at(it) > since and not it.step.always

        earlier = ancestors_short_of(node, newer)  # so that a long chain does not walk back at each step
        found = [it for it in earlier if _acted_at(it) and not (it.step.always or it.kind.model)]
        relied_on = set(ancestors(*filter(newer, ancestors(node)))) if found else ()
        return [it for it in found if it not in relied_on]

    def concerns(self, node: Node) -> dict[str, str]:
        """The warning for the step's gate.

        Its key names one round of the clean-up, so a yes covers no other.
        """
        if not (setups := self.setups(node)) or (cleanup := self.of(node)) is None:
            return {}
        names = listing([it.id for it in setups])
        text = f'The clean-up "{cleanup.id}" has run since {names}, and {TAKEN_DOWN}.'
        return {f"clean-up {_acted_at(cleanup)}": text}


def _acted_at(node: Node) -> int:
    """Where among the run's events the step last may have changed something; 0 if it has not."""
    action = node.action
    return action.index if action and action.happened is not False and action.intent.effect != "read" else 0
