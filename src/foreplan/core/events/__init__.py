"""All that can happen to a run. Names, fields and defaults are the journal's format: only add to them."""

# ruff: noqa: F403, F405
from foreplan.core.events.base import *
from foreplan.core.events.base import Event
from foreplan.core.events.queue import *
from foreplan.core.events.runs import *
from foreplan.core.events.steps import *
from foreplan.core.events.versions import *


def _kinds(base: type[Event]) -> dict[str, type[Event]]:
    found = {base.__name__: base}
    for kind in base.__subclasses__():
        found |= _kinds(kind)
    return found


KINDS = _kinds(Event)
# A person's command can write these days after a crash, so they say nothing of how long the run worked.
FROM_OUTSIDE = frozenset(
    {
        *(Answered, Told, Signalled, SignalVoided, BaseAnswered, Noted),
        *(Resolved, OutputGiven, CallVoided, UndoFailed, StepReopened, Unlisted),
        *(CancelRequested, UndoRequested, ReplanRequested),
        *(VersionProposed, VersionApproved, VersionRejected),
        *(WentStale, Reapproved, VariablesRecorded, Retargeted),
    }
)
