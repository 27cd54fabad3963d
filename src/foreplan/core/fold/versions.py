"""Events on a plan's way to its next version: requests, proposals, approvals and adoptions."""

from __future__ import annotations

from msgspec.structs import replace

from foreplan.core import events as ev
from foreplan.core.fold import dialogue
from foreplan.core.fold.table import Folds
from foreplan.core.graph import downstream, within
from foreplan.core.node import Stream
from foreplan.core.state import Run

FOLDS = Folds()


def _close(stream: Stream, digest: str) -> ev.VersionProposed:
    stream.approvals.pop(digest, None)
    return stream.proposals.pop(stream.proposed(digest).step)


@FOLDS.of(ev.WentStale)
def _went_stale(run: Run, event: ev.WentStale) -> None:
    run.stale, run.stale_here = event.reason, event.here


@FOLDS.of(ev.Reapproved)
def _reapproved(run: Run, event: ev.Reapproved) -> None:
    run.pins |= event.pins
    for stream in run.streams.values():
        stream.approved_at, stream.record = event.at, max(stream.record, event.record)
        for digest, approval in stream.approvals.items():
            stream.approvals[digest] = replace(approval, at=event.at, pins=approval.pins | event.pins)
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
        node = run.nodes.get(stream.prefix + request.subject)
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
    for other in list(stream.proposals.values()):
        if other.step == event.step or other.digest == event.digest:
            _close(stream, other.digest)
    stream.proposals[event.step] = event
    run.digests.add(event.digest)
    run.hold_for_revision(stream)
    run.mark_resumable()


@FOLDS.of(ev.VersionApproved)
def _version_approved(run: Run, event: ev.VersionApproved) -> None:
    stream = run.streams[event.stream]
    stream.approvals[stream.proposed(event.digest).digest] = event
    run.dirty_streams[stream] = None
    run.mark_resumable()


@FOLDS.of(ev.VersionRejected)
def _version_rejected(run: Run, event: ev.VersionRejected) -> None:
    stream = run.streams[event.stream]
    proposal = _close(stream, event.digest)
    why = f"{event.by} rejected it: {event.why}"
    if not event.withdrawn:
        stream.tried.add(event.digest)
    if not stream.adopted and stream.parent is not None:
        stream.parent.attempts.feedback = why
        run.dirty[stream.parent] = None
    elif proposal.requests and not event.withdrawn:
        stream.rejection = (proposal.requests, why)
    elif node := stream.nodes.get(proposal.step):
        dialogue.scope_refused(node, event)
    run.hold_for_revision(stream)
    run.mark_resumable()


@FOLDS.of(ev.VersionAdopted)
def _version_adopted(run: Run, event: ev.VersionAdopted) -> None:
    stream = run.streams[event.stream]
    approval = stream.approvals[event.digest]
    proposal = _close(stream, event.digest)
    if proposal.edited or not stream.adopted:
        stream.source, stream.own, stream.requests = proposal.written, {proposal.written}, []
    if not proposal.step:
        # Assumptions are all tried again under a new version.
        stream.requests = [r for r in stream.requests[proposal.requests :] if r.cause != "assumption"]
        stream.rejection = None
    stream.approved_by, stream.record = approval.by, max(stream.record, approval.record)
    if approval.by != ev.AUTOMATIC or proposal.edited:
        stream.approved_at = approval.at
    run.pins |= approval.pins
    run.version = event.version
    old = dict(stream.nodes)
    before = {node: node.step for id in event.reopened if (node := run.nodes.get(stream.prefix + id))}
    run.install(stream, event.digest)
    for id, forebear in event.heirs.items():
        heir, theirs = stream.nodes[id].attempts, old[forebear].attempts
        heir.count, heir.spent = theirs.count, theirs.spent
    for id in event.reopened:
        run.restart(run.nodes[stream.prefix + id])
    for node, step in before.items():
        dialogue.revised(node, step)
    if proposal.step and proposal.step in event.reopened:
        dialogue.scope_granted(run, stream.nodes[proposal.step])
    if stream.parent is not None:
        run.restart(stream.parent)
    run.hold_for_revision(stream)
