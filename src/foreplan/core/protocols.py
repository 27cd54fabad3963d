"""The interfaces between the engine and all that does real work: executors and planners."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from foreplan.core.briefing import NO_BRIEFING, Briefing
from foreplan.core.lifecycle import Phase
from foreplan.core.results import Result
from foreplan.errors import (
    Blocked,
    Diagnostic,
    Failed,
    ForeplanError,
    OverBudget,
    Overloaded,
    RateLimited,
    Retry,
)
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.kinds import Effect
from foreplan.plan.model import DEFAULT_TIMEOUT, Json, Step
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask, shown
from foreplan.plan.values import dumps


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """One call of a model, or one session of a coding agent."""

    role: str = ""
    model: str = ""
    calls: int = 1
    input_tokens: int = 0  # includes the cached ones
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None  # None is unknown, which is not zero
    seconds: float = 0.0
    subscription: bool = False  # a subscription pays for the call, so `usd` is only an estimate
    conversation: dict[str, Json] | None = None  # how a further attempt can resume it


class Trace:
    """How work under way reports to the engine. This base records nothing."""

    def log(self, text: str) -> None:
        """Add to the step's log."""

    def redact(self, text: str) -> str:
        """The text without secrets. All that goes to a model passes through here."""
        return text

    def spend(self, usage: Usage) -> None:
        """Record a model call as soon as it ends."""

    def afford(self) -> float | None:
        """Call before each model call. Gives the dollars left, or raises `OverBudget`."""
        return None

    def wanted(self) -> bool:
        """Whether an attempt that has yet to begin, such as one queued for a worker, should still begin."""
        return True

    def permitted(self) -> bool:
        """Ask just before a call, from any thread. False if the run may have another owner by now."""
        return True

    def alone(self) -> bool:
        """Whether the engine has no other attempt under way."""
        return False

    def hold(self, reason: str) -> None:
        """Say what the attempt waits for; an empty reason says that it goes on."""

    def note(self, text: str) -> None:
        """Record something that a person should read, such as a warning."""

    def checked(self, check: str, ok: bool, evidence: str) -> None:
        """Record the verdict of one check or criterion."""

    def listen(self, deliver: Callable[[str], Awaitable[bool]]) -> None:
        """For an agent that can take a person's message while it works, and so need not be stopped.

        `deliver` gives True once the agent has the text. Otherwise the attempt is cancelled, and the next
        one finds the message in its brief.
        """

    async def begin(self) -> None:
        """Call between setting up a working folder and acting in it. Returns once the journal says so."""


@dataclass(frozen=True, slots=True)
class Limits:
    """What to ask of an agent's own sandbox, where Foreplan has none."""

    writable: tuple[Path, ...]  # besides the agent's own folder
    hidden: tuple[Path, ...]
    env: Mapping[str, str]  # points package caches at writable paths


@dataclass(slots=True, kw_only=True)  # not frozen, which would make each attempt slow to build
class Place:
    """Where and how an attempt's programs run."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict)  # laid over the process's own
    marker: str = ""  # tags every process of the attempt, so that they can be found after a crash
    wrapper: tuple[str, ...] = ()  # put before each command line: the sandbox
    withheld: tuple[str, ...] = ()  # variables that its programs do not inherit
    limits: Limits | None = None
    agent_work: bool = False  # its files may hold a confined agent's work, so checks and setup are confined
    # Gives this place confined for an agent's command line and model. None if nothing is to be confined.
    confine: Callable[[Place, Sequence[str], str], Place] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Neighbour:
    """A step whose work has landed, or queued ahead, since this one began."""

    id: str
    commit: str
    paths: Collection[str]
    checks: Sequence[str]
    args: dict[str, Json]


@dataclass(frozen=True, slots=True, kw_only=True)
class Code:
    """An attempt's place in the history of a run that works on a branch."""

    branch: str
    work: str | None = None  # the commit that holds this step's work so far
    parent: str | None = None  # the commit to stack the work on; None is the branch's tip
    candidate: str | None = None  # the commit of that work on `parent`
    neighbours: Sequence[Neighbour] = ()
    # For each file that conflicted, the work's commit at the time.
    resolves: dict[str, str] = field(default_factory=dict)
    waived: Collection[str] = ()  # workspace checks that a person has set aside
    doubted: str = ""  # the workspace check to try on `parent` alone
    landing: str | None = None  # the commit that the branch is to move to, or may have moved to
    base: str | None = None  # the commit that the run's branch was cut from
    redone: bool = False  # the step was reopened after its work had landed


@dataclass(slots=True, kw_only=True)
class Attempt:
    """One try at one step."""

    run: str
    id: str  # the step's id in the run: "STEP", or "STEP/CHILD" in a child plan
    step: Step
    plan: Plan
    phase: Phase = "act"
    number: int = 1
    version: int = 1
    token: str = ""  # unique to this phase of this attempt, and the same when it is recovered
    key: str = ""
    effect: Effect = "once"
    args: dict[str, Json] = field(default_factory=dict)  # with references resolved
    form: dict[str, Json] | None = None  # that of `Prepared`; None if `args` have yet to be validated
    output: Json = None  # what is to be checked or undone
    output_known: bool = True
    timeout: float = DEFAULT_TIMEOUT
    needs: dict[str, Json] = field(default_factory=dict)  # prerequisites' outputs, for agents
    answers: dict[str, Json] = field(default_factory=dict)
    feedback: str = ""  # why the last attempt was not good enough
    briefing: Briefing = NO_BRIEFING
    code: Code | None = None
    place: Place = field(default_factory=lambda: Place(folder=Path()))
    trace: Trace = field(default_factory=Trace)

    @property
    def landing_checks(self) -> list[str]:
        """What its plan, and each plan around that, asks of every commit."""
        plans = (*(plan for plan, _ in self.briefing.parents), self.plan)
        return [command for plan in plans for command in plan.check]


def lane_code(attempt: Attempt) -> Code | None:
    """The attempt's `code` if it needs a lane.

    A tool with no `writes` runs in this process, and needs none.
    """
    return attempt.code if attempt.step.writes or not attempt.step.kind.in_process else None


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an attempt ended."""

    result: Result = "ok"
    output: Json = None
    reason: str = ""
    after: float | None = None  # seconds to wait before the next attempt
    commit: str | None = None  # the saved work; once stacked, the candidate; then, what landed
    alive: bool = False  # it may still be running, as a thread does after its timeout
    output_known: bool = True  # a probe may find that a call happened, and not what it gave
    caveat: str = ""  # what an agent says that it has left undone
    changed: Sequence[str] = ()  # with "scope": the files that it has changed outside its `writes`,
    denied: Sequence[str] = ()  # and those that it could not
    outage: bool = False  # the limit is an overloaded provider's

    @staticmethod
    def of(error: BaseException) -> Outcome:
        """What an exception says about the attempt that raised it."""
        match error:
            case Retry():
                return Outcome("retry", reason=str(error) or "it asked for a retry", after=error.after)
            case RateLimited():
                outage = isinstance(error, Overloaded)
                return Outcome("limit", reason=str(error), after=error.after, outage=outage)
            case OverBudget():
                return Outcome("budget", reason=str(error))
            case Blocked():
                return Outcome("blocked", reason=str(error) or "it is blocked")
            case Failed():
                return Outcome("failed", reason=str(error) or "it failed")
            case ForeplanError():
                return Outcome("refused", reason=str(error))
        return Outcome("unknown", reason=f"{type(error).__name__}: {error}".removesuffix(": "))


class Executor(Protocol):
    """Carries out attempts: the phases "act", "probe" and "undo".

    The engine enforces the deadline, by cancelling `execute`. An exception is read by `Outcome.of`.
    """

    async def execute(self, attempt: Attempt) -> Outcome:
        """Carry out one attempt. To fail, raise what a tool would: `Retry`, `Failed` or `Blocked`."""


class Recoverer(Protocol):
    """What an executor may also offer, if its attempts can outlive a cancellation or a crash."""

    def alive(self, attempt: Attempt) -> bool:
        """Whether a cancelled attempt may still be running."""

    async def recover(self, attempt: Attempt) -> Outcome:
        """Wait for such an attempt to end: `timeout` is what remains of its deadline.

        Gives its real outcome if that can be had, else "stopped", with `alive` if it will not end.
        """


@dataclass(frozen=True, slots=True)
class CallMade:
    """A `once` call of a run that has not been undone."""

    step: str
    tool: str | None
    command: str | None
    args: dict[str, Json] | None
    certain: bool  # if not, it may or may not have acted

    def __str__(self) -> str:
        what = self.tool or (f"`{self.command}`" if self.command else "an agent's work")
        args = f" with {dumps(shown(self.args))}" if self.args else ""
        unsure = "" if self.certain else " (started, outcome unknown: it may have taken effect)"
        return mask(f"{self.step}: {what}{args}") + unsure


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """What a planner is asked for: a new plan, a child plan, or (with `base`) a revision."""

    goal: str
    catalogue: Catalogue = field(default_factory=Catalogue)
    base: Plan | None = None
    feedback: str = ""  # a person's wishes, or the evidence of a failure
    affected: Sequence[str] | None = None  # the only steps of `base` that may change; None is all
    outputs: Mapping[str, Json] = field(default_factory=dict)  # of finished steps, or a parent's `needs`
    inputs: Mapping[str, Json] = field(default_factory=dict)  # of the run
    answers: Mapping[str, Json] = field(default_factory=dict)
    calls_made: Sequence[CallMade] = ()  # the run's `once` calls so far, which a new step would repeat
    parent: Plan | None = None  # for a child plan, the plan that holds `step`
    step: Step | None = None  # its `writes` is the child's ceiling
    briefing: Briefing = NO_BRIEFING  # that of `step`
    check: Callable[[Plan], list[Diagnostic]] = lambda plan: []  # every error must be gone
    place: Place = field(default_factory=lambda: Place(folder=Path()))
    trace: Trace = field(default_factory=Trace)
    context: Mapping[str, str] = field(default_factory=dict)  # for a follow-up: what came before, by heading


class Planner(Protocol):
    """Turns a goal into a plan. Foreplan validates whatever it returns."""

    async def plan(self, request: PlanRequest) -> Plan:
        """Write the plan, revision or child plan that the request asks for."""
