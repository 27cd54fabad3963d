"""Finding the project, its state folder and its configuration."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foreplan.core.config import Config
from foreplan.errors import ForeplanError
from foreplan.settings.file import FILE, read_config
from foreplan.settings.journal import VARIABLE
from foreplan.settings.location import DEMO, find_repository, find_root, find_state, slug

__all__ = ["FILE", "Settings", "load"]


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    state: Path
    config: Config
    in_git: bool
    project: str = ""  # tells it from the journal's other projects: its path within the repository
    journal: str | None = None  # the address of a Postgres journal, as it was written

    @property
    def project_state(self) -> Path:
        """The folder for files that the journal's other projects must not share."""
        return self.state / "by-project" / slug(self.project) if self.project else self.state


def load(folder: Path, overrides: Mapping[str, Any], *, conditions: bool = True) -> Settings:
    """The settings of the project that holds this folder. Creates nothing.

    A caller that evaluates no policy can leave its `conditions` unparsed, and so not load CEL.
    """
    folder = Path(folder).resolve()
    if not folder.is_dir():
        raise ForeplanError(f"{folder} is not a folder\n  Give the project's folder.")
    repository = find_repository(folder)
    root = find_root(folder, repository)
    state, project = find_state(root, repository)
    config, journal = read_config(root, overrides, conditions), os.environ.get(VARIABLE)
    if not journal or overrides.get("journal") or os.path.exists(state / DEMO):
        journal = config.journal
    return Settings(root, state, config, repository is not None, project, journal)
