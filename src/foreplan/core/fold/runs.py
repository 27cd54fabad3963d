"""Events that concern a whole run."""

from __future__ import annotations

from msgspec.structs import replace

from foreplan.core import events as ev
from foreplan.core.crashes import crashing
from foreplan.core.fold import dialogue
from foreplan.core.fold.queue import retry_on_new_tip
from foreplan.core.fold.table import Folds
from foreplan.core.graph import within
from foreplan.core.lifecycle import OPEN
from foreplan.core.state import Run

FOLDS = Folds()


@FOLDS.of(ev.RunStarted)
def _run_started(run: Run, event: ev.RunStarted) -> None:
    run.start, run.pins = event, dict(event.pins)
    run.root.approved_by, run.root.approved_at = event.by, event.at
    run.variables = event.variables
    run.root.source, run.root.record = event.digest, event.record
    run.open(run.root)
    run.install(run.root, event.digest)


@FOLDS.of(ev.VariablesRecorded)
def _variables_recorded(run: Run, event: ev.VariablesRecorded) -> None:
    run.variables = (run.variables or {}) | event.variables


@FOLDS.of(ev.Retargeted)
def _retargeted(run: Run, event: ev.Retargeted) -> None:
    run.variables = event.variables
    run.pins |= event.pins
    run.retargets += 1


@FOLDS.of(ev.BranchOpened)
def _branch_opened(run: Run, event: ev.BranchOpened) -> None:
    run.branch = event


@FOLDS.of(ev.EngineStarted)
def _engine_started(run: Run, event: ev.EngineStarted) -> None:
    run.history.resumed = run.length
    # The same process is back after losing its connection to the journal.
    survived = bool(event.process) and event.process == run.engine.process
    died = run.stop is None and run.active > 0 and not survived
    run.history.crashes += died
    run.engine, run.stop, run.stale = event, None, ""
    retry_on_new_tip(run)
    for node in run.nodes.values():
        if died and event.process and node.attempts.running is not None:
            node.attempts.crashes += 1
        if (pause := node.attempts.pause) is not None:
            if pause.result == "budget":  # the budget may have been raised
                node.attempts.pause = None
            elif pause.at > event.at:  # a clock set back must not lengthen a wait
                node.attempts.pause = replace(pause, at=event.at)
        # Probe again on resuming, unless the probe may be what crashes.
        if node.doubt is not None and not crashing(run, node):
            node.doubt.probed = False


@FOLDS.of(ev.RunStopped)
def _run_stopped(run: Run, event: ev.RunStopped) -> None:
    run.stop, run.history.calls = event, len(run.calls)
    if event.state == "waiting":
        run.history.waited = run.length


@FOLDS.of(ev.Forgotten)
def _forgotten(run: Run, event: ev.Forgotten) -> None:
    run.forgotten = event


@FOLDS.of(ev.CancelRequested)
def _cancel_requested(run: Run, event: ev.CancelRequested) -> None:
    run.cancel = event
    if run.mode == "working":
        run.mode = "cancelling"
    run.unknown = dict.fromkeys(run.unknown, False)
    run.touch(run.nodes.values())
    run.mark_resumable()


@FOLDS.of(ev.UndoRequested)
def _undo_requested(run: Run, event: ev.UndoRequested) -> None:
    stream = run.streams[event.stream]
    if stream.parent is None:
        run.undo, run.mode = event, "rolling_back" if event.automatic else "undoing"
        covered = list(run.nodes.values())
    else:
        stream.rollback = event
        covered = list(within([stream.parent]))
        run.dirty_streams[stream] = None
    for node in covered:
        if node.receipt is not None and not (event.automatic and node.receipt.undo_failure):
            node.receipt.undo_failure, node.attempts.spent = None, 0
        if node in run.unknown:
            run.unknown[node] = False  # the undo asks for the output again if it needs it
            if node.hold == "output" and node.state not in OPEN:
                node.hold = None
    run.touch(covered)
    run.mark_resumable()


@FOLDS.of(ev.ModelCalled)
def _model_called(run: Run, event: ev.ModelCalled) -> None:
    run.spending.add(event.usage)
    if node := run.nodes.get(event.step):
        dialogue.called(node, event)


@FOLDS.of(ev.Noted)
def _noted(run: Run, event: ev.Noted) -> None:
    run.notes.append(event)
    if (node := run.nodes.get(event.step)) and node.dialogue is not None:
        node.dialogue.notes.append(event.text)


@FOLDS.of(ev.AssumptionTried)
def _assumption_tried(run: Run, event: ev.AssumptionTried) -> None:
    awaited = run.streams[event.stream].awaited
    since = awaited.pop(event.assumption, None)
    if event.awaited:
        awaited[event.assumption] = (since[0] if since else event.at, event.at)
    elif since is not None:
        run.history.waited = run.length
