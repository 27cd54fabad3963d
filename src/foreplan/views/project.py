"""What a project offers to plans, and what setting it up did."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Json

if TYPE_CHECKING:
    from foreplan.workspace.detect import Guess


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a plan may use here."""

    allow: tuple[str, ...]
    tools: list[ToolSpec]
    policies: list[str]  # in words
    agents: list[str]
    resources: dict[str, int]
    checks_on_every_commit: tuple[str, ...]

    def to_dict(self) -> dict[str, Json]:
        fields = ("name", "description", "parameters", "returns", "effect", "undo", "probe")
        return vars(self) | {"tools": [{name: getattr(tool, name) for name in fields} for tool in self.tools]}


@dataclass(frozen=True, kw_only=True)
class Setup:
    path: Path  # of foreplan.toml
    in_git: bool
    found: Guess | None = None  # None if the file was there already
    planner: str | None = None  # the model or agent that would plan
    skills: list[InstalledSkill] = field(default_factory=list)

    @property
    def written(self) -> bool:
        return self.found is not None

    def to_dict(self) -> dict[str, Json]:
        skills = [{"folder": str(it.folder), "written": it.written} for it in self.skills]
        return {"path": str(self.path), "written": self.written, "skills": skills}


@dataclass(frozen=True)
class InstalledSkill:
    folder: Path
    readers: str  # the coding agents that look there
    written: bool  # False if another version was there, and has been kept
