"""The project's repository: its commits and refs. Nothing here touches a working tree."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from foreplan.workspace import changelogs, files, manifests
from foreplan.workspace.git import Git, GitError

K = TypeVar("K")
V = TypeVar("V")
SUBMODULE = "160000"
MERGES = "Foreplan-Merges: "  # in the message of saved work, before each commit that the step merged
_ID = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
_PLAIN_FILE = "100644"
_REMEMBERED = 256
_BATCH = 100  # objects in memory at once
_HEADS = ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name")


def ref_part(name: str) -> str:
    """A distinct name for each text, safe as one part of a ref even where file names ignore case."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60]
    if plain and plain == name:
        return plain
    return f"{plain or 'x'}.{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _remember(memory: dict[K, V], key: K, value: V, *names: str) -> V:
    """Cache and return `value`. It is cached only if all `names` are object ids, which never change."""
    if len(memory) >= _REMEMBERED:
        memory.clear()
    if all(map(_ID.fullmatch, names)):
        memory[key] = value
    return value


@dataclass(frozen=True, slots=True)
class TreeEntry:
    """A file in a tree. A mode of all zeros removes it."""

    path: str
    mode: str
    blob: str


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str  # from the top of the repository
    mode: str  # before the change, as is `blob`; all zeros for a new file
    blob: str
    new_mode: str  # all zeros for a deleted file
    new_blob: str


@dataclass(frozen=True, slots=True)
class Commit:
    tree: str
    parents: tuple[str, ...]
    message: str


@dataclass(frozen=True)
class Repository:
    top: Path
    common: Path  # the git folder that all worktrees share
    admin: Path  # this worktree's git folder, which differs from `common` only in a linked worktree
    prefix: str  # the project's folder within the repository: "" or "some/folder/"
    borrowed: str = ""  # a further folder of objects to read

    @staticmethod
    def find(root: Path) -> Repository | None:
        if not any((folder / ".git").exists() for folder in (root, *root.parents)):
            return None
        asked = ("--show-toplevel", "--git-common-dir", "--absolute-git-dir", "--show-prefix")
        top, common, admin, prefix = Git(root)("rev-parse", *asked).split("\n")[:4]
        return Repository(Path(top), (root / common).resolve(), Path(admin), prefix)

    @cached_property
    def git(self) -> Git:
        return Git(self.top, {"GIT_ALTERNATE_OBJECT_DIRECTORIES": self.borrowed} if self.borrowed else {})

    @cached_property
    def settings(self) -> dict[str, str]:
        """The user's git configuration, as it was when it was first needed after `refresh`."""
        fields = self.git.split("config", "-z", "--list", "--show-scope")
        entries = (
            entry.partition("\n")
            for scope, entry in zip(fields[::2], fields[1::2], strict=True)
            if scope != "command"
        )
        return {key: value if given else "true" for key, given, value in entries}

    def refresh(self) -> None:
        vars(self).pop("settings", None)

    @property
    def sparse(self) -> bool:
        """Whether lanes follow a sparse checkout: only in a partial clone, which lacks the other files."""
        on = {key for key, value in self.settings.items() if value.lower() in ("true", "yes", "on", "1")}
        partial = "extensions.partialclone" in self.settings or any(key.endswith(".promisor") for key in on)
        return partial and "core.sparsecheckout" in on

    @cached_property
    def _commits(self) -> dict[str, Commit]:
        return {}

    @cached_property
    def _changes(self) -> dict[tuple[str, str], list[FileChange]]:
        return {}

    @cached_property
    def reftable(self) -> bool:
        """Whether refs and their logs are in a database, and not in files."""
        return (self.common / "reftable").is_dir()

    @cached_property
    def committer(self) -> Git:
        """The user, or Foreplan where git knows no one."""
        git, strict = self.git, ("-c", "user.useConfigOnly=true")
        for role in ("AUTHOR", "COMMITTER"):
            if self.git.run(*strict, "var", f"GIT_{role}_IDENT", ok=(0, 128))[0]:
                git = git.using(**{f"GIT_{role}_NAME": "Foreplan", f"GIT_{role}_EMAIL": "foreplan@localhost"})
        return git

    def local(self, path: str) -> str:
        """Convert a path from the top of the repository to one from the project's root, as plans use."""
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    def covers(self, patterns: Collection[str], path: str) -> bool:
        return manifests.in_scope(patterns, self.local(path))

    def ref(self, name: str) -> str | None:
        """Where HEAD or a full ref points. Most have a file of their own, which saves starting git."""
        text = files.text((self.admin if name == "HEAD" else self.common) / name).strip()
        if name == "HEAD" and text.startswith("ref: refs/heads/"):
            text = files.text(self.common / text.removeprefix("ref: ")).strip()
        return text if _ID.fullmatch(text) else self.git.resolve(name)

    def read(self, commit: str) -> Commit:
        """A commit, by its id."""
        if found := self._commits.get(commit):
            return found
        head, _, message = self.git.run("cat-file", "commit", commit)[1].partition("\n\n")
        tree, *parents = re.findall(r"(?m)^(?:tree|parent) (\w+)$", head)
        return _remember(self._commits, commit, Commit(tree, tuple(parents), message), commit)

    def parent(self, commit: str) -> str:
        return self.read(commit).parents[0]

    def merged(self, work: str, onto: str) -> list[str]:
        """The commits that saved work merged and `onto` lacks. They must stay its parents when it lands."""
        named = re.findall(rf"(?m)^{MERGES}(\w+)$", self.read(work).message)
        return [commit for commit in named if not self.is_ancestor(commit, onto)]

    def commit(self, tree: str, message: str, *parents: str) -> str:
        parents, message = tuple(dict.fromkeys(parents)), message.replace("\0", "")
        options = [part for parent in parents for part in ("-p", parent)]
        commit = self.committer("commit-tree", tree, *options, stdin=message)
        _remember(self._commits, commit, Commit(tree, parents, message), tree, *parents)
        return commit

    def changes(self, old: str, new: str) -> list[FileChange]:
        # Cache by tree, since saved work and the commit that lands it mostly have the same trees.
        old, new = (found.tree if (found := self._commits.get(name)) else name for name in (old, new))
        if (known := self._changes.get((old, new))) is not None:
            return list(known)
        fields = self.git.split("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        heads = (head[1:].split() for head in fields[::2])
        pairs = zip(heads, fields[1::2], strict=True)
        changes = [FileChange(path, head[0], head[2], head[1], head[3]) for head, path in pairs]
        return list(_remember(self._changes, (old, new), changes, old, new))

    def changed_by(self, commit: str) -> list[str]:
        """The paths that a commit changes, from the project's root."""
        return self.paths(self.parent(commit), commit)

    def changes_outside(self, work: str, writes: Collection[str]) -> list[FileChange]:
        """What a commit changes outside `writes`."""
        changes = self.changes(self.parent(work), work)
        return [change for change in changes if not self.covers(writes, change.path)]

    def paths(self, old: str, new: str) -> list[str]:
        """The paths that differ, from the project's root."""
        return [self.local(change.path) for change in self.changes(old, new)]

    def patch(self, old: str, new: str, *, renames: bool = False) -> str:
        """The patch as valid Unicode, which the journal and models need, though git's output may not be."""
        patch = self.git("diff-tree", "-r", "-p", "-M" if renames else "--no-renames", old, new)
        return os.fsencode(patch).decode(errors="replace")

    def without(self, work: str, changes: Collection[FileChange]) -> str:
        """A commit like `work`, less these changes."""
        if not changes:
            return work
        entries = [TreeEntry(change.path, change.mode, change.blob) for change in changes]
        return self.commit(self.edited(work, entries), "Work within scope", self.parent(work))

    def store(self, text: str) -> str:
        """The id of a new blob."""
        return self.git("hash-object", "-w", "--stdin", stdin=text)

    def edited(self, tree: str, entries: Iterable[TreeEntry]) -> str:
        """A tree like this one, with these entries."""
        listed = "".join(f"{entry.mode} {entry.blob}\t{entry.path}\0" for entry in entries)
        with TemporaryDirectory() as folder:
            git = self.git.using(GIT_INDEX_FILE=Path(folder, "index"))
            git("read-tree", tree)
            git("update-index", "--add", "--replace", "-z", "--index-info", stdin=listed)
            return git("write-tree", "--missing-ok")

    def replay(self, work: str, tip: str) -> tuple[str, list[str]]:
        """The tree of `tip` with a commit's change on top, and the files in conflict."""
        parent, tree = self.parent(work), self.read(work).tree
        if parent == tip:
            return tree, []
        # Temporary commits force the merge base, even if the branch was rewritten or the work holds a merge.
        if len(self.read(work).parents) > 1:
            work = self.commit(tree, "The work", parent)
        return self.merge(self.commit(self.read(tip).tree, "The branch", parent), work, parent)

    def merge(self, ours: str, theirs: str, base: str | None = None) -> tuple[str, list[str]]:
        """The merged tree, and the files in conflict. `base` is the merge base, if it is known."""
        options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z")
        git = self.git.configured(self._plain_drivers(ours, theirs))
        code, out = git.run("merge-tree", *options, ours, theirs, ok=(0, 1))
        tree, *paths = out.split("\0")
        if not tree:
            raise GitError(f"git cannot merge {ours} and {theirs}")
        if code and not any(paths):
            return tree, ["(a renamed folder)"]
        conflicts = set(filter(None, paths))
        if base := base or self.merge_base(ours, theirs):
            tree = self._merge_changelogs(tree, conflicts, base, ours, theirs)
        return tree, [self.local(path) for path in sorted(conflicts)]

    def _plain_drivers(self, ours: str, theirs: str) -> dict[str, str]:
        """Settings that replace custom merge drivers, which can lose changes, with git's plain merge."""
        named = self.git.run("config", "-z", "--name-only", "--get-regexp", r"^merge\..*\.driver$", ok=(0, 1))
        plain = f"git merge-file -q --marker-size=%L -L {ours} -L base -L {theirs} %A %O %B || exit 1"
        return dict.fromkeys(["merge.union.driver", *named[1].split("\0")[:-1]], plain)

    def _merge_changelogs(self, tree: str, conflicts: set[str], base: str, ours: str, theirs: str) -> str:
        """Git's merged tree with its changelogs put right. Brings `conflicts` up to date."""

        def changed(commit: str) -> dict[str, FileChange]:
            found = (change for change in self.changes(base, commit) if change.new_mode == _PLAIN_FILE)
            return {change.path: change for change in found if changelogs.is_changelog(change.path)}

        entries, later = [], changed(theirs)
        for path, landed in changed(ours).items() if later else ():
            if path not in later or later[path].new_blob == landed.new_blob:
                continue
            old = next(self.contents([landed.blob])) if landed.blob.strip("0") else ""
            mine, other, merged = self.contents([landed.new_blob, later[path].new_blob, f"{tree}:{path}"])
            try:
                text = changelogs.merge(path, old, mine, other, None if path in conflicts else merged)
            except changelogs.Conflict:
                conflicts.add(path)
                continue
            conflicts.discard(path)
            if text != merged:
                entries.append(TreeEntry(path, _PLAIN_FILE, self.store(text)))
        return self.edited(tree, entries) if entries else tree

    def contents(self, objects: Sequence[str]) -> Iterator[str]:
        """What each object holds. Empty for one that is missing."""
        for first in range(0, len(objects), _BATCH):
            asked = "".join(f"{name}\n" for name in objects[first : first + _BATCH])
            data, at = os.fsencode(self.git.run("cat-file", "--batch", stdin=asked)[1]), 0
            while at < len(data):
                start = data.index(b"\n", at) + 1
                size = data[at:start].split()[-1]
                at = start + int(size) + 1 if size.isdigit() else start
                yield os.fsdecode(data[start : at - 1])

    def unresolved(self, work: str) -> list[str]:
        """The files in which a commit keeps conflict markers from `replay`, whose labels are commit ids."""
        search = ("-r", "-z", "--name-only", "--text", "-G^(<{7,}|>{7,}) [0-9a-f]{40}")
        return [self.local(path) for path in self.git.split("diff-tree", *search, f"{work}^", work)]

    def contains(self, branch: str, commit: str) -> bool:
        return self.is_ancestor(commit, f"refs/heads/{branch}")

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.git.run("merge-base", "--is-ancestor", commit, of, ok=(0, 1, 128))[0] == 0

    def merge_base(self, one: str, other: str) -> str:
        """Empty if they share no history."""
        return self.git.lookup("merge-base", one, other)

    def submodules(self, commit: str) -> list[tuple[str, str]]:
        """The path and the commit of each submodule."""
        entries = (entry.split(maxsplit=3) for entry in self.git.split("ls-tree", "-r", "-d", "-z", commit))
        return [(path, pinned) for mode, _, pinned, path in entries if mode == SUBMODULE]

    def tip(self, branch: str) -> str:
        if tip := self.ref(f"refs/heads/{branch}"):
            return tip
        raise GitError(f"the branch {branch} is gone\n  Resume the run, which restores it.")

    def current_branch(self) -> str | None:
        """None if HEAD is detached."""
        head = files.text(self.admin / "HEAD").strip().removeprefix("ref: ")
        if self.reftable:
            head = self.git.lookup("symbolic-ref", "-q", "HEAD")
        return head.removeprefix("refs/heads/") if head.startswith("refs/heads/") else None

    def checked_out_in(self, branch: str) -> str | None:
        """The worktree that has a branch checked out, or is rebasing it."""
        # Read from the files: `git worktree list` dies on a worktree that is being added.
        ref = f"refs/heads/{branch}"
        for admin in (self.common, *self.common.glob("worktrees/*")):
            heads = [files.text(admin / name) for name in _HEADS]
            if self.reftable:
                heads[0] = self.git.using(GIT_DIR=admin).run("symbolic-ref", "-q", "HEAD", ok=(0, 1, 128))[1]
            if any(head.strip().removeprefix("ref: ") == ref for head in heads):
                folder = (
                    admin if admin == self.common else admin / files.text(admin / "gitdir").strip()
                ).parent
                if folder.exists():
                    return str(folder)
        return None

    def move(self, branch: str, new: str, old: str | None) -> bool:
        """Move or create a branch, unless it is no longer at `old`."""
        ref = f"refs/heads/{branch}"
        orders = f"update {ref} {new} {old or '0' * len(new)}\nupdate {self.backup_ref(branch)} {new}\n"
        try:
            self.git("update-ref", "-m", "foreplan", "--stdin", stdin=orders)
        except GitError:
            if self.git.resolve(ref) == old:
                raise
            return False
        return True

    @staticmethod
    def backup_ref(branch: str) -> str:
        """The ref that keeps what has landed, should the branch be deleted."""
        return f"refs/foreplan/landed/{ref_part(branch.removeprefix('foreplan/'))}"
