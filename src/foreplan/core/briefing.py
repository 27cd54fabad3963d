"""What a run knows that an agent or a reviewer should, beyond its step and its plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from foreplan.errors import Failed
from foreplan.plan.model import Json, Plan, Step

DATA_LIMIT = 300_000  # characters of one value: under half of a large model's context


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefing:
    parents: Sequence[tuple[Plan, Step]] = ()  # the plans around a child plan, outermost first
    approved_title: str = ""  # the step's, before any item was filled in
    messages: Sequence[str] = ()  # what people have told this step, answers included, oldest first
    last_reply: str = ""  # of a try that ended with a question or a request
    notes: Sequence[str] = ()  # Foreplan's, on the last try: such as files that were dropped
    passed: Sequence[tuple[str, str]] = ()  # the checks that the work has passed, and what each printed
    findings: str = ""  # of the last review that refused the step's work
    caveat: str = ""  # what its agent said that it had left undone
    diff: str = ""  # all of the run's work so far, for a reviewer step
    conversation: dict[str, Json] = field(default_factory=dict)  # its agent's, to go on with
    may_ask: bool = True
    shared: bool = False  # other steps may change its files meanwhile


NO_BRIEFING = Briefing()


def too_long(what: str, size: int) -> Failed:
    return Failed(
        f"{what} has {size:,} characters, and a model can be given at most {DATA_LIMIT:,}\n"
        "  It is not given a part. Have an earlier step narrow it, or write it to a file."
    )
