"""Events of one step: its holds, gates and attempts, and its end."""

from __future__ import annotations

from typing import Literal, TypeAlias

from foreplan.core.events.base import StepEvent
from foreplan.core.lifecycle import Phase, StepState
from foreplan.core.results import Result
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


class StepHeld(StepEvent, kw_only=True):
    hold: Hold | None  # None clears the hold
    reason: str = ""


class GateOpened(StepEvent, kw_only=True):
    """The step awaits a person: an answer if it is an `ask`, else a confirmation."""

    digest: str  # of what is asked, so that a confirmation is void for anything else
    args: dict[str, Json] | None = None
    key: str = ""  # the call's idempotency key
    form: dict[str, Json] | None = None  # as in `AttemptStarted`
    concern: str = ""  # why Foreplan asks, where the plan does not: evidence that has changed
    call: str = ""  # with a concern, the digest of the call alone
    approvers: list[str] | None = None  # `approvers` and `barred` make up the gate's `Restriction`
    barred: str | None = None


class Answered(StepEvent, kw_only=True):
    """A person's reply to a gate, or (with no digest) to the question that `step` names."""

    value: bool | str
    by: str
    digest: str | None = None


class AttemptStarted(StepEvent, kw_only=True):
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
    staged: bool = False  # its folder is set up first, and nothing can have happened until `AttemptBegan`


class AttemptBegan(StepEvent, kw_only=True):
    """The set-up of a staged attempt is over, and it is about to act."""


class AttemptEnded(StepEvent, kw_only=True):
    result: Result = "ok"
    then: Phase = "verify"  # the phase that the step takes up next
    output: Json = None
    known: bool = True  # whether the output is known
    reason: str = ""
    commit: str | None = None
    receipt: bool = False
    spent: bool = False  # it counts against `retries`
    wait: float = 0
    alive: bool = False
    caveat: str = ""  # what its agent says that it has left undone
    stacked: bool = False  # the output describes a candidate, and is not the step's


class Asked(StepEvent, kw_only=True):
    """The step's agent has a question for a person."""

    text: str


class Told(StepEvent, kw_only=True):
    """A person's message to the step's agent. If `question` is set, this is the answer to it."""

    text: str
    by: str
    question: str = ""


class Heard(StepEvent, kw_only=True):
    """The step's agent has taken its first `messages` messages while at work, and need not be stopped."""

    messages: int


class ScopeRequested(StepEvent, kw_only=True):
    """The step's agent wants files outside its `writes`: some it has changed, and some it was denied."""

    changed: list[str]
    denied: list[str]

    @property
    def files(self) -> list[str]:
        return [*self.changed, *self.denied]


class AttemptGone(StepEvent, kw_only=True):
    """An attempt that was still at work after its recorded end is now known to be dead."""

    commit: str | None = None  # the work that it left


class CallUnseen(StepEvent, kw_only=True):
    """An earlier owner, on another machine, may still be making the step's `once` call."""

    process: str
    until: float


class CallVoided(StepEvent, kw_only=True):
    """A call is known not to have happened, so policies stop counting it."""

    tool: str
    serial: int


class Produced(StepEvent, kw_only=True):
    """The output of a step that makes no attempt at it: an answer, or a whole plan's result."""

    output: Json = None


class WaitBegan(StepEvent, kw_only=True):
    since: float  # when the wait first began; a revision of the step may move `until`, but not this
    until: float
    signal: str | None = None


class Listed(StepEvent, kw_only=True):
    """What the step's `for_each` gave. It holds for every step of that plan with the same `for_each`."""

    items: list[Json]
    keys: list[str]


class Unlisted(StepEvent, kw_only=True):
    """What the step's list was made from is being done again, so the list will be made again too."""


class Checked(StepEvent, kw_only=True):
    check: str
    ok: bool
    evidence: str = ""
    attempt: int = 0  # the number of the attempt whose work was checked
    version: int = 0


class ModelCalled(StepEvent, kw_only=True):
    usage: dict[str, Json]


class Noted(StepEvent, kw_only=True):
    text: str


class StepEnded(StepEvent, kw_only=True):
    state: StepState = "done"
    reason: str = ""
    cause: Result | Literal["assumption", "person"] | None = None  # of a failure
    excused: bool = False  # it failed, and `optional` lets the run go on


class StepInDoubt(StepEvent, kw_only=True):
    reason: str
    about: Doubted = "act"
    probed: bool = False  # its probe has just been asked, and is not asked again until the run is resumed


class OutputWanted(StepEvent, kw_only=True):
    """The step acted, nobody knows its output, and something now needs that output."""


class OutputGiven(StepEvent, kw_only=True):
    output: Json = None
    by: str


class StepReopened(StepEvent, kw_only=True):
    """A step that had ended is to be done again."""

    reason: str
    afresh: bool = False  # as a new call with a new key, since the world has changed under it


class UndoFailed(StepEvent, kw_only=True):
    reason: str


class Resolved(StepEvent, kw_only=True):
    verdict: Literal["done", "retry", "failed"]
    by: str
    output: Json = None
    known: bool = True  # whether the output is known
