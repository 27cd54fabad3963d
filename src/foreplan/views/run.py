"""One run in detail. Interfaces see a run only through this view, and never read its state."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from foreplan.core import events as ev
from foreplan.core import prompts, steering, telling, views
from foreplan.core.node import Node, Work
from foreplan.core.people import Prompt
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import RunSummary, derive
from foreplan.plan import kinds
from foreplan.plan.model import Json, Step
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask, shown
from foreplan.views import gates
from foreplan.views.timeline import Timeline

if TYPE_CHECKING:
    from foreplan.views.activity import StepActivity
    from foreplan.views.story import Entry


class StepOutline(Struct, frozen=True):
    """A step's place in the graph."""

    id: str
    title: str
    what: str  # its tool, its role or its kind of action
    before: list[str]
    head: str | None = None  # for an item's copy, the step with `for_each`


class StepStanding(NamedTuple):
    hold: str | None
    serial: int  # grows with each attempt and phase, so that a verdict can name the attempt it is for


class CheckVerdict(Struct, frozen=True):
    check: str
    ok: bool
    evidence: str
    at: float
    attempt: int
    version: int


class StepDetails(Struct, frozen=True, kw_only=True):
    step: Step
    args: dict[str, Json] | None
    output: Json
    checks: list[CheckVerdict]  # on its latest work
    commit: str | None  # its work, landed or not
    landed: bool
    entries: list[Entry]
    receipt: views.Receipt | None = None  # of an effect that may still stand
    removed: bool = False  # by a revision
    listens: bool = False  # `tell` would reach an agent
    redoes: list[str] = field(default_factory=list)  # the steps that `redo` would reopen, if it can


class QueuedWork(Struct, frozen=True):
    """A step's work on its way to the branch."""

    step: str
    stage: str  # such as merging, checking, in review or waiting
    on: str | None  # the step whose unlanded commit this is stacked on; None for the branch's tip
    reason: str


class OpenWait(Struct, frozen=True):
    step: str
    signal: str | None
    until: float


class Totals(Struct, frozen=True, kw_only=True):
    seconds: float  # from its first event to its last
    checks_passed: int  # on each step's latest work
    checks_failed: int
    effects: int
    effects_undone: int


class RunView:
    """A run as of the events that have been folded into it."""

    live = False  # a process is carrying it out

    def __init__(self, run: Run, clock: Callable[[], float]) -> None:
        self.id = run.id
        self._run, self._clock = run, clock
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
    def winding_down(self) -> bool:
        """It has been cancelled, or is being undone."""
        return self._run.winding_down

    @property
    def versions(self) -> list[tuple[str, str | None]]:
        """A value that changes whenever `outline()` does: its plans' digests, and its `for_each` keys."""
        streams = self._run.streams.values()
        lists = ((it.id + name, " ".join(items)) for it in streams for name, items in it.lists.items())
        return [*((stream.id, stream.digest) for stream in streams), *lists]

    @property
    def last_note(self) -> str | None:
        return self._run.notes[-1].text if self._run.notes else None

    def status(self) -> views.RunResult:
        """The run's state, steps and output, as of the last `refresh`."""
        return views.result(self._run, self.live, self._clock())

    def summary(self, result: views.RunResult) -> RunSummary:
        """Its line in an overview, given its `status()`."""
        return derive.summary(self._run, result)

    def prompts(self) -> list[Prompt]:
        return prompts.open(self._run, self._clock())

    def receipts(self) -> list[views.Receipt]:
        """The effects that the run has had on the outside world."""
        return views.receipts(self._run)

    def entries(self, start: int = 0) -> list[Entry]:
        """What has happened from that event on, in words."""
        from foreplan.views.log import entries_of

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
        """What holds a step up, if anything, and the `serial` that `Project.resolve` takes."""
        node = self._run.nodes[step]
        return StepStanding(node.hold, node.attempts.serial)

    def gate(self, step: str) -> gates.GateDetails:
        """The call and the evidence behind a `confirm` or an `ask`."""
        return gates.details(steering.step_of(self._run, step), self._clock())

    def step(self, id: str) -> StepDetails:
        """All about one step. That may be one that a revision has removed, or the planner's work on one."""
        from foreplan.views.log import entries_of

        node = self._run.nodes.get(id) or steering.step_of(self._run, id)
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
            receipt=views.receipt(self._run, node.receipt) if node.receipt and node.receipt.stands else None,
            removed=node.retired,
            listens=not node.retired
            and not all(telling.deaf(self._run, it) for it in (node.copies or {id: node}).values()),
            redoes=self._redoes(id),
        )

    def _redoes(self, id: str) -> list[str]:
        events: list[ev.Event] = []
        with suppress(ForeplanError):
            steering.redo(self._run, events.append, id, "")
        return [event.step for event in events if isinstance(event, ev.StepReopened)]

    def at_work(self) -> list[StepActivity]:
        """The attempts under way, the planner's included."""
        from foreplan.views.activity import step_activity

        running = self.timeline().open if self.live else ()
        return [step_activity(self._run.nodes[id]) for id in running]

    def merge_queue(self) -> list[QueuedWork]:
        """The work that waits to land on the branch, the next to land first."""
        from foreplan.views.activity import step_activity

        queue, found = self._run.queue, []
        below = {node: ahead.id for ahead, node in zip(queue.chain, queue.chain[1:], strict=False)}
        for node in dict.fromkeys((*queue.chain, *queue.members)):
            doing = step_activity(node).doing if self.live else ""
            found.append(QueuedWork(node.id, doing or "waiting", below.get(node), mask(node.reason)))
        return found

    def landed(self) -> list[tuple[str, str]]:
        """The step's id and the commit of all that has landed, oldest first."""
        return [(it.node.id, it.commit) for it in self._run.queue.landed]

    def waits(self) -> list[OpenWait]:
        """The `wait` steps that have begun, and have had no signal."""
        run = self._run
        found = (
            (node.id, node.wait) for node in run.steps() if node.hold == "wait" and run.goes_on(node.stream)
        )
        return [OpenWait(id, it.signal, it.until) for id, it in found if it and it.signal not in run.signals]

    def misfit(self, step: str, answer: bool | str) -> str | None:
        """Why an `ask` cannot take this answer, if it cannot."""
        return steering.misfit(self._run.nodes[step], answer)


def _outline(node: Node) -> StepOutline:
    step, before = node.step, [other for other in node.before if other.stream is node.stream]
    if node.stream.parent is not None and not before:
        before = [node.stream.parent]  # a child plan is drawn after the step that wrote it
    what = "checks" if node.kind is kinds.ACCEPTANCE else step.tool or step.agent_role or step.action
    return StepOutline(
        node.id, step.title, what, [other.id for other in before], node.item and node.item.head.id
    )
