"""Events of the merge queue, and what the attempts of its phases do to it."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core.fold.table import Folds
from foreplan.core.merge_queue import Landing, candidate_of
from foreplan.core.node import Candidate, Node, Work
from foreplan.core.results import POSTPONED
from foreplan.core.state import Run

FOLDS = Folds()


def started(run: Run, node: Node, event: ev.AttemptStarted) -> None:
    queue, candidate = run.queue, node.work.candidate if node.work else None
    if event.phase == "stack":
        queue.stacking = node
        if candidate is not None:
            candidate.outdated = True
    elif event.phase in ("verify", "base"):
        queue.checking[node] = False
        if candidate is not None and event.phase == "verify":
            candidate.began = event.at
        if len(queue.checking) > 1:
            queue.checking = dict.fromkeys(queue.checking, True)
    run.touch(queue.members)


def ended(run: Run, node: Node, event: ev.AttemptEnded, started: ev.AttemptStarted) -> None:
    queue, phase, ok = run.queue, started.phase, event.result == "ok"
    crowded = queue.checking.pop(node, False)
    run.touch(queue.members)
    if phase == "stack":
        queue.stacking = None
    if event.commit is not None and node.work is None:
        node.work = Work()
    if (work := node.work) is None:
        return
    if not event.alive:
        work.landing = None
    if phase == "stack" and ok:
        _stacked(run, work, event, started)
    elif phase == "review":
        work.reviewed = ok
    elif ok and event.commit is not None:
        _landed(run, node, work, event.commit)
    elif event.result == "moved":
        queue.evict(node)
    elif phase == "verify" and (candidate := work.candidate) is not None and not candidate.outdated:
        _verified(run, node, candidate, event, crowded)


def _stacked(run: Run, work: Work, event: ev.AttemptEnded, started: ev.AttemptStarted) -> None:
    built, known = event.output, work.candidate
    work.flagged = built["flagged"]
    same = known is not None and event.commit is not None and known.commit == event.commit
    if known is None or not same:  # a verdict belongs to one commit
        known = Candidate(event.commit, built["parent"], frozenset(built["paths"]), built["conflicts"])
    work.candidate, known.speculative = known, started.parent is not None
    # The candidate that this one was built on may have been evicted from the chain meanwhile.
    tail = run.queue.tail or (run.queue.landed[-1].commit if run.queue.landed else None)
    known.outdated = known.speculative and started.parent != tail


def _verified(run: Run, node: Node, candidate: Candidate, event: ev.AttemptEnded, crowded: bool) -> None:
    if event.result == "stopped" or event.result in POSTPONED or event.spent:
        return
    candidate.ended, candidate.passed, candidate.crowded = event.at, event.result == "ok", crowded
    candidate.failure = None if candidate.passed else event.reason
    candidate.failed_check = "" if candidate.passed else event.output or ""
    chain = run.queue.chain
    if not candidate.passed and node in chain[:-1]:
        run.queue.evict(chain[chain.index(node) + 1])


def _landed(run: Run, node: Node, work: Work, commit: str) -> None:
    queue, work.landed = run.queue, commit
    if node in queue.chain:
        queue.chain.remove(node)
    queue.landed.append(Landing(node, commit, run.length))
    retry_on_new_tip(run)


def retry_on_new_tip(run: Run) -> None:
    """Have the steps that wait on a check that fails on the tip stacked again, as the tip may have moved."""
    for node in run.queue.members:
        if node.hold == "base":
            candidate_of(node).outdated = True


@FOLDS.of(ev.Queued)
def _queued(run: Run, event: ev.Queued) -> None:
    run.queue.chain.append(run.nodes[event.step])


@FOLDS.of(ev.Overtaken)
def _overtaken(run: Run, event: ev.Overtaken) -> None:
    node = run.nodes[event.step]
    assert node.work is not None
    node.work.overtaker = run.nodes[event.by]
    run.queue.evict(node)
    run.touch(run.queue.members)


@FOLDS.of(ev.Conflicted)
def _conflicted(run: Run, event: ev.Conflicted) -> None:
    node = run.nodes[event.step]
    assert node.work is not None
    node.work.claim |= candidate_of(node).paths
    if node.work.saved is not None:
        node.work.conflicted |= dict.fromkeys(candidate_of(node).conflicts, node.work.saved)
    node.work.conflicts += 1
    node.next, node.attempts.feedback = "act", event.reason
    if node not in run.queue.claims:
        run.queue.claims.append(node)
    run.touch(run.queue.members)


@FOLDS.of(ev.ChecksTakeTurns)
def _checks_take_turns(run: Run, event: ev.ChecksTakeTurns) -> None:
    run.queue.turns = True


@FOLDS.of(ev.BaseTried)
def _base_tried(run: Run, event: ev.BaseTried) -> None:
    run.queue.bases[event.tip, event.check] = event


@FOLDS.of(ev.BaseAnswered)
def _base_answered(run: Run, event: ev.BaseAnswered) -> None:
    queue = run.queue
    (queue.waived if event.waive else queue.enforced).update(event.checks)
    for node in queue.members:
        candidate = node.work.candidate if node.work else None
        if candidate is not None and candidate.failed_check in event.checks:
            candidate.failure, candidate.failed_check = None, ""
            candidate.outdated = candidate.outdated or node not in queue.chain
    run.touch(queue.members)
    run.mark_resumable()
