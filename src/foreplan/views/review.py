"""The one-minute view of a plan, as data: all that a person should know before they approve it."""

from __future__ import annotations

import itertools
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from foreplan.core import steering
from foreplan.core.node import Stream
from foreplan.core.simulation import Prediction
from foreplan.core.state import Run
from foreplan.errors import Diagnostic, errors_in
from foreplan.plan import globs, graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import Diff
from foreplan.plan.model import Action, Effect, Json, Plan, Step
from foreplan.views.environments import EnvironmentReview

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial

MOST_COMPARED = 300  # steps; finding collisions is quadratic, and nobody reads those of a longer plan


@dataclass(frozen=True)
class Approval:
    state: Literal["approved", "rejected", "stale", "awaited"]
    by: str | None = None
    at: float | None = None
    reason: str = ""  # why it may not run
    file: Path | None = None  # in which the plan was last drafted or judged


@dataclass(frozen=True)
class DecisionRecord:
    decision: str  # approved or rejected
    digest: str
    by: str
    at: float
    why: str

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class StepReview:
    step: Step
    action: Action
    effect: Effect
    irreversible: bool  # `once`, with no undo
    gate: bool  # a person confirms it, by the plan or by a policy
    needs: tuple[str, ...]  # with those that references imply
    after: tuple[str, ...]

    def to_dict(self) -> dict[str, Json]:
        derived = {name: value for name, value in vars(self).items() if name != "step"}
        return self.step.model_dump() | derived


@dataclass(frozen=True)
class Collision:
    """Two steps that no edge orders, but which cannot run at the same time."""

    steps: tuple[str, str]
    over: str  # a pattern of `writes`, or a resource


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
    steps: list[StepReview]
    collisions: list[Collision]
    prediction: Prediction | None  # None if the plan has errors
    lanes: int
    setup: str | None  # the workspace's commands, if this plan will run them
    landing_checks: tuple[str, ...]
    diff: Diff | None  # against the approved version, if there is one
    trials: list[Trial] | None  # None if its checks have not been tried
    snapshot: str = ""  # of its tools, settings and rejections, for `Project.decide` to compare
    environment: EnvironmentReview | None = None  # the one that this review is for
    # These are for a plan that has no run yet.
    environments: tuple[str, ...] = ()  # the project's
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
            "collisions": [asdict(collision) for collision in self.collisions],
            "prediction": self.prediction and asdict(self.prediction),
            "diff": self.diff and self.diff.to_dict() | {"lines": self.diff.lines()},
            "trials": None if self.trials is None else [asdict(trial) for trial in self.trials],
        }


@dataclass(frozen=True)
class Changes:
    """What has changed since the approved version."""

    digest: str
    cause: str  # of a revision
    diff: Diff | None  # None if there is nothing to compare it with

    def to_dict(self) -> dict[str, Json]:
        fields = ("risks", "changes", "added", "removed", "changed", "small")
        diff = self.diff and {name: value for name, value in asdict(self.diff).items() if name in fields}
        return {"digest": self.digest, "cause": self.cause, "diff": diff}


def stream_in_review(run: Run, step: str | None) -> Stream:
    """The plan that RUN or RUN/STEP stands for: one that awaits approval, or else the one that it has."""
    winding_down = run.cancel or run.undo
    waiting = [] if winding_down else [s for s in run.streams.values() if s.proposal and not s.approval]
    if step is None and run.root in waiting:
        return run.root
    if (step is None and waiting and not run.stale) or (step is not None and step not in run.streams):
        return steering.proposing(run, step)
    return run.streams[step or ""]


def step_review(step: Step, catalogue: Catalogue) -> StepReview:
    effect, links = catalogue.effect(step), graph.links(step)
    return StepReview(
        step=step,
        action=step.action,
        effect=effect,
        irreversible=catalogue.irreversible(step),
        gate=catalogue.confirms(step),
        needs=links.needs,
        after=links.after,
    )


def collisions(plan: Plan, capacities: dict[str, int]) -> list[Collision]:
    if len(plan.steps) > MOST_COMPARED:
        return []
    claiming = [step for step in plan.steps if (step.writes or step.uses) and step.waive is None]
    edges, found = graph.edges(plan.steps), []
    before = {step.id: graph.reach(edges, [step.id]) for step in claiming}
    for one, other in itertools.combinations(claiming, 2):
        if one.id in before[other.id] or other.id in before[one.id]:
            continue
        shared = itertools.chain(
            (name for name in one.uses if name in other.uses and capacities.get(name, 1) == 1),
            (a for a in one.writes for b in other.writes if globs.overlap(a, b)),
        )
        if (over := next(shared, None)) is not None:
            found.append(Collision((one.id, other.id), over))
    return found
