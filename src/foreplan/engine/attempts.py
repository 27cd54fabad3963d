"""Carrying out one job: building its attempt, keeping its deadline, and vetting what comes back."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import merging
from foreplan.core.jobs import Job
from foreplan.core.lifecycle import JUDGING, Phase
from foreplan.core.node import Node
from foreplan.core.protocols import Attempt, Code, Neighbour, Outcome, Place, Trace
from foreplan.core.results import CUT_OFF
from foreplan.engine import briefing, planners, rechecks, takeover
from foreplan.engine.outputs import admit
from foreplan.engine.recorder import JobTrace, Recorder
from foreplan.engine.services import Services
from foreplan.errors import ForeplanError
from foreplan.journal import token
from foreplan.plan import values
from foreplan.plan.durations import spell
from foreplan.plan.model import Json, Step
from foreplan.plan.plan import Plan
from foreplan.processes.deadlines import Deadline, DeadlineTimers
from foreplan.settings.environments import NAME_VARIABLE


class JobRunner:
    """Carries out the jobs of one run."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._run, self._services = recorder, recorder.run, recorder.services
        self._secrets = recorder.facts.secrets
        self._branch_open, self._opening = False, asyncio.Lock()
        self._agent_work, self._plans_seen = False, 0
        self._timers = DeadlineTimers()

    async def perform(self, job: Job) -> Outcome:
        """Never raises: whatever goes wrong is an outcome."""
        node, phase = job.node, job.intent.phase
        # Each check has a deadline of its own, and a worker starts the clock when it begins the attempt.
        remote = self._services.remote is not None and node.kind.travels and phase != "prepare"
        untimed = job.recover or remote or phase in JUDGING or phase == "recheck"
        seconds = None if untimed else node.step.deadline
        deadline = Deadline(seconds, self._timers)
        try:
            if self._run.writers and not (self._branch_open or job.recover):
                await self._open_branch()
            trace = JobTrace(self._recorder, job, lambda: deadline.restart(seconds))
            attempt = self.attempt(node, job.intent, trace, recover=job.recover)
        except ForeplanError as error:
            return admit(Outcome.of(error), self._secrets)
        if not (job.recover or trace.permitted()):
            return Outcome("unsent")
        too_soon = takeover.under_way(self._recorder, node) if phase == "probe" else None
        try:
            with deadline:
                outcome = await self._dispatch(job, attempt)
            if too_soon and outcome.result == "absent":
                outcome = takeover.inconclusive(too_soon)
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if deadline.expired:
                outcome = Outcome("unknown", reason=f"it ran past its timeout of {spell(attempt.timeout)}")
            elif task is not None and task.cancelling():
                outcome = Outcome("stopped", reason="it was interrupted")
            else:
                # A failure to recover says nothing of what the attempt did, or whether it has ended.
                outcome = Outcome.of(error)
                lost = Outcome("stopped", reason=outcome.reason, alive=True)
                return admit(lost if job.recover else outcome, self._secrets)
            outcome = await self._cut_off(attempt, outcome)
        return admit(outcome, self._secrets)

    def _look_for_agent_work(self) -> None:
        """Note whether the branch may hold a confined agent's work, from any version of the run's plans."""
        run, plans, services = self._run, self._run.plans, self._services
        if not self._plans_seen and run.branch is not None:  # earlier runs on the same branch count too
            self._agent_work = services.agent_work_on(run.branch.branch, but=run.id)
        new = islice(plans.values(), self._plans_seen, None)
        self._agent_work = self._agent_work or services.agent_work(new)
        self._plans_seen = len(plans)

    async def _open_branch(self) -> None:
        """A revision may bring a run its first `writes`, and a person may have deleted its branch."""
        run, services = self._run, self._services
        async with self._opening:
            if run.branch is None and services.settings.in_git:
                for event in branching(services, run.id):
                    self._recorder.record(event)
                await self._recorder.committed()
            if run.branch is not None and not self._branch_open:
                services.workspace.open_branch(run.branch.branch, run.branch.base)
            self._branch_open = True

    async def _cut_off(self, attempt: Attempt, outcome: Outcome) -> Outcome:
        """Add to a cancelled attempt's outcome: whether it is alive, any late result, and its saved work."""
        services, step = self._services, attempt.step
        saves = attempt.code is not None and bool(step.writes) and attempt.phase in ("act", "land")
        try:
            if services.recoverer.alive(attempt):
                return replace(outcome, alive=True)
            if not (saves or (step.tool is not None and services.remote is None)):
                return outcome
            late = await services.recoverer.recover(replace(attempt, timeout=0))
        except (Exception, asyncio.CancelledError):
            return replace(outcome, alive=True)
        return replace(outcome, commit=late.commit) if late.result in CUT_OFF else late

    def _dispatch(self, job: Job, attempt: Attempt) -> Awaitable[Outcome]:
        services, phase = self._services, attempt.phase
        if job.recover:
            return self._recover(job.node, attempt)
        if phase in JUDGING:
            return services.judge(attempt)
        if phase == "prepare":
            return self._prepare(attempt)
        if phase == "recheck":
            again = [self.attempt(n, n.action.intent, attempt.trace) for n in job.evidence if n.action]
            return rechecks.recheck(self._recorder, job, attempt, again)
        if job.node.kind.plans:
            return planners.plan(self._recorder, job, attempt)
        return services.executor.execute(attempt)

    async def _recover(self, node: Node, attempt: Attempt) -> Outcome:
        if node.attempts.running is None and takeover.under_way(self._recorder, node):
            await asyncio.sleep(takeover.PAUSE)
        return await self._services.recoverer.recover(attempt)

    async def _prepare(self, attempt: Attempt) -> Outcome:
        prepared = await self._services.toolbox.prepare(attempt.step.tool or "", attempt.args)
        return Outcome(output=prepared._asdict())

    def attempt(self, node: Node, started: ev.AttemptStarted, trace: Trace, recover: bool = False) -> Attempt:
        run, step, phase = self._run, node.step, started.phase
        # An undo, or a probe for one, uses the receipt's intent, since a later attempt may have left no
        # receipt.
        undoing = phase == "undo" or (
            phase == "probe" and (node.undo_unsettled or (not node.acted and node.result.cause))
        )
        receipt = node.receipt if undoing else None
        own = phase in ("act", "prepare") or node.action is None
        intent = receipt.intent if receipt else node.action.intent if node.action and not own else started
        timeout = step.deadline
        if recover:
            timeout = min(max(started.at + timeout - run.clock, 0.0), timeout)
        marker, number = token(run, node), max(node.attempts.count, 1)
        attempt = Attempt(
            run=run.id,
            id=node.id,
            step=step,
            plan=node.stream.plan,
            phase=phase,
            number=number,
            version=started.version,
            token=marker,
            key=intent.key,
            effect=intent.effect,
            args=self._usable(intent.args, recover) if intent.args else {},
            form=self._usable(intent.form, recover) if intent.form else intent.form,
            timeout=timeout,
            place=self._services.place(
                self._services.settings.root,
                marker,
                FOREPLAN_RUN=run.id,
                FOREPLAN_STEP=node.id,
                FOREPLAN_ATTEMPT=str(number),
                FOREPLAN_ROLE=step.agent_role or "",
                FOREPLAN_KEY=intent.key,
                **self._variables(node, phase),
            ),
            trace=trace,
        )
        if len(run.plans) != self._plans_seen:
            self._look_for_agent_work()
        if self._agent_work:
            attempt.place = replace(attempt.place, agent_work=True)
        work = node.work
        # The step has nothing to land, so its checks run on the tip.
        if node.result.by_hand and not (work and work.saved):
            attempt.step = step.model_copy(update={"writes": ()})
        if phase not in ("act", "prepare"):
            source = receipt or node.result
            attempt.output, attempt.output_known = self._usable(source.output, recover), source.known
        # A step that made no attempt to act, such as the acceptance.
        if phase in JUDGING and step.args and not attempt.args:
            attempt.args = rechecks.own_arguments(self._recorder, node)
        if node.kind.model or step.accept or phase == "review" or (phase in JUDGING and node.stream.parent):
            briefing.brief(run, node, attempt)
        if run.branch is not None and (work is not None or node.action is None or phase == "recheck"):
            attempt.code = self._code(node, run.branch, started)
        return attempt

    def _variables(self, node: Node, phase: Phase) -> Mapping[str, str]:
        """The variables of the run's environment. An agent gets only the environment's name."""
        name = self._run.start.environment
        if name and (phase == "review" or (node.kind.model and phase not in JUDGING)):
            return {NAME_VARIABLE: name}
        return self._recorder.facts.variables

    def _code(self, node: Node, branch: ev.BranchOpened, started: ev.AttemptStarted) -> Code:
        code, work = Code(branch=branch.branch, base=branch.base), node.work
        if work is None:
            return code
        redone = node.result.redone and any(it.node is node for it in self._run.queue.landed)
        code = replace(code, work=work.saved, landing=work.landing, redone=redone)
        if started.phase not in JUDGING:
            return code
        run, candidate, stacks = self._run, work.candidate, started.phase == "stack"
        others = merging.newer(run, node) if stacks else merging.neighbours(run, node)
        return replace(
            code,
            parent=candidate.parent if candidate and not stacks else started.parent,
            candidate=candidate.commit if candidate else None,
            neighbours=[found for other in others if (found := self._neighbour(other))],
            resolves=dict(work.conflicted),
            waived=frozenset(run.queue.waived),
            doubted=candidate.failed_check if candidate else "",
        )

    def _neighbour(self, node: Node) -> Neighbour | None:
        candidate = node.work.candidate if node.work else None
        if candidate is None or candidate.commit is None or node.action is None:
            return None
        args = self._usable(node.action.intent.args or {}, recover=False)
        return Neighbour(
            id=node.id, commit=candidate.commit, paths=candidate.paths, checks=node.step.check, args=args
        )

    def _usable(self, value: Json, recover: bool) -> Json:
        """A copy of the value with its secrets restored. Recovery only waits, so it leaves them sealed."""
        return values.copy(value if recover else self._secrets.reveal(value))


def traced(run: str, step: str, token: str) -> Attempt:
    """Just enough of an attempt to ask whether it is alive."""
    what = Step.model_construct(id=step)
    plan, place = Plan.model_construct(title="", steps=(what,)), Place(folder=Path(), marker=token)
    return Attempt(run=run, id=step, step=what, plan=plan, token=token, place=place)


def branching(services: Services, run: str) -> list[ev.Event]:
    """The events that give a run its branch. Raises, with the cause, if it cannot have one."""
    start = services.workspace.prepare(services.journal.unique_name(run))
    notes = [ev.Noted(step="", text=note) for note in start.notes]
    clone = services.journal.clone()
    return [ev.BranchOpened(branch=start.branch, base=start.base, source=start.source, clone=clone), *notes]
