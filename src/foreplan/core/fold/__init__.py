"""A run's state is the fold of its events. Folding decides nothing: decisions are events too."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core.fold import attempts, dialogue, queue, runs, steps, versions
from foreplan.core.state import Run

_FOLDS = runs.FOLDS | steps.FOLDS | attempts.FOLDS | queue.FOLDS | versions.FOLDS | dialogue.FOLDS
# Events that add no working time while an attempt is open. A person's verdict or cancel can write the last
# two.
_UNTIMED = ev.FROM_OUTSIDE | {ev.StepEnded, ev.RunStopped}


def plan_named(event: ev.Event) -> str | None:
    """The digest of a plan that must be in `run.plans` before this event is applied."""
    return event.digest if type(event) is ev.RunStarted or type(event) is ev.VersionProposed else None


def apply(run: Run, event: ev.Event) -> None:
    kind = type(event)
    if event.at != run.clock and not (run.active and kind in _UNTIMED):
        if run.active and kind is not ev.EngineStarted:
            run.worked += max(event.at - run.clock, 0.0)
        run.clock = event.at
    run.length += 1
    if fold := _FOLDS.get(kind):
        fold(run, event)
