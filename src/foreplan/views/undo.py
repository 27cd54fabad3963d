"""What an undo would do to a run, for a person to see before they ask for it."""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.core import cleanup, undo, views
from foreplan.core.hashing import fingerprint
from foreplan.core.lifecycle import OPEN
from foreplan.core.node import ReceiptRecord
from foreplan.core.state import Run
from foreplan.core.views import Receipt


@dataclass(frozen=True, kw_only=True)
class UndoPreview:
    """What an undo would do, with receipts latest first.

    A receipt whose `acted` is None is undone only if a probe or a person says that it did act.
    """

    first: list[str]  # steps that run before any undo: clean-ups, and those that must finish to be undone
    undone: list[Receipt]
    kept: list[Receipt]  # they have an undo, but one of `blockers` depended on them
    blockers: list[str]  # steps
    irreversible: list[Receipt]

    @property
    def digest(self) -> str:
        """A hash of the preview, which a person passes back to confirm that they saw exactly this."""
        receipts = (self.undone, self.kept, self.irreversible)
        return fingerprint(self.first, [[[it.step, it.key, it.at] for it in some] for some in receipts])


def preview(run: Run, force: bool, stale: bool) -> UndoPreview:
    """What an undo would do. `stale` says that the run's approval has lapsed, so no step may run first."""
    found = undo.plan(run, run.root, force or (run.undo is not None and run.undo.force))
    public = dict(zip(run.receipts, views.receipts(run), strict=True))

    def listed(records: list[ReceiptRecord]) -> list[Receipt]:
        return [public[record] for record in records]

    unfinished = [node for node in run.steps() if node.action and node.action.unsure == node.step]
    owed = [] if run.cancel and run.cancel.now else cleanup.undone_work(run)
    return UndoPreview(
        first=[] if stale else [node.id for node in dict.fromkeys(unfinished + owed) if node.state in OPEN],
        undone=listed(found.undone),
        kept=listed(found.kept),
        blockers=[node.id for node in found.blockers],
        irreversible=listed(found.final),
    )
