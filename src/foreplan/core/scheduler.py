"""The scheduler: from a run's state to the events that follow, and the attempts to start.

It is told the time, and it looks only at the steps that recent events have touched.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core import steering
from foreplan.core.assumptions import Assumptions, Named, unchecked
from foreplan.core.graph import Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.pool import Blocker, Pool, Ticket
from foreplan.core.protocols import POSTPONED, Outcome, Phase
from foreplan.core.readiness import Readiness
from foreplan.core.revisions import Revisions
from foreplan.core.state import Run
from foreplan.core.terms import Emit, Terms
from foreplan.core.undo import Rollback
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json

PAUSES = ("backoff", "limit")


@dataclass(slots=True, eq=False)
class Job:
    """An attempt for the engine to carry out, once its intent is on disk."""

    node: Node
    intent: ev.AttemptStarted
    recover: bool = False  # it was begun earlier: only wait for its end
    assumptions: Sequence[Named] = ()
    requests: Sequence[ev.ReplanRequested] = ()

    @property
    def must_finish(self) -> bool:
        """Whether stopping it would leave the outside world in an unknown state."""
        intent = self.intent
        return self.node.landing is not None if intent.phase == "verify" else intent.effect == "once"


class Scheduler:
    def __init__(self, run: Run, terms: Terms, pool: Pool, emit: Emit, *, tidy_only: bool = False) -> None:
        """With `tidy_only` it recovers, probes, replans and undoes, but starts no step."""
        self.run, self.terms, self._pool, self._emit = run, terms, pool, emit
        self._outcomes = Outcomes(run, terms, emit)
        self._readiness = Readiness(run, terms, emit, self._outcomes)
        self._revisions = Revisions(run, terms, emit, self._outcomes)
        self._assumptions = Assumptions(run, terms, emit, self._outcomes)
        self._rollback = Rollback(run)
        self._tidy_only = tidy_only
        self._now = 0.0
        self._tickets: dict[Node, Ticket] = {}  # queued or held
        self._args: dict[Node, dict[str, Json]] = {}
        self._timers: list[tuple[float, str]] = []
        self._deadlines: list[tuple[float, str]] = []  # for people: unlike timers, these keep no run live
        self._outdated: dict[Node, None] = {}  # newly queued, with a reason that no longer holds
        self._rechecked: set[Node] = set()
        self._probed: dict[Node, int] = {}  # once for each doubt, and again on resume
        self._broke: dict[Node, str] = {}  # their attempts ran out of budget
        self._undying: set[Node] = set()  # their last attempts would not end when waited for
        self.halted = False
        self.active: dict[Node, Job] = {}
        self.launch: list[Job] = []  # for the engine to take

        run.dirty = dict.fromkeys(node for node in run.nodes.values() if node.state != "done" or node.alive)
        run.dirty_streams = dict.fromkeys(run.streams.values())
        for node in list(run.dirty):
            if node.running is not None:
                self._recover(node)

    def advance(self, now: float) -> None:
        """Decide all that follows from the events so far, and queue the steps that are ready."""
        run, self._now = self.run, now
        for heap in (self._timers, self._deadlines):
            while heap and heap[0][0] <= now:
                run.dirty[run.nodes[heapq.heappop(heap)[1]]] = None
        if self._undying and any(job.node.running for job in self.active.values()):
            run.touch(self._undying)  # while there is other work, waiting longer costs nothing
            self._undying.clear()
        while run.dirty or run.dirty_streams:
            for stream in list(run.dirty_streams):
                del run.dirty_streams[stream]
                if run.streams.get(stream.id) is stream:  # a revision of its parent may have removed it
                    self._revisions.advance(stream)
                    self._assumptions.notice(stream)
            batch, run.dirty = run.dirty, {}
            for node in batch:
                self._examine(node)
                run.dirty.pop(node, None)
        if run.undo and not self._paused and not self._tickets:
            latest = self._rollback.next()
            if latest is not None and not self._pausing(latest):
                self._queue(latest, "undo")

    def explain(self) -> None:
        """Once all that can start has started, give the steps that are left queuing their reason."""
        while self._outdated:
            node = self._outdated.popitem()[0]
            if node in self._tickets and not self._tickets[node].held:
                self._readiness.hold(node, "lane", "waits for a free lane")
                self.run.dirty.pop(node, None)

    def finish(self, job: Job, outcome: Outcome) -> None:
        node, phase = job.node, job.intent.phase
        del self.active[node]
        self.run.dirty[node] = None
        if node.running is None:  # it was only being waited for
            if outcome.alive:
                self._undying.add(node)
            else:
                self._emit(ev.AttemptGone(step=node.id, commit=outcome.commit))
                if outcome.result == "ok" and job.intent.effect == "once":
                    steering.outdate(self.run, self._emit, node, outcome.output)
            return
        if phase == "recheck" and not job.recover and outcome.result not in ("ok", "stopped", *POSTPONED):
            outcome = Outcome(output=[unchecked(outcome)] * len(job.assumptions))
        self._outcomes.settle(node, outcome)
        if outcome.result == "budget":
            self._broke[node] = outcome.reason
        if phase == "replan":
            self._revisions.replanned(node.stream, outcome)
        elif phase == "recheck" and outcome.result == "ok" and job.intent.version == self.run.version:
            if not any(outcome.output):
                self._rechecked.add(node)
            for named, evidence in zip(job.assumptions, outcome.output, strict=True):
                self._assumptions.tried(named, evidence)
            self._lift(job.assumptions if node.kind == "chore" else ())
        elif phase == "act" and outcome.result == "ok" and node.step.role == "planner":
            cause = f'step "{node.id}" planned it'
            self._emit(ev.VersionProposed(stream=node.id, digest=outcome.output, base=None, cause=cause))
        elif phase == "verify":
            self._verified(node)
        if (phase, node.next) not in (("act", "verify"), ("recheck", "act")) and not node.alive:
            self._release(node)

    def wants(self, job: Job) -> bool:
        """Whether the job would still be started now."""
        phase = job.intent.phase
        if self.halted or phase in ("probe", "undo"):
            return not self.halted
        return not (self.run.bars(job.node) or (phase == "act" and self._paused))

    def lend_lane(self, job: Job) -> None:
        """The job waits for a run of its own, which may have no other lane to run in."""
        if self.active.get(job.node) is job:
            self._pool.free_lane(self._tickets[job.node])

    def halt(self) -> None:
        """Start nothing more."""
        self.halted = True
        for node in [node for node in self._tickets if node not in self.active]:
            self._release(node)

    def close(self) -> None:
        for node in list(self._tickets):
            self._release(node)

    @property
    def wake_at(self) -> float | None:
        """When a step's wait is next over, or its time to be answered."""
        if not (self._timers or self._deadlines):
            return None
        return min((heap[0][0] for heap in (self._pauses(), self._deadlines) if heap), default=None)

    def _pauses(self) -> list[tuple[float, str]]:
        while self._timers and (self.halted or self.run.nodes[self._timers[0][1]].hold not in PAUSES):
            heapq.heappop(self._timers)
        return self._timers

    @property
    def demand(self) -> int:
        """How many steps run, or would if the pool had room."""
        return len(self._tickets)

    @property
    def idle(self) -> bool:
        """Whether nothing more will happen without a person."""
        waiting_in_vain = bool(self._undying or self._broke)
        return not self.active and (not self._tickets or waiting_in_vain) and not self._pauses()

    def _examine(self, node: Node) -> None:
        if node.alive and node.state == "pending":
            self._readiness.hold(node, "alive", "its last attempt has not ended yet")
        if node in self.active or (node.alive and self._outlast(node)):
            return
        phase = self._next_phase(node)
        ticket = self._tickets.get(node)
        if phase is None or self.halted or (phase in ("act", "verify") and self._paused):
            self._release(node)
        elif (
            ticket is not None and ticket.held and ticket.lane and (phase != "act" or node in self._rechecked)
        ):
            ticket.phase = phase  # it goes straight on, with all that it holds
            self.granted(ticket)
        elif ticket is None or ticket.held or ticket.phase != phase or node.hold is None:
            self._queue(node, phase)

    @property
    def _paused(self) -> bool:
        return self.halted or (self._tidy_only and not self.run.stopped_by_hand)

    def _next_phase(self, node: Node) -> Phase | None:
        if node.state == "in_doubt":
            return "probe" if self._can_probe(node) else None
        if node.kind == "chore":
            return self._next_chore(node)
        if node.kind == "retired" or node.state not in ("pending", "waiting"):
            return None
        readiness = self._readiness
        if (node.next != "verify" and self._paused) or not readiness.unblocked(node) or self._pausing(node):
            return None
        if node.next == "join":
            readiness.join(node)
        elif node.next == "act" and readiness.overdue(node, self._now):
            return None
        elif node.next == "act" and (args := readiness.call(node)) is not None:
            self._args[node] = args
            return "act" if self._affordable(node, node.is_agent) else None
        if node.gate is not None and node.due is not None:
            heapq.heappush(self._deadlines, (node.due, node.id))
        if node.next == "verify" and node.state == "pending":
            return self._verify(node)
        return None

    def _next_chore(self, node: Node) -> Phase | None:
        run, stream = self.run, node.stream
        if node is stream.replan:
            wanted = bool(stream.requests) and stream.proposal is None and not (run.cancel or run.undo)
            if wanted and self.terms.cannot_replan(run):  # other work has used up the budget meanwhile
                run.dirty_streams[stream], wanted = None, False
        else:
            due, moot = self._assumptions.take(stream)
            self._lift(moot)
            wanted = bool(due) and not self._paused
        if wanted and node in self._broke:
            self._readiness.hold(node, "budget", self._broke[node])
        elif wanted and not self._pausing(node):
            return "replan" if node is stream.replan else "recheck"
        elif not wanted and node.hold is not None:
            self._emit(ev.StepHeld(step=node.id, hold=None))
        return None

    def _verify(self, node: Node) -> Phase | None:
        """Judge here what needs no I/O. Gives the phase if there is more to check than that."""
        step = node.step
        flaw = self._readiness.flaw(node) if step.expect or step.returns is not None else None
        if flaw is None and (step.check or step.accept or step.produces or self._needs_tree(node)):
            return "verify" if self._affordable(node, bool(step.accept)) else None
        if flaw is None:
            self._emit(ev.StepEnded(step=node.id))
        else:
            self._emit(ev.AttemptStarted(step=node.id, phase="verify", number=node.attempts))
            self._outcomes.settle(node, Outcome("rejected", reason=flaw))
        self._verified(node)
        return None if node.next == "verify" else self._next_phase(node)

    def _needs_tree(self, node: Node) -> bool:
        return bool(node.writes) or (node.kind == "acceptance" and self.run.writers)

    def _verified(self, node: Node) -> None:
        if node.kind == "acceptance":
            self.run.dirty_streams[node.stream] = None  # a revision may have waited for this
        elif node.state == "done" and self._assumptions.any:
            self._assumptions.step_finished()

    def _affordable(self, node: Node, needs_model: bool) -> bool:
        if node.receipt is not None and not needs_model:
            return True
        terms, run = self.terms, self.run
        reason = (
            terms.out_of_time(run)
            or (terms.out_of_money(run) if needs_model else None)
            or self._broke.get(node)
        )
        if reason is not None:
            self._readiness.hold(node, "budget", reason)
        return reason is None

    def _pausing(self, node: Node) -> bool:
        """Whether the step still waits out a backoff or a rate limit."""
        pause = node.pause
        if pause is None:
            return False
        wake = pause.at + pause.wait
        if wake <= self._now:
            return False
        heapq.heappush(self._timers, (wake, node.id))
        limited = pause.result == "limit"
        lead = "waits for a rate or usage limit to lift" if limited else "will try again"
        self._readiness.hold(node, "limit" if limited else "backoff", f"{lead}: {pause.reason}")
        return True

    def _can_probe(self, node: Node) -> bool:
        try:
            return self._probed.get(node) != node.serial and self.terms.catalogue.can_probe(node.step)
        except ForeplanError:  # its tool does not load, which must not keep the run from being cancelled
            return False

    def _outlast(self, node: Node) -> bool:
        """Wait for an attempt that outlived its end, if anything hangs on that."""
        wanted = node.state == "pending" or (node.state == "in_doubt" and self._can_probe(node))
        if not (wanted or node.writes or node.step.uses or self.run.undo) or self.halted:
            return False
        if node not in self._undying:
            self._recover(node)
        return True

    def _recover(self, node: Node) -> None:
        assert node.last is not None
        if node not in self._tickets:
            self._tickets[node] = Ticket(self, node, node.last.phase, node.writes, node.step.uses)
            self._pool.take(self._tickets[node])
        if node.running is None:
            self._pool.free_lane(self._tickets[node])
        self._launch(Job(node, node.last, recover=True))

    def _queue(self, node: Node, phase: Phase) -> None:
        if ticket := self._tickets.get(node):
            self._pool.release(ticket)
        self._rechecked.discard(node)
        if node.hold not in (None, "lane") or (node.reason and node.state == "pending"):
            self._outdated[node] = None
        self._tickets[node] = ticket = Ticket(self, node, phase, node.writes, node.step.uses)
        strict = self._pool.lanes == 1
        self._pool.offer(
            ticket, (node.kind != "chore", self.run.start.at, node.order) if strict else -node.rank
        )

    def _release(self, node: Node) -> None:
        if ticket := self._tickets.pop(node, None):
            self._pool.release(ticket)
            self._args.pop(node, None)
            self._rechecked.discard(node)

    def _lift(self, assumptions: Sequence[Named]) -> None:
        for named in assumptions:
            self._assumptions.due.pop(named, None)
            self._pool.wake(named)

    # The pool calls these three.

    def barrier(self, ticket: Ticket) -> Blocker | None:
        if self._assumptions.due and ticket.phase == "act":
            for named in self._assumptions.under(ticket.node):
                if named in self._assumptions.due:
                    return Blocker(named, "assumption", f'the assumption "{named[1]}" is being rechecked')
        return None

    def blocked(self, ticket: Ticket, blocker: Blocker) -> None:
        self._readiness.hold(ticket.node, blocker.hold, blocker.reason)
        self.run.dirty.pop(ticket.node, None)
        self._outdated.pop(ticket.node, None)

    def granted(self, ticket: Ticket) -> None:
        node, phase = ticket.node, ticket.phase
        if phase == "act":
            self._act(node)
            return
        intent = ev.AttemptStarted(step=node.id, phase=phase, number=node.attempts, version=self.run.version)
        job = Job(node, intent)
        if phase == "undo" and node.receipt is not None:
            intent.effect = node.receipt.intent.effect
        elif phase == "probe":
            self._probed[node] = node.serial + 1
        elif phase == "recheck":
            job.assumptions = self._assumptions.take(node.stream)[0]
        elif phase == "replan":
            job.requests = list(node.stream.requests)
            self._revisions.asked[node.stream] = (node.stream.digest, list(job.requests))
        elif node.writes and self.run.branch is not None:
            self._pool.free_lane(ticket)  # the merge queue is a lane of its own
        self._emit(intent)
        self._launch(job)

    def _act(self, node: Node) -> None:
        run, step, catalogue = self.run, node.step, self.terms.catalogue
        effect = catalogue.effect(step)
        if not self._affordable(node, node.is_agent):  # it may have run out while the step queued
            self._release(node)
            return
        untried = effect == "once" and self._assumptions.any and node not in self._rechecked
        if untried and (assumptions := self._assumptions.before_once(node)):
            intent = ev.AttemptStarted(step=node.id, phase="recheck", number=0, version=run.version)
            self._emit(intent)
            self._launch(Job(node, intent, assumptions=assumptions))
            return
        self._rechecked.discard(node)
        args = self._args.pop(node)
        key = self._readiness.key(node, args)
        if self._readiness.refused(node, args, key):
            self._release(node)
            return
        intent = ev.AttemptStarted(
            step=node.id,
            number=node.attempts + 1,
            version=run.version,
            effect=effect,
            key=key,
            tool=step.tool,
            args=args or None,
            undoable=catalogue.can_undo(step),
            counted=step.tool is not None and (effect != "read" or step.tool in self.terms.watched),
        )
        self._emit(intent)
        self._launch(Job(node, intent))

    def _launch(self, job: Job) -> None:
        self.active[job.node] = job
        self.launch.append(job)
        self.run.dirty.pop(job.node, None)


def decide(schedulers: Sequence[Scheduler], pool: Pool, now: float) -> None:
    """Advance these runs, and start ready steps until no more can start."""
    for scheduler in schedulers:
        scheduler.advance(now)
    while (ticket := pool.grant()) is not None:
        # A refusal at the last moment has consequences, which come before any other start.
        ticket.owner.advance(now)
    for scheduler in schedulers:
        scheduler.explain()
