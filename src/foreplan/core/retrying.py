"""Trying failed steps again. A step in doubt is refused: it has to be resolved instead."""

from __future__ import annotations

from foreplan.core import steering
from foreplan.core.facts import Emit
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan.words import command


def retry(run: Run, emit: Emit, id: str | None, by: str) -> None:
    """Retry one step, its failed copies, or all failed steps. A step that may have acted must be named."""
    nodes = failed(run) if id is None else [steering.step_of(run, id)]
    if id is not None and (copies := nodes[0].copies):
        nodes = [it for it in copies.values() if it.state in ("failed", "in_doubt")] or nodes
    for node in nodes or run.nodes.values():
        if node.state == "in_doubt" or node.undo_unsettled:
            what = "is in doubt" if node.state == "in_doubt" else "has an undo that failed"
            raise ForeplanError(
                f'step "{node.id}" {what}, and `retry` could make something happen twice\n'
                f"  Find out what it did, and settle it as this says: {command('status', run.id)}"
            )
    if not nodes:
        steering.refuse_if_over(run)
    if not nodes or nodes[0].state != "failed":
        what = f'step "{id}" is {nodes[0].state}, not failed' if nodes else f"no step of {run.id} has failed"
        raise ForeplanError(f"{what}\n  See how to go on with: {command('status', run.id)}")
    if risky := next((node for node in nodes if node.id != id and not harmless(node)), None):
        raise ForeplanError(
            f'step "{risky.id}" may not happen twice, and may have acted before it failed\n'
            f"  Find out what it did: {command('log', run.id, risky.id)}\n"
            f"  To run it again all the same, name it: {command('retry', run.id, risky.id)}"
        )
    for node in nodes:
        if node.state == "failed":  # retrying an earlier step may have reopened this one
            steering.resolve(run, emit, node.id, "retry", by)


def failed(run: Run) -> list[Node]:
    """The failed steps that can be tried again."""
    return [
        node
        for node in run.steps()
        if node.state == "failed"
        and not node.undo_unsettled
        and (run.goes_on(node.stream) or node.step.always)
        and not (node.child is not None and node.child.rollback is not None)
    ]


def harmless(node: Node) -> bool:
    """Whether trying a failed step again is known to repeat no effect."""
    if (action := node.action) is None or action.intent.effect != "once" or action.happened is False:
        return True
    if node.acted:
        return node.receipt is not None and node.receipt.ok  # only its checks are repeated
    return action.happened is True and node.result.round > 0  # a clean-up, which has not acted in this round
