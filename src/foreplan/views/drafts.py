"""A plan that a planner or an importer has written to a file."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from foreplan.core.state import Spending
from foreplan.errors import Diagnostic
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan

if TYPE_CHECKING:
    from foreplan.plan.diff import Diff


@dataclass(frozen=True, kw_only=True)
class Draft:
    path: Path
    plan: Plan
    usage: Spending = field(default_factory=Spending)
    diagnostics: list[Diagnostic] = field(default_factory=list)  # what was inferred, or left out
    diff: Diff | None = None  # from the version that the planner was given, if it changed anything
    format: str = ""  # of the task list that it was imported from

    @property
    def digest(self) -> str:
        return self.plan.digest

    def to_dict(self) -> dict[str, Json]:
        return {
            "path": str(self.path),
            "digest": self.digest,
            "plan": self.plan.to_dict(),
            "usage": asdict(self.usage),
            "diagnostics": [asdict(problem) for problem in self.diagnostics],
        }
