"""Events of one step: its holds, gates and attempts, and its end."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from foreplan.core.events.base import StepEvent
from foreplan.core.lifecycle import Phase, StepState
from foreplan.core.protocols import Result
from foreplan.plan.kinds import Effect
from foreplan.plan.model import Json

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
    stacked: bool = False  # the output describes a candidate, and is not the step's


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
