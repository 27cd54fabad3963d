"""A run's state is the fold of its events. Folding decides nothing: decisions are events too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from foreplan.core import events as ev
from foreplan.core.graph import Stream, downstream, within
from foreplan.core.protocols import NOTHING_HAPPENED, POSTPONED
from foreplan.core.state import Run
from foreplan.plan.durations import seconds

# These may come days after a crash left an attempt open, so they say nothing of how long it worked.
_STEERING = {ev.Answered, ev.Resolved, ev.Reapproved, ev.CancelRequested, ev.ReplanRequested}
_STEERING |= {ev.WentStale, ev.RunStopped, ev.VersionProposed, ev.VersionApproved, ev.VersionRejected}


def apply(run: Run, event: ev.Event) -> None:
    kind = type(event)
    if not (run.active and kind in _STEERING):
        if run.active and kind is not ev.EngineStarted:
            run.worked += max(event.at - run.clock, 0.0)
        run.clock = event.at
    run.length += 1
    if fold := _FOLDS.get(kind):
        fold(run, event)


_E = TypeVar("_E", bound=ev.Event)
_FOLDS: dict[type[ev.Event], Callable[[Run, Any], None]] = {}


def _folds(kind: type[_E]) -> Callable[[Callable[[Run, _E], None]], None]:
    return lambda fold: _FOLDS.__setitem__(kind, fold)


@_folds(ev.RunStarted)
def _run_started(run: Run, event: ev.RunStarted) -> None:
    run.start, run.pins = event, dict(event.pins)
    run.root.approved_by, run.root.approved_at = event.by, event.at
    run.open(run.root)
    run.install(run.root, event.digest)


@_folds(ev.BranchOpened)
def _branch_opened(run: Run, event: ev.BranchOpened) -> None:
    run.branch = event


@_folds(ev.EngineStarted)
def _engine_started(run: Run, event: ev.EngineStarted) -> None:
    run.stop, run.stale = None, ""
    for node in run.nodes.values():
        if node.pause is not None and node.pause.at > event.at:  # a clock set back must not lengthen a wait
            node.pause = replace(node.pause, at=event.at)


@_folds(ev.RunStopped)
def _run_stopped(run: Run, event: ev.RunStopped) -> None:
    run.stop = event


@_folds(ev.WentStale)
def _went_stale(run: Run, event: ev.WentStale) -> None:
    run.stale = event.reason


@_folds(ev.Reapproved)
def _reapproved(run: Run, event: ev.Reapproved) -> None:
    run.pins |= event.pins
    for stream in run.streams.values():
        stream.approved_at = event.at
        if stream.approval is not None:
            stream.approval = replace(stream.approval, at=event.at, pins=stream.approval.pins | event.pins)
    run.stale, run.root.approved_by = "", event.by
    run.stir()


@_folds(ev.CancelRequested)
def _cancel_requested(run: Run, event: ev.CancelRequested) -> None:
    run.cancel = event
    run.touch(run.nodes.values())
    run.stir()


@_folds(ev.UndoRequested)
def _undo_requested(run: Run, event: ev.UndoRequested) -> None:
    run.undo = event
    for receipt in run.receipts:
        receipt.undo_failure, receipt.node.spent = None, 0
    run.touch(run.nodes.values())
    run.stir()


@_folds(ev.StepHeld)
def _step_held(run: Run, event: ev.StepHeld) -> None:
    node = run.nodes[event.step]
    if node.running is not None or (node.state not in ("pending", "waiting") and node.kind != "chore"):
        node.hold = event.hold
        node.reason = event.reason if node.running else node.reason
    else:
        run.move(node, "waiting" if event.hold == "approval" else "pending", event.reason, event.hold)


@_folds(ev.GateOpened)
def _gate_opened(run: Run, event: ev.GateOpened) -> None:
    node = run.nodes[event.step]
    run.move(node, "waiting", "awaits confirmation" if node.step.ask is None else "awaits an answer")
    node.gate, node.confirmed = event, None
    if node.step.ask is not None and node.step.timeout is not None:
        node.due = event.at + seconds(node.step.timeout)


@_folds(ev.Answered)
def _answered(run: Run, event: ev.Answered) -> None:
    if event.digest is None:
        stream_id, _, question = event.step.rpartition("/")
        stream = run.streams[stream_id]
        stream.given[question] = event.value
        run.touch(within(node for node in stream.nodes.values() if question in node.questions))
    else:
        node = run.nodes[event.step]
        node.confirmed = event
        run.move(node, "pending")
    run.stir()


@_folds(ev.AttemptStarted)
def _attempt_started(run: Run, event: ev.AttemptStarted) -> None:
    node = run.nodes[event.step]
    node.running = node.last = event
    node.serial += 1
    node.pause = None
    run.active += 1
    if event.phase == "act":
        node.intent, node.intent_serial, node.attempts, node.landing = event, node.serial, event.number, None
        node.on_branch = run.writers or node.step.action == "role"
    elif event.phase == "undo" and node.receipt is not None:
        node.intent = node.receipt.intent  # a later attempt may have left no receipt
    elif event.phase == "replan":
        run.replans += 1
        run.touch(stream.replan for stream in run.streams.values())
    if node.started is None:
        node.started = event.at
    if event.phase != "probe":
        run.move(node, "running")


@_folds(ev.AttemptEnded)
def _attempt_ended(run: Run, event: ev.AttemptEnded) -> None:
    node = run.nodes[event.step]
    assert node.running is not None
    phase, node.running = node.running.phase, None
    run.active -= 1
    node.next, node.alive = event.then, event.alive
    node.spent += event.spent
    node.limits = node.limits + 1 if event.result == "limit" else 0
    node.pause = event if event.wait else None
    if phase == "act" and event.result in POSTPONED:
        node.attempts -= 1
    if (
        event.then == phase == "act"
        and event.result not in NOTHING_HAPPENED
        and node.intent
        and node.intent.undoable
    ):
        node.unsure = node.step
    if phase == "verify":
        node.commit = event.commit if event.result == "ok" else None
    elif event.commit is not None:
        node.work = event.commit
    if event.result == "rejected":
        node.feedback = event.reason
    if event.receipt or (phase == "act" and event.result == "ok"):
        node.output = event.output
    if event.receipt:
        run.receive(
            node, event.at, event.then == "verify", event.output, "probe" if phase == "probe" else None
        )
    if phase == "replan":
        run.replans -= not event.spent
        run.dirty_streams[node.stream] = None
    if phase == "undo":
        run.move(node, "done" if node.cause is None else "failed", event.reason)
    else:
        run.move(node, "pending", event.reason)


@_folds(ev.AttemptGone)
def _attempt_gone(run: Run, event: ev.AttemptGone) -> None:
    node = run.nodes[event.step]
    node.alive, node.work = False, event.commit or node.work
    run.dirty[node] = None


@_folds(ev.Produced)
def _produced(run: Run, event: ev.Produced) -> None:
    node = run.nodes[event.step]
    node.output, node.next = event.output, "verify"
    run.move(node, "pending")


@_folds(ev.Landing)
def _landing(run: Run, event: ev.Landing) -> None:
    run.nodes[event.step].landing = event.commit


@_folds(ev.ModelCalled)
def _model_called(run: Run, event: ev.ModelCalled) -> None:
    run.spending.add(event.usage)


@_folds(ev.Noted)
def _noted(run: Run, event: ev.Noted) -> None:
    run.notes.append(event)


@_folds(ev.StepEnded)
def _step_ended(run: Run, event: ev.StepEnded) -> None:
    node = run.nodes[event.step]
    if event.state == "undone":
        assert node.receipt is not None
        node.receipt.undone = event.at
    else:
        node.cause, node.finished = event.cause, event.at
    run.move(node, event.state, event.reason)


@_folds(ev.StepInDoubt)
def _step_in_doubt(run: Run, event: ev.StepInDoubt) -> None:
    run.move(run.nodes[event.step], "in_doubt", event.reason)


@_folds(ev.UndoFailed)
def _undo_failed(run: Run, event: ev.UndoFailed) -> None:
    node = run.nodes[event.step]
    assert node.receipt is not None
    node.receipt.undo_failure = event.reason
    run.move(node, "done" if node.cause is None else "failed", f"its undo failed: {event.reason}")


@_folds(ev.Resolved)
def _resolved(run: Run, event: ev.Resolved) -> None:
    """The verdict "failed" changes nothing here: the event that ends the step follows it."""
    node = run.nodes[event.step]
    run.stir()
    doubted = node.state == "in_doubt"
    if node.receipt is not None and node.undo_unsettled:
        node.spent, node.receipt.undo_failure = 0, None
        run.move(node, "done" if node.cause is None else "failed")
    elif event.verdict == "retry":
        node.spent = 0
        run.restart(node)
    elif event.verdict == "done":
        if doubted or node.cause == "person":  # they may be correcting their own verdict
            run.receive(node, event.at, True, event.output, event.by)
        run.restart(node)
        node.next, node.by_hand = "verify", not (node.receipt and node.receipt.ok)
        node.output = node.output if event.output is None else event.output
    stream = node.stream
    if stream.proposal is None and stream.replan.running is None:
        before = stream.requests
        stream.requests = [r for r in before if (r.cause, r.subject) != ("failure", node.step.id)]
        if stream.rejection is not None:  # it counts requests from the oldest
            count, why = stream.rejection
            stream.rejection = (sum(request in stream.requests for request in before[:count]), why)
        run.review(stream)


@_folds(ev.ReplanRequested)
def _replan_requested(run: Run, event: ev.ReplanRequested) -> None:
    stream = run.streams[event.stream]
    stream.requests.append(event)
    newly = list(downstream((stream.nodes[id] for id in event.steps), but=stream.held))
    stream.held.update(newly)
    run.touch(within(newly))
    run.dirty_streams[stream] = None
    run.stir()


@_folds(ev.ReplanAbandoned)
def _replan_abandoned(run: Run, event: ev.ReplanAbandoned) -> None:
    stream = run.streams[event.stream]
    for request in stream.requests[: event.requests]:
        node = stream.nodes.get(request.subject)
        if request.cause == "failure" and node is not None and node.state == "failed":
            node.reason += f"\nNot replanned: {event.reason}"
    del stream.requests[: event.requests]
    stream.rejection = None
    run.review(stream)


@_folds(ev.VersionProposed)
def _version_proposed(run: Run, event: ev.VersionProposed) -> None:
    if event.stream not in run.streams:
        parent = run.nodes[event.stream]
        parent.child, parent.next = Stream(parent), "join"
        run.open(parent.child)
    stream = run.streams[event.stream]
    stream.proposal, stream.approval = event, None
    run.digests.add(event.digest)
    run.review(stream)
    run.stir()


@_folds(ev.VersionApproved)
def _version_approved(run: Run, event: ev.VersionApproved) -> None:
    stream = run.streams[event.stream]
    stream.approval = event
    run.dirty_streams[stream] = None
    run.stir()


@_folds(ev.VersionRejected)
def _version_rejected(run: Run, event: ev.VersionRejected) -> None:
    stream = run.streams[event.stream]
    assert stream.proposal is not None
    why = f"{event.by} rejected it: {event.why}"
    if not event.withdrawn:
        stream.tried.add(event.digest)
    if not stream.adopted and stream.parent is not None:
        stream.parent.feedback = why
        run.dirty[stream.parent] = None
    elif stream.proposal.requests and not event.withdrawn:
        stream.rejection = (stream.proposal.requests, why)
    stream.proposal = stream.approval = None
    run.review(stream)
    run.stir()


@_folds(ev.VersionAdopted)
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
        stream.nodes[id].attempts, stream.nodes[id].spent = old[forebear].attempts, old[forebear].spent
    for id in event.reopened:
        run.restart(stream.nodes[id])
    if stream.parent is not None:
        run.restart(stream.parent)
    run.review(stream)
