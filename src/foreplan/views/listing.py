"""Many runs and plans at a glance."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from foreplan.journal import RunSummary
from foreplan.plan.model import Json
from foreplan.plan.secrets import shown

__all__ = ["OpenBatch", "Overview", "PlanSummary", "RunSummary", "as_typed"]


@dataclass(frozen=True)
class Overview:
    runs: list[RunSummary]  # oldest first
    older: int  # ended runs that are left out
    plans: list[Path]  # the planner's drafts that await approval
    batches: list[OpenBatch]
    _results: Callable[[], Iterable[dict[str, Json]]] = field(repr=False, compare=False)
    waiting_batches: Callable[[], dict[str, set[str]]] = field(default=dict, repr=False, compare=False)

    def to_dict(self) -> dict[str, Json]:
        """With each run's whole result, which is read now."""
        return {
            "runs": shown(list(self._results())),
            "plans": [{"path": str(path)} for path in self.plans],
            "batches": list(map(asdict, self.batches)),
        }


@dataclass(frozen=True, kw_only=True)
class OpenBatch:
    """A batch that is under way, was cut off, or has rows that could not start."""

    batch: str
    plan: str | None  # its file, from the project's folder
    source: str | None  # the file that its rows came from
    rows: int
    unstarted: int
    live: bool


@dataclass(frozen=True, kw_only=True)
class PlanSummary:
    path: str  # from the project's folder
    title: str
    steps: int | None = None  # None if the file cannot be read
    state: Literal["invalid", "unapproved", "rejected", "approved", "started"]
    reason: str = ""


def as_typed(path: Path) -> Path:
    """The path as the user would type it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def is_short_for(name: str, id: str) -> bool:
    """Whether a name is the first words, or all, of what follows the date in an id."""
    return re.match(rf"\d{{4}}-\d\d-\d\d-{re.escape(name)}(?:[-@]|$)", id) is not None
