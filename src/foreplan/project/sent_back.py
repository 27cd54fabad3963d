"""The version of a plan that a person last refused or sent back, for a review to compare with."""

from __future__ import annotations

from contextlib import suppress

from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan.diff import compare
from foreplan.plan.secrets import mask
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.review import Changes

LOOKS_BACK = 50  # records of one file


def of_file(components: Components, document: Document) -> Changes | None:
    if document.file is None:
        return None
    for record in components.journal.plan_records(path=components.relative(document.file), last=LOOKS_BACK):
        if record.kind == "approved":
            break
        seen = record.digest if record.kind == "rejected" else next(iter(record.bases or ()), None)
        if seen not in (None, document.digest):
            with suppress(ForeplanError):  # not every rejected plan is stored
                old = components.journal.plan(seen or "")
                return Changes(
                    old.digest, mask(record.why), compare(old, document.plan, components.catalogue)
                )
    return None


def of_proposal(components: Components, run: Run, proposal: ev.VersionProposed) -> Changes | None:
    if proposal.step:  # one step's request for scope
        return None
    whole, refused = set(), None
    for event in components.journal.events(run.id):
        if isinstance(event, ev.VersionProposed) and event.stream == proposal.stream and not event.step:
            whole.add(event.digest)
        elif isinstance(event, ev.VersionAdopted) and event.stream == proposal.stream:
            refused = None
        elif isinstance(event, ev.VersionRejected) and event.digest in whole and not event.withdrawn:
            refused = event
    if refused is None or refused.digest == proposal.digest:
        return None
    diff = compare(run.plans[refused.digest], run.plans[proposal.digest], components.catalogue)
    return Changes(refused.digest, mask(refused.why), diff)
