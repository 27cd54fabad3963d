"""Which project a record of format 1 belongs to.

That format kept only a plan file's path from its project, so the evidence is where such a file is.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from foreplan.errors import JournalError
from foreplan.plan.plan import read_file
from foreplan.plan.shell import GIT_REPOSITORY
from foreplan.settings import FILE, location


@dataclass(frozen=True)
class Homes:
    possible: tuple[str, ...]
    likely: str | None = None

    @property
    def chosen(self) -> str | None:
        return self.possible[0] if len(self.possible) == 1 else self.likely


class Projects:
    """The projects that may have shared a journal.

    `opener` is the project that has the journal open, and `files` are the plan files that the journal names.
    """

    def __init__(self, state: Path, root: Path, opener: str, files: Collection[str | None]) -> None:
        self._all: tuple[str, ...] = (opener,)
        self._likely: str | None = None
        self._known: dict[tuple[str | None, str], set[str]] = {}
        self._digests = cache(self._read)
        repository = location.find_repository(root)
        if repository is None or (state != repository.state and state.is_relative_to(root) and opener):
            return
        if state == root / location.LOCAL or state == repository.moved_state(root):
            return
        listed = _git(repository.top, "worktree", "list", "--porcelain", "-z")
        folders = (Path(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree "))
        self._checkouts = {repository.top, *(f for f in folders if (f / ".git").exists())}
        search = ("-z", "--", f":(glob)**/{FILE}")
        present = ("ls-files", "--cached", "--others", "--exclude-standard", *search)
        found = [file for top in self._checkouts for file in _git(top, *present)]
        self._all = tuple(sorted({"", opener, *map(_folder, found)}))
        if not all(file and any(self._digests(project, file) for project in self._all) for file in files):
            # A plan file was not found, so its project may exist only on another branch.
            found += _git(repository.top, "log", "--branches", "--name-only", "--format=", *search)
        configured = {*map(_folder, found)}
        self._all = tuple(sorted({"", opener, *configured}))
        if state != repository.state:
            self._likely = opener  # FOREPLAN_STATE was the way to keep projects apart
        elif len(configured | {opener}) == 1:
            self._likely = opener
        elif len(configured) == 1 and not any(file and self._digests("", file) for file in files):
            (self._likely,) = configured

    def homes(self, file: str | None, digests: Collection[str]) -> Homes:
        """The projects that may have had a plan file with one of these digests."""
        if len(self._all) == 1:
            return Homes(self._all)
        holders = [project for project in self._all if file and self._digests(project, file)]
        same = [project for project in holders if file and self._digests(project, file) & set(digests)]
        ran = {project for digest in digests for project in self._known.get((file, digest), ())}
        if possible := ran.union(same):
            return Homes(tuple(sorted(possible)))
        # A file that has been edited since is only a hint: another project's may have been deleted.
        return Homes(self._all, holders[0] if len(holders) == 1 else None if holders else self._likely)

    def remember(self, file: str | None, digests: Collection[str], homes: Homes) -> None:
        """Once one version of a plan has placed a run in a project, its other versions belong there too."""
        for digest in digests if len(homes.possible) == 1 < len(self._all) else ():
            self._known.setdefault((file, digest), set()).update(homes.possible)

    def _read(self, project: str, file: str) -> set[str]:
        """The digests of a project's file, in all checkouts. Empty if it has no such file."""
        paths = (top / project / file for top in self._checkouts)
        plans = (read_file(path).plan for path in paths if os.path.isfile(path))
        return {plan.digest if plan else "" for plan in plans}


def _folder(file: str) -> str:
    return os.fsencode(file.strip("\n").rpartition("/")[0]).decode(errors="backslashreplace")


def _git(top: Path, *words: str) -> list[str]:
    env = {name: value for name, value in os.environ.items() if name not in GIT_REPOSITORY}
    try:
        done = subprocess.run(["git", *words], cwd=top, env=env, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        said = os.fsdecode(getattr(error, "stderr", b"")).strip() or error
        raise JournalError(
            f"cannot upgrade the journal, since git cannot list the projects in {top}: {said}\n"
            "  Run any Foreplan command once where git works. Nothing was changed."
        ) from error
    return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]
