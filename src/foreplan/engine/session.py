"""One run, for as long as an engine holds it: its tasks, and the prompts that are out with a person."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreplan.core import events as ev
from foreplan.core import steering, views
from foreplan.core.protocols import Approver, Decision, Outcome, Prompt
from foreplan.core.scheduler import Job, Scheduler
from foreplan.core.state import Run
from foreplan.core.terms import Terms
from foreplan.engine.attempts import Attempts
from foreplan.engine.outputs import vetted
from foreplan.engine.services import Observer
from foreplan.errors import ForeplanError

if TYPE_CHECKING:
    from foreplan.engine.engine import Engine

# After these, what awaits a person may be different.
_PROMPTING = (ev.EngineStarted, ev.StreamEvent, ev.GateOpened, ev.Answered, ev.StepInDoubt, ev.Resolved)

_within: contextvars.ContextVar[tuple[Session, Job] | None] = contextvars.ContextVar("within", default=None)


class Session:
    scheduler: Scheduler

    def __init__(
        self, engine: Engine, run: Run, terms: Terms, observers: Sequence[Observer], tidy_only: bool
    ) -> None:
        self.engine, self.run, self.terms, self.observers = engine, run, terms, observers
        self.finished: asyncio.Future[None] = engine.loop.create_future()
        self.todo: list[Callable[[], None]] = [partial(self._begin, tidy_only)]  # for the next transaction
        self.fresh: list[ev.Event] = []  # since the last commit
        self.tasks: dict[Job, asyncio.Task[None]] = {}
        self._attempts = Attempts(
            run,
            terms,
            engine.services,
            self._record,
            engine.journal.save_plan,
            lambda job: self.scheduler.wants(job),
        )
        self._approver = None if tidy_only else engine.services.approver
        self._asked: dict[tuple[str, str, str | None], asyncio.Task[None]] = {}
        self._stopping: set[Job] = set()
        self._interrupts = 0
        # A turn runs in the context of whatever woke the engine, which may be another caller's run.
        self._context = contextvars.copy_context()
        if (caller := _within.get()) and caller[0].engine is engine:  # a tool has started this run
            caller[0].later(partial(caller[0].scheduler.lend_lane, caller[1]))

    @property
    def begun(self) -> bool:
        return hasattr(self, "scheduler")

    def emit(self, event: ev.Event) -> None:
        self.engine.journal.append(self.run, event)
        self.fresh.append(event)

    def _begin(self, tidy_only: bool) -> None:
        pool = self.engine.pool
        self.emit(ev.EngineStarted(lanes=pool.lanes))
        self.scheduler = Scheduler(self.run, self.terms, pool, self.emit, tidy_only=tidy_only)

    def interrupt(self) -> None:
        """Start nothing more, and stop what can be repeated. A second call stops the rest too."""
        self._interrupts += 1
        self.later(lambda: self.scheduler.halt())

    def later(self, action: Callable[[], None]) -> None:
        self.todo.append(action)
        self.engine.wake(self)

    def _record(self, event: ev.Event) -> None:
        self.engine.commit_now(self, partial(self.emit, event))

    def conclude(self) -> None:
        """The last of a transaction: stop if nothing is left."""
        if self._approver is not None:
            self._ask(self._approver)
        if self.scheduler.idle and all(task.done() for task in self._asked.values()):
            self.scheduler.close()
            self.emit(views.conclusion(self.run, interrupted=self.scheduler.halted))

    def act(self) -> None:
        """What may be done only once the transaction is on disk."""
        run, loop = self.run, self.engine.loop
        for job in self.scheduler.launch:
            self.tasks[job] = loop.create_task(self._perform(job), context=self._context.copy())
            self.tasks[job].add_done_callback(partial(self._ended, job))
        self.scheduler.launch.clear()
        if self._interrupts or run.cancel:
            self.stop_tasks()

    def stop_tasks(self) -> None:
        for job, task in self.tasks.items():
            wanted = not self._interrupts and (job.recover or self.scheduler.wants(job))
            spared = job.must_finish or wanted
            if job not in self._stopping and (self._interrupts > 1 or not spared):
                self._stopping.add(job)
                self.engine.loop.call_soon(task.cancel)  # after it has begun, so that it reports its end

    def abandon(self) -> None:
        """The journal has failed, so nothing more can be recorded."""
        self._interrupts = max(self._interrupts, 1)
        self.stop_tasks()
        for task in self._asked.values():
            task.cancel()

    async def _perform(self, job: Job) -> None:
        _within.set((self, job))
        self._finish(job, await self._attempts.perform(job))

    def _ended(self, job: Job, task: asyncio.Task[None]) -> None:
        """A task that died, or was cancelled before it began, must not leave its run waiting for ever."""
        if job in self.tasks:
            error = None if task.cancelled() else task.exception()
            outcome = (
                Outcome("unknown", reason=self._attempts.redact(repr(error))) if error else Outcome("unsent")
            )
            self._finish(
                job, Outcome("stopped", reason=outcome.reason, alive=True) if job.recover else outcome
            )

    def _finish(self, job: Job, outcome: Outcome) -> None:
        del self.tasks[job]
        self.later(partial(self.scheduler.finish, job, outcome))

    def _ask(self, approver: Approver) -> None:
        halted = self.scheduler.halted
        if not (halted or self._asked or any(isinstance(event, _PROMPTING) for event in self.fresh)):
            return
        prompts = [] if halted else views.prompts(self.run)
        open = {(p.kind, p.id, p.digest): p for p in prompts if p.kind != "budget"}
        for key in self._asked.keys() - open.keys():
            task = self._asked.pop(key)
            if not task.done():
                task.cancel()
        for key, prompt in open.items():
            if key not in self._asked:
                self._asked[key] = self.engine.loop.create_task(
                    self._put(approver, prompt), context=self._context.copy()
                )

    async def _put(self, approver: Approver, prompt: Prompt) -> None:
        decision = None
        try:
            decision = vetted(await approver.decide(prompt))
        except Exception as error:
            note = ev.Noted(step=prompt.id, text=self._attempts.redact(f"The approver failed: {error!r}"))
            self.later(partial(self.emit, note))
        finally:
            if not self.finished.done():
                self.later(partial(self._decided, prompt, decision))

    def _decided(self, prompt: Prompt, decision: Decision | None) -> None:
        if decision is not None:
            redact = self._attempts.redact
            value = redact(decision.value) if isinstance(decision.value, str) else decision.value
            decision, length = Decision(value, decision.by, redact(decision.why)), self.run.length
            try:
                steering.decide(self.run, self.emit, self.terms, prompt, decision)
            except ForeplanError as error:
                if prompt in views.prompts(self.run):  # if not, someone else was quicker
                    self.emit(ev.Noted(step=prompt.id, text=f"The approver's reply was refused: {error}"))
                return
            if self.run.length > length:  # so that it is put again if it opens again
                self._asked.pop((prompt.kind, prompt.id, prompt.digest), None)
