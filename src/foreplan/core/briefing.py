"""What an agent or a reviewer is told about the run, beyond the step and its plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from foreplan.errors import Failed
from foreplan.plan.model import Json, Step
from foreplan.plan.plan import Plan

DATA_LIMIT = 300_000  # characters of one value: under half of a large model's context


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefing:
    parents: Sequence[tuple[Plan, Step]] = ()  # the plans around a child plan, outermost first
    approved_title: str = ""  # the step's title before any item was filled in
    messages: Sequence[str] = ()  # what people have told this step, answers included, oldest first
    last_reply: str = ""  # the agent's reply in an attempt that ended with a question or a request
    notes: Sequence[str] = ()  # Foreplan's notes on the last attempt, such as dropped files
    passed: Sequence[tuple[str, str]] = ()  # the checks that the work has passed, and what each printed
    findings: str = ""  # from the last review that refused the step's work
    caveat: str = ""  # what the step's agent said that it had left undone
    diff: str = ""  # all of the run's work so far, for a reviewer step
    conversation: dict[str, Json] = field(default_factory=dict)  # lets the agent resume its earlier session
    may_ask: bool = True
    shared: bool = False  # other steps may change the same files meanwhile


NO_BRIEFING = Briefing()


def too_long(what: str, size: int) -> Failed:
    return Failed(
        f"{what} has {size:,} characters, and a model can be given at most {DATA_LIMIT:,}\n"
        "  It is not given a part. Have an earlier step narrow it, or write it to a file."
    )
