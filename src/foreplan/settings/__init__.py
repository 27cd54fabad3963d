"""Finding the project, its state folder and its configuration."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foreplan.core.config import Config
from foreplan.errors import ForeplanError
from foreplan.settings.file import FILE, read_config
from foreplan.settings.secrets import redactor

__all__ = ["FILE", "Settings", "load", "redactor"]


@dataclass(frozen=True, slots=True)
class Settings:
    root: Path
    state: Path
    config: Config
    in_git: bool


def load(folder: Path, overrides: Mapping[str, Any], *, conditions: bool = True) -> Settings:
    """The settings of the project that holds this folder. Creates nothing.

    A caller that evaluates no policy can leave its `conditions` unparsed, and so not load CEL.
    """
    folder = Path(folder).resolve()
    if not folder.is_dir():
        raise ForeplanError(f"{folder} is not a folder\n  Give the project's folder.")
    root = git = None
    for parent in (folder, *folder.parents):
        if root is None and os.path.isfile(parent / FILE):
            root = parent
        if git := _git_folder(parent):
            root = root or parent
            break
    root = root or folder
    if chosen := os.environ.get("FOREPLAN_STATE"):
        state = Path(chosen).expanduser().resolve()
    else:
        # A project that gains a repository keeps its journal, or it would forget what it has done.
        state = git / "foreplan" if git and not (root / ".foreplan").is_dir() else root / ".foreplan"
    return Settings(root, state, read_config(root, overrides, conditions), git is not None)


def _git_folder(folder: Path) -> Path | None:
    """Git's common directory, if this is the top of a checkout. Asking git would cost a process."""
    git = folder / ".git"
    try:
        if git.is_file():  # a linked worktree, or a submodule
            git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
        if not (git / "HEAD").exists():
            return None
        if (git / "commondir").is_file():
            git /= os.fsdecode((git / "commondir").read_bytes()).strip()
        return git.resolve()
    except (OSError, ValueError):
        return None
