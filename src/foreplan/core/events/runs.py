"""Events of a run as a whole."""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import field

from foreplan.core.events.base import Event, Pins
from foreplan.plan.model import Json

RunState: TypeAlias = Literal["running", "waiting", "interrupted", "done", "failed", "cancelled", "undone"]
Marks: TypeAlias = dict[str, str]  # a keyed hash of each variable that could point a run at another target


class RunStarted(Event, kw_only=True):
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


class BranchOpened(Event, kw_only=True):
    branch: str
    base: str
    source: str | None = None  # the branch that was checked out, which the work is meant to merge into
    from_comments: bool = False  # the plan was made from a pull request, so `auto_approve` has no say
    clone: str = ""  # the clone that has the branch, where clones share a journal


class EngineStarted(Event, kw_only=True):
    lanes: int
    process: str = ""  # named where machines share a journal


class RunStopped(Event, kw_only=True):
    state: RunState
    reason: str = ""
    output: Json = None
    ready: bool = False  # nothing blocks the run: it only needs resuming


def ready(at: float = 0.0) -> RunStopped:
    return RunStopped(at=at, state="interrupted", reason="it is ready to go on", ready=True)


class WentStale(Event, kw_only=True):
    """A tool or a command that the approval pins has changed."""

    reason: str
    here: bool = False  # stale only by this process's tools or settings; another replica's may still fit


class Reapproved(Event, kw_only=True):
    by: str
    pins: Pins
    record: int = 0  # as in `VersionApproved`


class VariablesRecorded(Event, kw_only=True):
    variables: Marks


class Retargeted(Event, kw_only=True):
    """A person has the run go on with other variables than it began with."""

    by: str
    changes: list[str]
    variables: Marks
    pins: Pins = field(default_factory=dict)


class CancelRequested(Event, kw_only=True):
    by: str
    why: str = ""
    now: bool = False  # not even the `always` steps run


class Signalled(Event, kw_only=True):
    """The first delivery of a signal. It is kept for every wait on that name, present or to come."""

    name: str
    arrived: float  # the time that is compared with a wait's end
    by: str
    data: Json = None


class SignalVoided(Event, kw_only=True):
    """A wait on this name is to be done again, so only a new delivery ends it."""

    name: str


class UndoRequested(Event, kw_only=True):
    by: str
    why: str = ""
    automatic: bool = False  # by `on_failure: undo`
    stale: bool = False  # the approval has lapsed, so no step may act: not to finish, nor to clean up
    force: bool = False  # also undo what an irreversible step depended on
    stream: str = ""  # only this planner step's child plan


class Remnant(Event, kw_only=True):
    """A line in a forgotten run's stub about one decision or call, stamped with the original time."""

    step: str
    kind: str
    text: str


class Forgotten(Event, kw_only=True):
    """The run's events have been replaced by a stub. These fields let the same work be recognised later."""

    by: str
    digest: str  # of its last version
    versions: list[str]
    inputs: dict[str, str]  # a keyed hash of each
    acted: list[str]  # the `once` steps that acted, or may have
