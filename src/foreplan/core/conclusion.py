"""How a run stands when its engine has nothing more to do for it."""

from __future__ import annotations

from collections.abc import Iterable

from foreplan.core import cleanup, prompts, undo, waiting
from foreplan.core import events as ev
from foreplan.core.node import ReceiptRecord, Stream
from foreplan.core.state import Run
from foreplan.plan.references import BadReference
from foreplan.plan.words import listing


def conclusion(run: Run, interrupted: bool) -> ev.RunStopped:
    open, owed = prompts.open(run), cleanup.undone_work(run)
    unfinished = [node for node in run.steps() if not node.passed]
    left = f"\nNot cleaned up: {', '.join(node.id for node in owed)}" if owed else ""
    if run.cancel and run.mode == "cancelling" and all(node.edges.ended or run.cancel.now for node in owed):
        why = f": {run.cancel.why}" if run.cancel.why else ""
        doubt = f"\n{prompts.summary(open)}" if open else ""
        reason = f"{run.cancel.by} cancelled it{why}{doubt}{_left_by_children(run)}{left}"
        return ev.RunStopped(state="cancelled", reason=reason)
    if interrupted and (unfinished or run.undo):
        return ev.RunStopped(state="interrupted", reason="it was interrupted")
    if open:
        return ev.RunStopped(state="waiting", reason=prompts.summary(open))
    if held := next((node for node in run.attention if node.hold == "secret"), None):
        return ev.RunStopped(state="waiting", reason=f'step "{held.id}" cannot go on: {held.reason}')
    for node in run.nodes.values():
        if node.attempts.alive and (run.undoing(node.stream) or not node.edges.ended):
            reason = f'an attempt of step "{node.id}" has not ended, or its work is not saved'
            return ev.RunStopped(state="waiting", reason=reason)
    if any(not node.edges.ended for node in unfinished):
        why = waiting.standstill(run) or ""
        return ev.RunStopped(state="waiting", reason=why) if why else ev.ready()
    if run.undo:
        return _rolled_back(run, run.undo, left)
    if failed := next((node for node in unfinished if node.state == "failed"), None):
        summary = failed.reason.partition("\n")[0]
        reason = f'step "{failed.id}" failed: {summary}{_left_by_children(run)}{left}'
        return ev.RunStopped(state="failed", reason=reason)
    try:
        excused = listing([node.id for node in run.steps() if node.excused], 20)
        reason = excused and f"Optional, and failed: {excused}"
        return ev.RunStopped(state="done", reason=reason, output=run.root.output(run.start.inputs))
    except BadReference as error:
        return ev.RunStopped(state="failed", reason=f"the plan's output: {error}")


def _rolled_back(run: Run, request: ev.UndoRequested, left: str) -> ev.RunStopped:
    if remaining := undo.plan(run, run.root, request.force).undone:
        if failure := next((receipt for receipt in remaining if receipt.undo_failure), None):
            why = f'the undo of step "{failure.node.id}" failed: {failure.undo_failure}'
            return ev.RunStopped(state="failed", reason=why + _standing(run, run.root, request) + left)
        return ev.RunStopped(state="interrupted", reason=f"still to undo: {_names(remaining)}")
    reason = f"rolled back because {request.why}" if request.automatic else f"{request.by} undid it"
    return ev.RunStopped(state="undone", reason=reason + _standing(run, run.root, request) + left)


def _left_by_children(run: Run) -> str:
    return "".join(_standing(run, it, it.rollback) for it in run.streams.values() if it.rollback is not None)


def _standing(run: Run, scope: Stream, request: ev.UndoRequested) -> str:
    """The effects that a rollback has left, a line for each reason."""
    found, text = undo.plan(run, scope, request.force), ""
    if found.undone:
        text += f"\nNot undone: {_names(found.undone)}"
    if found.final:
        text += f"\nCannot be undone: {_names(found.final)}"
    if found.unrecorded:
        text += f"\nMay have acted, and not undone: {', '.join(node.id for node in found.unrecorded)}"
    if found.kept:
        blockers = ", ".join(node.id for node in reversed(found.blockers))
        text += f"\nKept, because {blockers} depended on it: {_names(found.kept)}"
    return text


def _names(latest_first: Iterable[ReceiptRecord]) -> str:
    return ", ".join(
        receipt.node.id + f" (attempt {receipt.intent.number})" * (receipt is not receipt.node.receipt)
        for receipt in reversed(list(latest_first))
    )
