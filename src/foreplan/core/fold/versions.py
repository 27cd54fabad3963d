"""Events on a plan's way to its next version: requests, proposals, approvals and adoptions."""

from __future__ import annotations

from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core.fold.table import Folds
from foreplan.core.graph import downstream, within
from foreplan.core.node import Stream
from foreplan.core.state import Run

FOLDS = Folds()


@FOLDS.of(ev.WentStale)
def _went_stale(run: Run, event: ev.WentStale) -> None:
    run.stale = event.reason


@FOLDS.of(ev.Reapproved)
def _reapproved(run: Run, event: ev.Reapproved) -> None:
    run.pins |= event.pins
    for stream in run.streams.values():
        stream.approved_at = event.at
        if stream.approval is not None:
            stream.approval = replace(stream.approval, at=event.at, pins=stream.approval.pins | event.pins)
    run.stale, run.root.approved_by = "", event.by
    run.mark_resumable()


@FOLDS.of(ev.ReplanRequested)
def _replan_requested(run: Run, event: ev.ReplanRequested) -> None:
    stream = run.streams[event.stream]
    stream.requests.append(event)
    newly = list(downstream((stream.nodes[id] for id in event.steps), but=stream.held))
    stream.held.update(newly)
    run.touch(within(newly))
    run.dirty_streams[stream] = None
    run.mark_resumable()


@FOLDS.of(ev.ReplanAbandoned)
def _replan_abandoned(run: Run, event: ev.ReplanAbandoned) -> None:
    stream = run.streams[event.stream]
    for request in stream.requests[: event.requests]:
        node = stream.nodes.get(request.subject)
        if request.cause == "failure" and node is not None and node.state == "failed":
            node.reason += f"\nNot replanned: {event.reason}"
    del stream.requests[: event.requests]
    stream.rejection = None
    run.hold_for_revision(stream)


@FOLDS.of(ev.VersionProposed)
def _version_proposed(run: Run, event: ev.VersionProposed) -> None:
    if event.stream not in run.streams:
        parent = run.nodes[event.stream]
        parent.child, parent.next = Stream(parent), "join"
        run.open(parent.child)
    stream = run.streams[event.stream]
    stream.proposal, stream.approval = event, None
    run.digests.add(event.digest)
    run.hold_for_revision(stream)
    run.mark_resumable()


@FOLDS.of(ev.VersionApproved)
def _version_approved(run: Run, event: ev.VersionApproved) -> None:
    stream = run.streams[event.stream]
    stream.approval = event
    run.dirty_streams[stream] = None
    run.mark_resumable()


@FOLDS.of(ev.VersionRejected)
def _version_rejected(run: Run, event: ev.VersionRejected) -> None:
    stream = run.streams[event.stream]
    assert stream.proposal is not None
    why = f"{event.by} rejected it: {event.why}"
    if not event.withdrawn:
        stream.tried.add(event.digest)
    if not stream.adopted and stream.parent is not None:
        stream.parent.attempts.feedback = why
        run.dirty[stream.parent] = None
    elif stream.proposal.requests and not event.withdrawn:
        stream.rejection = (stream.proposal.requests, why)
    stream.proposal = stream.approval = None
    run.hold_for_revision(stream)
    run.mark_resumable()


@FOLDS.of(ev.VersionAdopted)
def _version_adopted(run: Run, event: ev.VersionAdopted) -> None:
    stream = run.streams[event.stream]
    assert stream.proposal is not None and stream.approval is not None
    if stream.proposal.edited or not stream.adopted:
        stream.own, stream.requests = set(), []
    # Assumptions are all tried again under a new version.
    stream.requests = [r for r in stream.requests[stream.proposal.requests :] if r.cause != "assumption"]
    stream.approved_by = stream.approval.by
    if stream.approval.by != ev.AUTOMATIC or stream.proposal.edited:
        stream.approved_at = stream.approval.at
    run.pins |= stream.approval.pins
    run.version = event.version
    stream.proposal = stream.approval = stream.rejection = None
    old = dict(stream.nodes)
    run.install(stream, event.digest)
    for id, forebear in event.heirs.items():
        heir, theirs = stream.nodes[id].attempts, old[forebear].attempts
        heir.count, heir.spent = theirs.count, theirs.spent
    for id in event.reopened:
        run.restart(stream.nodes[id])
    if stream.parent is not None:
        run.restart(stream.parent)
    run.hold_for_revision(stream)
