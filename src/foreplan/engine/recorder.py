"""How attempts get events into the journal. Attempts only queue them, and the engine's next turn commits."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from typing import Protocol

from foreplan.core import events as ev
from foreplan.core.facts import Facts
from foreplan.core.jobs import Job
from foreplan.core.protocols import Trace, Usage
from foreplan.core.state import Run
from foreplan.engine.services import Services
from foreplan.errors import OverBudget
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask

LONGEST_EVIDENCE = 4000


class Recorder(Protocol):
    """A run's session, as its attempts see it."""

    run: Run
    facts: Facts
    services: Services
    unrecorded: list[ev.ModelCalled]  # queued, and already counted against the budget

    def record(self, event: ev.Event) -> None:
        """Queue an event. Any thread may call this."""

    def committed(self) -> asyncio.Future[None]:
        """Done once all that has been queued is on disk."""

    async def load(self, digest: str) -> None:
        """Put a plan's tools and pins among the facts."""

    def wants(self, job: Job) -> bool: ...

    def may_act(self) -> bool: ...

    def has_one_attempt(self) -> bool: ...


class JobTrace(Trace):
    def __init__(self, recorder: Recorder, job: Job, on_begin: Callable[[], None]) -> None:
        self._recorder, self._job, self._step, self._on_begin = recorder, job, job.node.id, on_begin
        recorder.run.latest.pop(self._step, None)

    def wanted(self) -> bool:
        return self._recorder.wants(self._job) and self.permitted()

    def permitted(self) -> bool:
        return self._job.intent.phase == "probe" or self._recorder.may_act()

    def alone(self) -> bool:
        return self._recorder.has_one_attempt()

    def redact(self, text: str) -> str:
        return self._recorder.facts.secrets.redact(text)

    def log(self, text: str) -> None:
        recorder, text = self._recorder, mask(self.redact(text))
        recorder.services.journal.write_log(recorder.run.id, self._step, text)
        if self._job.node.kind.model and (line := text.rstrip().rpartition("\n")[2][:300].strip()):
            recorder.run.latest[self._step] = line

    def spend(self, usage: Usage) -> None:
        fields: dict[str, Json] = asdict(usage)
        self._recorder.unrecorded.append(event := ev.ModelCalled(step=self._step, usage=fields))
        self._recorder.record(event)

    def afford(self) -> float | None:
        recorder = self._recorder
        spending, budget = replace(recorder.run.spending), recorder.facts.config.budget
        for event in list(recorder.unrecorded):
            spending.add(event.usage)
        if reason := spending.beyond(budget):
            raise OverBudget(f"the run has {reason}")
        return budget.usd - spending.counted(budget)

    def hold(self, reason: str) -> None:
        hold: ev.Hold | None = "landing" if reason else None
        self._recorder.record(ev.StepHeld(step=self._step, hold=hold, reason=self.redact(reason)))

    def note(self, text: str) -> None:
        self._recorder.record(ev.Noted(step=self._step, text=self.redact(text)))

    def checked(self, check: str, ok: bool, evidence: str) -> None:
        intent, evidence = self._job.intent, self.redact(evidence)[-LONGEST_EVIDENCE:]
        self._recorder.record(
            ev.Checked(
                step=self._step,
                check=check,
                ok=ok,
                evidence=evidence,
                attempt=intent.number,
                version=intent.version,
            )
        )

    def listen(self, deliver: Callable[[str], Awaitable[bool]]) -> None:
        if self._job.intent.phase == "act":  # a message is for the step's agent, not for its reviewer
            self._job.deliver = deliver

    async def begin(self) -> None:
        running = self._job.node.attempts.running
        if running is not None and running.staged:
            self._recorder.record(ev.AttemptBegan(step=self._step))
            await self._recorder.committed()
        self._on_begin()
