"""A run for the page: all of it at first, and after that only what has changed."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from weakref import WeakValueDictionary

from msgspec import to_builtins

from foreplan import RunResult, RunWatch
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.views.listing import RunSummary
from foreplan.views.remedies import by_problem, pasted
from foreplan.views.wording import cost, shortened
from foreplan.web.heading import LONGEST, evidence, heading, onward, problem, receipt, text, verdicts
from foreplan.web.state import ServerState

RECENT = 400  # events told in a run's activity
_SETTLED = ("failure", "cleanup", "undo")  # in the step's panel, since they have no prompt
MOST_PROBLEMS, MOST_AT_WORK, MOST_LANDED = 20, 16, 8
LOG_PAUSE = 1.0  # seconds between looks at what agents have logged
DELTAS = ("shape", "changed", "ended", "story")  # the fields of a run's news that the page merges


class SharedWatch:
    """One run, read once for all who are looking at it."""

    def __init__(self, run: RunWatch) -> None:
        self._run, self._lock = run, threading.Lock()

    @contextmanager
    def current(self) -> Iterator[RunWatch]:
        """The run is up to date, and stands still, inside this block."""
        with self._lock:
            self._run.refresh()
            yield self._run

    def step(self, id: str) -> dict[str, Json]:
        with self.current() as run:
            found = run.step(id)
            gated = any(it.id == id and it.kind in ("confirm", "ask") for it in run.prompts())
            grounds = evidence(run, id) if gated else []
        return {
            "step": found.step.model_dump(exclude_defaults=True),
            "args": found.args,
            "output": text(found.output),
            "checks": to_builtins(found.checks),
            "log": _tail(run.printed(id)),
            "commit": found.commit,
            "landed": found.landed,
            "diff": found.commit and shortened(run.patch(found.commit), LONGEST),
            "story": [asdict(entry) for entry in found.entries[-RECENT:]],
            "receipt": found.receipt and receipt(found.receipt),
            "evidence": grounds,
            "removed": found.removed,
            "listens": found.listens,
            "redoes": found.redoes,
        }

    def receipts(self) -> list[dict[str, Json]]:
        with self.current() as run:
            found = run.receipts()
        return list(map(receipt, found))


class Watches:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._kept: WeakValueDictionary[str, SharedWatch] = WeakValueDictionary()

    def get(self, id: str) -> SharedWatch:
        return self._kept.setdefault(id, self._kept.get(id) or SharedWatch(self._state.latest.watch(id)))


class RunFeed:
    """What one page has yet to be told. A page that reconnects gets a new feed, and so starts afresh."""

    _summary: RunSummary

    def __init__(self, state: ServerState, watch: SharedWatch) -> None:
        self._state, self._watch = state, watch
        self._live: bool | None = None
        self._versions: object = None
        self._steps: dict[str, Json] = {}
        self._spans = self._told = 0
        self._looked = 0.0

    def read(self) -> dict[str, Json]:
        with self._watch.current() as run:
            state, driver = self._state, self._state.driving.get(run.id)
            news: dict[str, Json] = {
                "clock": run.timeline().clock(time.time() if run.live else None),
                "progress": state.progress.get(run.id),
                "shipment": state.shipments.get(run.id),
                "here": driver is not None,
                "pausing": driver is not None and driver[0].cancelling() > 0,
            }
            if (self._told, self._live) != (run.length, run.live):
                news |= self._changes(run)
            if "state" in news or time.monotonic() > self._looked + LOG_PAUSE:
                self._looked = time.monotonic()
                news["work"] = [vars(it) for it in run.at_work()[:MOST_AT_WORK]]
            fault = state.fault(self._summary)
            return news | {"fault": fault, "onward": onward(self._summary, fault is not None)}

    def _changes(self, run: RunWatch) -> dict[str, Json]:
        result, timeline, totals = run.status(), run.timeline(), run.totals()
        self._summary = replace(run.summary(result), owner="some process" if run.live else None)
        news = heading(self._summary, run, self._state.latest.identity()) | {"winding": run.winding_down}
        if self._versions != run.versions:
            self._versions, self._steps = run.versions, {}
            news["shape"] = to_builtins(run.outline())
        settling = {
            id: verdicts(it) for (about, id), it in by_problem(result.remedies).items() if about in _SETTLED
        }
        steps = {
            id: [step.state, mask(step.reason), step.attempts, *run.standing(id), settling.get(id)]
            for id, step in result.steps.items()
        }
        if changed := {id: row for id, row in steps.items() if self._steps.get(id) != row}:
            news["changed"] = changed
        if spans := timeline.ended[self._spans :]:
            news["ended"] = list(map(list, spans))
        news["story"] = [asdict(entry) for entry in run.entries(max(self._told, run.length - RECENT))]
        self._steps, self._spans, self._told, self._live = steps, len(timeline.ended), run.length, run.live
        return news | {
            "open": list(map(list, timeline.open.values())),
            "queue": to_builtins(run.merge_queue()),
            "landed": run.landed()[-MOST_LANDED:],
            "waits": to_builtins(run.waits()),
            "version": result.version,
            "environment": result.environment,
            "branch": result.branch,
            "pull_request": None if run.live else run.pull_request(),
            "usage": asdict(result.usage) | {"cost": cost(result.usage)},
            "output": text(result.output),
            "problems": _problems(result),
            "notes": list(map(mask, result.notes)),
            "undoable": _undoable(run, result),
            "receipts": [totals.effects, totals.effects_undone],
        }


def _undoable(run: RunWatch, result: RunResult) -> bool:
    if run.live or any(step.state == "in_doubt" for step in result.steps.values()):
        return False
    return any(it.reversible and it.undone_at is None and it.acted is not False for it in run.receipts())


def _problems(result: RunResult) -> list[dict[str, Json]]:
    """The run's problems that have no prompt, and so would not be shown otherwise."""
    asked = {("run", ""), *((prompt.kind, prompt.id) for prompt in result.prompts)}
    groups = [it for key, it in by_problem(result.remedies).items() if key not in asked]
    return [
        {
            "text": problem(it[0]),
            "step": it[0].step,
            "commands": [] if verdicts(it) else list(map(pasted, it)),
        }
        for it in groups[:MOST_PROBLEMS]
    ]


def _tail(text: str) -> str:
    more = len(text) - LONGEST
    return f"({more:,} earlier characters) …\n{text[-LONGEST:]}" if more > 0 else text
