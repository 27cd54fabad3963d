"""What a lane remembers between processes."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from foreplan.workspace import files


@dataclass
class Record:
    home: list[str] = field(default_factory=list)  # paths that exist for as long as its project has not moved
    owner: str = ""  # tells its repository from a later one at the same path
    admin: str = ""  # its folder under .git/worktrees, for a lane that Foreplan 0.1.0 left as a worktree
    sparse: bool = False
    commit: str = ""  # the commit that the lane was last reset to
    tree: str = ""  # the tree of its files when they were last saved; empty after a reset
    setup: str = ""  # the `setup` command that has run in it
    setup_commit: str = ""  # the commit on which `setup` ran
    setup_time: float = 0.0  # when `setup` ran
    kept: list[str] = field(default_factory=list)  # what `setup` made
    refreshed: dict[str, str] = field(default_factory=dict)  # digests of tracked files as `setup` left them
    copied: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    marker: str = ""  # identifies the processes that may still run in it
    ref: str = ""  # where its work is to be saved; empty when there is none
    writes: list[str] = field(default_factory=list)
    merged: list[str] = field(default_factory=list)  # commits that the step's earlier attempts merged

    @staticmethod
    def load(path: Path) -> Record:
        try:
            return Record(**json.loads(files.text(path)))
        except (ValueError, TypeError):
            return Record()

    def store(self, path: Path) -> None:
        (draft := path.with_suffix(".new")).write_text(json.dumps(vars(self)))
        draft.replace(path)

    @property
    def stranded(self) -> bool:
        """Whether its project is no longer where it was."""
        return not all(Path(path).exists() for path in self.home or [self.admin])
