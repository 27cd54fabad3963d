"""Showing the person at the terminal what an undo will do, and asking first."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan import Project, Receipt
from foreplan.cli.layout import hanging
from foreplan.cli.output import Line
from foreplan.cli.screen import Screen
from foreplan.plan.words import listing
from foreplan.views.undo import UndoPreview
from foreplan.views.wording import literal, shortened

MOST_LISTED = 30


def agreed(project: Project, run: str, force: bool) -> bool:
    """Asks again if the run has moved on while they were reading."""
    screen, shown = Screen(), None
    while (found := project.preview_undo(run, force=force)) != shown:
        if not (found.first or found.undone or not project.watch(run).ended):
            return True  # it would change nothing
        screen.show(_lines(shown := found, project.preview_undo(run) if force else found))
        if not screen.confirms(f"Undo {run}?"):
            return False
    return True


def _lines(found: UndoPreview, unforced: UndoPreview) -> list[Line]:
    lines = hanging([("Runs first".ljust(12), "dim")], ", ".join(found.first)) if found.first else []
    lines += _receipts("Undoes", found.undone) or [[("Undoes".ljust(12), "dim"), "nothing"]]
    lines += _receipts("Keeps", found.kept)
    if unforced.kept:
        blockers, kept = listing(unforced.blockers), listing([it.step for it in unforced.kept])
        fate = "--force undoes that too" if found.kept else "undoing that may lose all that is left"
        lines += hanging(
            [" " * 12], f"{blockers} cannot be undone, and depended on {kept}: {fate}.", "yellow"
        )
    return [*lines, *_receipts("Cannot undo", found.irreversible), ["The run cannot go on afterwards."]]


def _receipts(label: str, receipts: Sequence[Receipt]) -> list[Line]:
    lines: list[Line] = []
    for it in receipts[:MOST_LISTED]:
        call = " ".join(filter(None, (it.tool or it.command, literal(it.args) if it.args else "")))
        unsure = " (it failed, and may or may not have acted)" * (it.acted is None)
        lead: Line = [(("" if lines else label).ljust(12), "dim"), (f"{it.step}  ", "bold")]
        lines += hanging(lead, shortened(call, 200) + unsure)
    more = len(receipts) - MOST_LISTED
    return lines + ([[" " * 12, f"… and {more:,} more; see: foreplan receipts"]] if more > 0 else [])
