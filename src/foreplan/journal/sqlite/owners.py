"""One process owns a run, through a lock that dies with that process.

A process locks one file, however many runs it owns, and owns a run by making a link to that file. So
ownership costs no descriptor and no commit, and nobody waits for it: those who only look take a shared
lock, which no owner ever competes for.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path

from foreplan import locks
from foreplan.journal.folder import OWNERS
from foreplan.journal.sql.runs import Runs
from foreplan.journal.sqlite.database import Database
from foreplan.settings.location import slug


class _ProcessLock:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.path = folder / f"{os.getpid()}.{os.urandom(6).hex()}"
        self.fd = locks.create(self.path)
        self.links: set[RunLink] = set()

    def close_if_unused(self) -> None:
        if not self.links:
            del _locks[self.path.parent]
            with suppress(OSError):
                self.path.unlink()
            locks.release(self.fd)


_locks: dict[Path, _ProcessLock] = {}  # by folder
_mutex = threading.RLock()


def _disown_in_child() -> None:
    for lock in _locks.values():
        os.close(lock.fd)
        lock.links.clear()
    _locks.clear()
    _mutex.release()


os.register_at_fork(before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_disown_in_child)


class RunLink:
    def __init__(self, path: Path, lock: _ProcessLock) -> None:
        self._path, self._lock = path, lock
        lock.links.add(self)

    def release(self) -> None:
        with _mutex:
            if self in self._lock.links:
                self._lock.links.remove(self)
                with suppress(OSError):
                    self._path.unlink()
                self._lock.close_if_unused()


class Owners(Runs, Database):
    def own(self, id: str) -> RunLink | None:
        sql = "SELECT 1 FROM runs WHERE project = ? AND id = ? AND disputed"
        if self._execute(sql, self.project, id):
            raise self._dispute(id)
        link = self._link(self.project, id)
        try:
            with _mutex:
                lock = _locks.get(link.parent) or _locks.setdefault(link.parent, _ProcessLock(link.parent))
                try:
                    return RunLink(link, lock) if _take(link, lock.path.name) else None
                finally:
                    lock.close_if_unused()
        except OSError as error:
            raise self._failure(error) from error

    def _owner(self, id: str, project: str | None = None) -> str | None:
        link = self._link(self.project if project is None else project, id)
        try:
            owner = _target(link)
            return owner if owner and locks.is_locked(link.with_name(owner)) else None
        except OSError as error:
            raise self._failure(error) from error

    def _link(self, project: str, id: str) -> Path:
        return self.state / OWNERS / slug(f"{project}/{id}")


def _take(link: Path, me: str) -> bool:
    while True:
        with suppress(FileExistsError):
            os.symlink(me, link)
            return True
        if (owner := _target(link)) is None:
            continue  # just released
        # Only one process may replace a dead owner's link. Processes compete for that right with a second
        # link.
        right = link.with_name(slug(f"{owner}-{link.name}"))
        if locks.is_locked(link.with_name(owner)) or not _take(right, me):
            return False
        if _target(link) == owner:
            right.replace(link)
            link.with_name(owner).unlink(missing_ok=True)
            return True
        right.unlink()


def _target(link: Path) -> str | None:
    try:
        return os.readlink(link)
    except FileNotFoundError:
        return None
    except OSError:
        if link.is_file() and not link.is_symlink():
            return "copied"  # by a backup that followed links; no process has that name
        raise
