"""One run, for as long as an engine holds it: its tasks, and what they have queued for the next turn."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from foreplan.core import events as ev
from foreplan.core.conclusion import conclusion
from foreplan.core.dispatcher import Dispatcher
from foreplan.core.facts import Facts
from foreplan.core.jobs import Job
from foreplan.core.protocols import Outcome
from foreplan.core.record import Record
from foreplan.core.scheduler import Scheduler
from foreplan.core.state import Run
from foreplan.engine import briefing, takeover
from foreplan.engine.asking import Asking
from foreplan.engine.attempts import JobRunner
from foreplan.engine.outputs import given_output
from foreplan.engine.services import Observer, Services, Unsaved
from foreplan.errors import ForeplanError
from foreplan.journal import Store, token
from foreplan.plan.model import Json

_within: contextvars.ContextVar[tuple[Session, Job] | None] = contextvars.ContextVar("within", default=None)


class EngineContext(Record):
    """What the sessions of one engine have in common."""

    services: Services
    store: Store
    dispatcher: Dispatcher
    loop: asyncio.AbstractEventLoop
    wake: Callable[[Session], None]  # asks for a turn
    hurry: Callable[[Session], None]  # like `wake`, but may take the turn before it returns
    now: float = 0.0  # the present turn's time, which all its events share


class Session:
    scheduler: Scheduler

    def __init__(
        self, shared: EngineContext, run: Run, facts: Facts, observers: Sequence[Observer], tidy_only: bool
    ) -> None:
        self._shared, self.services, self._thread = shared, shared.services, threading.get_ident()
        self.run, self.facts, self.observers = run, facts, observers
        self.finished: asyncio.Future[None] = shared.loop.create_future()
        self.todo: list[Callable[[], None]] = [partial(self._begin, tidy_only)]  # for the next transaction
        self.fresh: list[ev.Event] = []  # the events since the last commit
        self.unrecorded: list[ev.ModelCalled] = []  # queued, but not yet in the run's spending
        self.tasks: dict[Job, asyncio.Task[None]] = {}
        # Outcomes not yet committed, with their attempts' serials.
        self._unsaved: list[tuple[Job, int, Outcome]] = []
        self._process = shared.store.process()
        self._runner = JobRunner(self)
        approver = None if tidy_only else self.services.approver
        self._asking = Asking(self, approver) if approver else None
        self._loads: dict[str, asyncio.Task[None]] = {}  # by a proposal's digest
        self._awaiting_commit: list[asyncio.Future[None]] = []
        self._stopping: set[Job] = set()
        self._deliveries: dict[Job, asyncio.Task[None]] = {}
        # Outcomes that an earlier session of this run, in this process, could not save.
        self._kept: dict[str, Unsaved] | None = None
        self._interrupts = 0
        # A turn runs in the context of whatever woke the engine, which may be another caller's run.
        self._context = contextvars.copy_context()
        if (caller := _within.get()) and caller[0]._shared is shared:  # a tool has started this run
            caller[0].later(partial(caller[0].scheduler.lend_lane, caller[1]))

    @property
    def begun(self) -> bool:
        return hasattr(self, "scheduler")

    @property
    def now(self) -> float:
        return self._shared.now

    # Between turns

    def later(self, action: Callable[[], None]) -> None:
        """Have the next turn do something, inside its transaction."""
        if not self.finished.done():
            self.todo.append(action)
            self._shared.wake(self)

    def record(self, event: ev.Event) -> None:
        if threading.get_ident() == self._thread:
            self.later(partial(self._record, event))
        else:
            with suppress(RuntimeError):  # a thread may outlive the loop
                self._shared.loop.call_soon_threadsafe(self.record, event)

    def committed(self) -> asyncio.Future[None]:
        self._awaiting_commit.append(future := self._shared.loop.create_future())
        self._shared.wake(self)
        return future

    def wants(self, job: Job) -> bool:
        return self.scheduler.wants(job)

    def may_act(self) -> bool:
        return self._shared.store.may_act(self.run.id)

    def has_one_attempt(self) -> bool:
        """Whether this is the engine's only run, and it has only one attempt under way."""
        return len(self.tasks) == 1 and len(self._shared.dispatcher.schedulers) == 1

    def interrupt(self) -> None:
        """Start nothing more, and stop what can be repeated. A second call stops the rest too."""
        self._interrupts += 1
        self.later(lambda: self.scheduler.halt())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # Bypass the loop's task factory: a host's may start the task before the caller has stored it.
        return asyncio.Task(work, loop=self._shared.loop, context=self._context.copy())

    def last_record(self) -> int:
        return self._shared.store.last_record()

    async def load(self, digest: str) -> None:
        """Put a proposed plan's tools and pins among the facts, and record the variables that it uses.

        No version is adopted before this.
        """
        facts, plan = self.facts, self.run.plans[digest]
        if digest in facts.pins:
            return
        tools, pins = await self.services.load(plan, self.run.start.environment)
        if event := self.services.unrecorded_variables(self.run, digest):
            self.record(event)
        facts.catalogue = replace(facts.catalogue, tools={**facts.catalogue.tools, **tools})
        facts.pins[digest] = pins

    async def given_output(self, step: str, output: Json) -> Json:
        return await given_output(self.services, self.run.nodes[step].step, output)

    # Inside a turn's transaction

    def emit(self, event: ev.Event) -> None:
        self._shared.store.append(self.run, event, self._shared.now)
        self.fresh.append(event)

    def _record(self, event: ev.Event) -> None:
        self.emit(event)
        if type(event) is ev.ModelCalled:
            self.unrecorded.remove(event)

    def _begin(self, tidy_only: bool) -> None:
        dispatcher = self._shared.dispatcher
        self.emit(ev.EngineStarted(lanes=dispatcher.pool.lanes, process=self._process))
        self.scheduler = Scheduler(self.run, self.facts, dispatcher.pool, self.emit, tidy_only=tidy_only)
        dispatcher.schedulers[self.run.id] = self.scheduler

    def conclude(self) -> None:
        """The last part of a turn: update the approver's prompts, and stop the run if it is idle."""
        scheduler, asking = self.scheduler, self._asking
        if asking is not None and scheduler.halted:
            asking.cancel()
        elif asking is not None:
            asking.update(self.fresh)
        if scheduler.idle and (asking is None or asking.idle):
            scheduler.close()
            self.emit(conclusion(self.run, interrupted=scheduler.halted))

    # After a turn's commit

    def act(self) -> None:
        self._unsaved.clear()
        if self._kept is None:
            self._kept = self.services.unsaved.pop(self.run.id, {})
        for job in self.scheduler.launch:
            task = self.tasks[job] = self.spawn(self._perform(job))
            task.add_done_callback(self._ended)
        self.scheduler.launch.clear()
        for digest in self.scheduler.revisions.loading:
            if digest not in self._loads:
                self._loads[digest] = self.spawn(self._load(digest))
        while self._awaiting_commit:
            if not (future := self._awaiting_commit.pop()).done():
                future.set_result(None)
        while self.scheduler.unwanted:
            job = self.scheduler.unwanted.pop()
            if job.deliver is None:
                self._stop(job)
            elif job in self.tasks and job not in self._deliveries:
                self._deliveries[job] = self.spawn(self._deliver(job))
        if self._interrupts or self.run.cancel:
            self._stop_tasks()

    def abandon(self) -> None:
        """The journal has failed, so nothing more can be recorded."""
        self._interrupts = max(self._interrupts, 1)
        self._stop_tasks()
        while self._awaiting_commit:
            self._awaiting_commit.pop().cancel()
        if self._asking is not None:
            self._asking.cancel()

    def keep_outcomes(self) -> None:
        """Keep uncommitted outcomes for the next session, so an outage puts no finished call in doubt."""
        unsent = [job for job in self.scheduler.launch if not job.recover] if self.begun else []
        ends = [*self._unsaved, *((job, job.node.attempts.serial, Outcome("unsent")) for job in unsent)]
        for job, serial, outcome in ends:
            # Other phases are simply repeated.
            if job.intent.phase in ("act", "undo", "probe") and not job.node.kind.plans:
                kept = self.services.unsaved.setdefault(self.run.id, {})
                kept[token(self.run, job.node, serial)] = Unsaved(job.intent, outcome)

    def _stop_tasks(self) -> None:
        for job in self.tasks:
            wanted = not self._interrupts and (job.recover or self.scheduler.wants(job))
            if self._interrupts > 1 or not (job.must_finish or wanted):
                self._stop(job)

    def _stop(self, job: Job) -> None:
        if job in self.tasks and job not in self._stopping:
            self._stopping.add(job)
            # Cancel only after the task has begun, so that it reports its own end.
            self._shared.loop.call_soon(self.tasks[job].cancel)

    async def _deliver(self, job: Job) -> None:
        """Hand an agent its messages while it works. If it does not take them, it is stopped."""
        if not await briefing.deliver(self, job):
            self._stop(job)
        del self._deliveries[job]

    async def _load(self, digest: str) -> None:
        fault = ""
        try:
            await self.load(digest)
        except ForeplanError as error:
            fault = self.facts.secrets.redact(str(error))
        finally:
            del self._loads[digest]
            self.later(partial(self.scheduler.revisions.loaded, digest, fault))

    async def _perform(self, job: Job) -> None:
        _within.set((self, job))
        attempts = job.node.attempts
        ours = job.recover and attempts.running is not None and attempts.process == self._process
        kept = self._kept.get(token(self.run, job.node)) if ours and self._kept else None
        outcome = kept.outcome if kept else await self._runner.perform(job)
        self.tasks[job].remove_done_callback(self._ended)
        self._finish(job, outcome)

    def _ended(self, task: asyncio.Task[None]) -> None:
        """A task that died, or was cancelled before it began, must not leave its run waiting for ever."""
        if job := next((job for job, its in self.tasks.items() if its is task), None):
            error = None if task.cancelled() else task.exception()
            reason = self.facts.secrets.redact(repr(error)) if error else ""
            outcome = Outcome("unknown" if error else "unsent", reason=reason)
            self._finish(job, Outcome("stopped", reason=reason, alive=True) if job.recover else outcome)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        del self.tasks[job]
        if self._deliveries and (delivery := self._deliveries.pop(job, None)):
            delivery.cancel()
        if job.recover:
            outcome = takeover.recovered(self, job, outcome)
        self._unsaved.append((job, job.node.attempts.serial, outcome))
        if not self.finished.done():
            self.todo.append(lambda: self.scheduler.finish(job, outcome, self._shared.now))
            (self._shared.wake if self.tasks else self._shared.hurry)(self)
