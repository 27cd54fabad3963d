"""What all events share."""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

Pins: TypeAlias = dict[str, str]  # a hash of each tool and command that an approval rests on
AUTOMATIC = "auto_approve"  # stands in `by` for a person


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    """An event holds only values, which cannot refer back to it, so the cycle collector skips it."""

    at: float = 0.0  # seconds since the epoch, set as it is recorded


class StepEvent(Event, kw_only=True):
    step: str


class StreamEvent(Event, kw_only=True):
    stream: str = ""  # the planner step whose child plan this concerns; empty for the run's own plan
