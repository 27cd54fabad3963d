"""One working folder: how it is made ready, and how its work is saved.

A lane is of one of three kinds. Agents and commands change "work" lanes. Checks run in "check" lanes,
which no agent ever enters, so nothing that git ignores can cross over to help a check. "View" lanes
are for planners and reviewers, and need no set-up.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from foreplan import locks
from foreplan.plan import globs
from foreplan.plan.secrets import Secrets
from foreplan.workspace import files, leaks
from foreplan.workspace.clone import Clone
from foreplan.workspace.git import Git, GitError
from foreplan.workspace.record import Record
from foreplan.workspace.repository import MERGES, Repository
from foreplan.workspace.snapshot import Snapshot, Survey

Kind: TypeAlias = Literal["work", "check", "view"]
KINDS: tuple[Kind, ...] = ("work", "check", "view")
NEST = "_/_"  # lanes lie this deep in their pool, to leave room for links such as ../../toolkit


@dataclass(frozen=True)
class Saved:
    commit: str | None = None  # None if nothing in the lane has changed
    ignored: Collection[str] = ()  # new files in scope that git ignores
    foreign: Collection[str] = ()  # changed files of submodules
    refreshed: Collection[str] = ()  # files that a tool brought up to date, which are not the step's work


class Lane:
    def __init__(self, repository: Repository, pool: Path, kind: Kind, number: int, secrets: Secrets) -> None:
        self.repository, self.kind, self.number, self._secrets = repository, kind, number, secrets
        self.pool, self.name = pool, f"{kind}-{number}"
        # Foreplan's own files for this lane, such as its record and its index.
        self.own = pool / f"{self.name}.d"
        self.tmp = self.own / "tmp"
        self.record = Record()
        # set if a thread may still write here after its attempt
        self.occupied: Callable[[], bool] | None = None
        self._index = self.own / "index"
        self._writes: Collection[str] = ()

    @property
    def folder(self) -> Path:
        return self.pool / ("" if self.record.admin else NEST) / self.name

    @property
    def project(self) -> Path:
        return self.folder / self.repository.prefix

    @property
    def git(self) -> Git:
        """Git for the lane's files: the user's repository with a private index, and not the agent's clone."""
        git = _git(self.folder, self.repository.admin, self._index)
        sparse = {"core.sparseCheckout": "true", "index.sparse": "false"}
        return git.configured(sparse) if self.record.sparse else git

    @property
    def _clone(self) -> Clone:
        return Clone(self.repository, self._worktree() or self.folder / ".git", self.own)

    @contextmanager
    def locked(self) -> Iterator[bool]:
        with locks.if_free(self.pool / f"{self.name}.lock") as held:
            self.load()
            yield held

    def load(self) -> None:
        self.record = Record.load(self.own / "record")

    def store(self) -> None:
        self.record.store(self.own / "record")

    def renew(self, root: Path, owner: str) -> None:
        """Make the lane anew, unless it can be used again as it is."""
        record, repository = self.record, self.repository
        home = [str(root), str(repository.admin / "HEAD")]
        same = (record.home, record.owner, record.sparse) == (home, owner, repository.sparse)
        if not (same and self._present()):
            self.destroy()
            self.own.mkdir()
            files.remove(files.make_room(self.pool, f"{NEST}/{self.name}"))
            self.folder.mkdir()
            self.record = Record(home=home, owner=owner, sparse=repository.sparse)

    def lay(
        self, commit: str, marker: str, copied: list[str], writes: Collection[str] = (), *, bare: bool = False
    ) -> None:
        """Make the files exactly those of a commit, plus (unless `bare`) what `setup` and `copy` made."""
        record, self._writes = self.record, writes
        # The files may match the commit already, as when a step follows the one that was last saved here.
        alike = bool(record.tree) and record.tree == self.repository.read(commit).tree
        if bare:
            record.setup, record.kept, record.refreshed = "", [], {}
        record.commit, record.tree, record.marker, record.copied = commit, "", marker, copied
        record.merged = []
        self.store()
        for path in (*self.own.glob("*.lock"), self.tmp):
            files.remove(path)
        self.tmp.mkdir(mode=0o700)
        try:
            self._reset(alike)
        except GitError:
            files.unlock(self.folder)
            self._reset(False)
        self._clone.reset(commit, self._index, set_up=bool(record.setup))
        self._lay_submodules()
        self.project.mkdir(parents=True, exist_ok=True)

    def put(self, tree: str) -> None:
        """Make the tracked files those of a tree, leaving HEAD and untracked files as they are."""
        self.git("read-tree", "--reset", "-u", tree)
        if self.record.sparse:
            self._widen(tree)

    def restore(self) -> None:
        """Undo any change to tracked files. If nothing has changed, this costs half as much as `put`."""
        compare = ("diff-index", "--quiet", "--ignore-submodules=all", self.record.commit, "--")
        if self.record.sparse or not self.git.holds(*compare):
            self.put(self.record.commit)

    def note_setup(self, command: str) -> None:
        """Keep all that `setup` has just made, and undo what it did to tracked files."""
        record = self.record
        changed = self.git.split("ls-files", "-z", "--modified")
        record.refreshed = {path: files.digest(self.folder / path) for path in changed}
        self.put(record.commit)
        made = self.git.split("ls-files", "-z", "--others", "--directory")
        others = {self.repository.prefix, *record.copied}
        record.kept = [path for path in made if "__pycache__" not in path and path not in others]
        record.setup, record.setup_commit, record.setup_time = command, record.commit, time.time()
        self._clone.note_setup()
        self.store()

    def begin(self, ref: str, writes: Collection[str]) -> None:
        """Note that an attempt works here. The lane is not reused until its work is saved under `ref`."""
        self.record.ref, self.record.writes = ref, list(writes)
        self.store()

    def save(self, *, always: bool = False, release: bool = True) -> Saved:
        """Commit all that differs from the lane's base, and point its ref there.

        Pass `release=False` for another repository's lane. It stays as it is, for that repository to save
        too.
        """
        record, saved = self.record, Saved()
        if not release:  # use a copy of the index: the owner lacks the objects that we add
            self._index = self.own / "index.borrowed"
            shutil.copy2(self.own / "index", self._index)
        if self._present():
            snapshot = self._snapshot()
            tree = self.git.stage(snapshot.changed)
            commit = self._commit(tree, always)
            foreign = [path for module in record.submodules for path in self._changed_in(module)]
            self._set_aside([*snapshot.ignored, *snapshot.refreshed, *foreign])
            saved, record.tree = Saved(commit, snapshot.ignored, foreign, snapshot.refreshed), tree
        if release:
            self._leave_worktree()
            record.ref = ""
            self.store()
        return saved

    def touched(self) -> bool:
        """Whether anyone has changed a work lane since it was saved."""
        return bool(self.record.tree) and self._present() and bool(self._snapshot().changed)

    def destroy(self) -> None:
        for path in filter(None, (self._worktree(), self.folder, self.own)):
            files.remove(path)
        self.record = Record()

    def _present(self) -> bool:
        return self.folder.is_dir() and not self.folder.is_symlink()

    def _reset(self, alike: bool) -> None:
        if alike:
            self.restore()
        else:
            self.put(self.record.commit)
        spared = (f"--exclude=/{_literal(path)}" for path in (*self.record.kept, *self.record.copied))
        self.git("clean", "-ffdxq", *spared)

    def _widen(self, tree: str) -> None:
        """Add to a sparse checkout the files that the step names, and those that the run has changed."""
        repository = self.repository
        named = [pattern for pattern in self._writes if globs.root(pattern)]
        head = repository.ref("HEAD") or self.record.commit
        changed = {change.path for change in repository.changes(head, tree)}
        absent = (entry[2:] for entry in self.git.split("ls-files", "-z", "-t") if entry[0] == "S")
        if wanted := "\0".join(path for path in absent if path in changed or repository.covers(named, path)):
            # Git would otherwise take them to be absent on purpose, and miss a deletion.
            self.git("update-index", "--no-skip-worktree", "-z", "--stdin", stdin=wanted)
            self.git("checkout-index", "-fu", "-z", "--stdin", stdin=wanted)

    def _snapshot(self) -> Snapshot:
        snapshot = Survey(self.repository, self.git, self.record, self.own).snapshot()
        if not set(self.record.kept).isdisjoint(snapshot.changed):
            self.record.setup = ""  # a file from `setup` is now tracked, so `setup` must run again
        return snapshot

    def _commit(self, tree: str, always: bool) -> str | None:
        record, repository, base = self.record, self.repository, self.record.commit
        history = self._clone.collect(base, self._secrets)
        merged = list(dict.fromkeys([*record.merged, *history.merged]))
        if not (always or history.own or merged or tree != repository.read(base).tree):
            return None
        message = f"Work saved as {record.ref}\n\n" + "".join(f"{MERGES}{commit}\n" for commit in merged)
        clean = leaks.without_secrets(repository, self._secrets, base, tree)
        # Further parents keep any commits that the agent made.
        commit = repository.commit(clean, message, base, *merged, *history.own)
        repository.git("update-ref", record.ref, commit)
        return commit

    def _set_aside(self, paths: Sequence[str]) -> None:
        if not paths:
            return
        record, repository = self.record, self.repository
        files.remove(index := self.own / "index.aside")
        tree = self.git.using(GIT_INDEX_FILE=index).stage(paths)
        tree = leaks.without_secrets(repository, self._secrets, record.commit, tree)
        repository.git("update-ref", f"{record.ref}-aside", repository.commit(tree, "Files that cannot land"))

    def _worktree(self) -> Path | None:
        """The lane's folder under .git/worktrees, if it is a worktree. Verified, since git reuses names."""
        if not self.record.admin:
            return None
        admin = self.repository.common / "worktrees" / Path(self.record.admin).name
        named = files.text(admin / "gitdir").strip()
        return admin if os.path.normpath(admin / named) == str(self.folder / ".git") else None

    def _leave_worktree(self) -> None:
        """A worktree shares the user's branches, so detach its HEAD and restore any branch that it moved."""
        if admin := self._worktree():
            visits, git = self._clone.visits(self.record.commit), self.repository.git
            git.using(GIT_DIR=admin)("update-ref", "--no-deref", "HEAD", self.record.commit)
            for visit in reversed(visits[1:]):
                with suppress(GitError):  # not a branch, or someone has moved it since
                    git("update-ref", f"refs/heads/{visit.name}", visit.found, visit.left)

    def _lay_submodules(self) -> None:
        """Fill submodules with plain files from the user's own clones, which needs no network."""
        self.record.submodules = []
        pending = [("", self.repository, self.record.commit)]
        while pending:
            within, parent, commit = pending.pop()
            if not (self.folder / within / ".gitmodules").exists():
                continue
            for name, pinned in parent.submodules(commit):
                if (parent.top / name / ".git").exists() and (module := Repository.find(parent.top / name)):
                    git = self._module(path := within + name)
                    git("read-tree", "--reset", "-u", pinned)
                    if not files.under(self.record.kept, path):
                        git("clean", "-ffdq")
                    self.record.submodules.append(path)
                    pending.append((f"{path}/", module, pinned))

    def _module(self, path: str) -> Git:
        index = self.own / f"index.{path.replace('/', '%')}"
        return _git(self.folder / path, self.repository.top / path / ".git", index)

    def _changed_in(self, module: str) -> list[str]:
        if not (self.folder / module).is_dir():
            return []
        entries = self._module(module).status("--untracked-files=all")
        return [
            f"{module}/{path}" for state, path in entries if state[1] != " " and not files.is_litter(path)
        ]


def _git(folder: Path, admin: Path | str, index: Path) -> Git:
    return Git(folder).using(GIT_DIR=admin, GIT_WORK_TREE=folder, GIT_INDEX_FILE=index)


def _literal(path: str) -> str:
    return "".join(f"\\{letter}" if letter in "\\*?[ " else letter for letter in path)
