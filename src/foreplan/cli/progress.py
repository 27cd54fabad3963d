"""Following runs as they go. An event costs the same, and so does a frame, however long the plan."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from foreplan.cli.layout import MARKS, hanging, joined
from foreplan.cli.output import Line, Piece
from foreplan.cli.results import total
from foreplan.cli.screen import Screen
from foreplan.core import events as ev
from foreplan.core.graph import Node
from foreplan.core.state import Run, Spending
from foreplan.plan.durations import spell
from foreplan.plan.words import clip
from foreplan.views import story
from foreplan.views.wording import cost, count

CHATTY_UP_TO = 200  # steps; in a longer run, or a batch, only trouble gets a line
PLAIN_EVERY = 5.0  # seconds between counts, where there is no footer and no line for each step
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_DOING = {"verify": "checking", "probe": "probing", "undo": "undoing"}
_BAR = 24


@dataclass
class _Followed:
    run: Run
    size: int = 0
    ended: set[Node] = field(default_factory=set)
    busy: dict[Node, None] = field(default_factory=dict)
    held: dict[Node, None] = field(default_factory=dict)

    def recount(self) -> None:
        self.ended, self.busy, self.held = set(), {}, {}
        self.size = sum(1 for _ in self.run.steps())
        for node in self.run.nodes.values():
            self.file(node)

    def file(self, node: Node) -> None:
        self.busy.pop(node, None)
        self.held.pop(node, None)
        self.ended.discard(node)
        if node.running is not None:
            self.busy[node] = None
        elif node.kind == "retired":
            pass
        elif node.ended and node.kind != "chore":
            self.ended.add(node)
        elif node.hold is not None or node.state in ("waiting", "in_doubt"):
            self.held[node] = None


class Progress:
    """An observer of runs. `total` is how many there will be, if more than one."""

    def __init__(self, screen: Screen, total: int | None = None, quiet: bool = False) -> None:
        self._screen, self._total, self._quiet = screen, total, quiet
        self.seen: dict[str, None] = {}
        self.finished = 0  # runs, with those that had ended before and so are never seen
        self.activity = ""  # what is going on outside any run, such as planning
        self._open: dict[str, _Followed] = {}
        self._spent = Spending()  # by runs that have stopped
        self._began = self._counted = time.monotonic()

    def doing(self, activity: str, fresh: bool = True) -> None:
        """One that is not `fresh` is a detail, which only a live view shows. It may be a whole reply."""
        self.activity = activity = clip(activity.strip().partition("\n")[0], 100)
        if fresh and not self._open:
            self._began = time.monotonic()
        if fresh and activity and self._screen.live is None:
            self._screen.print(activity)

    def __call__(self, run: Run, events: Sequence[ev.Event]) -> None:
        followed = self._open.get(run.id)
        if followed is None:
            if not self.seen:
                self._began = time.monotonic()
            followed = self._open[run.id] = _Followed(run)
            followed.recount()
            self.seen[run.id] = None
        chatty = not self._quiet and followed.size <= CHATTY_UP_TO
        settled = {e.step for e in events if isinstance(e, ev.StepEnded | ev.StepInDoubt)} if chatty else ()
        for event in events:
            if isinstance(event, ev.StepEvent) and (node := run.nodes.get(event.step)) is not None:
                followed.file(node)
            elif isinstance(event, ev.VersionAdopted):
                followed.recount()
            if isinstance(event, ev.AttemptEnded) and event.step in settled:
                continue  # the step's own line gives the same reason
            if _troubling(event) or (chatty and self._notable(event)):
                self._tell(run, event)
        if run.stop is not None:
            del self._open[run.id]
            self._spent = total([self._spent, run.spending])
        elif not chatty and self._screen.live is None and time.monotonic() - self._counted > PLAIN_EVERY:
            self._counted = time.monotonic()
            self._screen.print(*self._totals()[1])

    def _notable(self, event: ev.Event) -> bool:
        match event:
            case ev.AttemptStarted():
                return self._screen.live is None and event.phase != "verify"
            case ev.StepHeld():
                return self._screen.live is None and event.hold not in (None, "lane", "stuck", "backoff")
            case ev.AttemptEnded():
                return event.spent and event.result != "ok"
            case ev.AssumptionTried():
                return not event.holds
            case ev.GateOpened():
                return not self._screen.attended
        return isinstance(event, ev.StepEnded | ev.Answered | ev.Resolved | ev.StreamEvent | ev.Noted)

    def _tell(self, run: Run, event: ev.Event) -> None:
        entry = story.entry(event)
        if entry is None:
            return
        node, text = run.nodes.get(entry.step or ""), clip(entry.text.partition("\n")[0], 300)
        mark, style = MARKS.get(entry.kind) or MARKS["running" if entry.kind == "started" else "pending"]
        if node is not None and entry.kind == "done":
            took = f"({spell(event.at - node.intent.at)})" if node.intent else ""
            text = " ".join(filter(None, [node.step.title or "done", took]))
        elif isinstance(event, ev.AttemptStarted) and event.phase == "act":
            text = "started" + (f" attempt {event.number}" if event.number > 1 else "")
        elif isinstance(event, ev.GateOpened):
            text = "awaits a person"
        name = self._name(run, entry.step)
        self._screen.show(hanging([(f"{mark} ", style), (name and f"{name}  ", "bold")], text))

    def _name(self, run: Run, step: str | None) -> str:
        return " ".join(filter(None, [run.id if self._total else "", step]))

    def unstoppable(self) -> list[str]:
        """The steps whose calls an interruption waits for."""
        return [
            self._name(followed.run, node.id)
            for followed in self._open.values()
            for node in followed.busy
            if node.running and node.running.phase != "verify" and node.running.effect == "once"
        ]

    def footer(self, rows: int) -> list[Line]:
        spin = (_SPINNER[int(time.monotonic() * 10) % len(_SPINNER)] + " ", "cyan")
        lines: list[Line] = []
        if self.activity:
            lines.append([spin, self.activity, (f"  {self._elapsed()}" * (not self._open), "dim")])
        if not self._open:
            return lines
        waiting = sum(len(followed.busy) + len(followed.held) for followed in self._open.values())
        shown = list(itertools.islice(self._underway(), max(rows - 4 - len(lines), 1)))
        pad = max((len(name) for name, _ in shown), default=0)
        lines += [[], *(_lane(name.ljust(pad), node, spin) for name, node in shown)]
        if waiting > len(shown):
            lines.append([(f"  … and {waiting - len(shown):,} more", "dim")])
        share, totals = self._totals()
        full = int(share * _BAR)
        return [*lines, [("━" * full, "green"), ("─" * (_BAR - full), "dim"), " ", *totals]]

    def _underway(self) -> Iterator[tuple[str, Node]]:
        for group in ("busy", "held"):
            for followed in self._open.values():
                yield from ((self._name(followed.run, node.id), node) for node in getattr(followed, group))

    def _totals(self) -> tuple[float, list[Piece]]:
        open = self._open.values()
        done, of, noun = sum(len(f.ended) for f in open), sum(f.size for f in open), "step"
        if self._total:
            done, of, noun = max(self.finished, len(self.seen) - len(open)), self._total, "run"
        busy = f"{sum(len(followed.busy) for followed in open):,} running"
        spent = total([self._spent, *(followed.run.spending for followed in open)])
        money = f"cost {cost(spent)}" if spent.calls else ""
        pieces = [f"{done:,} of {count(of, noun)}", busy, money, self._elapsed()]
        return min(done / max(of, 1), 1), joined(pieces)

    def _elapsed(self) -> str:
        return spell(int(time.monotonic() - self._began))


def _troubling(event: ev.Event) -> bool:
    if type(event) is ev.StepEnded:
        return event.state == "failed"
    return type(event) in (ev.StepInDoubt, ev.UndoFailed, ev.CancelRequested, ev.UndoRequested)


def _lane(name: str, node: Node, spin: Piece) -> Line:
    attempt, reason = node.running, clip(node.reason.partition("\n")[0], 200)
    if attempt is None:
        mark, style = MARKS[node.state]
        return [
            (f"{mark} ", style),
            name,
            (f"  {'held':>7}  {reason}", "dim" if node.state == "pending" else style),
        ]
    step = node.step
    what = step.title or step.tool or step.run or step.agent_role or ""
    notes = [_DOING.get(attempt.phase, ""), f"attempt {attempt.number}" * (attempt.number > 1)]
    notes.append(reason if node.hold else "")
    elapsed = spell(max(int(time.time() - attempt.at), 0))
    pieces = joined([*((note, "yellow" if node.hold else "cyan") for note in notes), clip(what, 200)])
    return [spin, (name, "bold"), (f"  {elapsed:>7}  ", "dim"), *pieces]
