"""Carrying out one job: building its attempt, keeping its deadline, and vetting what comes back."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import revisions
from foreplan.core.assumptions import in_words, unchecked
from foreplan.core.graph import Node, Stream, lineage
from foreplan.core.protocols import POSTPONED, Attempt, Code, Outcome, Place, PlanRequest, Trace, Usage
from foreplan.core.readiness import unmet
from foreplan.core.scheduler import Job
from foreplan.core.state import Run
from foreplan.core.terms import Emit, Terms
from foreplan.engine.outputs import admit, secrets_in
from foreplan.engine.services import Services
from foreplan.errors import Diagnostic, ForeplanError, OverBudget, PlanError, errors_in
from foreplan.journal import codec, token
from foreplan.plan import references
from foreplan.plan.durations import seconds, spell
from foreplan.plan.graph import links
from foreplan.plan.model import DEFAULT_RETRIES, DEFAULT_TIMEOUT, Assumption, Json, Plan, Step, canonical

LONGEST_EVIDENCE = 4000


@dataclass
class Attempts:
    """Carries out the jobs of one run."""

    run: Run
    terms: Terms
    services: Services
    record: Emit  # commits an event at once
    save: Callable[[Plan], str]
    wanted: Callable[[Job], bool]
    _branch_open: bool = False

    def redact(self, text: str) -> str:
        return self.services.redact(text) if self.services.redact else text

    async def perform(self, job: Job) -> Outcome:
        """Never raises: whatever goes wrong is an outcome."""
        services = self.services
        try:
            self._open_branch()
        except ForeplanError as error:
            if not job.recover:
                return admit(Outcome.of(error), services.redact)
        attempt = self._attempt(job)
        # Each check has a deadline of its own, and a worker starts the clock when it begins the attempt.
        remote = services.remote is not None and attempt.step.role != "planner"
        untimed = job.recover or remote or attempt.phase in ("verify", "recheck")
        deadline = asyncio.timeout(None if untimed else attempt.timeout)
        try:
            async with deadline:
                outcome = await self._dispatch(job, attempt)
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if deadline.expired():
                outcome = Outcome("unknown", reason=f"it ran past its timeout of {spell(attempt.timeout)}")
            elif task is not None and task.cancelling():
                outcome = Outcome("stopped", reason="it was interrupted")
            else:
                # A failure to recover says nothing of what the attempt did, or whether it has ended.
                outcome = Outcome.of(error)
                lost = Outcome("stopped", reason=outcome.reason, alive=True)
                return admit(lost if job.recover else outcome, services.redact)
            outcome = await self._cut_off(attempt, outcome)
        return admit(outcome, services.redact)

    def _open_branch(self) -> None:
        """A revision may bring a run its first `writes`, and a person may have deleted its branch."""
        run, services = self.run, self.services
        if run.writers and not self._branch_open and services.settings.in_git:
            for event in () if run.branch else branching(services, run.id):
                self.record(event)
            assert run.branch is not None
            services.workspace.open_branch(run.branch.branch, run.branch.base)
            self._branch_open = True

    async def _cut_off(self, attempt: Attempt, outcome: Outcome) -> Outcome:
        """Add what a cancelled attempt could not say: whether it lives on, and where its work is."""
        recoverer = self.services.recoverer
        try:
            if recoverer.alive(attempt):
                return replace(outcome, alive=True)
            if attempt.code is not None and attempt.step.writes and attempt.phase == "act":
                return replace(outcome, commit=(await recoverer.recover(replace(attempt, timeout=0))).commit)
        except (Exception, asyncio.CancelledError):
            return replace(outcome, alive=True)
        return outcome

    def _dispatch(self, job: Job, attempt: Attempt) -> Awaitable[Outcome]:
        services = self.services
        if job.recover:
            return services.recoverer.recover(attempt)
        if attempt.phase == "verify":
            return services.verify(attempt)
        if attempt.phase == "recheck":
            return self._recheck(job, attempt)
        if attempt.step.role == "planner":
            return self._plan(job, attempt)
        return services.executor.execute(attempt)

    def _attempt(self, job: Job) -> Attempt:
        run, node, started = self.run, job.node, job.intent
        step, stream, intent = node.step, node.stream, node.intent or started
        timeout = DEFAULT_TIMEOUT if step.timeout is None else seconds(step.timeout)
        if job.recover:
            timeout = min(max(started.at + timeout - run.clock, 0.0), timeout)
        marker, number = token(run, node), max(node.attempts, 1)
        attempt = Attempt(
            run=run.id,
            id=node.id,
            step=step,
            plan=stream.plan,
            phase=started.phase,
            number=number,
            version=started.version,
            token=marker,
            key=intent.key,
            effect=intent.effect,
            args=_copy(intent.args) if intent.args else {},
            timeout=timeout,
            place=self.services.place(
                self.services.settings.root,
                marker,
                FOREPLAN_RUN=run.id,
                FOREPLAN_STEP=node.id,
                FOREPLAN_ATTEMPT=str(number),
                FOREPLAN_ROLE=step.agent_role or "",
                FOREPLAN_KEY=intent.key,
            ),
            trace=_Trace(self, job),
        )
        if node.by_hand and node.work is None:  # it has nothing to land, so its checks see the tip
            attempt.step = step.model_copy(update={"writes": ()})
        if started.phase != "act":
            undone = node.receipt if started.phase == "undo" else None
            attempt.output = _copy(undone.output if undone else node.output)
        if step.action == "role" or step.accept:
            attempt.needs = {n.id: n.output for n in (*node.needs, *node.after) if n.state == "done"}
            attempt.feedback = node.feedback
            for member in reversed(list(lineage(node))):
                attempt.answers |= member.stream.answers
        if run.branch is not None and (node.on_branch or started.phase == "recheck"):
            attempt.code = Code(
                branch=run.branch.branch, base=run.branch.base, work=node.work, landing=node.landing
            )
        return attempt

    async def _recheck(self, job: Job, attempt: Attempt) -> Outcome:
        """The output has the evidence against each assumption, or None where it holds."""
        assumptions = [(stream, stream.assumptions.get(id)) for stream, id in job.assumptions]
        verdicts: list[str | None] = []
        for index, (stream, assumption) in enumerate(assumptions):
            if assumption is None:
                verdicts.append(None)
                continue
            for tries in range(DEFAULT_RETRIES + 1):
                trial = replace(attempt, token=f"{attempt.token}:{index}:{tries}", plan=stream.plan)
                try:
                    async with asyncio.timeout(None if self.services.remote else DEFAULT_TIMEOUT):
                        outcome = await self._try(stream, assumption, trial)
                except Exception as error:
                    outcome = Outcome.of(error)
                if outcome.result not in ("retry", "unknown") or tries == DEFAULT_RETRIES:
                    break
                await asyncio.sleep(0.5 * 2**tries)
            if outcome.result in POSTPONED or outcome.result == "stopped":
                return outcome
            evidence = outcome.reason if outcome.result == "rejected" else unchecked(outcome)
            verdicts.append(None if outcome.result == "ok" else evidence)
        return Outcome(output=verdicts)

    async def _try(self, stream: Stream, assumption: Assumption, attempt: Attempt) -> Outcome:
        step = Step(id="assumption", title=assumption.text, check=assumption.check)
        attempt = replace(attempt, step=step, effect="read", args={}, output=None, timeout=DEFAULT_TIMEOUT)
        if in_words(assumption):
            criterion = f"This assumption still holds: {assumption.text}"
            attempt.step = step.model_copy(update={"accept": (criterion,)})
            attempt.needs = {node.id: node.output for node in stream.nodes.values() if node.state == "done"}
        if assumption.tool is not None:
            args = assumption.args or {}
            found = links(Step.model_construct(id="", args=args, expect=assumption.expect))
            names = stream.names(map(stream.nodes.__getitem__, found.needs), self.run.start.inputs, None)
            call = replace(attempt, phase="act", step=Step(id=step.id, tool=assumption.tool))
            call.args = references.resolve(args, names)
            outcome = admit(await self.services.executor.execute(call), self.services.redact)
            if outcome.result != "ok":
                return outcome
            for condition in assumption.expect:
                if evidence := unmet(condition, names, outcome.output):
                    return Outcome("rejected", reason=evidence)
        if attempt.step.check or attempt.step.accept:
            return await self.services.verify(replace(attempt, phase="verify"))
        return Outcome()

    async def _plan(self, job: Job, attempt: Attempt) -> Outcome:
        """Write a child plan or a revision. The output is its digest."""
        run, services = self.run, self.services
        request = self._revision(job) if attempt.phase == "replan" else self._child(job.node, attempt)
        trusted = services.trusted("planner", attempt.step.owner)
        try:
            async with services.workspace.view(
                attempt.place, attempt.code, attempt.trace, trusted=trusted
            ) as place:
                request = replace(request, place=place, trace=attempt.trace, inputs=run.start.inputs)
                plan = await services.planner.plan(request)
            if errors := errors_in(request.check(plan)):
                raise PlanError(errors)
        except PlanError as error:
            return Outcome("failed", reason=str(error))
        return Outcome(output=self.save(plan))

    def _revision(self, job: Job) -> PlanRequest:
        stream, parent = job.node.stream, job.node.stream.parent
        affected = revisions.affected(stream, list(job.requests))
        return PlanRequest(
            goal=stream.plan.goal or stream.plan.title,
            catalogue=self.terms.catalogue,
            base=stream.plan,
            feedback="\n\n".join(map(revisions.describe, job.requests)),
            affected=affected,
            outputs={id: node.output for id, node in stream.nodes.items() if node.state == "done"},
            answers=stream.answers,
            parent=parent.stream.plan if parent else None,
            step=parent.step if parent else None,
            check=self._checker(stream, affected),
        )

    def _child(self, node: Node, attempt: Attempt) -> PlanRequest:
        step = node.step.model_copy(update={"args": attempt.args or None})
        return PlanRequest(
            goal="\n\n".join(filter(None, (step.title, step.instructions))) or step.id,
            catalogue=revisions.seen_from(node, self.terms.catalogue),
            feedback=node.feedback,
            outputs=attempt.needs,
            answers=attempt.answers,
            parent=node.stream.plan,
            step=step,
            check=self._checker(Stream(node), None),
        )

    def _checker(self, stream: Stream, only: list[str] | None) -> Callable[[Plan], list[Diagnostic]]:
        def check(plan: Plan) -> list[Diagnostic]:
            found = revisions.problems(self.run, stream, plan, self.terms.catalogue, only)
            return found + secrets_in(canonical(plan.to_dict()), self.services.redact)

        return check


def _copy(value: Json) -> Json:
    """With no limits: it may join several outputs, each within its own."""
    return codec.loads(codec.dumps(value))


def traced(run: str, step: str, token: str) -> Attempt:
    """Just enough of an attempt to ask whether it is alive."""
    what = Step.model_construct(id=step)
    plan, place = Plan.model_construct(title="", steps=(what,)), Place(folder=Path(), marker=token)
    return Attempt(run=run, id=step, step=what, plan=plan, token=token, place=place)


def branching(services: Services, run: str) -> list[ev.Event]:
    """The events that give a run its branch. Raises, with the cause, if it cannot have one."""
    start = services.workspace.prepare(services.journal.unique_name(run))
    notes = [ev.Noted(step="", text=note) for note in start.notes]
    return [ev.BranchOpened(branch=start.branch, base=start.base), *notes]


class _Trace(Trace):
    def __init__(self, attempts: Attempts, job: Job) -> None:
        self._attempts, self._job, self._step = attempts, job, job.node.id

    def wanted(self) -> bool:
        return self._attempts.wanted(self._job)

    def redact(self, text: str) -> str:
        return self._attempts.redact(text)

    def log(self, text: str) -> None:
        attempts = self._attempts
        attempts.services.journal.write_log(attempts.run.id, self._step, self.redact(text))

    def spend(self, usage: Usage) -> None:
        self._attempts.record(ev.ModelCalled(step=self._step, usage=asdict(usage)))

    def afford(self) -> float | None:
        run, terms = self._attempts.run, self._attempts.terms
        if reason := terms.out_of_money(run):
            raise OverBudget(reason)
        return terms.config.budget.usd - run.spending.usd

    def hold(self, reason: str) -> None:
        hold: ev.Hold | None = "landing" if reason else None
        self._attempts.record(ev.StepHeld(step=self._step, hold=hold, reason=self.redact(reason)))

    def note(self, text: str) -> None:
        self._attempts.record(ev.Noted(step=self._step, text=self.redact(text)))

    def checked(self, check: str, ok: bool, evidence: str) -> None:
        evidence = self.redact(evidence)[-LONGEST_EVIDENCE:]
        self._attempts.record(ev.Checked(step=self._step, check=check, ok=ok, evidence=evidence))

    async def landing(self, commit: str) -> None:
        self._attempts.record(ev.Landing(step=self._step, commit=commit))
