"""Which of the changes in a lane are the attempt's own work."""

from __future__ import annotations

import filecmp
import itertools
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from foreplan.workspace import files, manifests
from foreplan.workspace.git import Git
from foreplan.workspace.record import Record
from foreplan.workspace.repository import Repository

ASIDE_FILES, ASIDE_BYTES = 1000, 64 * 2**20  # an ignored folder that is larger is a build product


@dataclass(frozen=True)
class Snapshot:
    changed: list[str]
    ignored: list[str]  # new files that look like work, but that git ignores
    refreshed: list[str]  # tracked files that were out of date, and that a tool has rewritten


class Survey:
    def __init__(self, repository: Repository, git: Git, record: Record, scratch: Path) -> None:
        self._repository, self._git, self._record = repository, git, record
        self._folder, self._scratch = git.folder, scratch

    def snapshot(self) -> Snapshot:
        entries = self._git.status("--untracked-files=all", "--ignored=matching")
        phantoms = self._as_laid([path for state, path in entries if state[1] == "M"])
        changed = [path for state, path in entries if state[1] not in " ?!" and path not in phantoms]
        ignored: list[str] = []
        for state, path in entries:
            if state == "??" and not files.is_litter(path):
                # It is a folder only if it is a repository of its own: take its files.
                found = (
                    self._unignored(list(files.walk(self._folder, path))) if path.endswith("/") else [path]
                )
                changed += filter(self._is_work, found)
            elif state == "!!" and self._may_be_meant(path):
                found = list(itertools.islice(files.walk(self._folder, path), ASIDE_FILES + 1))
                if len(found) <= ASIDE_FILES and files.size(self._folder, found) <= ASIDE_BYTES:
                    ignored += filter(self._is_work, found)
        asked = any(manifests.is_manifest(path) for path in changed)
        refreshed = [path for path in changed if self._is_refreshed(path, asked)]
        return Snapshot([path for path in changed if path not in refreshed], ignored, refreshed)

    def _as_laid(self, modified: list[str]) -> set[str]:
        """The "modified" files that nobody touched. A later rule, as on line ends, makes git report them."""
        if not modified:
            return set()
        with TemporaryDirectory(dir=self._scratch) as laid:
            self._git("checkout-index", f"--prefix={laid}/", "-z", "--stdin", stdin="\0".join(modified))
            return {path for path in modified if _same(Path(laid, path), self._folder / path)}

    def _is_refreshed(self, path: str, manifest_changed: bool) -> bool:
        """Whether a tool merely regenerated this file, such as a stale lock file, so that it is not work."""
        record, repository = self._record, self._repository
        if repository.local(path) in record.writes or not (self._folder / path).is_file():
            return False
        if path in record.refreshed and record.refreshed[path] == files.digest(self._folder / path):
            return True
        meant = manifest_changed or repository.covers(record.writes, path)
        return manifests.is_lock(path) and not meant

    def _may_be_meant(self, path: str) -> bool:
        """Whether an ignored file or folder is one that the step was to write."""
        writes, within = self._record.writes, self._repository.local(path) + "/"
        if files.is_litter(path) or os.path.exists(self._folder / path / "CACHEDIR.TAG"):
            return False
        return self._repository.covers(writes, path) or any(pattern.startswith(within) for pattern in writes)

    def _is_work(self, path: str) -> bool:
        """Whether an untracked file is the attempt's, and not from `copy` or `setup`."""
        record = self._record
        if files.under(record.copied, path) or files.left_by_reading(self._folder / path):
            return False
        if not files.under(record.kept, path):
            return True
        newer = os.lstat(self._folder / path).st_mtime > record.setup_time
        return newer and self._repository.covers(record.writes, path)

    def _unignored(self, paths: list[str]) -> list[str]:
        listed = "".join(f"./{path}\0" for path in paths)
        ignored = set(self._git.run("check-ignore", "-z", "--stdin", stdin=listed, ok=(0, 1))[1].split("\0"))
        return [path for path in paths if f"./{path}" not in ignored]


def _same(a: Path, b: Path) -> bool:
    modes = [path.lstat().st_mode for path in (a, b)]
    plain = all(map(stat.S_ISREG, modes)) and not (modes[0] ^ modes[1]) & stat.S_IXUSR
    return plain and filecmp.cmp(a, b, shallow=False)
