"""Events of a step's attempts: their intents, and what is known of how they ended."""

from __future__ import annotations

from msgspec.structs import replace

from foreplan.core import events as ev
from foreplan.core import lifecycle
from foreplan.core.fold import dialogue, queue
from foreplan.core.fold.table import Folds
from foreplan.core.node import Action, Call, CountedCall, Node, ReceiptRecord, Work
from foreplan.core.results import POSTPONED, happened
from foreplan.core.state import Run

FOLDS = Folds()


@FOLDS.of(ev.AttemptStarted)
def _attempt_started(run: Run, event: ev.AttemptStarted) -> None:
    node, phase = run.nodes[event.step], event.phase
    attempts = node.attempts
    attempts.running = attempts.last = event
    attempts.serial += 1
    attempts.pause, attempts.process = None, run.engine.process
    if phase != "probe":
        attempts.unseen = None
    run.active += 1
    if phase == "act":
        _acting(run, node, event)
    elif phase in lifecycle.JUDGING:
        queue.started(run, node, event)
    elif phase == "replan":
        run.replans += 1
        run.touch(stream.replan for stream in run.streams.values())
    if node.result.started is None:
        node.result.started = event.at
    if node.doubt is None:  # a step stays in doubt while it is probed
        run.move(node, lifecycle.START)


def _acting(run: Run, node: Node, intent: ev.AttemptStarted) -> None:
    unsure = node.action.unsure if node.action else None
    node.action = Action(intent, node.attempts.serial, run.length, unsure=unsure)
    node.attempts.count, node.result.verdicts = intent.number, ()
    if intent.effect == "read":
        run.has_read = True
    if intent.counted:
        count_call(run, node.action)
    if node.kind.model:
        dialogue.acting(node)
    if intent.form is not None:
        node.call = Call(intent.tool, intent.key, intent.args or {}, intent.form)
    # Otherwise the step gets no `Work`, and stays off any branch that a revision opens later.
    if run.writers or node.kind.model:
        node.work = node.work or Work(since=len(run.queue.landed))
        node.work.candidate, node.work.reviewed, node.work.flagged = None, False, False


@FOLDS.of(ev.AttemptBegan)
def _attempt_began(run: Run, event: ev.AttemptBegan) -> None:
    node = run.nodes[event.step]
    assert node.attempts.running is not None
    node.attempts.running = replace(node.attempts.running, staged=False, at=event.at)
    node.attempts.last = node.attempts.running


@FOLDS.of(ev.AttemptEnded)
def _attempt_ended(run: Run, event: ev.AttemptEnded) -> None:
    node = run.nodes[event.step]
    attempts, doubt = node.attempts, node.doubt
    assert attempts.running is not None
    started, attempts.running = attempts.running, None
    phase = started.phase
    run.active -= 1
    node.next, attempts.alive = event.then, event.alive
    attempts.spent += event.spent
    attempts.limits = attempts.limits + 1 if event.result == "limit" else 0
    attempts.pause = event if event.wait or event.result == "budget" else None
    if event.result == "rejected":
        attempts.feedback = event.reason
    if phase == "act":
        _acted(run, node, event, started)
    elif phase in lifecycle.JUDGING:
        queue.ended(run, node, event, started)
    elif phase == "prepare" and event.result == "ok":
        node.call = Call(started.tool, started.key, event.output["args"], event.output["form"])
    elif phase == "replan":
        run.replans -= not event.spent
        run.dirty_streams[node.stream] = None
    elif phase == "probe" and not (doubt and doubt.about == "undo"):
        _probed(run, node, event)
    if node.dialogue is not None or phase == "review":
        dialogue.ended(node, event, phase)
    if phase == "undo" or (phase == "probe" and event.then == "undo"):
        run.stay(node, event.reason)
    else:
        run.move(node, lifecycle.END, event.reason)


def _acted(run: Run, node: Node, event: ev.AttemptEnded, started: ev.AttemptStarted) -> None:
    action = node.action
    assert action is not None
    action.ending, action.happened = event.result, False if started.staged else happened(event.result)
    action.disproved = action.happened is False
    if event.result in POSTPONED:
        node.attempts.count -= 1
    if event.then == "act" and action.happened is not False and action.intent.undoable:
        action.unsure = node.step
    if event.commit is not None:
        save_work(node, event.commit)
    if event.receipt or event.result == "ok":
        # What a command printed before it failed is shown, but is not its output.
        run.learn(node, event.output, event.known and action.happened is True)
        run.history.crashes = node.attempts.crashes = 0
    if event.receipt:
        receive(run, node, event.at, event.then == "verify", None)


def _probed(run: Run, node: Node, event: ev.AttemptEnded) -> None:
    """A probe has said what became of the step's latest attempt to act, or of the one to be undone."""
    found = happened(event.result) if event.result in ("ok", "absent") else None
    if found is None:
        return
    run.history.settled = run.length
    if found:
        run.learn(node, event.output, event.known)
    if event.then == "undo":
        settle(node, found, "probe")
        return
    assert node.action is not None
    node.action.happened, node.action.disproved = found, not found
    if event.receipt:
        receive(run, node, event.at, event.then == "verify", "probe")
    elif node.acted:
        settle(node, found, "probe")


@FOLDS.of(ev.AttemptGone)
def _attempt_gone(run: Run, event: ev.AttemptGone) -> None:
    node = run.nodes[event.step]
    node.attempts.alive = False
    if event.commit is not None and node.attempts.last and node.attempts.last.phase == "act":
        save_work(node, event.commit)
    run.dirty[node] = None


@FOLDS.of(ev.CallUnseen)
def _call_unseen(run: Run, event: ev.CallUnseen) -> None:
    run.nodes[event.step].attempts.unseen = event


@FOLDS.of(ev.CallVoided)
def _call_voided(run: Run, event: ev.CallVoided) -> None:
    run.calls.append(event)


@FOLDS.of(ev.Landing)
def _landing(run: Run, event: ev.Landing) -> None:
    node = run.nodes[event.step]
    node.work = node.work or Work()
    node.work.landing = event.commit


@FOLDS.of(ev.Checked)
def _checked(run: Run, event: ev.Checked) -> None:
    node = run.nodes[event.step]
    event.attempt, event.version = event.attempt or node.attempts.count, event.version or run.version
    node.result.verdicts = [*(it for it in node.result.verdicts if it.check != event.check), event]


def count_call(run: Run, action: Action) -> None:
    run.calls.append(CountedCall(action.intent.tool or "", action.intent, action.serial))


def save_work(node: Node, commit: str) -> None:
    node.work = node.work or Work()
    node.work.saved = commit


def receive(run: Run, node: Node, at: float, ok: bool, settled_by: str | None) -> None:
    """Give the step a receipt for its latest attempt to act, with its present output."""
    action, result, reply = node.action, node.result, node.gate.reply if node.gate else None
    assert action is not None
    earlier = node.receipt
    node.receipt = ReceiptRecord(
        node,
        node.step,
        action.intent,
        node.stream.approved_by,
        reply.by if reply else None,
        settled_by,
        ok,
        result.output,
        at,
        action.happened,
        result.known,
    )
    if earlier and earlier.intent.key == action.intent.key and action.intent.effect != "once":
        # A redo of the same effect keeps its place in the undo order.
        run.receipts[run.receipts.index(earlier)] = node.receipt
    else:
        run.receipts.append(node.receipt)
    if action.unsure == node.step:
        action.unsure = None


def settle(node: Node, found: bool, by: str) -> None:
    """Record whether a command that failed had acted first."""
    receipt = node.receipt
    assert receipt is not None
    receipt.happened, receipt.settled_by = found, by
    if found:
        receipt.output, receipt.known = node.result.output, node.result.known
    if node.acted and node.action is not None:
        node.action.happened = found
