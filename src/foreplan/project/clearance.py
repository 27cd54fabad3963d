"""Whether a plan may start a run, and on whose approval."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from foreplan.core import approvers
from foreplan.core import events as ev
from foreplan.journal import PlanRecord
from foreplan.plan.approvers import Restriction
from foreplan.plan.model import Json
from foreplan.plan.words import listing
from foreplan.project import branches, edits, standing
from foreplan.project.components import Components
from foreplan.project.documents import Document

LOOKS_BACK = 50  # how many of a plan's latest records are searched


class Clearance(NamedTuple):
    """The verdict on starting a run: the plan is cleared to start if there is no `objection`."""

    record: PlanRecord | None  # the decision that counts
    objection: str | None
    latest: PlanRecord | None


def of(
    components: Components,
    document: Document,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
    naming: Collection[str] = (),
    starter: str | None = None,
) -> Clearance:
    """Whether a run with these inputs may start. The approval must name each input in `naming`."""
    journal, allowed = components.journal, approvers.of_plans(components.config, starter)
    record = journal.decision(document.digest, environment, inputs, naming)
    if record is None:
        where = f" for {environment}" * bool(environment) + f" by {allowed.who}" * bool(allowed)
        chosen = f", with the {listing(list(naming))} that an agent chose" if naming else ""
        return Clearance(None, f"the plan awaits approval{where}{chosen}", None)
    if record.kind == "rejected":
        return Clearance(record, f"{record.by} rejected the plan: {record.why}", record)
    if (why := _flaw(components, document, record, allowed)) is None:
        return Clearance(record, None, record)
    # The latest approval doesn't count here: it may be the starter's own, or for a newer replica's tool. It
    # withdraws no earlier approval, so look for an earlier one that does count.
    start = ev.RunStarted(digest="", nonce="", environment=environment, inputs=dict(inputs or {}))
    for earlier in journal.plan_records(digest=document.digest, last=LOOKS_BACK):
        if earlier.kind == "drafted" or earlier.copy or not earlier.covers(start):
            continue
        if earlier.kind == "rejected":
            break
        alike = (_but_tools(earlier.pins), earlier.head) == (_but_tools(record.pins), record.head)
        if (
            alike
            and set(naming) <= earlier.inputs.keys()
            and not _flaw(components, document, earlier, allowed)
        ):
            return Clearance(earlier, None, record)
    return Clearance(record, why, record)


def _but_tools(pins: ev.Pins) -> ev.Pins:
    return {name: pin for name, pin in pins.items() if not name.startswith("tool:")}


def _flaw(components: Components, document: Document, record: PlanRecord, allowed: Restriction) -> str | None:
    """Why this approval does not allow a run now, or None if it does."""
    if not standing.counts(record, allowed):
        return f"the plan awaits approval by {allowed.who}: that of {record.by} does not count"
    if record.run is not None and edits.parent_of(components, document.file) is None:
        return f"the plan is approved only as a part of run {record.run}"
    pins = components.pins(document.plan, record.environment, record.pins)
    if changed := standing.changed(record.pins, pins):
        return changed
    writes = {pattern for step in document.plan.steps for pattern in step.writes}
    if record.head is not None and writes:
        own = (record.path, document.path_in(components))
        touched = components.workspace.changed_since(
            record.head, writes, branches.start_of(components, document)
        )
        if files := [file for file in touched if file not in own]:
            return f"the approval is stale: commits since then have changed {listing(files)}"
    return None
