"""The scheduler: from a run's state to the events that follow, and the attempts to start.

It is told the time, and it looks only at the steps that recent events have touched. For each it finds
the next phase (`phases.py`) and queues a ticket. The dispatcher calls `start` when that ticket has all
that it needs, and the engine calls `finish` when the attempt has ended.
"""

from __future__ import annotations

from collections.abc import Sequence

from foreplan.core import cleanup, evidence, requests, steering
from foreplan.core import events as ev
from foreplan.core.adoption import Revisions
from foreplan.core.assumptions import Assumptions, Named, unchecked
from foreplan.core.crashes import crashes, crashing
from foreplan.core.facts import Emit, Facts
from foreplan.core.jobs import Job, Reservation
from foreplan.core.lifecycle import JUDGING
from foreplan.core.node import Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.phases import Next, Phases
from foreplan.core.pool import A_LANE, NOTHING, Blocker, Needs, Pool, Ticket
from foreplan.core.protocols import Outcome
from foreplan.core.record import Record
from foreplan.core.results import POSTPONED
from foreplan.core.state import Run

_JUST_STARTED = 2  # events: the run's start, and its first engine's


class _Slot(Record):
    """A step that is queued or at work."""

    node: Node
    ticket: Ticket
    next: Next
    job: Job | None = None
    # From the recheck that the step has just passed, in the same lane.
    findings: evidence.Rechecked | None = None


def _overtaken(job: Job) -> bool:
    """Whether the job checks a commit that will now never land."""
    candidate = job.node.work.candidate if job.node.work else None
    return job.intent.phase == "verify" and not job.recover and candidate is not None and candidate.outdated


class Scheduler:
    def __init__(self, run: Run, facts: Facts, pool: Pool, emit: Emit, *, tidy_only: bool = False) -> None:
        """With `tidy_only`, only recover, probe, replan, clean up and undo: start no other step."""
        self.run, self.facts, self._pool, self._emit = run, facts, pool, emit
        self._outcomes = Outcomes(run, facts, emit)
        self._assumptions = Assumptions(run, facts, emit, self._outcomes)
        self._phases = Phases(run, facts, emit, self._outcomes, self._assumptions, tidy_only)
        self.revisions = Revisions(run, facts, emit, self._outcomes)
        self._slots: dict[str, _Slot] = {}  # by step
        self._unexplained: list[_Slot] = []  # newly queued steps, whose recorded reason is out of date
        self._lingering: set[Node] = set()  # steps whose last attempt would not end when waited for
        self._active = 0
        self.launch: list[Job] = []  # for the engine to start
        self.unwanted: list[Job] = []  # for the engine to stop
        nodes = run.nodes.values()
        if run.length == _JUST_STARTED:  # a step behind another has nothing to record until that one ends
            run.dirty = {n: None for n in nodes if not n.edges.unmet}
        else:
            run.dirty = {n: None for n in nodes if n.state != "done" or n.attempts.alive or n.step.always}
        run.touch(run.unknown)
        run.dirty_streams, run.watchers = dict.fromkeys(run.streams.values()), []
        for node in list(run.dirty):
            if node.attempts.running is not None:
                self._recover(node)

    @property
    def halted(self) -> bool:
        return self._phases.halted

    @property
    def wake_at(self) -> float | None:
        """When the next timer is due: the end of a pause or a `wait`, or a deadline."""
        return None if self.halted else self._phases.timers.next

    @property
    def demand(self) -> int:
        """How many steps run, or would if the pool had room."""
        return len(self._slots)

    @property
    def idle(self) -> bool:
        """Whether nothing more will happen without a person."""
        if self._active or self.halted:
            return not self._active
        stalled = not self._slots or bool(self._lingering) or self._phases.out_of_budget
        return stalled and not (self._phases.timers.pausing or self.revisions.loading)

    def halt(self) -> None:
        """Start nothing more."""
        self._phases.halted = True
        for slot in [slot for slot in self._slots.values() if slot.job is None]:
            self._release(slot.node)

    def close(self) -> None:
        for slot in list(self._slots.values()):
            self._release(slot.node)

    def wants(self, job: Job) -> bool:
        """Whether the job would still be started now."""
        phase = job.intent.phase
        if self.halted or phase in ("probe", "undo"):
            return not self.halted
        if job.node.kind.chore and phase == "recheck":  # a clean-up may be waiting for it
            return self.run.goes_on(job.node.stream) or self.run.cleanups
        return not (cleanup.bar(self.run, job.node) or (phase == "act" and self._phases.paused))

    def lend_lane(self, job: Job) -> None:
        """Free the job's lane while the job waits for something that may need it, such as a nested run."""
        if (slot := self._slots.get(job.node.id)) and slot.job is job:
            self._pool.free_lane(slot.ticket)

    # Finding what is ready

    def advance(self, now: float) -> None:
        """Decide all that follows from the events so far, and queue the steps that are ready."""
        run, phases = self.run, self._phases
        phases.now = now
        phases.timers.ring(now)
        if self._lingering and run.active:  # while there is other work, waiting longer costs nothing
            run.touch(self._lingering)
            self._lingering.clear()
        while True:
            while run.dirty or run.dirty_streams:
                for stream in list(run.dirty_streams):
                    del run.dirty_streams[stream]
                    if run.streams.get(stream.id) is stream:  # a revision of its parent may have removed it
                        self.revisions.advance(stream)
                        self._assumptions.notice(stream)
                        phases.notice(stream)
                batch, run.dirty = run.dirty, {}
                for touched in run.watchers:
                    touched |= batch
                for node in batch:
                    self._examine(node)
                    run.dirty.pop(node, None)
            if phases.rolling_back:
                for node in phases.undoable(slot.node for slot in self._slots.values()):
                    self._queue(node, Next("undo"))
            if not run.dirty:
                return

    def _examine(self, node: Node) -> None:
        slot = self._slots.get(node.id)
        if node.attempts.alive and node.state == "pending":
            self._phases.readiness.hold(node, "alive", "its last attempt has not ended yet")
        if slot is not None and slot.job is not None:
            if node.hold == "landing" and slot.job.intent.phase == "land":  # the landing waits for a person
                self._pool.free_lane(slot.ticket)
            elif (node.work is not None and _overtaken(slot.job)) or (
                requests.superseded(node) and not slot.job.recover
            ):
                self.unwanted.append(slot.job)
        elif node.attempts.alive and self._must_outlast(node):
            if node not in self._lingering:
                self._recover(node)
        elif (coming := self._phases.next(node)) is None:
            self._release(node)
        elif coming.waits:
            self._keep(node, coming)
        elif slot and slot.ticket.entry and node.hold and self._needs(node, coming) == slot.ticket.needs:
            slot.next = coming  # the ticket keeps its place in its blocker's queue
        else:
            self._queue(node, coming)
        if node.kind.chore:
            self._lift(self._assumptions.take(node.stream)[1])

    def _must_outlast(self, node: Node) -> bool:
        """Whether to wait for an attempt that outlived its deadline, because something depends on its end."""
        wanted = node.state == "pending" or self._phases.can_probe(node)
        holds = bool(node.writes or node.step.uses) or self.run.undoing(node.stream) is not None
        return (wanted or holds) and not self.halted

    def _needs(self, node: Node, coming: Next) -> Needs:
        phase, step, branch = coming.phase, node.step, self.run.branch
        if coming.gate is not None:
            return NOTHING
        stale = self._phases.stale(node) if phase == "act" else ()
        if phase == "prepare" or not (stale or step.uses or step.writes or coming.waits):
            return A_LANE
        uses = self.run.resources(node)
        if stale:  # the recheck runs these steps again, so it needs their resources too
            borrowed = (name for before in stale for name in self.run.resources(before))
            uses = tuple(dict.fromkeys((*uses, *borrowed)))
        # Then `writes` limits the step's changes, but locks nothing.
        merges = branch is not None and node.stream.merges
        return Needs(not coming.waits, () if merges else node.writes, uses)

    def _queue(self, node: Node, coming: Next) -> None:
        if (slot := self._slots.get(node.id)) is None:
            slot = self._slots[node.id] = _Slot(node, Ticket(self.run.id, node.id), coming)
        elif coming.phase in ("prepare", "act") and slot.findings is None:
            self._pool.release(slot.ticket)  # a new attempt takes its turn with the others
        slot.next = coming
        if node.hold not in (None, "lane") or (node.reason and node.state == "pending"):
            self._unexplained.append(slot)
        # Chores go first, then work that only awaits its checks, since others may wait for its files.
        tier = 0 if node.kind.chore else 1 if coming.phase in JUDGING else 2
        order = (self.run.start.at, node.edges.order) if self._pool.lanes == 1 else -node.edges.rank
        self._pool.offer(slot.ticket, self._needs(node, coming), (tier, order))

    def _keep(self, node: Node, coming: Next) -> None:
        """Keep a step's files and resources, but not its lane, while it waits for its turn to land."""
        slot, needs = self._slots.get(node.id), self._needs(node, coming)
        if slot is None and node in self.run.queue.chain:  # it held them before the run was interrupted
            slot = self._slots[node.id] = _Slot(node, Ticket(self.run.id, node.id, needs), coming)
            self._pool.take(slot.ticket)
        elif slot is not None:
            self._pool.keep(slot.ticket, needs)

    def _release(self, node: Node) -> None:
        if slot := self._slots.pop(node.id, None):
            self._pool.release(slot.ticket)

    def _lift(self, assumptions: Sequence[Named]) -> None:
        """These assumptions are no longer due, so wake the steps that queued behind them."""
        for named in assumptions:
            self._assumptions.due.pop(named, None)
            self._pool.wake(named)

    def explain(self) -> None:
        """Once all that can start has started, record that the steps still queued wait for a lane."""
        unexplained, self._unexplained = self._unexplained, []
        for slot in unexplained:
            if slot.ticket.entry is not None and not slot.next.parked:
                self._hold(slot.node, "lane", "waits for a free lane")

    def _hold(self, node: Node, hold: ev.Hold, reason: str) -> None:
        self._phases.readiness.hold(node, hold, reason)
        self.run.dirty.pop(node, None)

    # Starting an attempt: the dispatcher calls these for a ticket whose turn has come

    def barrier(self, ticket: Ticket) -> Blocker | None:
        """An assumption that must be tried before the step acts."""
        due = self._assumptions.due
        if due and (slot := self._slots[ticket.step]).next.acts and slot.findings is None:
            for stream, id in filter(due.__contains__, self._assumptions.under(slot.node)):
                waits = "does not hold yet" if id in stream.awaited else "is being rechecked"
                return Blocker((stream, id), "assumption", f'the assumption "{id}" {waits}')
        return None

    def reservation(self, ticket: Ticket) -> Reservation | None:
        """What the store must grant first. Gates ask too, so nobody confirms a call that would be refused."""
        coming, rules = self._slots[ticket.step].next, self.facts.catalogue.rules
        if not (rules or ticket.needs.uses):
            return None
        call = coming.resolved.call if coming.resolved and coming.phase == "act" else None
        limits, resources = self._phases.calls.limits(call) if call else [], self._pool.room(ticket)
        return (
            Reservation(self.run.id, call.key if call else "", limits, resources)
            if limits or resources
            else None
        )

    def blocked(self, ticket: Ticket, blocker: Blocker) -> None:
        slot = self._slots[ticket.step]
        slot.findings, slot.next.parked = None, True
        self._hold(slot.node, blocker.hold, blocker.reason)

    def start(self, ticket: Ticket, now: float, refusal: str | None) -> bool:
        """Start the ticket's attempt. False if the caller must `advance` before it starts another.

        `refusal` is the store's reason, if the call would exceed a policy's count.
        """
        slot = self._slots[ticket.step]
        node, coming, findings = slot.node, slot.next, slot.findings
        slot.findings, self._phases.now = None, now
        if coming.phase == "act":
            job = self._phases.act(node, coming, findings, refusal)
        else:
            job = self._phases.other(node, coming)
        if job is None:
            self._release(node)
            return False
        if job.intent.phase == "replan":
            self.revisions.asked[node.stream] = (node.stream.digest, list(job.requests))
        self._emit(job.intent)
        self._launch(slot, job)
        return not (self.run.dirty or self.run.dirty_streams or self._lingering)

    def _recover(self, node: Node) -> None:
        """Launch a job that only waits for the end of an attempt that was begun earlier."""
        last = node.attempts.last
        assert last is not None
        if (slot := self._slots.get(node.id)) is None:
            slot = self._slots[node.id] = _Slot(node, Ticket(self.run.id, node.id), Next(last.phase))
        slot.ticket.needs = self._needs(node, Next("probe", waits=node.attempts.running is None))
        self._pool.take(slot.ticket)
        self._launch(slot, Job(node, last, recover=True))

    def _launch(self, slot: _Slot, job: Job) -> None:
        slot.job = job
        self._active += 1
        self.launch.append(job)
        self.run.dirty.pop(job.node, None)

    # Finishing an attempt

    def finish(self, job: Job, outcome: Outcome, now: float) -> None:
        run, node, phase = self.run, job.node, job.intent.phase
        slot, self._phases.now = self._slots[node.id], now
        slot.job = run.dirty[node] = None
        self._active -= 1
        if node.attempts.running is None:
            self._outlasted(job, outcome)
            return
        if node.kind.chore and outcome.result == "stopped" and crashing(run, node):
            outcome = Outcome(
                "failed", reason=f"the process has died {crashes(run, node)} times while it ran"
            )
        if phase == "recheck" and outcome.result not in ("ok", "stopped", *POSTPONED):
            job.assumptions = job.assumptions or self._assumptions.take(node.stream)[0] * node.kind.chore
            lost = [{"failure": unchecked(outcome)}] * len(job.evidence)
            outcome = Outcome(output=[*[unchecked(outcome)] * len(job.assumptions), *lost])
        outcome = requests.vetted(node, outcome)
        self._outcomes.settle(node, outcome)
        if phase == "replan":
            self.revisions.replanned(node.stream, outcome)
        elif phase == "recheck" and outcome.result == "ok" and job.intent.version == run.version:
            slot.findings = self._rechecked(job, outcome.output, now)
        elif phase == "act" and outcome.result == "ok" and node.kind.plans:
            self.revisions.planned(node, outcome.output)
        elif phase == "stack":
            self._phases.stacked(node)
        elif phase in JUDGING:
            self._phases.judged(node)
        goes_on = node.state == "pending" and (node.next in JUDGING or slot.findings is not None)
        if not (goes_on or node.attempts.alive):
            self._release(node)

    def _outlasted(self, job: Job, outcome: Outcome) -> None:
        """Handle the end of a wait for an attempt that was still at work after its recorded end."""
        if outcome.alive:
            self._lingering.add(job.node)
            return
        self._emit(ev.AttemptGone(step=job.node.id, commit=outcome.commit))
        if outcome.result == "ok" and job.intent.effect == "once":
            steering.succeeded_late(self.run, self._emit, job.node, outcome.output)

    def _rechecked(self, job: Job, verdicts: list[object], now: float) -> evidence.Rechecked | None:
        """Record a recheck.

        `verdicts` has the evidence against each assumption (or None), and then the new result of each step
        that was run again.
        """
        node, count = job.node, len(job.assumptions)
        self._lift(job.assumptions if node.kind.chore else ())
        for named, against in zip(job.assumptions, verdicts, strict=False):
            self._assumptions.tried(named, None if against is None else str(against), now)
        if node.kind.chore or any(verdicts[:count]):
            return None
        return self._phases.weigh(node, dict(zip(job.evidence, verdicts[count:], strict=True)))
