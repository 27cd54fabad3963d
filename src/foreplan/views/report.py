"""Metrics, folded from the journal's events."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from foreplan.core import events as ev
from foreplan.core import fold, views
from foreplan.core.lifecycle import JUDGING, PASSED
from foreplan.core.node import Node
from foreplan.core.results import NOTHING_HAPPENED
from foreplan.core.state import ENDED, Run, Spending
from foreplan.journal import PlanRecord
from foreplan.plan import kinds
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask

Row = dict[str, Json]
CLASSES = ("planning", "execution", "outside_state", "refusal")
# Waits for people are timed by the wall clock. Other waits count only while an engine drives the run.
_FOR_PEOPLE = frozenset({"gate", "question", "approval", "revision", "doubt", "budget"})


def _zeros(*names: str) -> dict[str, int]:
    return dict.fromkeys(names, 0)


@dataclass
class Report:
    runs: list[Row] = field(default_factory=list)
    failures: list[Row] = field(default_factory=list)
    replans: list[Row] = field(default_factory=list)
    repeated_effects: list[Row] = field(default_factory=list)
    acceptance: list[Row] = field(default_factory=list)
    estimates: list[Row] = field(default_factory=list)
    usage: dict[str, Spending] = field(default_factory=lambda: defaultdict(Spending))  # by role
    holds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    checks: dict[str, int] = field(default_factory=lambda: _zeros("passed", "failed", "unchecked_steps"))
    stale_state: dict[str, int] = field(default_factory=lambda: _zeros("assumptions", "blocked", "approvals"))
    recoveries: dict[str, int] = field(
        default_factory=lambda: _zeros("retry", "revision", "crash", "probe", "person")
    )

    @property
    def success_rate(self) -> float | None:
        over = [run["state"] for run in self.runs if run["state"] in (*ENDED, "failed")]
        return over.count("done") / len(over) if over else None

    @property
    def cache_hit_rate(self) -> float | None:
        sent = sum(spending.input_tokens for spending in self.usage.values())
        return sum(spending.cached_tokens for spending in self.usage.values()) / sent if sent else None

    @property
    def failures_by_class(self) -> dict[str, int]:
        return _zeros(*CLASSES) | Counter(failure["class"] for failure in self.failures)

    def to_dict(self) -> dict[str, Json]:
        return {
            "success_rate": self.success_rate,
            "cache_hit_rate": self.cache_hit_rate,
            "failures_by_class": self.failures_by_class,
            **{name: value for name, value in vars(self).items() if name != "usage"},
            "usage_by_role": {role: asdict(spending) for role, spending in self.usage.items()},
            "holds": {hold: round(seconds, 3) for hold, seconds in self.holds.items()},
        }


class PlanningCosts:
    """Planning is paid for once, so each draft counts for the first run that it served."""

    def __init__(self, verdicts: Sequence[PlanRecord]) -> None:
        self.left = [verdict for verdict in verdicts if verdict.usage]
        self._files = {(verdict.digest, verdict.path) for verdict in verdicts if verdict.path}

    def concerns(self, draft: PlanRecord, start: ev.RunStarted) -> bool:
        return draft.digest == start.digest or (draft.digest, start.path) in self._files

    def take(self, events: Sequence[ev.Event]) -> list[Row]:
        start, calls, left = events[0], [], []
        assert isinstance(start, ev.RunStarted)
        for draft in self.left:
            if draft.at <= events[-1].at and self.concerns(draft, start):
                calls += draft.usage
            else:
                left.append(draft)
        self.left = left
        return calls


class RunTally:
    """Adds one run to a report, by folding its events and watching what each changes."""

    def __init__(self, report: Report, run: Run) -> None:
        self._report, self._run = report, run
        self._wall = 0.0
        self._driven = 0.0  # a clock that stands still while no engine holds the run
        self._heard: float | None = None  # the time of the engine's last event
        self._outside = False  # the last event may have been a person's
        self._waits: dict[Node, tuple[str, float]] = {}  # what each step waits for, and since when
        self._began: dict[str, float] = {}
        self._worked: dict[str, float] = defaultdict(float)
        self._results: dict[str, str] = {}  # of each step's latest attempt
        self._calls: Counter[str] = Counter()  # by key, those that may have acted
        self._checked: set[str] = set()
        self._stumbled: set[str] = set()  # steps with a failed attempt
        self._helped: dict[str, bool] = {}  # a person's verdict is a recovery only if the step then passes
        self._broken: set[str] = set()  # assumptions
        self._requests: list[tuple[ev.ReplanRequested, Row]] = []  # those still open
        self._replans = 0

    def add(self, event: ev.Event) -> None:
        run = self._run
        self._wall = max(self._wall, event.at)
        follows = self._outside and type(event) is ev.StepEnded  # a person's verdict ends the step
        self._outside = follows or type(event) in ev.FROM_OUTSIDE or isinstance(event, ev.StreamEvent)
        if isinstance(event, ev.EngineStarted):
            self._report.recoveries["crash"] += self._heard is not None and run.stop is None
            self._heard = event.at
        elif self._heard is not None and run.stop is None and not self._outside:
            self._driven += max(event.at - self._heard, 0.0)
            self._heard = event.at
        if isinstance(event, ev.StepEvent) and (node := run.nodes.get(event.step)):
            self._step(node, event)
            run.dirty[node] = None
        else:
            self._plan(event)
        fold.apply(run, event)
        for node in run.dirty:
            self._wait(node, _hold(node))
        run.dirty.clear()
        if isinstance(event, ev.VersionAdopted | ev.ReplanAbandoned | ev.Resolved):
            self._close_requests("adopted" if isinstance(event, ev.VersionAdopted) else "abandoned")

    def _step(self, node: Node, event: ev.StepEvent) -> None:
        """Count a step's event. It has not been applied yet, so `node` is as it was before."""
        report = self._report
        match event:
            case ev.AttemptStarted():
                self._began[node.id] = self._driven
                if event.phase == "act" and event.effect != "read":
                    if self._calls[event.key]:
                        report.repeated_effects.append(
                            self._row(node.id, effect=event.effect, attempt=event.number)
                        )
                    self._calls[event.key] += 1
            case ev.AttemptEnded() if node.attempts.running is not None:
                phase, self._results[node.id] = node.attempts.running.phase, event.result
                if phase in ("act", *JUDGING):
                    self._worked[node.id] += self._driven - self._began[node.id]
                harmless = event.result in NOTHING_HAPPENED if phase == "act" else event.result == "absent"
                if harmless and node.action is not None and node.action.intent.effect != "read":
                    self._calls[node.action.intent.key] -= 1
                report.recoveries["probe"] += phase == "probe" and event.then != "probe"
                if event.spent and event.then != "probe":
                    self._stumbled.add(node.id)
            case ev.StepEnded():
                report.recoveries["retry"] += event.state == "done" and node.id in self._stumbled
                helped = self._helped.pop(node.id, False)
                report.recoveries["person"] += helped and event.state in ("done", "undone")
                self._stumbled.discard(node.id)
                # assumptions are counted in `_plan`
                if event.state == "failed" and event.cause != "assumption":
                    report.stale_state["blocked"] += event.cause == "blocked"
                    self._fail(node.id, _class(node, event, self._results.get(node.id)), event.reason)
            case ev.Resolved():
                self._helped[node.id] = event.verdict != "failed"
            case ev.Checked():
                report.checks["passed" if event.ok else "failed"] += 1
                self._checked.add(node.id)
            case ev.ModelCalled():
                report.usage[event.usage["role"] or node.step.agent_role or "executor"].add(event.usage)

    def _plan(self, event: ev.Event) -> None:
        report = self._report
        match event:
            case ev.WentStale():
                report.stale_state["approvals"] += 1
            case ev.AssumptionTried():
                name = self._run.streams[event.stream].prefix + event.assumption
                if event.holds:
                    self._broken.discard(name)
                elif name not in self._broken:
                    self._broken.add(name)
                    report.stale_state["assumptions"] += 1
                    self._fail(None, "outside_state", f'the assumption "{name}" broke: {event.evidence}')
            case ev.ReplanRequested():
                row = {"run": self._run.id, "cause": event.cause, "subject": event.subject}
                report.replans.append(row | {"evidence": mask(event.evidence), "outcome": "open"})
                self._requests.append((event, report.replans[-1]))
                self._replans += 1

    def _close_requests(self, outcome: str) -> None:
        open = [request for stream in self._run.streams.values() for request in stream.requests]
        for request, row in self._requests:
            if request not in open:
                row["outcome"] = outcome
                self._report.recoveries["revision"] += outcome == "adopted" and request.cause != "person"
        self._requests = [(request, row) for request, row in self._requests if request in open]

    def _wait(self, node: Node, hold: str | None) -> None:
        if before := self._waits.pop(node, None):
            self._report.holds[before[0]] += self._now(before[0]) - before[1]
        if hold is not None:
            self._waits[node] = hold, self._now(hold)

    def _now(self, hold: str) -> float:
        return self._wall if hold in _FOR_PEOPLE else self._driven

    def _row(self, step: str | None, **fields: Json) -> Row:
        return {"run": self._run.id, "step": step, **fields}

    def _fail(self, step: str | None, kind: str, reason: str) -> None:
        self._report.failures.append(self._row(step) | {"class": kind, "reason": mask(reason)})

    def close(self, planning: list[Row], live: bool) -> None:
        report, run = self._report, self._run
        for node in list(self._waits):
            self._wait(node, None)
        for usage in planning:
            report.usage["planner"].add(usage)
            run.spending.add(usage)
        steps = list(run.steps())
        for node in steps:
            verdicts = node.result.verdicts
            if node.kind is kinds.ACCEPTANCE:
                rows = (
                    self._row(node.id, check=v.check, ok=v.ok, evidence=mask(v.evidence)) for v in verdicts
                )
                report.acceptance += rows
            elif node.state == "done" and node.child is None and node.kind.source == "attempt":
                report.checks["unchecked_steps"] += not (
                    node.id in self._checked or node.step.returns or node.step.produces
                )
                if node.step.effort is not None:
                    actual = round(self._worked[node.id], 3)
                    report.estimates.append(self._row(node.id, estimate=node.effort, actual=actual))
        report.runs.append(
            {
                "run": run.id,
                "state": views.result(run, live).state,
                "steps": len(steps),
                "steps_finished": sum(node.state in PASSED for node in steps),
                "seconds": round(run.worked, 3),
                "replans": self._replans,
                "planning_calls": sum(usage["calls"] for usage in planning),
                "usage": asdict(run.spending),
            }
        )


def _hold(node: Node) -> str | None:
    """What keeps a step from going on, other than its prerequisites."""
    if node.attempts.running is not None:
        return node.hold
    if node.kind.chore or node.retired or node.edges.unmet or node.hold == "stuck":
        return None
    if node.state == "failed":
        return "revision" if node in node.stream.held else None
    if node.state in ("pending", "waiting"):
        return "gate" if node.open_gate is not None else node.hold or "lane"
    return "doubt" if node.state == "in_doubt" else None


def _class(node: Node, end: ev.StepEnded, last_result: str | None) -> str:
    if end.cause == "refused":
        return "refusal"
    if end.cause == "blocked":
        return "outside_state"
    unworkable = end.cause == "failed" and last_result != "absent"
    insufficient = end.cause == "rejected" and node.kind is kinds.ACCEPTANCE
    return "planning" if unworkable or insufficient else "execution"
