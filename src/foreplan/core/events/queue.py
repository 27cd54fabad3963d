"""Events of the merge queue."""

from __future__ import annotations

from foreplan.core.events.base import Event, StepEvent


class Queued(StepEvent, kw_only=True):
    """The step's candidate is now the last in the merge queue."""


class Overtaken(StepEvent, kw_only=True):
    """The step's checks are slow, so its candidate makes way for that of the step `by`."""

    by: str


class Conflicted(StepEvent, kw_only=True):
    """The step's work conflicts, and goes back to its agent. From now on it claims the files it changes."""

    reason: str


class ChecksTakeTurns(StepEvent, kw_only=True):
    """The step's checks failed beside others and passed alone, so checks now run one at a time."""


class BaseTried(StepEvent, kw_only=True):
    """A workspace check that the step failed was tried on the branch's tip."""

    tip: str
    check: str
    ok: bool
    evidence: str = ""


class BaseAnswered(Event, kw_only=True):
    """A person's word on workspace checks that fail on the tip: set them aside, or hold steps to them."""

    checks: list[str]
    waive: bool
    by: str


class Landing(StepEvent, kw_only=True):
    """The branch is about to move to this commit."""

    commit: str
