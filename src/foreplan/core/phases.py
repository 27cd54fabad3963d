"""Which phase a step takes up next, and the intent with which that phase starts.

Whatever needs no attempt is decided on the way: a skip, a failed `expect`, an answer, a plan's result.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from foreplan.core import cleanup, evidence, merging, readers
from foreplan.core import events as ev
from foreplan.core.assumptions import Assumptions
from foreplan.core.calls import LOST, Calls, ResolvedCall
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import lineage
from foreplan.core.jobs import Job
from foreplan.core.laneless import Laneless
from foreplan.core.lifecycle import AWAITS_ANSWER, JUDGING, OPEN, Phase
from foreplan.core.merge_queue import candidate_of
from foreplan.core.node import Node, ReceiptRecord, Stream
from foreplan.core.outcomes import Outcomes
from foreplan.core.readiness import Readiness
from foreplan.core.record import Record
from foreplan.core.repeating import SAME_CALL, Twins
from foreplan.core.state import Run
from foreplan.core.timers import Timers
from foreplan.core.undo import Rollback
from foreplan.plan import kinds, shell
from foreplan.plan.model import Json, Step
from foreplan.plan.secrets import SecretUnavailable


class Next(Record):
    phase: Phase
    resolved: ResolvedCall | None = None  # for "prepare" and "act"
    gate: ev.GateOpened | None = None  # to open instead of acting, unless the policy refuses the call
    # The step waits its turn in the merge queue, with its `writes` and resources but no lane.
    waits: bool = False
    parked: bool = False  # the step is queued for something other than a lane

    @property
    def acts(self) -> bool:
        return self.phase == "act" and self.gate is None


class Phases:
    def __init__(
        self,
        run: Run,
        facts: Facts,
        emit: Emit,
        outcomes: Outcomes,
        assumptions: Assumptions,
        tidy_only: bool,
    ) -> None:
        self._run, self._facts, self._emit = run, facts, emit
        self._outcomes, self._assumptions, self._tidy_only = outcomes, assumptions, tidy_only
        self._rollbacks: dict[Stream, Rollback] = {}
        self.readiness = Readiness(run, facts, emit, outcomes)
        self.calls = Calls(run, facts, emit, outcomes, self.readiness)
        self.timers = Timers(run)
        self._laneless = Laneless(run, facts, emit, outcomes, self.readiness, self.timers)
        self.queue = merging.Rules(run, emit, self.timers)
        self._twins, self._shared = Twins(), evidence.SharedReads()
        self._teardowns = cleanup.Teardowns(run)
        self.now = 0.0
        self.halted = False

    @property
    def paused(self) -> bool:
        return self.halted or (self._tidy_only and not self._run.stopped_by_hand)

    @property
    def out_of_budget(self) -> bool:
        return any(node.hold == "budget" and node.attempts.pause for node in self._run.attention)

    def next(self, node: Node) -> Next | None:
        """The step's next phase. None if the step has ended, or must wait for a reason now recorded."""
        try:
            coming = self._next(node)
        except SecretUnavailable as error:
            self.readiness.hold(node, "secret", str(error))
            return None
        if coming is None or self.halted or (self.paused and coming.phase not in ("probe", "replan")):
            return None
        return coming

    def _next(self, node: Node) -> Next | None:
        if node.state == "in_doubt":
            return Next("probe") if self.can_probe(node) else None
        if node.kind.chore:
            return self._chore(node)
        if node.retired:
            return None
        if node.state not in OPEN:
            return self._ended(node)
        if node.next not in JUDGING and self.paused:
            return None
        if node.child is not None and node.child.rollback is not None and self._run.goes_on(node.stream):
            self._await_rollback(node, node.child)
            return None
        if not self.readiness.unblocked(node) or (node.attempts.pause and self._pausing(node)):
            return None
        if node.kind is kinds.EACH:
            self._laneless.repeat(node)
            return None
        if node.next == "join":
            self.readiness.join(node)
        elif node.next == "act" and (coming := self._call(node)):
            return coming
        if node.state != "pending" or node.next in ("join", "act"):
            return None
        if node.next == "verify":
            return self._check(node)
        return Next(node.next) if node.next != "review" or self._affordable(node, True) else None

    def _ended(self, node: Node) -> Next | None:
        run = self._run
        if (
            not node.result.known
            and node.state == "done"
            and not run.winding_down
            and readers.in_result(node)
        ):
            self.readiness.want(node)
        if node.step.always and cleanup.is_outdated(node):  # also when paused, or the run could end as done
            reason = "a step before it has acted since it ended"
            ran = node.action is not None and node.action.happened is not False
            self._emit(ev.StepReopened(step=node.id, reason=reason, afresh=ran))
            return self._next(node)
        return None

    def can_probe(self, node: Node) -> bool:
        doubt = node.doubt
        if doubt is None or doubt.probed or doubt.about == "crashes":
            return False
        return self._facts.catalogue.can_probe(node.step)

    def _call(self, node: Node) -> Next | None:
        calls = self.calls
        if node.dialogue is not None and node.dialogue.question is not None:
            self.readiness.hold(node, "answer", AWAITS_ANSWER)
            return None
        if node in self._run.queue.claims and (other := merging.must_wait_to_rework(self._run.queue, node)):
            self.readiness.hold(node, "writes", f'it has conflicted, and waits for "{other.id}" to land')
            return None
        if calls.overdue(node, self.now) or (resolved := calls.resolve(node)) is None:
            return None
        if resolved.unprepared:
            return Next("prepare", resolved)
        if self._run.unknown and not self.readiness.knows(node, calls.judged_by(node)):
            return None
        passed = calls.gate(node, resolved)
        if passed is True and node.kind.source != "attempt":
            self._laneless.take(node, self.now)
            return None
        if passed is True:
            return Next("act", resolved) if self._affordable(node, node.kind.model) else None
        if passed is not False:
            return Next("act", resolved, gate=passed)
        if (gate := node.open_gate) and gate.due is not None:
            self.timers.deadline(node.id, gate.due)
        return None

    def _check(self, node: Node) -> Next | None:
        """Judge what needs no I/O, such as `expect`. Gives the next phase if there is more to do."""
        step, readiness, flaw = node.step, self.readiness, None
        if readers.judged(node):
            if not readiness.knows(node, [node]):
                return None
            flaw = readiness.flaw(node)
        if flaw is not None:
            self._outcomes.refuse(node, flaw)
        elif (step.ask is not None or step.role is not None) and readiness.unheeded(node):
            return None
        elif step.writes and merging.lands(self._run, node):
            if (coming := self._land(node)) is not None:
                return coming
        elif step.check or step.accept or step.produces or self._needs_tree(node):
            return Next("verify") if self._affordable(node, False) else None
        else:
            self._emit(ev.StepEnded(step=node.id))
        self.judged(node)
        return self._next(node) if node.next == "act" or not node.result.known else None

    def _land(self, node: Node) -> Next | None:
        """Take the step's work on through the merge queue."""
        match self.queue.next(node, self.now):
            case merging.Wait(hold, reason, keeps):
                self.readiness.hold(node, hold, reason)
                return Next("verify", waits=True) if keeps else None
            case merging.Blame(evidence):
                self._outcomes.refuse(node, evidence)
            case merging.Conflict(evidence):
                self._outcomes.send_back(node, evidence)
            case merging.Done():
                self._emit(ev.StepEnded(step=node.id))
            case phase:
                return Next(phase) if self._affordable(node, phase == "review") else None
        return None

    def stacked(self, node: Node) -> None:
        work, queue = node.work, self._run.queue
        if node.state != "pending" or work is None or work.candidate is None or work.candidate.outdated:
            return
        if not merging.claimed(queue, node, work.candidate.paths) and self.queue.admits(node):
            self._emit(ev.Queued(step=node.id))

    def _needs_tree(self, node: Node) -> bool:
        return bool(node.writes) or (node.kind is kinds.ACCEPTANCE and self._run.writers)

    def judged(self, node: Node) -> None:
        if node.kind is kinds.ACCEPTANCE:
            self._run.dirty_streams[node.stream] = None  # a revision may have waited for this
        elif node.state == "done" and self._assumptions.any:
            self._assumptions.step_finished()

    def _chore(self, node: Node) -> Next | None:
        run, stream = self._run, node.stream
        if node is stream.replan:
            wanted = bool(stream.requests) and stream.proposal is None and run.goes_on(stream)
            if wanted and self._facts.cannot_replan(run):  # other work has used up the budget meanwhile
                run.dirty_streams[stream], wanted = None, False
        else:
            times = [] if self.paused else map(self._assumptions.next_try, self._assumptions.take(stream)[0])
            wanted = (soonest := min(times, default=None)) is not None
            if soonest is not None and soonest > self.now:
                self.timers.pause(node.id, soonest)
                self.readiness.hold(node, "backoff", "will try again")
                return None
        if not wanted:
            if node.hold is not None:
                self._emit(ev.StepHeld(step=node.id, hold=None))
            return None
        return None if self._pausing(node) else Next("replan" if node is stream.replan else "recheck")

    def _affordable(self, node: Node, needs_model: bool) -> bool:
        facts, run = self._facts, self._run
        if not needs_model and (run.worked < facts.time_limit or node.receipt is not None):
            return True
        cleans_up = node.step.always and not run.goes_on(node.stream)
        reason = None if cleans_up else facts.out_of_time(run)
        if reason := reason or (facts.out_of_money(run) if needs_model else None):
            self.readiness.hold(node, "budget", reason)
        return reason is None

    def _pausing(self, node: Node) -> bool:
        """Whether the step still waits out a backoff or a rate limit, or for more money."""
        pause = node.attempts.pause
        if pause is None:
            return False
        if pause.result == "budget":
            self.readiness.hold(node, "budget", pause.reason)
            return True
        if (wake := pause.at + pause.wait) <= self.now:
            return False
        self.timers.pause(node.id, wake)
        limited = pause.result == "limit"
        lead = "waits for a rate or usage limit to lift" if limited else "will try again"
        self.readiness.hold(node, "limit" if limited else "backoff", f"{lead}: {pause.reason}")
        return True

    # Rollbacks

    def notice(self, stream: Stream) -> None:
        if stream.rollback is not None and stream not in self._rollbacks:
            self._rollbacks[stream] = Rollback(self._run, stream, stream.rollback)

    @property
    def rolling_back(self) -> bool:
        return bool(self._run.undo or self._rollbacks)

    def undoable(self, busy: Iterable[Node]) -> Iterator[Node]:
        """The steps to undo now: one for each rollback in which none of the `busy` steps is at work."""
        run = self._run
        if self.paused:
            return
        if run.undo is not None:
            known = self._rollbacks.get(run.root)
            if known is None or known.request is not run.undo:  # undoing the run covers its child plans too
                self._rollbacks = {run.root: Rollback(run, run.root, run.undo)}
        streams = {member.stream for node in busy for member in lineage(node)}
        for stream, rollback in list(self._rollbacks.items()):
            around = [member.stream for member in lineage(stream.parent)] if stream.parent else []
            if any(outer in self._rollbacks for outer in around):
                del self._rollbacks[stream]
            elif stream in streams:
                continue
            elif (receipt := rollback.next()) is not None:
                if self._may_undo(receipt):
                    yield receipt.node
            elif stream.parent is not None and stream.parent.hold == "undo" and rollback.over:
                run.dirty[stream.parent] = None

    def _may_undo(self, receipt: ReceiptRecord) -> bool:
        """An undo must know that the step acted, and the output if it reads that. If not, ask for them."""
        node = receipt.node
        if receipt.happened is None:
            self.readiness.ask_if_it_acted(node, "The rollback")
        elif not receipt.known and self._undo_reads_output(receipt.step):
            self.readiness.want(node)
            self.readiness.hold(node, "output", "")
            self._run.dirty[node] = None
        else:
            return not self._pausing(node)
        return False

    def _undo_reads_output(self, step: Step) -> bool:
        if step.tool is None:
            return shell.mentions(step.undo or "", "FOREPLAN_OUTPUT")
        spec = self._facts.catalogue.tools.get(step.tool)
        return spec is not None and spec.undo_reads_output

    def _await_rollback(self, node: Node, child: Stream) -> None:
        """A planner step fails only once its plan is rolled back, so that nothing after it starts before."""
        assert child.rollback is not None
        rollback = self._rollbacks.get(child)
        if node.hold == "undo" and rollback is not None and rollback.over:
            self._outcomes.fail(node, "failed", f"its plan was rolled back because {child.rollback.why}")
        else:
            self.readiness.hold(node, "undo", "its plan is being rolled back")

    # Intents

    def act(
        self, node: Node, coming: Next, findings: evidence.Rechecked | None, refusal: str | None
    ) -> Job | None:
        """The job for a step that has its lane and locks: its recheck, or its call.

        None if a gate opens instead, or the step is held or refused. `findings` are from a recheck that the
        step has just had.
        """
        run, step, catalogue = self._run, node.step, self._facts.catalogue
        assert coming.resolved is not None
        call, effect = coming.resolved.call, catalogue.effect(step)
        if coming.gate is None:
            if not self._affordable(node, node.kind.model):  # it may have run out while the step queued
                return None
            if effect == "once" and findings is None and (recheck := self._recheck(node)):
                return recheck
            read_by_another_copy = node.item is not None and findings is None and self.stale(node)
            if read_by_another_copy and (findings := self.weigh(node, {})) is None:
                return None
            if effect == "once" and node.item is not None and (twin := self._twins.of(node, call)):
                findings = findings or evidence.Rechecked({}, {})
                findings.concerns["another item"] = f'Step "{twin.id}" {SAME_CALL}'
            if run.cleanups and effect != "read" and (taken_down := self._teardowns.concerns(node)):
                findings = findings or evidence.Rechecked({}, {})
                findings.concerns.update(taken_down)
        gate = coming.gate or (findings and evidence.question(self._run, node, coming.resolved, findings))
        fresh = findings.outputs if findings else {}
        if gate:  # a person is asked first about what could not be read again
            fresh = {before: output for before, output in fresh.items() if output is not LOST}
        try:
            refusal = self.calls.refusal(node, call, fresh) or refusal
        except SecretUnavailable as error:
            refusal = str(error)
        if refusal is not None:
            self._outcomes.fail(node, "refused", refusal)
        elif gate:
            self._emit(self.calls.restricted(node, call, gate))
        else:
            tool = step.tool
            intent = ev.AttemptStarted(
                step=node.id,
                number=node.attempts.count + 1,
                version=run.version,
                effect=effect,
                key=call.key,
                tool=tool,
                args=call.args or None,
                form=call.form,
                undoable=catalogue.can_undo(step),
                counted=tool is not None and (effect != "read" or catalogue.watches(tool)),
                staged=self._staged(node),
            )
            return Job(node, intent)
        return None

    def _recheck(self, node: Node) -> Job | None:
        assumptions = self._assumptions.before_once(node) if self._assumptions.any else []
        stale = self.stale(node)
        if stale and node.item is not None:
            stale = [before for before in stale if not self._shared.has(before, self.now)]
        if not (assumptions or stale):
            return None
        intent = ev.AttemptStarted(step=node.id, phase="recheck", number=0, version=self._run.version)
        return Job(node, intent, assumptions=assumptions, evidence=stale)

    def stale(self, node: Node) -> list[Node]:
        """For a `once` step, the earlier reads that must be repeated before it acts."""
        once = self._run.has_read and node.edges.needs and self._facts.catalogue.effect(node.step) == "once"
        return evidence.stale(self._run, node, self.now) if once else []

    def weigh(self, node: Node, fresh: Mapping[Node, Json]) -> evidence.Rechecked | None:
        """Judge the results of the repeated reads. None if a missing secret has failed the step."""
        known = self._shared.results(self.stale(node)) if node.item else {}
        try:
            found = evidence.judge(
                node, {**known, **fresh}, self._facts, self.readiness, self._shared, self.now
            )
        except SecretUnavailable as error:
            self._outcomes.fail(node, "refused", str(error))
            return None
        self._shared.keep(fresh if node.item else (), found, self.now)
        return found

    def _staged(self, node: Node) -> bool:
        """Whether an attempt first has a working folder set up for it on this machine."""
        if self._run.branch is None or not node.kind.travels or self._facts.config.temporal is not None:
            return False
        return bool(node.writes) or not node.kind.in_process

    def other(self, node: Node, coming: Next) -> Job:
        """The intent of any phase but "act"."""
        phase, number = coming.phase, node.attempts.count
        job = Job(
            node, ev.AttemptStarted(step=node.id, phase=phase, number=number, version=self._run.version)
        )
        if phase == "prepare" and coming.resolved is not None:
            job.intent.tool, job.intent.key, job.intent.args, _ = coming.resolved.call
        elif phase == "stack":
            job.intent.parent = self.queue.parent(node)
        elif phase == "land" and node.work is not None and node.work.landing is None:
            self._emit(ev.Landing(step=node.id, commit=candidate_of(node).commit or ""))
        elif phase == "undo" and node.receipt is not None:
            job.intent.effect = node.receipt.intent.effect
            job.intent.staged = node.work is not None and self._staged(node)
        elif phase == "recheck":
            due = self._assumptions.take(node.stream)[0]
            job.assumptions = [named for named in due if self._assumptions.next_try(named) <= self.now]
        elif phase == "replan":
            job.requests = list(node.stream.requests)
        return job
