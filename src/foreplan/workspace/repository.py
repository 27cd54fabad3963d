"""The project's repository: its commits and refs. Nothing here touches a working tree."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from foreplan.plan.globs import covers
from foreplan.workspace import files
from foreplan.workspace.git import Git, GitError

SUBMODULE = "160000"
_HEADS = ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name")


def ref_part(name: str) -> str:
    """A distinct name for each text, safe as one part of a ref even where file names ignore case."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:60]
    if plain and plain == name:
        return plain
    return f"{plain or 'x'}.{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


@dataclass(frozen=True, slots=True)
class Change:
    path: str  # from the top of the repository
    mode: str  # before the change, as is `blob`; all zeros for a new file
    blob: str
    new_mode: str  # all zeros for a deleted file
    new_blob: str


@dataclass(frozen=True)
class Repository:
    top: Path
    common: Path  # the git folder that all worktrees share
    prefix: str  # the project's folder within the repository: "" or "some/folder/"

    @staticmethod
    def find(root: Path) -> Repository | None:
        if not any((folder / ".git").exists() for folder in (root, *root.parents)):
            return None
        answer = Git(root)("rev-parse", "--show-toplevel", "--git-common-dir", "--show-prefix")
        top, common, prefix = answer.split("\n")[:3]
        return Repository(Path(top), (root / common).resolve(), prefix)

    @cached_property
    def git(self) -> Git:
        return Git(self.top)

    @cached_property
    def reftable(self) -> bool:
        """Whether refs and their logs are in a database, and not in files."""
        return (self.common / "reftable").is_dir()

    @cached_property
    def _committer(self) -> Git:
        """The user, or Foreplan where git knows no one."""
        git, strict = self.git, ("-c", "user.useConfigOnly=true")
        for role in ("AUTHOR", "COMMITTER"):
            if self.git.run(*strict, "var", f"GIT_{role}_IDENT", ok=(0, 128))[0]:
                git = git.using(**{f"GIT_{role}_NAME": "Foreplan", f"GIT_{role}_EMAIL": "foreplan@localhost"})
        return git

    def local(self, path: str) -> str:
        """A path of git's as the plan would write it."""
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    def covers(self, patterns: Iterable[str], path: str) -> bool:
        return covers(patterns, self.local(path))

    def commit(self, tree: str, message: str, *parents: str) -> str:
        options = [part for parent in dict.fromkeys(parents) for part in ("-p", parent)]
        return self._committer("commit-tree", tree, *options, stdin=message.replace("\0", ""))

    def changes(self, old: str, new: str) -> list[Change]:
        fields = self.git.split("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
        heads = (head[1:].split() for head in fields[::2])
        pairs = zip(heads, fields[1::2], strict=True)
        return [Change(path, head[0], head[2], head[1], head[3]) for head, path in pairs]

    def strays(self, work: str, writes: Collection[str]) -> list[Change]:
        """What a commit changes outside `writes`."""
        return [change for change in self.changes(f"{work}^", work) if not self.covers(writes, change.path)]

    def paths(self, old: str, new: str) -> list[str]:
        """What differs, as the plan would write it."""
        return [self.local(change.path) for change in self.changes(old, new)]

    def patch(self, old: str, new: str) -> str:
        """As valid Unicode, which the journal and models need, and git's output need not be."""
        return os.fsencode(self.git("diff-tree", "-r", "-p", "--no-renames", old, new)).decode(
            errors="replace"
        )

    def without(self, work: str, changes: Collection[Change]) -> str:
        """A commit like `work`, less these changes."""
        if not changes:
            return work
        entries = [f"{change.mode} {change.blob}\t{change.path}\0" for change in changes]
        return self.commit(self.edited(work, entries), "Work within scope", f"{work}^")

    def edited(self, tree: str, entries: Iterable[str]) -> str:
        """A tree with these entries, written as `git update-index -z --index-info` takes them."""
        with TemporaryDirectory() as folder:
            git = self.git.using(GIT_INDEX_FILE=Path(folder, "index"))
            git("read-tree", tree)
            git("update-index", "--add", "--replace", "-z", "--index-info", stdin="".join(entries))
            return git("write-tree")

    def replay(self, work: str, tip: str) -> tuple[str, list[str]]:
        """The tree of `tip` with a commit's change on top, and the files in conflict."""
        parent, tree = self.git("rev-parse", f"{work}^", f"{work}^{{tree}}").split()
        if parent == tip:
            return tree, []
        # The stand-in fixes the merge base, even if someone has rewritten the branch.
        return self.merge(self.commit(f"{tip}^{{tree}}", "The branch", parent), work)

    def merge(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories", "-z")
        code, out = self.git.run("merge-tree", *options, ours, theirs, ok=(0, 1))
        tree, *paths = out.split("\0")
        if not tree:
            raise GitError(f"git cannot merge {ours} and {theirs}")
        return tree, [self.local(path) for path in paths if path] or ["(a renamed folder)"] * code

    def unresolved(self, work: str) -> list[str]:
        """The files in which a commit keeps conflict markers from `replay`, whose labels are commit ids."""
        search = ("-r", "-z", "--name-only", "--text", "-G^(<{7,}|>{7,}) [0-9a-f]{40}")
        return [self.local(path) for path in self.git.split("diff-tree", *search, f"{work}^", work)]

    def contains(self, branch: str, commit: str) -> bool:
        tip = f"refs/heads/{branch}"
        return self.git.run("merge-base", "--is-ancestor", commit, tip, ok=(0, 1, 128))[0] == 0

    def submodules(self, commit: str) -> list[tuple[str, str]]:
        """The path and commit of each."""
        entries = (entry.split(maxsplit=3) for entry in self.git.split("ls-tree", "-r", "-d", "-z", commit))
        return [(path, pinned) for mode, _, pinned, path in entries if mode == SUBMODULE]

    def tip(self, branch: str) -> str:
        if tip := self.git.resolve(f"refs/heads/{branch}"):
            return tip
        raise GitError(f"the branch {branch} is gone\n  Resume the run, which restores it.")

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
