"""The order of a rollback: one receipt at a time, latest first, which respects every dependency.

It stops at what cannot be taken back. If a step is irreversible, what it depended on may be all that is
left, as a new column is once the old one has been dropped. So that is kept, unless a person forces it.
"""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core.graph import ancestors, lineage, within
from foreplan.core.node import Node, ReceiptRecord, Stream
from foreplan.core.state import Run


@dataclass(frozen=True)
class UndoPlan:
    """What a rollback does with the effects that still stand. Each list is latest first."""

    undone: list[ReceiptRecord]
    kept: list[ReceiptRecord]  # they have an undo, but something irreversible depended on them
    final: list[ReceiptRecord]  # they have no undo, or a later attempt of their step has taken their place
    blockers: list[ReceiptRecord]  # those of `final` for which something is kept


def plan(run: Run, scope: Stream, force: bool) -> UndoPlan:
    standing = [receipt for receipt in reversed(run.receipts) if receipt.stands and _in(scope, receipt.node)]
    reversible = [receipt for receipt in standing if _reversible(receipt)]
    irreversible = [] if force else [receipt for receipt in standing if _irreversible(receipt)]
    needed = set(ancestors(*(receipt.node for receipt in irreversible)))
    kept = [receipt for receipt in reversible if receipt.node in needed]
    precious = {receipt.node for receipt in kept}
    return UndoPlan(
        undone=[receipt for receipt in reversible if receipt.node not in needed],
        kept=kept,
        final=[receipt for receipt in standing if not _reversible(receipt)],
        blockers=[it for it in irreversible if precious and not precious.isdisjoint(ancestors(it.node))],
    )


def _in(scope: Stream, node: Node) -> bool:
    return scope.parent is None or any(member.stream is scope for member in lineage(node))


def _reversible(receipt: ReceiptRecord) -> bool:
    return receipt.intent.undoable and receipt is receipt.node.receipt


def _irreversible(receipt: ReceiptRecord) -> bool:
    """A clean-up only puts back what was there, so it makes nothing else precious."""
    retried = receipt is not receipt.node.receipt and not receipt.happened  # on a person's word
    return not (receipt.intent.undoable or receipt.step.always or retried)


class Rollback:
    """Chooses the next step of one request's rollback."""

    def __init__(self, run: Run, scope: Stream, request: ev.UndoRequested) -> None:
        self._run, self._scope, self.request = run, scope, request
        self._left: list[ReceiptRecord] = []  # oldest first
        self._planned_at: tuple[int, int] | None = None

    def next(self) -> ReceiptRecord | None:
        """The receipt to undo now, or to ask about. None if nothing is left, or all that is must wait."""
        if not self._quiet():
            return None
        while self._left and not self._left[-1].stands:
            self._left.pop()
        upstream: set[Node] = set()  # of an undo that failed or is in doubt
        for receipt in reversed(self._left):
            node = receipt.node
            if not receipt.stands or node in upstream:
                continue
            waits = receipt.undo_failure is not None or node.state == "in_doubt" or node.hold == "output"
            if not (waits or node.attempts.alive):
                return receipt
            upstream.update(ancestors(node))
        return None

    @property
    def over(self) -> bool:
        """Whether it has done all that it can. It may have failed."""
        if not self._quiet() or self.next() is not None:
            return False
        nodes = (receipt.node for receipt in self._left if receipt.stands)
        return not any(node.doubt or node.hold == "output" or node.attempts.alive for node in nodes)

    def _quiet(self) -> bool:
        """Whether no step may still act. Works out what is left to undo whenever that may have changed."""
        run, scope = self._run, self._scope
        for node in run.attention:
            asked = node.doubt is not None and (node.undo_unsettled or node.result.cause is not None)
            if not asked and _in(scope, node):
                return False
        if self._planned_at != (now := (len(run.receipts), run.history.settled)):
            if any(not node.edges.ended for node in within(scope.nodes.values())):
                return False
            found = plan(run, scope, self.request.force)
            # Whether a failed command acted decides what is kept for it.
            wanted = {*found.undone, *(it for it in found.blockers if it.happened is None)}
            self._left, self._planned_at = [it for it in run.receipts if it in wanted], now
        return True
