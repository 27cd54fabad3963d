"""The user's own folder. Foreplan only looks at it, to learn what is there and who changed it."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from foreplan.core.protocols import Trace
from foreplan.errors import ForeplanError
from foreplan.plan.globs import covers, flaw
from foreplan.plan.words import listing
from foreplan.processes import off_loop
from foreplan.workspace import files
from foreplan.workspace.changes import Changes
from foreplan.workspace.git import GitError
from foreplan.workspace.repository import Repository

MIRROR_LIMIT = 100 * 2**20  # bytes of uncommitted files, above which the checkout is not mirrored
RECENT = 0.5  # seconds for which the `Look` after one attempt also serves as the one before the next


@dataclass(frozen=True)
class Mirror:
    """The checkout's files, uncommitted changes included, as a git tree that a lane can show."""

    head: str
    tree: str
    left_out: list[str]  # ignored paths, and repositories within this one


@dataclass(frozen=True)
class Look:
    """The checkout's state at one moment, to be compared with a later one."""

    head: str | None
    files: dict[str, object]  # a `files.stamps` value for each uncommitted file
    taken: float
    changes: int  # how many steps had finished changing the checkout by then


class Checkout:
    def __init__(self, root: Path, state: Path, plans: Path, changes: Changes) -> None:
        self.root, self._state, self._plans, self.changes = root, state, plans, changes
        self._latest: Look | None = None

    @cached_property
    def found(self) -> Repository | None:
        return Repository.find(self.root)

    @property
    def repository(self) -> Repository:
        if self.found is None:
            raise ForeplanError(f"{self.root} is not in a git repository\n  Run: git init")
        return self.found

    def head(self) -> str | None:
        try:
            return self.found.git.resolve("HEAD^{commit}") if self.found else None
        except GitError:  # only code work needs git, and `find_base` reports the cause for that
            return None

    def ignored(self) -> bool:
        """Whether the repository ignores the whole project."""
        git, prefix = self.repository.git, self.repository.prefix
        return bool(prefix) and git.holds("check-ignore", "-q", "--", prefix)

    def copies(self, entry: str) -> list[Path]:
        """The files and folders that one entry of the setting `copy` names."""
        if problem := flaw(entry) or (not Path(entry).parts and "is the whole project"):
            raise ForeplanError(f'"{entry}" {problem}\n  Correct copy under [workspace] in foreplan.toml.')
        return [path] if (path := self.root / entry).exists() else sorted(self.root.glob(entry))

    def instructions(self) -> list[Path]:
        """The user's own instructions for their coding agent, which git ignores."""
        folders = dict.fromkeys((self.repository.top, self.root))
        found = [folder / name for folder in folders for name in ("CLAUDE.local.md", "AGENTS.override.md")]
        git = self.repository.git
        return [it for it in found if it.is_file() and git.holds("check-ignore", "-q", str(it))]

    def uncommitted(self, untracked: str) -> list[str]:
        """The user's uncommitted paths, less plan files."""
        repository, found = self.repository, []
        for state, path in repository.git.status(f"--untracked-files={untracked}"):
            if files.is_litter(path) or self._ours(full := repository.top / path):
                continue
            if state == " M" and path.endswith(".md") and full.is_file():
                committed = repository.git.run("cat-file", "blob", f":0:{path}")[1]
                if files.unticked(full.read_bytes()) == files.unticked(os.fsencode(committed)):
                    continue
            found.append(repository.local(path))
        return found

    def mirror(self) -> Mirror | None:
        if (head := self.head()) is None or self.ignored():
            return None
        repository = self.repository
        entries = repository.git.status("--untracked-files=all", "--ignored=matching")
        left_out = {path for state, path in entries if state == "!!" or path.endswith("/")}
        changed = [path for _, path in entries if path not in left_out and not files.is_litter(path)]
        if files.size(repository.top, changed) > MIRROR_LIMIT:
            return None
        with TemporaryDirectory() as folder:
            git = repository.git.using(GIT_INDEX_FILE=Path(folder, "index"))
            git("read-tree", head)
            return Mirror(head, git.stage(changed), sorted(path.rstrip("/") for path in left_out))

    def look(self) -> Look | None:
        try:
            head, stamps = self.repository.ref("HEAD"), files.stamps(self.root, self.uncommitted("all"))
        except (GitError, OSError):  # the user is in the middle of something
            return None
        self._latest = look = Look(head, stamps, time.monotonic(), self.changes.ended)
        return look

    def recent_look(self) -> Look | None:
        """Reuse a very recent look, to save a `git status`. At worst, `report` covers a little more time."""
        latest = self._latest if self._latest and self._latest.changes == self.changes.ended else None
        if latest and time.monotonic() - latest.taken < RECENT and latest.head == self.repository.ref("HEAD"):
            return latest
        return self.look()

    def forget_look(self) -> None:
        self._latest = None

    def report(self, before: Look | None, trace: Trace) -> None:
        """Note what changed while a lane was in use. That may be the user's doing, so it fails nothing."""
        if before is None or (after := self.look()) is None:
            return
        changed = files.differing(before.files, after.files)
        if before.head and after.head and before.head != after.head:
            trace.note(
                f"Your checkout moved from {before.head[:8]} to {after.head[:8]} while this ran. If that was "
                "not you, it used git outside its lane. The run does not include those commits."
            )
        if changed:
            trace.note(
                f"Files changed in your checkout while this ran: {listing(changed)}. If that was not you, "
                "it wrote outside its lane. Such changes do not land, and the sandbox would block them."
            )

    @asynccontextmanager
    async def watch(self) -> AsyncIterator[list[str]]:
        """Yields a list, and on exit fills it with the files that changed, except other steps' `writes`."""

        def look() -> dict[str, object]:
            root = self.root
            ours = {self._plans, self._state} - {root}  # these grow with the run, so they are not even walked
            paths = (path for path in files.walk(root, but=ours) if not files.left_by_reading(root / path))
            return files.stamps(root, (path for path in paths if not self._ours(root / path)))

        changed: list[str] = []
        with self.changes.excused() as excused:
            before = await off_loop(look)
            yield changed
            after = await off_loop(look)
            changed += (path for path in files.differing(before, after) if not covers(excused, path))

    def _ours(self, path: Path) -> bool:
        """Whether Foreplan itself writes there."""
        plan = path.is_relative_to(self._plans) and (self._plans != self.root or path.suffix == ".md")
        return plan or path.is_relative_to(self._state)
