"""Following runs as they go. An event costs the same, and so does a frame, however long the plan."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator

from foreplan.cli.layout import MARKS, hanging, joined
from foreplan.cli.output import Line, Piece
from foreplan.cli.screen import Screen
from foreplan.plan.durations import spell
from foreplan.plan.words import clip
from foreplan.views.activity import Activity, StepActivity
from foreplan.views.story import Entry
from foreplan.views.usage import Spending, total
from foreplan.views.wording import cost, count

CHATTY_UP_TO = 200  # steps; in a longer run, or a batch, only trouble gets a line
PLAIN_EVERY = 5.0  # seconds between counts, where there is no footer and no line for each step
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_BAR = 24


class Progress:
    """A listener for `Project.subscribe`. `total` is how many there will be, if more than one."""

    def __init__(self, screen: Screen, total: int | None = None, quiet: bool = False) -> None:
        self._screen, self._total, self._quiet = screen, total, quiet
        self.seen: dict[str, None] = {}
        self.finished = 0  # runs, with those that had ended before and so are never seen
        self.named = False  # each line names its run, even with no total
        self.activity = ""  # what is going on outside any run, such as planning
        self._open: dict[str, Activity] = {}
        self._spent = Spending()  # by runs that have stopped
        self._began = self._counted = time.monotonic()

    def count(self, finished: int, total: int, quiet: bool) -> None:
        """For work whose size is known only once it has begun."""
        self.finished, self._total, self._quiet = finished, total, quiet

    def doing(self, activity: str, fresh: bool = True) -> None:
        """One that is not `fresh` is a detail, which only a live view shows. It may be a whole reply."""
        self.activity = activity = clip(activity.strip().partition("\n")[0], 100)
        if fresh and not self._open:
            self._began = time.monotonic()
        if fresh and activity and self._screen.live is None:
            self._screen.print(activity)

    def __call__(self, run: Activity) -> None:
        if not self.seen or (self.named and not self._open):
            self._began = self._counted = time.monotonic()
        self._open[run.run], self.seen[run.run] = run, None
        chatty, plain = not self._quiet and run.total <= CHATTY_UP_TO, self._screen.live is None
        for entry in run.headlines(routine=chatty, starts=plain, gates=not self._screen.attended):
            self._tell(run, entry)
        if run.stopped:
            del self._open[run.run]
            self._spent = total([self._spent, run.usage])
        elif not chatty and plain and time.monotonic() - self._counted > PLAIN_EVERY:
            self._counted = time.monotonic()
            self._screen.print(*self._totals()[1])

    def _tell(self, run: Activity, entry: Entry) -> None:
        mark, style = MARKS.get(entry.kind) or MARKS["running" if entry.kind == "started" else "pending"]
        name = self._name(run, entry.step)
        lead = [(f"{mark} ", style), (name and f"{name}  ", "bold")]
        self._screen.show(hanging(lead, clip(entry.text, 300)))

    def _name(self, run: Activity, step: str | None) -> str:
        return " ".join(filter(None, [run.run if self._total or self.named else "", step]))

    def unstoppable(self) -> list[str]:
        """The steps whose calls an interruption waits for."""
        runs = self._open.values()
        return [self._name(run, step.id) for run in runs for step in run.running_steps() if step.must_finish]

    def footer(self, rows: int) -> list[Line]:
        spin = (_SPINNER[int(time.monotonic() * 10) % len(_SPINNER)] + " ", "cyan")
        lines: list[Line] = []
        if self.activity:
            lines.append([spin, self.activity, (f"  {self._elapsed()}" * (not self._open), "dim")])
        if not self._open:
            return lines
        waiting = sum(run.running + run.held for run in self._open.values())
        shown = list(itertools.islice(self._underway(), max(rows - 4 - len(lines), 1)))
        pad = max((len(name) for name, _ in shown), default=0)
        lines += [[], *(_lane(name.ljust(pad), node, spin) for name, node in shown)]
        if waiting > len(shown):
            lines.append([(f"  … and {waiting - len(shown):,} more", "dim")])
        share, totals = self._totals()
        full = int(share * _BAR)
        return [*lines, [("━" * full, "green"), ("─" * (_BAR - full), "dim"), " ", *totals]]

    def _underway(self) -> Iterator[tuple[str, StepActivity]]:
        for steps in (Activity.running_steps, Activity.held_steps):
            for run in self._open.values():
                yield from ((self._name(run, step.id), step) for step in steps(run))

    def _totals(self) -> tuple[float, list[Piece]]:
        open = self._open.values()
        done, of, noun = sum(run.finished for run in open), sum(run.total for run in open), "step"
        if self._total:
            done, of, noun = max(self.finished, len(self.seen) - len(open)), self._total, "run"
        busy = f"{sum(run.running for run in open):,} running"
        spent = total([self._spent, *(run.usage for run in open)])
        money = f"cost {cost(spent)}" if spent.calls else ""
        pieces = [f"{done:,} of {count(of, noun)}", busy, money, self._elapsed()]
        return min(done / max(of, 1), 1), joined(pieces)

    def _elapsed(self) -> str:
        return spell(int(time.monotonic() - self._began))


def _lane(name: str, step: StepActivity, spin: Piece) -> Line:
    reason = clip(step.reason.partition("\n")[0], 200)
    if step.since is None:
        mark, style = MARKS[step.state]
        return [
            (f"{mark} ", style),
            name,
            (f"  {'held':>7}  {reason}", "dim" if step.state == "pending" else style),
        ]
    notes = [step.doing, "started again" * (step.attempt > 1), reason if step.held else ""]
    elapsed = spell(max(int(time.time() - step.since), 0))
    pieces = joined(
        [
            *((note, "yellow" if step.held else "cyan") for note in notes),
            clip(step.what, 40 if step.latest else 200),
            (clip(step.latest, 200), "dim"),
        ]
    )
    return [spin, (name, "bold"), (f"  {elapsed:>7}  ", "dim"), *pieces]
