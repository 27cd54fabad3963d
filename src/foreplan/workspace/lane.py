"""One worktree: how it is made ready, and how its work is saved.

A lane is of one of three kinds. Agents and commands change "work" lanes. Checks run in "check" lanes,
which no agent ever enters, so nothing that git ignores can cross over to help a check. "View" lanes
are for planners and reviewers, and need no set-up.
"""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from foreplan.plan.secrets import Secrets
from foreplan.workspace import files, leaks
from foreplan.workspace.git import Git, GitError
from foreplan.workspace.repository import Repository

Kind: TypeAlias = Literal["work", "check", "view"]
KINDS: tuple[Kind, ...] = ("work", "check", "view")
ASIDE_FILES, ASIDE_BYTES = 1000, 64 * 2**20  # an ignored folder that is larger is a build product
# What a merge or a rebase leaves behind when it is not finished.
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer")


@dataclass
class Record:
    """What a lane remembers between processes."""

    admin: str = ""  # its folder under .git/worktrees
    commit: str = ""  # where it was last put
    tree: str = ""  # its files when they were last laid or saved
    setup: str = ""  # the command that made it usable,
    setup_commit: str = ""  # on what,
    setup_time: float = 0.0  # and when
    kept: list[str] = field(default_factory=list)  # what `setup` made
    copied: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)
    marker: str = ""  # of the processes that may be in it
    ref: str = ""  # where its work is to be saved; empty when there is none
    writes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Saved:
    commit: str | None = None  # None if the lane is as its base
    ignored: Collection[str] = ()  # new files in scope that git ignores
    foreign: Collection[str] = ()  # changed files of submodules
    restored: Collection[str] = ()  # branches that were moved from within the lane, and have been put back


@dataclass
class Visit:
    """A stay of a lane's HEAD on one branch, or on none."""

    name: str
    found: str
    left: str


class Lane:
    def __init__(self, repository: Repository, pool: Path, kind: Kind, number: int, secrets: Secrets) -> None:
        self.repository, self.kind, self.number, self._secrets = repository, kind, number, secrets
        self.folder = pool / f"{kind}-{number}"
        self.own = pool / f"{kind}-{number}.d"
        self.tmp = self.own / "tmp"
        self.record = Record()
        self.occupied: Callable[[], bool] | None = None  # set if a thread may write on after its attempt

    @property
    def project(self) -> Path:
        return self.folder / self.repository.prefix

    @property
    def git(self) -> Git:
        """With an index of our own, so that nothing an agent does with git can hide a change."""
        return _git(self.folder, self.record.admin, self.own / "index")

    @contextmanager
    def locked(self) -> Iterator[bool]:
        with _lock(self.folder.with_suffix(".lock"), wait=False) as held:
            self.load()
            yield held

    def load(self) -> None:
        try:
            self.record = Record(**json.loads(files.text(self.own / "record")))
        except (ValueError, TypeError):
            self.record = Record()

    def store(self) -> None:
        (draft := self.own / "record.new").write_text(json.dumps(asdict(self.record)))
        draft.replace(self.own / "record")

    def lay(self, commit: str, marker: str, copied: list[str], *, bare: bool = False) -> None:
        """Make the files exactly those of a commit, plus (unless `bare`) what `setup` and `copy` made."""
        if not self._sound():
            self._create(commit)
        record, admin = self.record, Path(self.record.admin)
        if bare:
            record.setup, record.kept = "", []
        record.commit, record.tree, record.marker, record.copied = commit, "", marker, copied
        self.store()
        locks = (*self.own.glob("*.lock"), *admin.glob("*.lock"))
        for path in (*locks, *(admin / name for name in _UNFINISHED), self.tmp, self.folder / ".git"):
            files.remove(path)
        self.tmp.mkdir(mode=0o700)
        (self.folder / ".git").write_bytes(os.fsencode(f"gitdir: {admin}\n"))
        try:
            self._reset(commit)
        except GitError:
            files.unlock(self.folder)
            self._reset(commit)
        self.git("update-ref", "--no-deref", "HEAD", commit)
        shutil.copy2(self.own / "index", admin / "index")
        self._empty_reflog()
        self._lay_submodules()
        self.project.mkdir(parents=True, exist_ok=True)

    def put(self, tree: str) -> None:
        """Make the tracked files those of a tree, leaving HEAD and untracked files as they are."""
        self.git("read-tree", "--reset", "-u", tree)

    def note_setup(self, command: str) -> None:
        """Keep all that `setup` has just made, and undo what it did to tracked files."""
        record = self.record
        self.put(record.commit)
        made = self.git.split("ls-files", "-z", "--others", "--directory")
        others = {self.repository.prefix, *record.copied}
        record.kept = [path for path in made if "__pycache__" not in path and path not in others]
        record.setup, record.setup_commit, record.setup_time = command, record.commit, time.time()
        self.store()

    def begin(self, ref: str, writes: Collection[str]) -> None:
        """From here on, the lane is not reused until its work is under `ref`."""
        self.record.ref, self.record.writes = ref, list(writes)
        self.store()

    def save(self, *, always: bool = False) -> Saved:
        """Commit all that differs from the lane's base, and point its ref there."""
        record, repository, secrets, base = self.record, self.repository, self._secrets, self.record.commit
        saved = Saved()
        if self.folder.is_dir() and not self.folder.is_symlink():
            if not self._sound():
                raise GitError(f"git has lost track of {self.folder}\n  Copy what you need, and delete it.")
            tree, ignored = self._snapshot()
            visits = self._visits()
            foreign = [path for module in record.submodules for path in self._changed_in(module)]
            commit = None
            if always or visits or tree != self.git.resolve(f"{record.commit}^{{tree}}"):
                # Further parents keep any commits that the agent made.
                own = [v.left for v in visits if not leaks.in_history(repository, secrets, base, v.left)]
                clean = leaks.without_secrets(repository, secrets, base, tree)
                commit = repository.commit(clean, f"Work saved as {record.ref}", base, *own)
                self.git("update-ref", record.ref, commit)
            if aside := [*ignored, *foreign]:
                files.remove(index := self.own / "index.aside")
                rest = self.git.using(GIT_INDEX_FILE=index).stage(aside)
                rest = leaks.without_secrets(repository, secrets, base, rest)
                self.git(
                    "update-ref", f"{record.ref}-aside", repository.commit(rest, "Files that cannot land")
                )
            saved = Saved(commit, ignored, foreign, self._restore(visits))
            record.tree = tree
        record.ref = ""
        self.store()
        return saved

    def touched(self) -> bool:
        """Whether anyone has changed a work lane since it was saved."""
        return bool(self.record.tree) and self._sound() and self._snapshot()[0] != self.record.tree

    def destroy(self) -> None:
        if self._registered():
            with _lock(self.folder.parent / "worktrees.lock", wait=True):
                files.remove(Path(self.record.admin))
        files.remove(self.folder)
        files.remove(self.own)
        self.record = Record()

    def _registered(self) -> bool:
        """Git reuses the names of worktrees that it has pruned, so the folder may now be another's."""
        admin = Path(self.record.admin)
        named = files.text(admin / "gitdir").strip()
        return os.path.normpath(admin / named) == str(self.folder / ".git")

    def _sound(self) -> bool:
        return self._registered() and self.folder.is_dir() and not self.folder.is_symlink()

    def _create(self, commit: str) -> None:
        self.destroy()
        self.own.mkdir()
        add = ("worktree", "add", "--force", "--force", "--detach", "--no-checkout", str(self.folder), commit)
        with _lock(self.folder.parent / "worktrees.lock", wait=True):  # concurrent adds trip over each other
            self.repository.git(*add)
        self.record.admin = Git(self.folder)("rev-parse", "--absolute-git-dir")

    def _reset(self, commit: str) -> None:
        self.put(commit)
        spared = (f"--exclude=/{_literal(path)}" for path in (*self.record.kept, *self.record.copied))
        self.git("clean", "-ffdxq", *spared)

    def _snapshot(self) -> tuple[str, list[str]]:
        """The tree of the lane's files, and the ignored files that look like work."""
        record = self.record
        entries = self.git.status("--untracked-files=all", "--ignored=matching")
        changed = [path for state, path in entries if state[1] not in " ?!"]
        ignored: list[str] = []
        for state, path in entries:
            if state == "??" and not files.is_litter(path):
                # It is a folder only if it is a repository of its own: take its files.
                found = self._unignored(list(files.walk(self.folder, path))) if path.endswith("/") else [path]
                changed += filter(self._is_work, found)
            elif state == "!!" and self._may_be_meant(path):
                found = list(itertools.islice(files.walk(self.folder, path), ASIDE_FILES + 1))
                if len(found) <= ASIDE_FILES and files.size(self.folder, found) <= ASIDE_BYTES:
                    ignored += filter(self._is_work, found)
        if not set(record.kept).isdisjoint(changed):
            record.setup = ""  # that file now comes and goes with the commit
        return self.git.stage(changed), ignored

    def _may_be_meant(self, path: str) -> bool:
        """Whether an ignored file or folder is one that the step was to write."""
        writes, within = self.record.writes, self.repository.local(path) + "/"
        if files.is_litter(path) or os.path.exists(self.folder / path / "CACHEDIR.TAG"):
            return False
        return self.repository.covers(writes, path) or any(pattern.startswith(within) for pattern in writes)

    def _is_work(self, path: str) -> bool:
        """Whether an untracked file is the attempt's, and not from `copy` or `setup`."""
        record = self.record
        if _under(record.copied, path):
            return False
        if not _under(record.kept, path):
            return True
        newer = os.lstat(self.folder / path).st_mtime > record.setup_time
        return newer and self.repository.covers(record.writes, path)

    def _unignored(self, paths: list[str]) -> list[str]:
        listed = "".join(f"./{path}\0" for path in paths)
        ignored = set(self.git.run("check-ignore", "-z", "--stdin", stdin=listed, ok=(0, 1))[1].split("\0"))
        return [path for path in paths if f"./{path}" not in ignored]

    def _visits(self) -> list[Visit]:
        """What was committed in the lane, from HEAD's reflog, which `lay` emptied."""
        visits = [Visit("", self.record.commit, self.record.commit)]
        for commit, message in self._reflog():
            if message.startswith("checkout: "):
                visits.append(Visit(message.rpartition(" to ")[2], commit, commit))
            elif commit.strip("0"):
                visits[-1].left = commit
        return [visit for visit in visits if visit.left != visit.found]

    def _reflog(self) -> list[tuple[str, str]]:
        """Where HEAD went and why, oldest first. Git is asked only if there is no file to read."""
        if self.repository.reftable:
            walk = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
            lines = self.git.run(*walk, ok=(0, 128))[1].split("\n")[:-1]  # 128: HEAD is on an unborn branch
            return [(commit, message) for commit, _, message in (x.partition(" ") for x in reversed(lines))]
        lines = files.text(Path(self.record.admin, "logs/HEAD")).split("\n")[:-1]
        return [(line.split()[1], line.partition("\t")[2]) for line in lines]

    def _empty_reflog(self) -> None:
        if self.repository.reftable:
            self.git.run("reflog", "expire", "--expire=all", "HEAD", ok=(0, 255))  # 255: logs are off
        else:
            files.make_room(Path(self.record.admin), "logs/HEAD").write_bytes(b"")

    def _restore(self, visits: list[Visit]) -> list[str]:
        """Put back the branches that were moved from within the lane, and let go of the last."""
        self.git("update-ref", "--no-deref", "HEAD", self.record.commit)
        restored = []
        for visit in reversed(visits):
            undo = ("-m", "foreplan: put back", f"refs/heads/{visit.name}", visit.found, visit.left)
            if visit.name and self.git.run("update-ref", *undo, ok=(0, 1, 128))[0] == 0:
                restored.append(visit.name)
        return restored

    def _lay_submodules(self) -> None:
        """Fill them with plain files from the user's own clones, which needs no network."""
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
                    if not _under(self.record.kept, path):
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


@contextmanager
def _lock(path: Path, wait: bool) -> Iterator[bool]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            held = False
        else:
            held = True
        try:
            yield held
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a fork holds a copy


def _under(entries: Collection[str], path: str) -> bool:
    return any(f"{path}/".startswith(f"{entry.rstrip('/')}/") for entry in entries)


def _literal(path: str) -> str:
    return "".join(f"\\{letter}" if letter in "\\*?[ " else letter for letter in path)
