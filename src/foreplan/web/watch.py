"""A run for the page: all of it at first, and after that only what has changed."""

from __future__ import annotations

import copy
import itertools
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from weakref import WeakValueDictionary

from foreplan.core import events as ev
from foreplan.core import steering, views
from foreplan.core.graph import Node
from foreplan.core.state import Run
from foreplan.plan.model import Json
from foreplan.views import story
from foreplan.views.wording import cost, shortened
from foreplan.web.desk import Desk

LONGEST = 200_000  # characters of a log, an output or a diff
RECENT = 400  # events told in a run's activity
DELTAS = ("shape", "changed", "ended", "story")  # the fields of a run's news that the page merges


class Watch:
    """One run's fold, shared by all who are looking at it."""

    def __init__(self, desk: Desk, id: str) -> None:
        self._desk = desk
        if id not in desk.parts.journal.runs(family=id):
            desk.parts.find(id)  # raises, with the nearest name
        self._lock = threading.Lock()
        self.run = Run(id, lambda digest: desk.parts.journal.plan(digest))  # each thread has its connection
        self.events: list[ev.Event] = []
        self.live = False
        # The timeline, on a clock that stands still while nothing runs. A span is step, phase, lane, start.
        self.open: dict[str, list[Json]] = {}
        self.spans: list[list[Json]] = []  # with the end and the result too
        self._clock = self._at = 0.0
        self._lanes: dict[str, int] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        """The fold is up to date, and stands still, inside this block. Read it nowhere else."""
        with self._lock:
            parts = self._desk.parts
            live = parts.live(self.run.id)  # first, so that a run which has just ended does not seem dead
            for event in parts.journal.catch_up(self.run):
                self.events.append(event)
                self._time(event)
            self.live = self.run.stop is None and (live or parts.live(self.run.id))
            yield

    def _time(self, event: ev.Event) -> None:
        if isinstance(event, ev.EngineStarted):
            self._at = event.at
        if not isinstance(event, ev.AttemptStarted | ev.AttemptEnded):
            return
        self._clock += max(event.at - self._at, 0.0) if self.open else 0.0
        self._at = event.at
        if isinstance(event, ev.AttemptEnded):
            self.spans.append([*self.open.pop(event.step), round(self._clock, 4), event.result])
            return
        taken = {span[2] for span in self.open.values()}
        choices = itertools.chain([self._lanes.get(event.step, 0)], itertools.count())
        lane = self._lanes[event.step] = next(lane for lane in choices if lane not in taken)
        self.open[event.step] = [event.step, event.phase, lane, round(self._clock, 4)]

    @property
    def clock(self) -> float:
        return self._clock + (max(time.time() - self._at, 0.0) if self.open and self.live else 0.0)

    def summary(self, result: views.RunResult) -> dict[str, Json]:
        run = self.run
        return {
            "run": run.id,
            "title": run.root.plan.title,
            "inputs": run.start.inputs,
            "state": result.state,
            "reason": result.reason,
            "live": self.live,
            "at": run.clock,
            "passed": sum(step.state in ("done", "skipped", "waived") for step in result.steps.values()),
            "total": len(result.steps),
            "prompts": [
                {"run": run.id}
                | (_doubt(run.nodes[p.id]) if p.kind == "doubt" else {})
                | {name: getattr(p, name) for name in ("kind", "id", "text", "args", "digest")}
                for p in result.prompts
            ],
        }

    def step(self, id: str) -> dict[str, Json]:
        with self.current():
            parts, node = self._desk.parts, copy.copy(steering.step_of(self.run, id))
            own = [event for event in self.events if isinstance(event, ev.StepEvent) and event.step == id]
        checks = {event.check: asdict(event) for event in own if isinstance(event, ev.Checked)}
        commit = node.commit or node.work
        return {
            "step": node.step.model_dump(mode="json", exclude_defaults=True),
            "args": node.gate.args if node.gate else node.intent and node.intent.args,
            "output": _text(node.output),
            "checks": list(checks.values()),
            "log": _tail(parts.journal.read_log(self.run.id, id)),
            "commit": commit,
            "landed": node.commit is not None,
            "diff": commit and _text(parts.scrub(parts.workspace.diff(commit))),
            "story": [asdict(entry) for entry in story.entries(own[-RECENT:])],
        }

    def has_had(self, digest: str) -> bool:
        with self._lock:
            return digest in self.run.digests

    def receipts(self) -> list[dict[str, Json]]:
        with self.current():
            found = views.receipts(self.run)
        return [vars(receipt) | {"output": _text(receipt.output, 2000)} for receipt in found]


class Watches:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._kept: WeakValueDictionary[str, Watch] = WeakValueDictionary()

    def get(self, id: str) -> Watch:
        return self._kept.setdefault(id, self._kept.get(id) or Watch(self._desk, id))


class RunFeed:
    """What one page has yet to be told. A page that reconnects gets a new feed, and so starts afresh."""

    def __init__(self, desk: Desk, watch: Watch) -> None:
        self._desk, self._watch = desk, watch
        self._mark: object = None
        self._versions: object = None
        self._steps: dict[str, Json] = {}
        self._spans = self._told = 0

    def read(self) -> dict[str, Json]:
        with self._watch.current():
            return self._news()

    def _news(self) -> dict[str, Json]:
        desk, watch = self._desk, self._watch
        run, driver = watch.run, desk.driving.get(watch.run.id)
        if watch.live and driver is None:  # another process has taken it up
            desk.faults.pop(run.id, None)
        news: dict[str, Json] = {
            "clock": watch.clock,
            "fault": None if run.ended else desk.faults.get(run.id),
            "here": driver is not None,
            "pausing": driver is not None and driver[0].cancelling() > 0,
        }
        if self._mark == (mark := (run.length, watch.live)):
            return news
        self._mark, result = mark, views.result(run, watch.live)
        if self._versions != (versions := [(stream.id, stream.digest) for stream in run.streams.values()]):
            self._versions, self._steps = versions, {}
            news["shape"] = [_shape(node) for node in run.steps()]
        steps = {id: _row(step, run.nodes[id]) for id, step in result.steps.items()}
        if changed := {id: row for id, row in steps.items() if self._steps.get(id) != row}:
            news["changed"] = changed
        if spans := watch.spans[self._spans :]:
            news["ended"] = spans
        news["story"] = [asdict(entry) for entry in story.entries(watch.events[self._told :][-RECENT:])]
        self._steps, self._spans, self._told = steps, len(watch.spans), len(watch.events)
        news |= watch.summary(result)
        return news | {
            "open": list(watch.open.values()),
            "version": result.version,
            "branch": result.branch,
            "usage": asdict(result.usage) | {"cost": cost(result.usage)},
            "output": _text(result.output),
            "notes": result.notes,
            "receipts": [len(run.receipts), sum(receipt.undone is not None for receipt in run.receipts)],
        }


def _row(step: views.StepResult, node: Node) -> list[Json]:
    """The last entry is what a person could settle about the step, if anything."""
    return [step.state, step.reason, step.attempts, node.hold, node.serial, _unsettled(node)]


def _doubt(node: Node) -> dict[str, Json]:
    return {"serial": node.serial, "about": _unsettled(node)}


def _unsettled(node: Node) -> str | None:
    if node.undo_unsettled:
        return "undo"
    return {"in_doubt": "doubt", "failed": "failure"}.get(node.state)


def _shape(node: Node) -> dict[str, Json]:
    step, before = node.step, [other for other in (*node.needs, *node.after) if other.stream is node.stream]
    if node.stream.parent is not None and not before:
        before = [node.stream.parent]  # a child plan is drawn after the step that wrote it
    what = "checks" if node.kind == "acceptance" else step.tool or step.agent_role or step.action
    return {"id": node.id, "title": step.title, "what": what, "before": [other.id for other in before]}


def _text(value: Json, limit: int = LONGEST) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return shortened(text, limit)


def _tail(text: str) -> str:
    more = len(text) - LONGEST
    return f"({more:,} earlier characters) …\n{text[-LONGEST:]}" if more > 0 else text
