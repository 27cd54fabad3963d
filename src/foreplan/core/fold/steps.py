"""Events of a step between its attempts: holds, gates, doubts, a person's verdicts, and its end."""

from __future__ import annotations

from msgspec.structs import replace

from foreplan.core import events as ev
from foreplan.core import lifecycle, linking
from foreplan.core.fold.attempts import count_call, receive, settle
from foreplan.core.fold.table import Folds
from foreplan.core.graph import within
from foreplan.core.lifecycle import OPEN
from foreplan.core.node import Call, Doubt, Gate, Node
from foreplan.core.state import Run
from foreplan.plan import reads
from foreplan.plan.durations import seconds

FOLDS = Folds()


@FOLDS.of(ev.StepHeld)
def _step_held(run: Run, event: ev.StepHeld) -> None:
    node = run.nodes[event.step]
    if node.state in OPEN:
        move = lifecycle.ASK if event.hold in ("approval", "answer") else lifecycle.HOLD
        run.move(node, move, event.reason, event.hold)
        return
    node.hold = event.hold
    if node.attempts.running is not None:
        node.reason = event.reason
        run.dirty[node] = None


@FOLDS.of(ev.GateOpened)
def _gate_opened(run: Run, event: ev.GateOpened) -> None:
    node = run.nodes[event.step]
    asks, timeout = node.kind.source == "person", node.step.timeout
    run.move(node, lifecycle.ASK, "awaits an answer" if asks else "awaits confirmation")
    node.gate = Gate(event, event.at + seconds(timeout) if asks and timeout is not None else None)
    if event.form is not None:
        node.call = Call(node.step.tool, event.key, event.args or {}, event.form)


@FOLDS.of(ev.Answered)
def _answered(run: Run, event: ev.Answered) -> None:
    if event.digest is None:
        stream_id, _, question = event.step.rpartition("/")
        stream = run.streams[stream_id]
        stream.given[question] = stream.answers[question] = event.value
        run.touch(within(stream.blocked.get(question, ())))
    else:
        node = run.nodes[event.step]
        assert node.gate is not None
        node.gate.reply = event
        run.move(node, lifecycle.ANSWER)
    run.mark_resumable()


@FOLDS.of(ev.Produced)
def _produced(run: Run, event: ev.Produced) -> None:
    node = run.nodes[event.step]
    node.next = "verify"
    if node.wait is not None:
        run.history.waited = run.length
    run.learn(node, event.output, True)
    run.move(node, lifecycle.HOLD)


@FOLDS.of(ev.WaitBegan)
def _wait_began(run: Run, event: ev.WaitBegan) -> None:
    node = run.nodes[event.step]
    node.wait = event
    if node.result.started is None:
        node.result.started = event.at
    if event.signal is not None:
        run.listeners.setdefault(event.signal, []).append(node)


@FOLDS.of(ev.Signalled)
def _signalled(run: Run, event: ev.Signalled) -> None:
    run.signals[event.name] = event
    for node in run.listeners.get(event.name, ()):
        if node.hold == "wait" and not node.retired:
            run.move(node, lifecycle.HOLD)
            run.mark_resumable()


@FOLDS.of(ev.SignalVoided)
def _signal_voided(run: Run, event: ev.SignalVoided) -> None:
    del run.signals[event.name]


@FOLDS.of(ev.Listed)
def _listed(run: Run, event: ev.Listed) -> None:
    head = run.nodes[event.step]
    stream, name = head.stream, reads.list_of(head.step) or ""
    stream.lists[name] = dict(zip(event.keys, event.items, strict=True))
    linking.repeat(stream, stream.paired[name], run.nodes)
    run.take_in(stream.paired[name])
    run.touch(stream.paired[name])


@FOLDS.of(ev.Unlisted)
def _unlisted(run: Run, event: ev.Unlisted) -> None:
    head = run.nodes[event.step]
    del head.stream.lists[reads.list_of(head.step) or ""]
    run.install(head.stream, head.stream.digest or "")


@FOLDS.of(ev.StepEnded)
def _step_ended(run: Run, event: ev.StepEnded) -> None:
    node = run.nodes[event.step]
    run.history.crashes = node.attempts.crashes = 0
    if event.state == "undone":
        assert node.receipt is not None
        node.receipt.undone = event.at
    else:
        result = node.result
        result.cause, result.finished, result.index = event.cause, event.at, run.length
        result.excused = event.excused
        if node.copies is not None and event.state == "done":
            result.output = node.gathered()
    run.move(node, lifecycle.ENDINGS[event.state], event.reason)


@FOLDS.of(ev.StepReopened)
def _step_reopened(run: Run, event: ev.StepReopened) -> None:
    node = run.nodes[event.step]
    if node.receipt is not None and not node.receipt.intent.undoable:
        node.receipt = None  # the run keeps it, as that of an earlier round
    run.queue.evict(node)
    node.gate = node.work = node.wait = None
    node.attempts.spent = 0
    node.attempts.feedback = ""
    node.result.round += event.afresh
    node.result.redone = True
    run.learn(node, None, True)
    run.restart(node)
    if node.next != "join":
        node.next = "probe" if node.needs_probing and not event.afresh else "act"
    # `acted` compares intents by identity, so a copy of the intent makes it false.
    if node.action is not None:
        node.action.intent = replace(node.action.intent)
    run.mark_resumable()


@FOLDS.of(ev.StepInDoubt)
def _step_in_doubt(run: Run, event: ev.StepInDoubt) -> None:
    node = run.nodes[event.step]
    run.move(node, lifecycle.DOUBT, event.reason)
    node.doubt = Doubt(event.about, event.probed)


@FOLDS.of(ev.UndoFailed)
def _undo_failed(run: Run, event: ev.UndoFailed) -> None:
    node = run.nodes[event.step]
    assert node.receipt is not None
    node.receipt.undo_failure = event.reason
    run.stay(node, f"its undo failed: {event.reason}")


@FOLDS.of(ev.OutputWanted)
def _output_wanted(run: Run, event: ev.OutputWanted) -> None:
    run.unknown[run.nodes[event.step]] = True


@FOLDS.of(ev.OutputGiven)
def _output_given(run: Run, event: ev.OutputGiven) -> None:
    node = run.nodes[event.step]
    run.learn(node, event.output, True)
    if node.receipt is not None:
        node.receipt.output, node.receipt.known = event.output, True
    if node.state not in OPEN:  # the step's undo was waiting for this output
        node.hold = None
    run.dirty[node] = None
    run.mark_resumable()


@FOLDS.of(ev.Resolved)
def _resolved(run: Run, event: ev.Resolved) -> None:
    """The verdict "failed" does not end the step here: the event that does so follows it."""
    node = run.nodes[event.step]
    run.mark_resumable()
    run.history.crashes, node.attempts.crashes, run.history.settled = 0, 0, run.length
    if node.attempts.unseen is not None:  # a person's verdict ends the wait for another machine's call
        node.attempts.unseen = replace(node.attempts.unseen, until=0.0)
    if node.receipt is not None and node.undo_unsettled:
        node.attempts.spent, node.receipt.undo_failure = 0, None
        run.stay(node)
    elif asked_for_rollback(node):
        if event.verdict == "done":
            run.learn(node, event.output, event.known)
        settle(node, event.verdict == "done", event.by)
        run.stay(node, node.reason.partition("\n")[0])
        run.touch(node.edges.dependants)
    elif event.verdict == "done":
        _marked_done(run, node, event)
    else:
        _said_not_done(run, node, event)
    if node.acted and node.action and node.action.intent.counted:
        count_call(run, node.action)  # an earlier verdict may have taken the call out of the count
    stream = node.stream
    if stream.proposal is None and stream.replan.attempts.running is None:
        before = stream.requests
        stream.requests = [r for r in before if (r.cause, r.subject) != ("failure", node.name)]
        if stream.rejection is not None:  # the rejection counts requests from the oldest, and some have gone
            count, why = stream.rejection
            stream.rejection = (sum(request in stream.requests for request in before[:count]), why)
        run.hold_for_revision(stream)


def asked_for_rollback(node: Node) -> bool:
    """Whether the step has failed already, and is in doubt only because something must know if it acted."""
    return node.doubt is not None and node.doubt.about == "failure" and node.result.cause is not None


def _marked_done(run: Run, node: Node, event: ev.Resolved) -> None:
    action, judging = node.action, node.next in lifecycle.JUDGING
    kept = event.known and event.output is None
    run.learn(node, node.result.output if kept else event.output, event.known)
    # The cause "person" means that a person had resolved the step as failed, and is now correcting that.
    doubted = (node.doubt is not None or node.result.cause == "person") and not judging
    if node.receipt is not None and node.acted:
        if not node.receipt.ok:
            settle(node, True, event.by)
    elif action is not None and doubted and (action.intent.effect == "once" or action.intent.undoable):
        action.happened = True
        receive(run, node, event.at, True, event.by)
    if node.dialogue is not None:  # marking the step done overrides any unheard message
        node.dialogue.heard = len(node.dialogue.messages)
    run.restart(node)
    node.next, node.result.by_hand = "verify", not (node.acted and node.receipt and node.receipt.ok)


def _said_not_done(run: Run, node: Node, event: ev.Resolved) -> None:
    action = node.action
    if action is not None and action.happened is None:
        action.happened = False
        if node.acted and event.verdict == "failed":
            settle(node, False, event.by)
    if event.verdict == "retry":
        node.attempts.spent = 0
        run.restart(node)
        if node.next == "verify" and not node.acted:  # its receipt is from before it was reopened
            node.next = "act"
