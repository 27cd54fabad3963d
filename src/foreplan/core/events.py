"""All that can happen to a run. Names, fields and defaults are the journal's format: only add to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from foreplan.core.protocols import Phase, Result
from foreplan.plan.model import Effect, Json

StepState: TypeAlias = Literal[
    "pending", "running", "waiting", "in_doubt", "done", "failed", "skipped", "waived", "undone"
]
RunState: TypeAlias = Literal["running", "waiting", "interrupted", "done", "failed", "cancelled", "undone"]
Hold: TypeAlias = Literal[
    "lane",
    "writes",
    "resource",
    "question",
    "approval",
    "revision",
    "assumption",
    "backoff",
    "limit",
    "budget",
    "alive",  # an earlier attempt has not ended
    "landing",  # in the merge queue, or waiting for a worker
    "stuck",  # it cannot start: a prerequisite failed, or the run is winding down
]
Pins: TypeAlias = dict[str, str]  # a hash of each tool and command that an approval rests on
AUTOMATIC = "auto_approve"  # stands in `by` for a person


@dataclass(kw_only=True)
class Event:
    at: float = 0.0  # seconds since the epoch, set as it is recorded


@dataclass(kw_only=True)
class RunStarted(Event):
    digest: str
    nonce: str
    by: str = ""  # who approved the plan
    pins: Pins = field(default_factory=dict)
    path: str | None = None  # of the plan file, from the project's folder
    inputs: dict[str, Json] = field(default_factory=dict)
    planned: bool = False  # a planner wrote the plan


@dataclass(kw_only=True)
class BranchOpened(Event):
    branch: str
    base: str


@dataclass(kw_only=True)
class EngineStarted(Event):
    lanes: int


@dataclass(kw_only=True)
class RunStopped(Event):
    state: RunState
    reason: str = ""
    output: Json = None
    ready: bool = False  # nothing stopped it: it only wants resuming


def ready(at: float = 0.0) -> RunStopped:
    return RunStopped(at=at, state="interrupted", reason="it is ready to go on", ready=True)


@dataclass(kw_only=True)
class WentStale(Event):
    """A tool or a command that the approval pins has changed."""

    reason: str


@dataclass(kw_only=True)
class Reapproved(Event):
    by: str
    pins: Pins


@dataclass(kw_only=True)
class CancelRequested(Event):
    by: str
    why: str = ""


@dataclass(kw_only=True)
class UndoRequested(Event):
    by: str
    why: str = ""
    automatic: bool = False  # by `on_failure: undo`, which still runs the `always` steps
    stale: bool = False  # the approval has lapsed, so a step that was cut off may not be finished


@dataclass(kw_only=True)
class StepEvent(Event):
    step: str


@dataclass(kw_only=True)
class StepHeld(StepEvent):
    hold: Hold | None  # None: a running attempt goes on
    reason: str = ""


@dataclass(kw_only=True)
class GateOpened(StepEvent):
    """The step awaits a person: an answer if it is an `ask`, else a confirmation."""

    digest: str  # of the call, so that a confirmation is void for any other
    args: dict[str, Json] | None = None


@dataclass(kw_only=True)
class Answered(StepEvent):
    """A person's reply to a gate, or (with no digest) to the question that `step` names."""

    value: bool | str
    by: str
    digest: str | None = None


@dataclass(kw_only=True)
class AttemptStarted(StepEvent):
    """The intent. It is on disk before anything is done."""

    phase: Phase = "act"
    number: int = 1
    version: int = 1
    effect: Effect = "read"
    key: str = ""
    tool: str | None = None
    args: dict[str, Json] | None = None
    undoable: bool = False
    counted: bool = False  # policies count this call


@dataclass(kw_only=True)
class AttemptEnded(StepEvent):
    result: Result = "ok"
    then: Phase = "verify"  # the phase that the step takes up next
    output: Json = None
    reason: str = ""
    commit: str | None = None
    receipt: bool = False
    spent: bool = False  # it counts against `retries`
    wait: float = 0
    alive: bool = False


@dataclass(kw_only=True)
class AttemptGone(StepEvent):
    """An attempt that had outlived its end is now known to be dead."""

    commit: str | None = None  # the work that it left


@dataclass(kw_only=True)
class CallVoided(StepEvent):
    """A call is known not to have happened, so policies stop counting it."""

    tool: str
    serial: int


@dataclass(kw_only=True)
class Produced(StepEvent):
    """The output of a step that makes no attempt at it: an answer, or a whole plan's result."""

    output: Json = None


@dataclass(kw_only=True)
class Checked(StepEvent):
    check: str
    ok: bool
    evidence: str = ""


@dataclass(kw_only=True)
class Landing(StepEvent):
    commit: str


@dataclass(kw_only=True)
class ModelCalled(StepEvent):
    usage: dict[str, Json]


@dataclass(kw_only=True)
class Noted(StepEvent):
    text: str


@dataclass(kw_only=True)
class StepEnded(StepEvent):
    state: StepState = "done"
    reason: str = ""
    cause: Result | Literal["assumption", "person"] | None = None  # of a failure


@dataclass(kw_only=True)
class StepInDoubt(StepEvent):
    reason: str


@dataclass(kw_only=True)
class UndoFailed(StepEvent):
    reason: str


@dataclass(kw_only=True)
class Resolved(StepEvent):
    verdict: Literal["done", "retry", "failed"]
    by: str
    output: Json = None


@dataclass(kw_only=True)
class StreamEvent(Event):
    stream: str = ""  # the planner step whose child plan this concerns; empty for the run's own plan


@dataclass(kw_only=True)
class AssumptionTried(StreamEvent):
    assumption: str
    holds: bool
    evidence: str = ""


@dataclass(kw_only=True)
class ReplanRequested(StreamEvent):
    cause: Literal["failure", "assumption", "person"]
    subject: str  # the step, the assumption or the person
    evidence: str
    steps: list[str]  # these hold meanwhile, with all that depends on them


@dataclass(kw_only=True)
class ReplanAbandoned(StreamEvent):
    requests: int  # how many of the open requests, from the oldest
    reason: str


@dataclass(kw_only=True)
class VersionProposed(StreamEvent):
    digest: str
    base: str | None  # None for a child plan's first version
    cause: str
    edited: bool = False  # by a person, in the file
    requests: int = 0  # how many of the open requests it answers


@dataclass(kw_only=True)
class VersionApproved(StreamEvent):
    digest: str
    by: str
    pins: Pins = field(default_factory=dict)


@dataclass(kw_only=True)
class VersionRejected(StreamEvent):
    digest: str
    by: str
    why: str
    withdrawn: bool = False  # it is no longer wanted, which says nothing against it


@dataclass(kw_only=True)
class VersionAdopted(StreamEvent):
    digest: str
    version: int
    reopened: list[str] = field(default_factory=list)  # steps that start afresh
    heirs: dict[str, str] = field(default_factory=dict)  # new step -> the failed one that it renames


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    found = {base.__name__: base}
    for kind in base.__subclasses__():
        found |= _kinds(kind)
    return found


KINDS = _kinds(Event)
