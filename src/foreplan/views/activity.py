"""What the runs of this process are doing. An event costs the same, however long the plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from foreplan.core import events as ev
from foreplan.core.lifecycle import JUDGING
from foreplan.core.merging import QUEUED
from foreplan.core.node import Node
from foreplan.core.state import Run, Spending
from foreplan.plan.durations import spell
from foreplan.plan.secrets import mask
from foreplan.views import story
from foreplan.views.log import entries_of

_DOING = {
    "stack": "merging",
    "verify": "checking",
    "base": "checking",
    "review": "in review",
    "land": "landing",
    "probe": "probing",
    "undo": "undoing",
}
_RESHAPING = {ev.VersionAdopted, ev.Listed, ev.Unlisted}  # these events change which steps a run has


@dataclass(frozen=True, kw_only=True)
class StepActivity:
    id: str
    what: str  # its title, or else its tool, command or role
    state: str
    held: bool
    reason: str
    doing: str = ""  # if it is past its action: checking, probing or undoing
    latest: str = ""  # the last line that its agent has logged: what it is doing now
    attempt: int = 0
    since: float | None = None  # None unless it is running
    must_finish: bool = False  # an interruption waits for it


class Activity:
    """One run, just after a commit of its events. The next commit changes it in place."""

    run: str
    total: int  # steps

    def __init__(self, run: Run) -> None:
        self.run = run.id
        self._run = run
        self._events: Sequence[ev.Event] = ()
        self._recount()

    @property
    def entries(self) -> list[story.Entry]:
        """What this commit recorded, in words."""
        return entries_of(self._events)

    @property
    def finished(self) -> int:
        return len(self._finished)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def held(self) -> int:
        return len(self._held)

    @property
    def stopped(self) -> bool:
        return self._run.stop is not None

    @property
    def usage(self) -> Spending:
        return replace(self._run.spending)

    def running_steps(self) -> Iterator[StepActivity]:
        said = self._run.latest
        return (replace(step_activity(node), latest=said.get(node.id, "")) for node in self._running)

    def held_steps(self) -> Iterator[StepActivity]:
        return map(step_activity, self._held)

    def headlines(self, *, routine: bool, starts: bool, gates: bool) -> Iterator[story.Entry]:
        """The entries that are worth a line of progress, in short.

        Trouble always is. `routine` adds what else ends or changes, and with it `starts` adds steps
        that start or are held, and `gates` those that await a person.
        """
        events = self._events
        settled = {e.step for e in events if isinstance(e, ev.StepEnded | ev.StepInDoubt)} if routine else ()
        for event in events:
            if isinstance(event, ev.AttemptEnded) and event.step in settled:
                continue  # the step's own line gives the same reason
            wanted = _is_trouble(event) or (routine and _is_notable(event, starts, gates))
            for entry in entries_of([event] if wanted else []):
                yield replace(entry, text=self._in_short(event, entry))

    def _in_short(self, event: ev.Event, entry: story.Entry) -> str:
        node = self._run.nodes.get(entry.step or "")
        if node is not None and entry.kind == "done":
            took = f"({spell(event.at - node.action.intent.at)})" if node.action else ""
            return " ".join(filter(None, [node.step.title or "done", took]))
        if isinstance(event, ev.AttemptStarted) and event.phase == "act":
            return "started" + " again" * (event.number > 1)
        return "awaits a person" if isinstance(event, ev.GateOpened) else entry.text.partition("\n")[0]

    def _advance(self, events: Sequence[ev.Event]) -> None:
        self._events = events
        for event in events:
            if type(event) in _RESHAPING:
                self._recount()  # the run already reflects the whole commit, so stop here
                return
            if isinstance(event, ev.StepEvent) and (node := self._run.nodes.get(event.step)) is not None:
                self._classify(node)

    def _recount(self) -> None:
        self._finished: set[Node] = set()
        self._running: dict[Node, None] = {}
        self._held: dict[Node, None] = {}
        self.total = sum(1 for _ in self._run.steps())
        for node in self._run.nodes.values():
            self._classify(node)

    def _classify(self, node: Node) -> None:
        self._running.pop(node, None)
        self._held.pop(node, None)
        self._finished.discard(node)
        if node.attempts.running is not None:
            self._running[node] = None
        elif node.retired:
            pass
        elif node.edges.ended and not node.kind.chore:
            self._finished.add(node)
        elif node.hold is not None or node.state in ("waiting", "in_doubt"):
            self._held[node] = None


class ActivityObserver:
    """Observes the engine's commits, and tells a listener of each as an `Activity`."""

    def __init__(self, listener: Callable[[Activity], None]) -> None:
        self._listener = listener
        self._open: dict[str, Activity] = {}

    def __call__(self, run: Run, events: Sequence[ev.Event]) -> None:
        activity = self._open.pop(run.id, None) or Activity(run)
        activity._advance(events)
        if not activity.stopped:
            self._open[run.id] = activity
        self._listener(activity)


def step_activity(node: Node) -> StepActivity:
    step, attempt = node.step, node.attempts.running
    what = step.title or step.tool or step.run or step.agent_role or ""
    reason = mask(node.reason)
    found = StepActivity(id=node.id, what=what, state=node.state, held=bool(node.hold), reason=reason)
    if attempt is None:
        return found
    return replace(
        found,
        doing=_DOING.get(attempt.phase, ""),
        attempt=attempt.number,
        since=attempt.at,
        must_finish=attempt.effect == "once" and not attempt.staged,
    )


def _is_trouble(event: ev.Event) -> bool:
    if type(event) is ev.StepEnded:
        return event.state == "failed"
    return type(event) in (ev.StepInDoubt, ev.UndoFailed, ev.CancelRequested, ev.UndoRequested)


def _is_notable(event: ev.Event, starts: bool, gates: bool) -> bool:
    match event:
        case ev.AttemptStarted():
            return starts and event.phase not in ("prepare", *JUDGING)
        case ev.StepHeld():
            return starts and event.hold not in (None, "lane", "stuck", "backoff") and event.reason != QUEUED
        case ev.AttemptEnded():
            return event.spent and event.result != "ok"
        case ev.AssumptionTried():
            return not event.holds
        case ev.GateOpened() | ev.Asked():
            return gates
        case ev.Told() | ev.Conflicted():
            return True
    return isinstance(event, ev.StepEnded | ev.Answered | ev.Resolved | ev.StreamEvent | ev.Noted)
