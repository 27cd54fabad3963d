"""A run's state is the fold of its events. Folding decides nothing: decisions are events too."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core.fold import attempts, dialogue, queue, runs, steps, versions
from foreplan.core.state import Run

_FOLDS = {**runs.FOLDS, **steps.FOLDS, **attempts.FOLDS, **queue.FOLDS, **versions.FOLDS}
_FOLDS |= dialogue.FOLDS

# These may come days after a crash left an attempt open, so they say nothing of how long it worked.
_STEERING = {ev.Answered, ev.Resolved, ev.Reapproved, ev.CancelRequested, ev.ReplanRequested, ev.OutputGiven}
_STEERING |= {ev.Signalled}
_STEERING |= {ev.WentStale, ev.RunStopped, ev.VersionProposed, ev.VersionApproved, ev.VersionRejected}
_STEERING |= {ev.VariablesRecorded, ev.Retargeted}
_STEERING |= {ev.BaseAnswered, ev.Told}


def plan_named(event: ev.Event) -> str | None:
    """The digest of a plan that must be in `run.plans` before this event is applied."""
    return event.digest if type(event) is ev.RunStarted or type(event) is ev.VersionProposed else None


def apply(run: Run, event: ev.Event) -> None:
    kind = type(event)
    if event.at != run.clock and not (run.active and kind in _STEERING):
        if run.active and kind is not ev.EngineStarted:
            run.worked += max(event.at - run.clock, 0.0)
        run.clock = event.at
    run.length += 1
    if fold := _FOLDS.get(kind):
        fold(run, event)
