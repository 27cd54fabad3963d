"""What has happened in a run or in one of its steps."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from foreplan.core.events import Event
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.views import story
from foreplan.views.story import Entry


@dataclass(frozen=True)
class Log:
    run: str
    entries: list[Entry]
    printed: str | None  # by the step's programs and agents; None for a whole run

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


def entries_of(events: Iterable[Event]) -> list[Entry]:
    """The events in words, fit to be shown."""
    return [replace(entry, text=mask(entry.text)) for entry in story.entries(events)]
