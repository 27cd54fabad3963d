"""The connection, its transactions, and the format that the database is in."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw
from msgspec import Struct

from foreplan import locks
from foreplan.errors import ForeplanError, JournalError
from foreplan.journal import keys
from foreplan.journal.folder import mark_folder
from foreplan.journal.sql import database
from foreplan.journal.sql.database import FORMAT
from foreplan.journal.sqlite.connection import Connection
from foreplan.settings import location

APPLICATION = 0x46504C4E  # "FPLN"
MOVED = 0x46504C4D  # replaces `APPLICATION` once the journal has moved to Postgres
BUSY_SECONDS = 60
UPGRADE_SECONDS = 20  # how long to wait for an older Foreplan's runs

_opened: set[weakref.ref[Database]] = set()


def _before_fork() -> None:
    """Close connections before a fork. A child would believe that it held SQLite's locks, and take none."""
    for reference in _opened.copy():
        if opened := reference():
            opened.close()
    Connection.close_spares()


os.register_at_fork(before=_before_fork)


class OlderRunLive(JournalError):
    """The journal cannot be migrated yet."""


class Database(database.Database):
    """One connection, opened on first use."""

    _blobs: Path
    _news: int | None = None  # as it was found inside the open transaction

    def __init__(
        self, state: Path, root: Path, project: str = "", clock: Callable[[], float] = time.time
    ) -> None:
        self.root, self.project, self._state, self._clock = root, project, state, clock
        self._db: Connection | None = None
        self._blobs = state / "blobs"
        self._busy, self._openings = threading.RLock(), 0

    @property
    def state(self) -> Path:
        """The state folder. While the journal is closed, another process may move it under git's folder."""
        local = self._db is None and self._state == self.root / location.LOCAL
        gone = local and not location.has_journal(self._state)
        if gone and (repository := location.find_repository(self.root)):
            self._state = repository.moved_state(self.root) or self._state
        return self._state

    @property
    def path(self) -> Path:
        return self.state / location.JOURNAL

    def _upgrade(self, version: int) -> None:
        """Bring the tables to the present format, from an older one or (0) from nothing."""
        raise NotImplementedError

    @property
    def place(self) -> str:
        return str(self.path)

    @property
    def _in_transaction(self) -> bool:
        return self._db is not None and self._db.in_transaction

    def close(self) -> None:
        if self._busy.acquire(blocking=False):
            try:
                if self._db is not None and not self._db.in_transaction:
                    self._db.give_back()
                    self._db = None
            finally:
                self._busy.release()

    def create(self) -> None:
        self._connect()

    def _connect(self) -> Connection:
        """Open the journal, creating it if need be. A file that is not ours to read is left untouched."""
        with self._busy:
            deadline = None
            while self._db is None:
                try:
                    self._open()
                except OlderRunLive as error:
                    deadline = deadline or _announce(error)
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
                except (OSError, apsw.Error) as error:
                    raise self._failure(error) from error
            return self._db

    def _open(self) -> None:
        state = self.state
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        with opening(state):
            if state != self.state:
                return  # another process has just moved the state folder
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._db, self._blobs = Connection.take(self.path, BUSY_SECONDS), state / "blobs"
            try:
                self._prepare(self._db)
                self._db.guard(self.path)
            except BaseException:
                self._db.close()
                self._db = None
                raise
        self._openings += 1
        _opened.add(weakref.ref(self, _opened.discard))

    def _prepare(self, db: Connection) -> None:
        version, application = db.pragma("user_version"), db.pragma("application_id")
        if application == MOVED:
            raise JournalError(
                f"the journal {self.path} has been moved to Postgres\n"
                '  Set "journal" in foreplan.toml, or FOREPLAN_JOURNAL, to its address.'
            )
        if application != APPLICATION and self._query("SELECT 1 FROM sqlite_master"):
            raise JournalError(
                f"{self.path} is not a Foreplan journal\n  Move it away, or set FOREPLAN_STATE."
            )
        if version > FORMAT:
            raise self._newer_format(version)
        self._execute("PRAGMA synchronous = FULL")
        self._execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync does not reach the disk
        # A commit that overwrites the WAL syncs twice as fast as one that lengthens it, so it is kept short.
        self._execute("PRAGMA wal_autocheckpoint = 128")
        if version < FORMAT:
            self._execute("PRAGMA journal_mode = WAL")
            with self.transaction():
                self._upgrade(version)
                self._execute(f"PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}")
        mark_folder(self.state, self.root)

    def key(self) -> bytes:
        """The key is kept outside the database, since with it a value like "staging" could be guessed."""
        return keys.in_folder(self.state)

    def _execute(self, sql: str, *values: Any) -> list[Any]:
        try:
            with self._busy:
                return (self._db or self._connect()).execute(sql, values).fetchall()
        except apsw.Error as error:
            raise self._failure(error) from error
        except UnicodeEncodeError as error:
            raise ForeplanError(f"{error.object!a} is not UTF-8 text\n  Type it again.") from None

    def _query(self, sql: str, *values: Any) -> list[Any]:
        if self._db is None and not self.path.exists():
            return []
        self._flush()
        return self._execute(sql, *values)

    def _insert(self, table: str, rows: Sequence[Sequence[Any]], if_new: bool = False) -> None:
        try:
            (self._db or self._connect()).executemany(database.insertion(table, len(rows[0]), if_new), rows)
        except apsw.Error as error:
            raise self._failure(error) from error

    def transaction(self) -> AbstractContextManager[None]:
        """SQLite has one write lock, which reserves all that the transaction reads."""
        return _Transaction(self)

    def news(self) -> int:
        if self._db is None and not self.path.exists():
            return 0
        news: int = self._execute("PRAGMA data_version")[0][0] + (self._openings << 32)
        self._news = news if self._db is not None and self._db.in_transaction else None
        return news

    def _failure(self, error: Exception) -> JournalError:
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return self._damaged(error)
        if isinstance(error, apsw.BusyError):
            remedy = "Another process has held it for a minute. Let that go on or end it, then try again."
        else:
            remedy = "Make sure that its disk has room and that you may write there, then try again."
        return JournalError(f"cannot use the journal {self.path}: {error}\n  {remedy}")


class _Transaction(Struct):
    """A class, because `contextmanager` is too slow for each step."""

    database: Database

    def __enter__(self) -> None:
        self.database._execute("BEGIN IMMEDIATE")

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        database, committed = self.database, False
        try:
            if error is None:
                database._flush()
                database._execute("COMMIT")
                committed = True
        finally:
            if not committed:
                with suppress(JournalError):
                    database._execute("ROLLBACK")
            database._news = None
            database._reset()


def was_moved(state: Path) -> bool:
    return _peek(state, "PRAGMA application_id") == [(MOVED,)]


def require_moved(state: Path, project: str, to: str) -> None:
    """Refuse Postgres while the project has runs here, or their effects could be repeated."""
    if location.has_journal(state) and not was_moved(state):
        shared = _peek(state, "SELECT 1 FROM pragma_table_info('runs') WHERE name = 'project'")
        if _peek(
            state,
            f"SELECT 1 FROM runs {'WHERE project = ?' * bool(shared)} LIMIT 1",
            *[project] * bool(shared),
        ):
            raise JournalError(
                f"this project has runs in {state / location.JOURNAL}, which {to} knows nothing of\n"
                "  Move them there with: foreplan migrate\n  Or, to do without them, rename that file."
            )


def _peek(state: Path, sql: str, *values: Any) -> list[Any]:
    with suppress(apsw.Error), closing(Connection(state / location.JOURNAL, BUSY_SECONDS)) as db:
        return db.execute(sql, values).fetchall()
    return []


@contextmanager
def opening(state: Path) -> Iterator[None]:
    """While this is held, no Foreplan of any version opens the journal.

    SQLite does not wait its turn to set up a new database, so processes queue here.
    """
    with locks.in_turn(state):
        yield


def _announce(error: OlderRunLive) -> float:
    """Say why nothing seems to happen. Gives the time at which to stop waiting."""
    import logging

    logging.getLogger("foreplan").warning("Waiting: %s", str(error).partition("\n")[0])
    return time.monotonic() + UPGRADE_SECONDS
