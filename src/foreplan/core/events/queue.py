"""Events of the merge queue."""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.core.events.base import Event, StepEvent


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
