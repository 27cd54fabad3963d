"""The order of a rollback: one receipt at a time, latest first, which respects every dependency.

It stops at what cannot be taken back. If a step is irreversible, what it depended on may be all that is
left, as a new column is once the old one has been dropped. So that is kept, unless a person forces it.
"""

from __future__ import annotations

import math

from msgspec import Struct

from foreplan.core import events as ev
from foreplan.core.graph import ancestors, lineage, reliant, within
from foreplan.core.node import Node, ReceiptRecord, Stream
from foreplan.core.state import Run


class UndoPlan(Struct, frozen=True):
    """What a rollback does with the effects that still stand. Each list is latest first."""

    undone: list[ReceiptRecord]
    kept: list[ReceiptRecord]  # they have an undo, but something irreversible depended on them
    final: list[ReceiptRecord]  # they have no undo, or a later attempt of their step has taken their place
    unrecorded: list[Node]  # they may have had an effect, but hold no receipt to undo
    blockers: list[Node]  # the steps for whose sake something is kept


def plan(run: Run, scope: Stream, force: bool) -> UndoPlan:
    standing = [receipt for receipt in reversed(run.receipts) if receipt.stands and _in(scope, receipt.node)]
    reversible = [receipt for receipt in standing if _reversible(receipt)]
    unrecorded = [node for node in run.nodes.values() if _unrecorded(node) and _in(scope, node)]
    lasting = [] if force else _lasting(standing, unrecorded)
    needed = _needed_by(lasting, reversible)
    kept = [receipt for receipt in reversible if receipt.node in needed]
    return UndoPlan(
        undone=[receipt for receipt in reversible if receipt.node not in needed],
        kept=kept,
        final=[receipt for receipt in standing if not _reversible(receipt)],
        unrecorded=unrecorded,
        blockers=_needing(lasting, [receipt.node for receipt in kept]),
    )


def _in(scope: Stream, node: Node) -> bool:
    return scope.parent is None or any(member.stream is scope for member in lineage(node))


def _replaced(node: Node) -> bool:
    return any(member.retired for member in lineage(node))


def _reversible(receipt: ReceiptRecord) -> bool:
    return receipt.intent.undoable and receipt is receipt.node.receipt


def _lasting(standing: list[ReceiptRecord], unrecorded: list[Node]) -> list[Node]:
    """The steps with an effect that no rollback takes back, latest first.

    Clean-ups are left out: they only put back what was there, so nothing needs keeping for their sake.
    """
    nodes = [
        receipt.node
        for receipt in standing
        # A failed attempt of unknown effect does not count once a later attempt has a receipt.
        if not receipt.intent.undoable and (receipt.happened or receipt is receipt.node.receipt)
    ]
    return [node for node in dict.fromkeys((*unrecorded, *nodes)) if not node.step.always]


def _unrecorded(node: Node) -> bool:
    """Whether the step has an undo but never got to its end, or a person has done its `once` work for it."""
    action, step = node.action, node.step
    if action is not None and action.unsure is not None:
        return True
    if not node.result.by_hand or node.acted or (step.tool is None and step.run is None):
        return False
    return (action.intent.effect if action else step.effect or "once") == "once"


def _needed_by(lasting: list[Node], reversible: list[ReceiptRecord]) -> set[Node]:
    """The steps whose effects must be kept for the sake of the `lasting` ones.

    No edge leads to a step that a revision has removed, but any later lasting step may have built on it.
    """
    latest = max((node.result.index for node in lasting), default=0)
    replaced = [it.node for it in reversible if _replaced(it.node) and it.node.result.index < latest]
    return {*replaced, *ancestors(*lasting, *replaced)}


def _needing(lasting: list[Node], kept: list[Node]) -> list[Node]:
    """The `lasting` steps for whose sake these steps are kept: the reverse of `_needed_by`."""
    first = min((node.result.index for node in kept if _replaced(node)), default=math.inf)
    direct = set(reliant(lasting, kept)) if kept else ()
    return [node for node in lasting if node in direct or node.result.index > first]


class Rollback:
    """Chooses the next step of one request's rollback."""

    def __init__(self, run: Run, scope: Stream, request: ev.UndoRequested) -> None:
        self._run, self._scope, self.request = run, scope, request
        self._left: list[ReceiptRecord] = []  # oldest first
        self._planned_at: tuple[int, int] | None = None

    def next(self) -> ReceiptRecord | None:
        """The receipt to undo now, or to ask about. None if none is left, or if all the rest must wait."""
        if not self._quiet():
            return None
        while self._left and not self._left[-1].stands:
            self._left.pop()
        upstream: set[Node] = set()  # the ancestors of steps whose undo cannot go on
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
        """Whether the rollback has done all that it can, even if some undo has failed."""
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
            wanted = {*found.undone, *_undecided(found)}
            self._left, self._planned_at = [it for it in run.receipts if it in wanted], now
        return True


def _undecided(found: UndoPlan) -> list[ReceiptRecord]:
    """The failed commands that may not have acted, and for whose sake alone something is kept."""
    unknown = {n: n.receipt for n in found.blockers if n.receipt and n.receipt.happened is None}
    certain = _needed_by([node for node in found.blockers if node not in unknown], found.kept)
    rest = [receipt.node for receipt in found.kept if receipt.node not in certain]
    return [unknown[node] for node in _needing(list(unknown), rest)]
