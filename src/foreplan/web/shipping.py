"""Shipping a run's branch from the page, and planning more work on it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.plan.secrets import shown
from foreplan.web.forms import Form
from foreplan.web.state import ServerState


@contextmanager
def _busy(state: ServerState, run: str, first: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that tells the run's pages what is being done with its branch."""
    if run in state.progress:
        raise ForeplanError(f"the branch of {run} is being worked on\n  Wait for that to end.")

    def tell(text: str) -> None:
        state.progress[run] = text

    tell(first)
    try:
        yield tell
    finally:
        del state.progress[run]


async def ship(state: ServerState, form: Form) -> dict[str, Json]:
    """Pushes only with the digest of a shipment that was shown, and only if it comes out the same again."""
    project = await state.in_thread(state.current)
    with _busy(state, form.run, "Preparing the branch") as progress:
        state.shipments.pop(form.run, None)
        work = project.aship(
            form.run,
            onto=form.onto.strip() or None,
            waive=form.waive,
            confirm=lambda shipment: shipment.digest == form.digest,
            progress=progress,
        )
        found = await state.spawn(project, work)
        state.shipments[form.run] = shown(found.to_dict()) | {"digest": found.digest, "waived": form.waive}
    return {"state": found.state}


async def followup(state: ServerState, form: Form) -> dict[str, Json]:
    if not (form.from_pr or form.text.strip()):
        raise ForeplanError("the goal is empty\n  Say what else should be true.")
    project = await state.in_thread(state.current)
    with _busy(state, form.run, "The planner is at work. This can take minutes.") as progress:
        work = project.afollowup(form.run, form.text, from_pr=form.from_pr, progress=progress)
        found = await state.spawn(project, work)
    path = found.draft and os.path.relpath(found.draft.path, project.folder)
    return {"path": path, "ignored": found.ignored}


ACTIONS = (ship, followup)
