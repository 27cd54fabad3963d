"""Whether a run's approval still holds."""

from __future__ import annotations

from foreplan.core import approvers, facts
from foreplan.core import events as ev
from foreplan.core.lifecycle import PASSED
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.journal import PlanRecord
from foreplan.plan import schemas
from foreplan.plan.approvers import Restriction
from foreplan.plan.words import listing
from foreplan.project.components import Components


def decision(components: Components, run: Run, digest: str) -> PlanRecord | None:
    """The latest decision on a version that covers this run. None if the approver was not allowed."""
    record = components.journal.decision(digest, run.start.environment, run.start.inputs)
    if record is None or record.run not in (None, run.id):
        return None
    allowed = approvers.of_plans(components.config, approvers.starter(run))
    return record if record.kind == "rejected" or counts(record, allowed) else None


def counts(approval: PlanRecord, allowed: Restriction) -> bool:
    return not allowed or (approval.proven and allowed.admits(approval.by))


def lapse(components: Components, run: Run) -> str | None:
    """Why the run's approval no longer holds, or None if it still does."""
    rejections = (rejection(components, run, stream) for stream in run.streams.values())
    return next(filter(None, rejections), None) or misfit(components, run)


def misfit(components: Components, run: Run) -> str | None:
    """Why this process's tools or settings are not those that the run was approved with."""
    pinned = dict(run.pins)
    for stream in run.streams.values():
        for approval in stream.approvals.values():
            pinned |= approval.pins
    return changed(pinned, pins(components, run, pinned)) or _unknown_argument(components, run)


def _unknown_argument(components: Components, run: Run) -> str | None:
    """Find a call that a replica with a newer tool prepared, with an argument that our tool lacks."""
    for node in run.nodes.values():
        if (call := node.call) is None or node.state in PASSED or node.retired or call.tool != node.step.tool:
            continue
        spec = components.catalogue.tools.get(call.tool or "")
        taken = schemas.arguments(spec.parameters) if spec else None
        given = {*taken, *(node.step.args or ())} if taken is not None else call.args
        if unknown := listing([name for name in call.args if name not in given]):
            return f'step "{node.id}" was prepared with {unknown}, which {call.tool} does not take here'
    return None


def rejection(components: Components, run: Run, stream: Stream) -> str | None:
    """Describe any rejection that was recorded after the approval that the stream would go on with."""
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
    """The number of the last plan record that came before the stream's latest approval."""
    return max([stream.record, *(approval.record for approval in stream.approvals.values())])


def pins(components: Components, run: Run, approved: ev.Pins | None = None) -> ev.Pins:
    """The current pins of the versions that the run will go on with."""
    digests = (next(reversed(s.approvals), s.digest) for s in run.streams.values())
    plans = (run.plans[digest] for digest in digests if digest is not None)
    each = (components.pins(plan, run.start.environment, approved) for plan in plans)
    return {name: pin for found in each for name, pin in found.items()}


def changed(pinned: ev.Pins, now: ev.Pins) -> str | None:
    names = facts.changed(pinned, now, now)
    return f"the approval is stale: {listing(names)} changed since" if names else None
