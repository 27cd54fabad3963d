"""When `optional` lets a run go on past a step's failure."""

from __future__ import annotations

from foreplan.core.node import Node


def covers(node: Node, cause: str) -> bool:
    """Whether `optional` excuses the failure: it must have left no effect, and must not be a refusal."""
    if not node.step.optional or node.kind.source == "copies" or cause in ("refused", "assumption"):
        return False
    if node.kind.source == "person" and node.gate is not None and node.gate.reply is not None:
        return False  # the answer has failed the step's checks
    if node.receipt is not None and node.receipt.stands:
        return False
    action = node.action
    once = action is not None and action.intent.effect == "once"
    return not (once and action and (action.happened is not False or node.attempts.alive))
