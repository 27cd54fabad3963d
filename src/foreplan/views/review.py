"""The one-minute view of a plan, as data: all that a person should know before they approve it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from foreplan.core import events as ev
from foreplan.core import proposals
from foreplan.core.protocols import CallMade
from foreplan.core.simulation import Prediction
from foreplan.core.state import Run
from foreplan.errors import Diagnostic, errors_in
from foreplan.plan import globs, graph, references, values
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.compliance import surely_applies
from foreplan.plan.diff import Diff
from foreplan.plan.durations import seconds
from foreplan.plan.foreseen import foresee
from foreplan.plan.kinds import Effect
from foreplan.plan.model import Acceptance, Assumption, Json, Step
from foreplan.plan.plan import Plan
from foreplan.views.confinement import Confinement
from foreplan.views.environments import EnvironmentReview
from foreplan.views.guards import Kept, Policy

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial

MOST_COMPARED = 300  # steps; finding collisions is quadratic, and nobody reads those of a longer plan
_Part = TypeVar("_Part", Step, Assumption, Acceptance)


@dataclass(frozen=True)
class Approval:
    state: Literal["approved", "rejected", "stale", "awaited"]
    by: str | None = None
    at: float | None = None
    reason: str = ""  # why it may not run
    file: Path | None = None  # in which the plan was last drafted or judged


@dataclass(frozen=True, kw_only=True)
class StepReview:
    step: Step
    action: str
    effect: Effect
    irreversible: bool  # `once`, with no undo
    gate: bool  # a person confirms it, by the plan or by a policy
    needs: tuple[str, ...]  # with those that references imply
    after: tuple[str, ...]
    args: dict[str, Json] | None  # with the review's `inputs` filled in
    defaults: dict[str, Json]  # the arguments that its tool will add
    short_timeout: bool  # shorter than its effort
    finished: bool  # its run has done it already

    def to_dict(self) -> dict[str, Json]:
        derived = {name: value for name, value in vars(self).items() if name != "step"}
        return self.step.model_dump() | {"times": self.step.times} | derived


@dataclass(frozen=True)
class Collision:
    """Two steps that no edge orders, but which cannot run at the same time."""

    steps: tuple[str, str]
    over: str  # a pattern of `writes`, or a resource


@dataclass(frozen=True)
class Shared:
    """Files that several steps may change at the same time, and that git then merges."""

    files: str  # a pattern of `writes`
    steps: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Review:
    kind: Literal["plan", "revision", "child"]
    target: str  # what `approve` and `reject` take for it: a file, RUN or RUN/STEP
    run: str | None = None
    cause: str = ""  # of a revision
    plan: Plan
    digest: str
    approval: Approval
    diagnostics: list[Diagnostic]
    inputs: dict[str, Json]  # the values that will be used, where they are settled
    steps: list[StepReview]
    assumptions: list[Assumption]  # these two with `inputs` filled in
    acceptance: Acceptance | None
    policies: list[Policy]
    on_failure: str  # for a child plan, its parent's setting if that is stricter
    kept: list[Kept]
    collisions: list[Collision]
    shared: list[Shared]
    prediction: Prediction | None  # None if the plan has errors
    lanes: int
    setup: str | None  # the workspace's commands, if this plan will run them
    landing_checks: tuple[str, ...]
    diff: Diff | None  # against the approved version, if there is one
    trials: list[Trial] | None  # None if its checks have not been tried
    trials_outdated: bool = False  # they were tried on another commit than a run would begin from
    since_seen: Changes | None = None  # against the version that a person last refused or sent back
    calls_made: list[CallMade] = field(default_factory=list)  # the `once` calls of its run so far
    snapshot: str = ""  # of its tools, settings and rejections, for `Project.decide` to compare
    environment: EnvironmentReview | None = None  # the one that this review is for
    confinement: Confinement | None = None  # None if the plan runs nothing that is to be confined
    # These are for a plan that has no run yet.
    environments: tuple[str, ...] = ()  # the project's environments
    needs_environment: bool = False  # it cannot be approved or run without one of them
    limited_to: dict[str, Json] = field(default_factory=dict)  # the inputs that the review was asked for

    @property
    def ok(self) -> bool:
        return not errors_in(self.diagnostics)

    @property
    def changes(self) -> Changes:
        return Changes(self.digest, self.cause, self.diff)

    def to_dict(self) -> dict[str, Json]:
        return vars(self) | {
            "ok": self.ok,
            "environment": self.environment and asdict(self.environment),
            "plan": self.plan.to_dict(),
            "approval": {name: value for name, value in vars(self.approval).items() if name != "file"},
            "diagnostics": [asdict(problem) for problem in self.diagnostics],
            "steps": [step.to_dict() for step in self.steps],
            "assumptions": [values.public(it.to_data()) for it in self.assumptions],
            "acceptance": self.acceptance and values.public(self.acceptance.to_data()),
            "policies": list(map(asdict, self.policies)),
            "calls_made": list(map(asdict, self.calls_made)),
            "kept": list(map(asdict, self.kept)),
            "collisions": [asdict(collision) for collision in self.collisions],
            "shared": list(map(asdict, self.shared)),
            "prediction": self.prediction and asdict(self.prediction),
            "diff": _spelt(self.diff),
            "since_seen": self.since_seen and vars(self.since_seen) | {"diff": _spelt(self.since_seen.diff)},
            "trials": None if self.trials is None else [asdict(trial) for trial in self.trials],
        }


def _spelt(diff: Diff | None) -> dict[str, Json] | None:
    return None if diff is None else diff.to_dict() | {"lines": diff.lines()}


@dataclass(frozen=True)
class Changes:
    """What has changed since an earlier version, which is usually the approved one."""

    digest: str
    cause: str  # of a revision
    diff: Diff | None  # None if there is nothing to compare it with

    def to_dict(self) -> dict[str, Json]:
        fields = ("risks", "changes", "added", "removed", "changed", "small")
        diff = self.diff and {name: value for name, value in asdict(self.diff).items() if name in fields}
        return {"digest": self.digest, "cause": self.cause, "diff": diff}


def proposal_in_review(run: Run, step: str | None) -> ev.VersionProposed | None:
    """The proposal that RUN or RUN/STEP refers to, preferring one that awaits approval, if there is one."""
    waiting = [it for it in proposals.awaiting(run) if step in (None, proposals.subject(it))]
    if step is None and run.root.proposal in waiting:
        return run.root.proposal
    if (waiting and (step is not None or not run.stale)) or (step or "") not in run.streams:
        return proposals.find(run, step)
    stream = run.streams[step or ""]
    return stream.proposal or next(map(stream.proposed, reversed(stream.approvals)), None)


def step_review(step: Step, catalogue: Catalogue, inputs: Mapping[str, Json], finished: bool) -> StepReview:
    links, spec = graph.links(step), catalogue.tools.get(step.tool or "")
    args = filled(step, inputs).args
    parameters = spec.parameters.get("properties", {}) if spec else {}
    return StepReview(
        step=step,
        action=step.action,
        effect=catalogue.effect(step),
        irreversible=catalogue.irreversible(step),
        gate=catalogue.confirms(step, lambda rule: surely_applies(rule, foresee(spec, args or {}))),
        needs=links.needs,
        after=links.after,
        args=values.public(args),
        defaults={
            name: schema["default"]
            for name, schema in parameters.items()
            if isinstance(schema, dict) and "default" in schema and name not in (step.args or ())
        },
        short_timeout=None not in (step.effort, step.timeout) and step.deadline < seconds(step.effort or 0),
        finished=finished,
    )


def filled(part: _Part, inputs: Mapping[str, Json]) -> _Part:
    """A copy of the part, with the inputs' values in its `args`."""
    if not (part.args and inputs):
        return part
    return part.model_copy(update={"args": references.with_inputs(part.args, inputs)})


def collisions(
    plan: Plan, capacities: dict[str, int], finished: Collection[str], in_git: bool
) -> list[Collision]:
    found, merges = [], in_git and plan.overlap == "merge"
    for one, other in _unordered(plan, finished):
        contested = itertools.chain(
            (name for name in one.uses if name in other.uses and capacities.get(name, 1) == 1),
            () if merges else _common(one, other),
        )
        if (over := next(contested, None)) is not None:
            found.append(Collision((one.id, other.id), over))
    return found


def shared(plan: Plan, finished: Collection[str], in_git: bool) -> list[Shared]:
    writers: dict[str, set[str]] = {}
    for one, other in _unordered(plan, finished) if in_git and plan.overlap == "merge" else ():
        for pattern in _common(one, other):
            # Two patterns that merely might meet, such as `tests/**` and `**/a.py`, name no shared file.
            if globs.within(pattern, one.writes) and globs.within(pattern, other.writes):
                writers.setdefault(pattern, set()).update((one.id, other.id))
    return [Shared(files, tuple(s.id for s in plan.steps if s.id in ids)) for files, ids in writers.items()]


def _unordered(plan: Plan, finished: Collection[str]) -> Iterator[tuple[Step, Step]]:
    """The pairs of unfinished steps that have `writes` or `uses`, and that no edge orders."""
    if len(plan.steps) > MOST_COMPARED:
        return
    holders = [s for s in plan.steps if (s.writes or s.uses) and s.waive is None and s.id not in finished]
    edges = graph.edges(plan.steps)
    before = {step.id: graph.reach(edges, [step.id]) for step in holders}
    for one, other in itertools.combinations(holders, 2):
        if one.id not in before[other.id] and other.id not in before[one.id]:
            yield one, other


def _common(one: Step, other: Step) -> Iterator[str]:
    """The narrower of each pair of the two steps' `writes` patterns that overlap."""
    if one.kind.locks_writes and other.kind.locks_writes:
        for ours, theirs in itertools.product(one.writes, other.writes):
            if globs.overlap(ours, theirs):
                yield theirs if globs.within(theirs, [ours]) else ours
