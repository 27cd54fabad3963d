"""What a store takes and gives, besides plans and events."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Literal

from foreplan.core import events as ev
from foreplan.core.lifecycle import StepState
from foreplan.core.node import Node
from foreplan.core.people import Prompt
from foreplan.core.remedies import Remedy
from foreplan.core.state import ENDED, Run, Spending
from foreplan.plan.model import Json
from foreplan.plan.values import canonical

PlanRecordKind = Literal["drafted", "approved", "rejected"]


@dataclass(frozen=True, kw_only=True)
class PlanRecord:
    """What someone said of a plan: a planner that drafted it, or a person who approved or rejected it.

    `number` orders the records of a journal. `at` is only for people to read.
    """

    kind: PlanRecordKind
    digest: str
    # For an approval: the versions that this plan may replace in runs under way. It is void on any other.
    # None for a plan with no file, whose runs are not known: it replaces the version that each had then.
    # For a draft: the version that a person sent back to the planner.
    bases: list[str] | None = None
    run: str | None = None  # a child plan is approved only as a part of its run
    environment: str | None = None  # an approval holds only there; a rejection with none holds everywhere
    # The decision covers only runs that have these values.
    inputs: dict[str, Json] = field(default_factory=dict)
    path: str | None = None
    by: str
    proven: bool = False  # `by` is verified, so it counts where approvers are restricted
    at: float = field(default_factory=time.time)
    why: str = ""
    pins: ev.Pins = field(default_factory=dict)
    head: str | None = None  # the commit that was checked out
    usage: list[dict[str, Json]] = field(default_factory=list)  # the model calls that drafted the plan
    copy: bool = False  # a copy of an approval, which only notes a file that the plan has run from
    inputs_hidden: bool = False  # only a keyed hash of the inputs is kept
    plan_erased: bool = False  # the plan has been forgotten, though a later run may have stored it again
    number: int = field(default=0, compare=False)  # the store sets it

    def covers(self, start: ev.RunStarted) -> bool:
        """Whether the record applies to a run with this start's environment and inputs."""
        everywhere = self.kind == "rejected" and self.environment is None
        theirs = {name: start.inputs[name] for name in self.inputs if name in start.inputs}
        return (everywhere or self.environment == start.environment) and canonical(theirs) == canonical(
            self.inputs
        )


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """A run's line in a listing. It agrees with `views.result` wherever both have a field."""

    id: str
    title: str
    path: str | None
    inputs: dict[str, Json]
    state: ev.RunState
    reason: str = ""
    version: int = 1
    digest: str
    branch: str | None = None
    counts: dict[StepState, int] = field(default_factory=dict)  # of its steps
    usage: Spending = field(default_factory=Spending)
    prompts: list[Prompt] = field(default_factory=list)  # without their `plan` and `base`
    remedies: list[Remedy] = field(default_factory=list)
    # About calls that a process made after it had lost the run.
    warnings: list[str] = field(default_factory=list)
    started_at: float
    updated_at: float
    wake_at: float | None = None  # when a wait or a deadline of its steps is next over
    owner: str | None = None  # names the process that is running it
    disputed: bool = False  # it may be another project's: see `Store.assign`

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def live(self) -> bool:
        return self.owner is not None


@dataclass(frozen=True)
class Claim:
    """An attempt that was started with a resource, and has not been seen to end."""

    project: str
    run: str
    step: str
    token: str
    live: bool  # a process owns its run, or may be making its call on another machine


@dataclass(frozen=True)
class Erased:
    """What has become of a forgotten run."""

    id: str  # the id of the run's stub
    digests: set[str]  # of all its plans
    plans: set[str]  # the digests of the plans that were erased, since nothing else uses them
    chosen_id: bool  # a person chose the run's id, so the stub keeps it


def token(run: Run, node: Node, serial: int | None = None) -> str:
    """Names the node's latest attempt and phase, or an earlier one, uniquely across projects."""
    return f"{run.start.nonce}:{node.id}:{serial or node.attempts.serial}"
