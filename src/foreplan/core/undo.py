"""The order of a rollback: one receipt at a time, latest first, which respects every dependency."""

from __future__ import annotations

from foreplan.core.graph import Node, Receipt, ancestors
from foreplan.core.state import Run


class Rollback:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._left: list[Receipt] = []
        self._known = 0
        self._asked: object = None  # the request for which every step was found to have ended

    def next(self) -> Node | None:
        """The step to undo now. None while anything else may still act, or when nothing is left."""
        run = self._run
        if any(not node.acted for node in run.attention):
            return None
        if self._asked is not run.undo and any(not node.ended for node in run.steps()):
            return None
        self._asked = run.undo
        self._left += [receipt for receipt in run.receipts[self._known :] if receipt.intent.undoable]
        self._known = len(run.receipts)
        while self._left and self._left[-1].undone is not None:
            self._left.pop()
        upstream: set[Node] = set()  # of an undo that failed or is in doubt
        for receipt in reversed(self._left):
            node = receipt.node
            if receipt is not node.receipt or receipt.undone is not None or node in upstream:
                continue
            if receipt.undo_failure is None and node.state != "in_doubt" and not node.alive:
                return node
            upstream.update(ancestors(node))
        return None
