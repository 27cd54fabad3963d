"""The ways in which an attempt can end, and what each says about its effect."""

from typing import Literal, TypeAlias

Result: TypeAlias = Literal[
    "ok",
    "retry",  # nothing happened, and a later attempt may work
    "limit",  # a rate or usage limit; costs no attempt
    "budget",  # the run's budget is spent; costs no attempt
    "unsent",  # it was withdrawn before it reached a worker; costs no attempt
    "rejected",  # not good enough: a check, the reviewer, a write out of scope
    "blocked",  # nothing happened, because reality differs from the plan
    "failed",  # nothing happened, and another attempt would fail too
    "refused",  # nothing happened, and no other plan would help: a bad key, a missing program
    "exited",  # a command ran and exited non-zero
    "unknown",  # an exception, a timeout or a lost connection: it may have acted
    "stopped",  # interrupted or lost in a crash: it may have acted; costs no attempt
    "absent",  # a probe found that the effect did not happen
    "moved",  # the branch moved before the step could land on it; costs no attempt
    "asked",  # its agent has a question, which is the `reason`; costs no attempt
    "scope",  # its agent wants files outside its `writes`; costs no attempt
]

POSTPONED = frozenset({"limit", "budget", "unsent"})
NOTHING_HAPPENED = POSTPONED | {"retry", "blocked", "failed", "refused", "absent", "moved"}
CUT_OFF = frozenset({"unknown", "stopped"})

UNSAVED = "The work could not be saved"  # the start of a note that is hidden once the work has been saved
LATE = "A late call"  # the start of a note that listings of runs show too


def happened(result: Result) -> bool | None:
    """The one account of what an attempt did, for tools, commands and probes. None: nobody knows.

    A command that exits non-zero has failed, but that does not say how far it got.
    """
    return None if result in CUT_OFF or result == "exited" else result not in NOTHING_HAPPENED
