"""One run in detail. This is how the faces see a run: they never read its state."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

from foreplan.core import events as ev
from foreplan.core import prompts, steering, views
from foreplan.core.node import Node, Work
from foreplan.core.protocols import Prompt
from foreplan.core.state import Run
from foreplan.journal import RunSummary, derive
from foreplan.plan import kinds
from foreplan.plan.model import Json, Plan, Step
from foreplan.plan.secrets import mask, shown
from foreplan.views import gates, story
from foreplan.views.log import entries_of
from foreplan.views.timeline import Timeline


@dataclass(frozen=True)
class StepOutline:
    """A step's place in the graph."""

    id: str
    title: str
    what: str  # its tool, its role or its kind of action
    before: list[str]


class StepStanding(NamedTuple):
    hold: str | None
    serial: int  # grows with each attempt and phase, so that a verdict can say which one it is about


@dataclass(frozen=True)
class CheckVerdict:
    check: str
    ok: bool
    evidence: str
    at: float
    attempt: int
    version: int


@dataclass(frozen=True, kw_only=True)
class StepDetails:
    step: Step
    args: dict[str, Json] | None
    output: Json
    checks: list[CheckVerdict]  # on its latest work
    commit: str | None  # its work, landed or not
    landed: bool
    entries: list[story.Entry]


@dataclass(frozen=True, kw_only=True)
class Totals:
    seconds: float  # from its first event to its last
    checks_passed: int  # on each step's latest work
    checks_failed: int
    effects: int
    effects_undone: int


class RunView:
    """A run as of the events that have been folded into it."""

    live = False  # a process is carrying it out

    def __init__(self, run: Run) -> None:
        self.id = run.id
        self._run = run
        self._events: list[ev.Event] = []
        self._timeline = Timeline()

    @property
    def length(self) -> int:
        """How many events it has had."""
        return len(self._events)

    @property
    def plan(self) -> Plan:
        return self._run.root.plan

    @property
    def inputs(self) -> dict[str, Json]:
        return self._run.start.inputs

    @property
    def ended(self) -> bool:
        return self._run.ended

    @property
    def versions(self) -> list[tuple[str, str | None]]:
        """The digest of each of its plans, and the keys of each list. The outline changes only with these."""
        streams = self._run.streams.values()
        lists = ((it.id + name, " ".join(items)) for it in streams for name, items in it.lists.items())
        return [*((stream.id, stream.digest) for stream in streams), *lists]

    @property
    def last_note(self) -> str | None:
        return self._run.notes[-1].text if self._run.notes else None

    def status(self) -> views.RunResult:
        return views.result(self._run, self.live, time.time())

    def summary(self, result: views.RunResult) -> RunSummary:
        """Its line in an overview, given its `status()`."""
        return derive.summary(self._run, result)

    def prompts(self) -> list[Prompt]:
        return prompts.open(self._run, time.time())

    def receipts(self) -> list[views.Receipt]:
        return views.receipts(self._run)

    def entries(self, start: int = 0) -> list[story.Entry]:
        """What has happened from that event on, in words."""
        return entries_of(self._events[start:])

    def timeline(self) -> Timeline:
        for event in self._events[self._timeline.length :]:
            self._timeline.add(event)
        return self._timeline

    def totals(self) -> Totals:
        events, receipts = self._events, self._run.receipts
        checks = [verdict.ok for node in self._run.steps() for verdict in node.result.verdicts]
        return Totals(
            seconds=events[-1].at - events[0].at,
            checks_passed=sum(checks),
            checks_failed=len(checks) - sum(checks),
            effects=len(receipts),
            effects_undone=sum(receipt.undone is not None for receipt in receipts),
        )

    def outline(self) -> list[StepOutline]:
        return [_outline(node) for node in self._run.steps()]

    def standing(self, step: str) -> StepStanding:
        node = self._run.nodes[step]
        return StepStanding(node.hold, node.attempts.serial)

    def gate(self, step: str) -> gates.GateDetails:
        """The call and the evidence behind a `confirm` or an `ask`."""
        return gates.details(steering.step_of(self._run, step), time.time())

    def step(self, id: str) -> StepDetails:
        node = steering.step_of(self._run, id)
        own = [event for event in self._events if isinstance(event, ev.StepEvent) and event.step == id]
        call = node.open_gate.opened if node.open_gate else node.action.intent if node.action else None
        work = node.work or Work()
        return StepDetails(
            step=node.step,
            args=shown(call.args) if call else None,
            output=shown(node.result.output),
            checks=[
                CheckVerdict(e.check, e.ok, mask(e.evidence), e.at, e.attempt, e.version)
                for e in node.result.verdicts
            ],
            commit=work.landed or work.saved,
            landed=work.landed is not None,
            entries=entries_of(own),
        )

    def misfit(self, step: str, answer: bool | str) -> str | None:
        """Why an `ask` cannot take this answer, if it cannot."""
        return steering.misfit(self._run.nodes[step], answer)


def _outline(node: Node) -> StepOutline:
    step, before = node.step, [other for other in node.before if other.stream is node.stream]
    if node.stream.parent is not None and not before:
        before = [node.stream.parent]  # a child plan is drawn after the step that wrote it
    what = "checks" if node.kind is kinds.ACCEPTANCE else step.tool or step.agent_role or step.action
    return StepOutline(node.id, step.title, what, [other.id for other in before])
