"""Which project a folder belongs to, and where that project's state is. Nothing here changes anything."""

import hashlib
import os
import stat
from pathlib import Path

from msgspec import Struct

from foreplan.settings.file import FILE

LOCAL = ".foreplan"  # the state folder of a project that has no repository
JOURNAL = "journal.db"
MOVED = "moved"  # marks a state folder that was once the project's `.foreplan`
DEMO = "demo"  # marks a `.foreplan` of sample runs, which stay out of any repository around them


class GitFolders(Struct, frozen=True):
    top: Path  # of this checkout
    common: Path  # the git folder that all its worktrees share

    @property
    def state(self) -> Path:
        return self.common / "foreplan"

    def path_of(self, root: Path) -> str:
        """A project's path within the repository, which is empty at the top."""
        return os.fsencode("/".join(root.relative_to(self.top).parts)).decode(errors="backslashreplace")

    def private_state(self, root: Path) -> Path:
        """Where a project's `.foreplan` moves if it cannot become the repository's state."""
        return self.state / "projects" / slug(self.path_of(root))

    def moved_state(self, root: Path) -> Path | None:
        """Where the project's `.foreplan` went, if it has moved."""
        folders = [self.private_state(root), *[self.state] * (root == self.top)]
        return next((folder for folder in folders if os.path.exists(folder / MOVED)), None)


def slug(name: str) -> str:
    """A file name for any id: recognisable, and distinct from that of any other."""
    plain = "".join(c if c.isalnum() or c in "-_" else "_" for c in name)[:48]
    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def find_repository(folder: Path) -> GitFolders | None:
    for parent in (folder, *folder.parents):
        if common := _git_folder(parent):
            return GitFolders(parent, common)
    return None


def find_root(folder: Path, repository: GitFolders | None) -> Path:
    """The nearest folder with a foreplan.toml, else one with a journal, else the top of the checkout."""
    above = [f for f in (folder, *folder.parents) if repository is None or f.is_relative_to(repository.top)]
    if root := next((f for f in above if os.path.isfile(f / FILE)), None):
        return root
    if repository is not None:
        return next((f for f in above if _predates(repository, f)), repository.top)
    return next((f for f in above if has_journal(f / LOCAL) and _one_job(f)), folder)


def find_state(root: Path, repository: GitFolders | None) -> tuple[Path, str]:
    """The state folder, and the project's name in its journal."""
    if chosen := os.environ.get("FOREPLAN_STATE"):
        state = Path(chosen).expanduser().resolve()
        if repository is None or state in (root / LOCAL, repository.private_state(root)):
            return state, ""
        return state, "" if os.path.exists(unversioned_mark(state, root)) else repository.path_of(root)
    if repository is None:
        return root / LOCAL, ""
    if os.path.exists(root / LOCAL / DEMO):
        return root / LOCAL, ""
    # Before a local journal, since git may bring back a `.foreplan` that was once committed.
    if moved := repository.moved_state(root):
        return moved, ""
    if has_journal(root / LOCAL):
        return root / LOCAL, ""
    return repository.state, repository.path_of(root)


def unversioned_mark(state: Path, root: Path) -> Path:
    """Says that a project used this state with no repository, so that gaining one does not rename it."""
    return state / "unversioned" / slug(str(root))


def has_journal(state: Path) -> bool:
    return os.path.exists(state / JOURNAL)


def _predates(repository: GitFolders, folder: Path) -> bool:
    """Whether the folder was a project before a repository was made around it."""
    if repository.moved_state(folder):
        return True
    # Format 1 wrote no .gitignore, and left such a journal behind for the repository's.
    superseded = has_journal(repository.state) and not os.path.exists(folder / LOCAL / ".gitignore")
    return has_journal(folder / LOCAL) and not superseded


def _one_job(folder: Path) -> bool:
    """A journal in a home folder or in /tmp must not capture every folder below it."""
    shared = folder.stat().st_mode & stat.S_ISVTX or folder == folder.parent
    return not shared and str(folder) != os.path.realpath(os.path.expanduser("~"))


def _git_folder(folder: Path) -> Path | None:
    """Git's common directory, if this is the top of a checkout. Asking git would cost a process."""
    git = folder / ".git"
    try:
        if git.is_file():  # a linked worktree, or a submodule
            git = folder / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
        if not (git / "HEAD").exists():
            return None
        for pointer in ("commondir", "foreplan-origin"):  # the second is in a lane
            if (git / pointer).is_file():
                git /= os.fsdecode((git / pointer).read_bytes()).strip()
        return git.resolve()
    except (OSError, ValueError):
        return None
