"""Whether a run's approval still holds."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core import facts
from foreplan.core.lifecycle import PASSED
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.journal import PlanRecord
from foreplan.plan.words import listing
from foreplan.project.components import Components


def decision(components: Components, run: Run, digest: str) -> PlanRecord | None:
    """The last word on a version that covers this run."""
    record = components.journal.decision(digest, run.start.environment, run.start.inputs)
    return record if record is not None and record.run in (None, run.id) else None


def lapse(components: Components, run: Run) -> str | None:
    """Why the run's approval no longer holds, if it does not."""
    for stream in run.streams.values():
        if why := rejection(components, run, stream):
            return why
    pinned = dict(run.pins)
    for stream in run.streams.values():
        for approval in stream.approvals.values():
            pinned |= approval.pins
    return changed(pinned, pins(components, run))


def rejection(components: Components, run: Run, stream: Stream) -> str | None:
    """One that was recorded after the approval that the stream would go on with."""
    if stream.parent is not None and stream.parent.state in PASSED:
        return None
    replaced = stream.proposal is not None and stream.proposal.edited and stream.approval is not None
    for digest in (*stream.approvals, *(() if replaced else stream.own)):
        record = decision(components, run, digest)
        if record is not None and record.kind == "rejected" and record.number > last_record(stream):
            which = f' of step "{stream.id}"' if stream.id else ""
            return f"{record.by} rejected the plan{which}: {record.why}"
    return None


def last_record(stream: Stream) -> int:
    """Records up to this one came before the stream's latest approval by a person."""
    return max([stream.record, *(approval.record for approval in stream.approvals.values())])


def pins(components: Components, run: Run) -> ev.Pins:
    """Those of the versions that the run will go on with."""
    digests = (next(reversed(s.approvals), s.digest) for s in run.streams.values())
    plans = (run.plans[digest] for digest in digests if digest is not None)
    return {name: pin for plan in plans for name, pin in components.pins(plan, run.start.environment).items()}


def changed(pinned: ev.Pins, now: ev.Pins) -> str | None:
    names = facts.changed(pinned, now, now)
    return f"the approval is stale: {listing(names)} changed since" if names else None
