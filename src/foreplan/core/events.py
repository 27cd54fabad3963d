"""All that can happen to a run. Names, fields and defaults are the journal's format: only add to them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from foreplan.core.lifecycle import Phase, StepState
from foreplan.core.protocols import Result
from foreplan.plan.model import Effect, Json

RunState: TypeAlias = Literal["running", "waiting", "interrupted", "done", "failed", "cancelled", "undone"]
Hold: TypeAlias = Literal[
    "lane",
    "writes",
    "resource",
    "question",
    "answer",  # its agent has asked a question
    "approval",
    "revision",
    "assumption",
    "backoff",
    "limit",
    "budget",
    "alive",  # an earlier attempt has not ended
    "landing",  # in the merge queue, or waiting for a worker
    "base",  # it fails a workspace check that the branch's tip fails too
    "output",  # it reads an output that nobody knows
    "secret",  # it needs a secret whose variable has changed
    "undo",  # its child plan is being rolled back
    "wait",  # it is a `wait`, and neither its time nor its signal has come
    "stuck",  # it cannot start: a prerequisite failed, or the run is winding down
]
Doubted: TypeAlias = Literal[
    "act",  # it was cut off, and may or may not have acted
    "failure",  # its command failed, and may have acted first
    "undo",  # its undo was cut off
    "crashes",  # it is safe to repeat, but the process keeps dying while it runs
]
Pins: TypeAlias = dict[str, str]  # a hash of each tool and command that an approval rests on
Marks: TypeAlias = dict[str, str]  # a keyed hash of each variable that could aim a run elsewhere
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
    record: int = 0  # as in `VersionApproved`
    environment: str | None = None
    variables: Marks | None = None  # None in a run from before they were recorded
    inputs_by: str | None = None  # who chose the inputs, unless all have their defaults
    started_by: str = ""


@dataclass(kw_only=True)
class BranchOpened(Event):
    branch: str
    base: str
    source: str | None = None  # the branch that was checked out, which the work is meant to merge into
    from_comments: bool = False  # the plan was made from a pull request, so `auto_approve` has no say
    clone: str = ""  # that has the branch, where clones share a journal


@dataclass(kw_only=True)
class EngineStarted(Event):
    lanes: int
    process: str = ""  # named where machines share a journal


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
    here: bool = False  # only by the tools or settings of this process: another replica's may still fit


@dataclass(kw_only=True)
class Reapproved(Event):
    by: str
    pins: Pins
    record: int = 0  # as in `VersionApproved`


@dataclass(kw_only=True)
class VariablesRecorded(Event):
    variables: Marks


@dataclass(kw_only=True)
class Retargeted(Event):
    """A person has the run go on with other variables than it began with."""

    by: str
    changes: list[str]
    variables: Marks
    pins: Pins = field(default_factory=dict)


@dataclass(kw_only=True)
class CancelRequested(Event):
    by: str
    why: str = ""
    now: bool = False  # not even the `always` steps run


@dataclass(kw_only=True)
class Signalled(Event):
    """The first delivery of a name. It is kept for every wait, present or to come."""

    name: str
    arrived: float  # the time by which it was judged not to be late
    by: str
    data: Json = None


@dataclass(kw_only=True)
class UndoRequested(Event):
    by: str
    why: str = ""
    automatic: bool = False  # by `on_failure: undo`
    stale: bool = False  # the approval has lapsed, so no step may act: not to finish, nor to clean up
    force: bool = False  # also what an irreversible step depended on
    stream: str = ""  # only this planner step's child plan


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

    digest: str  # of what is asked, so that a confirmation is void for anything else
    args: dict[str, Json] | None = None
    key: str = ""  # the call's
    form: dict[str, Json] | None = None  # as in `AttemptStarted`
    concern: str = ""  # why Foreplan asks, where the plan does not: evidence that has changed
    call: str = ""  # with a concern, the digest of the call alone
    approvers: list[str] | None = None  # these two are its `Restriction`
    barred: str | None = None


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
    form: dict[str, Json] | None = None  # set if the tool's validators and defaults have been applied
    parent: str | None = None  # the candidate that it stacks on, if not the branch's tip
    staged: bool = False  # a worktree is set up first, and nothing can have happened until `AttemptBegan`


@dataclass(kw_only=True)
class AttemptBegan(StepEvent):
    """The set-up of a staged attempt is over, and it is about to act."""


@dataclass(kw_only=True)
class AttemptEnded(StepEvent):
    result: Result = "ok"
    then: Phase = "verify"  # the phase that the step takes up next
    output: Json = None
    known: bool = True  # the output
    reason: str = ""
    commit: str | None = None
    receipt: bool = False
    spent: bool = False  # it counts against `retries`
    wait: float = 0
    alive: bool = False
    caveat: str = ""  # what its agent says that it has left undone


@dataclass(kw_only=True)
class Asked(StepEvent):
    """Its agent has a question for a person."""

    text: str


@dataclass(kw_only=True)
class Told(StepEvent):
    """A person's message to its agent. With `question`, it is the answer to that."""

    text: str
    by: str
    question: str = ""


@dataclass(kw_only=True)
class Heard(StepEvent):
    """Its agent took its first so many messages while at work, and need not be stopped for them."""

    messages: int


@dataclass(kw_only=True)
class ScopeRequested(StepEvent):
    """Its agent wants files outside its `writes`: those that it has changed, and those it was denied."""

    changed: list[str]
    denied: list[str]

    @property
    def files(self) -> list[str]:
        return [*self.changed, *self.denied]


@dataclass(kw_only=True)
class AttemptGone(StepEvent):
    """An attempt that had outlived its end is now known to be dead."""

    commit: str | None = None  # the work that it left


@dataclass(kw_only=True)
class CallUnseen(StepEvent):
    """An earlier owner, on another machine, may still be making the step's `once` call."""

    process: str
    until: float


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
class WaitBegan(StepEvent):
    since: float  # a revision of the step may move its end, but not this
    until: float
    signal: str | None = None


@dataclass(kw_only=True)
class Listed(StepEvent):
    """What the step's `for_each` gave. It holds for every step of that plan with the same `for_each`."""

    items: list[Json]
    keys: list[str]


@dataclass(kw_only=True)
class Unlisted(StepEvent):
    """What the step's list was made from is being done again, so the list will be made again too."""


@dataclass(kw_only=True)
class Checked(StepEvent):
    check: str
    ok: bool
    evidence: str = ""
    attempt: int = 0  # whose work it judges
    version: int = 0


@dataclass(kw_only=True)
class Queued(StepEvent):
    """Its candidate is now the last in the merge queue."""


@dataclass(kw_only=True)
class Overtaken(StepEvent):
    """Its checks are slow, so its candidate makes way."""

    by: str


@dataclass(kw_only=True)
class Conflicted(StepEvent):
    """Its work goes back to it, to be merged by hand. From now on it holds the files that it changes."""

    reason: str


@dataclass(kw_only=True)
class ChecksTakeTurns(StepEvent):
    """Its checks failed beside others and passed alone, so no two run together any more."""


@dataclass(kw_only=True)
class BaseTried(StepEvent):
    """A workspace check that the step failed was tried on the branch's tip."""

    tip: str
    check: str
    ok: bool
    evidence: str = ""


@dataclass(kw_only=True)
class BaseAnswered(Event):
    """A person's word on workspace checks that fail on the tip: set them aside, or hold steps to them."""

    checks: list[str]
    waive: bool
    by: str


@dataclass(kw_only=True)
class Landing(StepEvent):
    """The branch is about to move to this commit."""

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
    excused: bool = False  # it failed, and `optional` lets the run go on


@dataclass(kw_only=True)
class StepInDoubt(StepEvent):
    reason: str
    about: Doubted = "act"
    probed: bool = False  # its probe has just been asked, and is not asked again until the run is resumed


@dataclass(kw_only=True)
class OutputWanted(StepEvent):
    """The step acted, nobody knows what it gave, and something now needs to."""


@dataclass(kw_only=True)
class OutputGiven(StepEvent):
    output: Json = None
    by: str


@dataclass(kw_only=True)
class StepReopened(StepEvent):
    """A step that had ended is to be done again."""

    reason: str
    afresh: bool = False  # as a new call with a new key, since the world has changed under it


@dataclass(kw_only=True)
class UndoFailed(StepEvent):
    reason: str


@dataclass(kw_only=True)
class Resolved(StepEvent):
    verdict: Literal["done", "retry", "failed"]
    by: str
    output: Json = None
    known: bool = True  # the output


@dataclass(kw_only=True)
class StreamEvent(Event):
    stream: str = ""  # the planner step whose child plan this concerns; empty for the run's own plan


@dataclass(kw_only=True)
class AssumptionTried(StreamEvent):
    assumption: str
    holds: bool
    evidence: str = ""
    awaited: bool = False  # it does not hold, and its steps wait until it does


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
    step: str = ""  # it revises only this step, by its id in the stream's plan
    origin: str | None = None  # its first digest, if it has been carried over to another base

    @property
    def written(self) -> str:
        """The digest of what its author wrote."""
        return self.origin or self.digest


@dataclass(kw_only=True)
class VersionApproved(StreamEvent):
    """It ends with its proposal, so it is void on any other base."""

    digest: str
    by: str
    pins: Pins = field(default_factory=dict)
    record: int = 0  # the number of the latest `PlanRecord` then. Only a later rejection withdraws it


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
    step: str = ""  # as in `VersionProposed`


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    found = {base.__name__: base}
    for kind in base.__subclasses__():
        found |= _kinds(kind)
    return found


KINDS = _kinds(Event)
