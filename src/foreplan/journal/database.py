"""Opening the database, and the format that it is in."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import struct
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from foreplan.errors import JournalError

FORMAT = 1
APPLICATION = 0x46504C4E  # "FPLN"
BUSY_SECONDS = 60
IN_USE = {"-shm": 128, "": 0x40000002}  # in each file, a byte that SQLite keeps locked while it is open

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE verdicts (id INTEGER PRIMARY KEY, digest TEXT NOT NULL, path TEXT, body TEXT NOT NULL);
CREATE INDEX verdicts_by_digest ON verdicts (digest);
CREATE TABLE runs (id TEXT NOT NULL UNIQUE, family TEXT NOT NULL, alias TEXT, path TEXT);
CREATE INDEX runs_by_family ON runs (family);
CREATE INDEX runs_by_alias ON runs (alias);
CREATE TABLE events (
    run TEXT, number INTEGER, kind TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, number)
) WITHOUT ROWID;
-- These two only index the events, for questions that span runs.
CREATE TABLE calls (
    tool TEXT, run TEXT, step TEXT, serial INTEGER, key TEXT NOT NULL, args TEXT NOT NULL,
    PRIMARY KEY (tool, run, step, serial)
) WITHOUT ROWID;
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class _Connection(sqlite3.Connection):
    """Doubles the locks that say "in use" with ones that belong to a descriptor, and not to the process.

    A process loses SQLite's locks when it closes the file anywhere, as a tool that reads the whole project
    does. The next process would take itself for the only user, and delete the WAL from under this one.
    For the same reason our descriptors are shared, and closed only after the last connection.
    """

    _mutex = threading.RLock()
    _users: ClassVar[Counter[object]] = Counter()
    _guards: ClassVar[dict[object, list[int]]] = {}
    _file: object = None

    def __init__(self, path: Path) -> None:
        with self._mutex:
            self._file = ((found := path.stat()).st_dev, found.st_ino)
            self._users[self._file] += 1
        super().__init__(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)

    def guard(self, path: Path) -> None:
        with self._mutex, suppress(OSError):  # not every system has such locks
            guards = self._guards.setdefault(self._file, [])
            for suffix, byte in [] if guards else IN_USE.items():
                guards.append(os.open(f"{path.resolve()}{suffix}", os.O_RDONLY))
                _lock(guards[-1], fcntl.F_RDLCK, byte, 1)

    def close(self) -> None:
        with self._mutex:
            file, self._file = self._file, None
            if file is None:
                return
            for fd in self._guards.get(file, []) if self._users[file] == 1 else []:
                with suppress(OSError):
                    _lock(fd, fcntl.F_UNLCK, 0, 0)  # so that SQLite can fold the WAL into the database
            super().close()
            self._users[file] -= 1
            if not self._users[file]:
                del self._users[file]
                for fd in self._guards.pop(file, []):
                    os.close(fd)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():  # by then a stopped thread may hold the mutex
            with suppress(sqlite3.Error):
                self.close()


def _lock(fd: int, kind: int, start: int, length: int) -> None:
    if command := getattr(fcntl, "F_OFD_SETLK", None):
        linux, mac = ("hhqqi0q", kind, 0, start, length, 0), ("qqihh", start, length, 0, kind, 0)
        fcntl.fcntl(fd, command, struct.pack(*(mac if sys.platform == "darwin" else linux)))


def connect(path: Path) -> sqlite3.Connection:
    """Open the journal, creating it if need be. A file that is not ours to read is left untouched."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait its turn to set up a new database, so processes queue here.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not path.exists():
                path.touch(mode=0o600)
            db = _Connection(path)
            try:
                _prepare(db, path)
                db.guard(path)
            except BaseException:
                db.close()
                raise
        finally:
            os.close(folder)
    except (OSError, sqlite3.Error) as error:
        raise failure(path, error) from error
    return db


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    (application,) = db.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise JournalError(f"{path} is not a Foreplan journal\n  Move it away, or set FOREPLAN_STATE.")
    if version > FORMAT:
        raise JournalError(
            f"{path} was written by a newer Foreplan (format {version}; this one reads {FORMAT})\n"
            "  Upgrade Foreplan. Nothing was changed."
        )
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync does not reach the disk
    # A commit that overwrites the WAL syncs twice as fast as one that lengthens it, so it is kept short.
    db.execute("PRAGMA wal_autocheckpoint = 128")
    if not version:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript(SCHEMA)


def failure(path: Path, error: Exception) -> JournalError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or not isinstance(error, OSError | sqlite3.Error):
        remedy = "Restore it from a backup. A new journal would not know which effects have happened."
        return JournalError(f"the journal {path} is damaged: {error}\n  {remedy}")
    if name.startswith("SQLITE_BUSY"):
        remedy = "Another process has held it for a minute. Let that go on or end it, then try again."
    else:
        remedy = "Make sure that its disk has room and that you may write there, then try again."
    return JournalError(f"cannot use the journal {path}: {error}\n  {remedy}")
