"""Events of a plan's assumptions, and of its way to the next version."""

from __future__ import annotations

from typing import Literal

from msgspec import field

from foreplan.core.events.base import Pins, StreamEvent


class AssumptionTried(StreamEvent, kw_only=True):
    assumption: str
    holds: bool
    evidence: str = ""
    awaited: bool = False  # it does not hold, and its steps wait until it does


class ReplanRequested(StreamEvent, kw_only=True):
    cause: Literal["failure", "assumption", "person"]
    subject: str  # the step, the assumption or the person
    evidence: str
    steps: list[str]  # these steps wait for the revision, with all that depends on them


class ReplanAbandoned(StreamEvent, kw_only=True):
    requests: int  # how many of the open requests, from the oldest
    reason: str


class VersionProposed(StreamEvent, kw_only=True):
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


class VersionApproved(StreamEvent, kw_only=True):
    """The approval lapses when its proposal is closed, so it never applies to another base."""

    digest: str
    by: str
    pins: Pins = field(default_factory=dict)
    # The number of the latest `PlanRecord` at the time; only a later rejection withdraws this approval.
    record: int = 0


class VersionRejected(StreamEvent, kw_only=True):
    digest: str
    by: str
    why: str
    withdrawn: bool = False  # the proposal is no longer wanted, but may be made again


class VersionAdopted(StreamEvent, kw_only=True):
    digest: str
    version: int
    reopened: list[str] = field(default_factory=list)  # steps that start afresh
    heirs: dict[str, str] = field(default_factory=dict)  # new step -> the failed one that it renames
    step: str = ""  # as in `VersionProposed`
