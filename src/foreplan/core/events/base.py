"""What all events share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

Pins: TypeAlias = dict[str, str]  # a hash of each tool and command that an approval rests on
AUTOMATIC = "auto_approve"  # stands in `by` for a person


@dataclass(kw_only=True)
class Event:
    at: float = 0.0  # seconds since the epoch, set as it is recorded


@dataclass(kw_only=True)
class StepEvent(Event):
    step: str


@dataclass(kw_only=True)
class StreamEvent(Event):
    stream: str = ""  # the planner step whose child plan this concerns; empty for the run's own plan
