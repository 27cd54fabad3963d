"""What may still run once a run winds down, and when an `always` step has to run again."""

from __future__ import annotations

from foreplan.core.graph import ancestors
from foreplan.core.lifecycle import JUDGING
from foreplan.core.node import Node
from foreplan.core.state import Run


def bar(run: Run, node: Node) -> str | None:
    """Why the step may not go on, if the run or its plan is being cancelled or undone."""
    if run.goes_on(node.stream):
        return None
    undo, would_land = run.undoing(node.stream), bool(node.writes) and run.branch is not None
    if node.receipt is not None and node.next in JUDGING and not would_land:
        return None
    if undo is not None and not undo.stale and node.action is not None and node.action.unsure == node.step:
        return None  # it is finished first, so that there is a receipt to undo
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
    """Whether something has acted before an `always` step since that ended, as a retry does."""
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
