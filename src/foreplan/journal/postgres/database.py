"""Transactions, what they lock, and the making of the tables.

Locks are advisory, last for one transaction, and are taken in this order:

1. The project's, by every transaction but an engine's turn. So starts, approvals and answers take turns.
2. A tenure's, by each turn of its engines, and by whoever else appends to one of its runs or ends it.
   So engines in different processes never wait for each other,
3. except for the lock on reservations, while a policy's count or a resource is asked about.
4. A name's, for what projects share: the name of a new run, a batch's number, a plan's digest.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from foreplan.errors import JournalError
from foreplan.journal.folder import mark_folder
from foreplan.journal.postgres import dialect
from foreplan.journal.postgres.inserts import Inserts
from foreplan.journal.postgres.session import (
    NAMES,
    PROJECT,
    RESERVATIONS,
    TABLES,
    TENURE,
    DatabaseSession,
    Server,
)
from foreplan.journal.sql import database
from foreplan.journal.sql.database import FORMAT
from foreplan.settings import Settings, location
from foreplan.settings.journal import address

_RECORDS = ("plan_records", "follow_ups")  # the tables that `_query_records` reads

_servers: dict[tuple[str, float], Server] = {}


def _after_fork() -> None:
    for server in _servers.values():
        server.forget_connections()


os.register_at_fork(after_in_child=_after_fork)


class Database(database.Database):
    """The base of the Postgres store. It holds a connection only for the length of a transaction."""

    # Transactions commit out of order, so the cursor of `changes` stops short of the oldest one still open.
    LAST_CHANGE = "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint - 1"
    NEXT_CHANGE = "pg_current_xact_id()::text::bigint"

    def __init__(self, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        assert settings.journal is not None
        url, self.project = address(settings.journal)
        self.root, self.state, self._clock = settings.root, settings.state, clock or self.now
        known = (url, settings.config.lease_seconds)
        self._server = _servers.get(known) or _servers.setdefault(known, Server(*known))
        self._session: DatabaseSession | None = None
        self._inserts: Inserts  # of the open transaction
        self._locks: set[tuple[int, int, bool]] = set()  # the locks that the open transaction holds
        # Cached reads, valid during a glance. `_records_read` is also valid under the project's lock.
        self._records_read: dict[tuple[Any, ...], list[Any]] | None = None
        self._unused: set[str] = set()  # names that no run or lease has
        self._local_name, self._checked = settings.project, False

    @property
    def place(self) -> str:
        return self._server.place

    @property
    def _in_transaction(self) -> bool:
        return self._session is not None

    def now(self) -> float:
        return time.time() + self._server.skew

    def close(self) -> None:
        self._checked = False
        self._server.leave(self)

    def _failure(self, error: Exception) -> JournalError:
        return self._server.failure(error)

    # The tables

    def _exists(self) -> bool:
        if not self._checked:
            self._require_moved()
            self._server.users.add(self)
            self._checked = True
        if not self._server.ready:
            with self._server.session() as session:
                self._server.ready = self._has_tables(session)
        return self._server.ready

    def _require_moved(self) -> None:
        if location.has_journal(self.state):
            from foreplan.journal.sqlite.database import require_moved

            require_moved(self.state, self._local_name, self.place)

    def _has_tables(self, session: DatabaseSession) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = 'foreplan' AND tablename = 'journal'"
        if not session.ask((sql, ())):
            return False
        ((version,),) = session.ask(("SELECT format FROM foreplan.journal", ()))
        if version > FORMAT:
            raise self._newer_format(version)
        return True

    def create(self) -> None:
        if not self._exists():
            self._make_tables()
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark_folder(self.state, self.root)

    def _make_tables(self) -> None:
        with self._server.session() as session:
            session.begin(TABLES, 0)
            try:
                if not self._has_tables(session):
                    # Even with IF NOT EXISTS, CREATE SCHEMA needs a right that the schema's owner may lack.
                    if not session.ask(("SELECT 1 FROM pg_namespace WHERE nspname = 'foreplan'", ())):
                        session.defer(("CREATE SCHEMA foreplan", ()))
                    for statement in dialect.schema():
                        session.defer((statement, ()))
                    session.defer(("INSERT INTO foreplan.journal VALUES ($1, $2)", (FORMAT, os.urandom(32))))
                    session.ask(("COMMIT", ()))  # not `commit()`: its mark needs a table that is made here
            finally:
                session.roll_back()
        self._server.ready = True

    def key(self) -> bytes:
        self.create()
        return bytes(self._execute("SELECT key FROM journal")[0][0])

    def role(self) -> str:
        """The role that logged in, which SET ROLE does not change."""
        with self._server.session() as session:
            return str(session.ask(("SELECT session_user::text", ()))[0][0])

    # Statements

    def _execute(self, sql: str, *values: Any) -> list[Any]:
        it = dialect.translated(sql)
        statement = (it.sql, used := [values[index] for index in it.picks])
        if (session := self._session) is None:
            if not (self._checked and self._server.ready):
                self.create()
            with self._server.session() as session:
                return session.ask(statement)
        if it.writes and self._records_read and not it.tables.isdisjoint(_RECORDS):
            self._records_read.clear()
        if it.answers:
            self._inserts.send()
            return session.ask(statement, it.writes)
        if it.one_row:
            self._inserts.add(it, used)
        else:
            self._inserts.send(it.tables)
            session.defer(statement)
        return []

    def _query(self, sql: str, *values: Any) -> list[Any]:
        if not self._exists():
            return []
        self._flush()
        return self._execute(sql, *values)

    def _query_records(self, sql: str, *values: Any) -> list[Any]:
        """Query plan records through a cache, since runs that start together ask the same questions."""
        if (known := self._records_read) is None:
            return self._query(sql, *values)
        if (key := (sql, *values)) not in known:
            known[key] = self._query(sql, *values)
        return known[key]

    def _insert(self, table: str, rows: Sequence[Sequence[Any]], if_new: bool = False) -> None:
        if rows:
            assert self._session is not None
            insert = dialect.translated(database.insertion(table, len(rows[0]), if_new))
            for row in rows:
                self._inserts.add(insert, row)

    # Transactions

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._locked(PROJECT, _key(self.project)):
            self._records_read = {}
            yield

    @contextmanager
    def _locked(self, kind: int, key: int) -> Iterator[None]:
        assert self._session is None
        if not (self._checked and self._server.ready):
            self.create()
        session = self._session = self._server.take()
        session.begin(kind, key)
        self._inserts, self._unused, self._records_read = Inserts(session.defer), set(), None
        try:
            yield
            self._flush()
            self._before_commit()
            self._inserts.send()
            session.commit(recurs=kind == TENURE)
        except BaseException:
            session.roll_back()
            raise
        finally:
            self._session, self._records_read = None, None
            self._locks.clear()
            self._server.give_back(session)
            self._reset()

    def _before_commit(self) -> None:
        """A hook for writing rows that others wait for, which should be locked as briefly as possible."""

    def _lock(self, kind: int, key: int, exclusive: bool = True) -> None:
        """Queue an advisory lock. The server grants it before it runs the next statement."""
        assert self._session is not None
        if self._locks.isdisjoint([(kind, key, True), (kind, key, exclusive)]):
            self._locks.add((kind, key, exclusive))
            how = "" if exclusive else "_shared"
            self._session.defer((f"SELECT pg_advisory_xact_lock{how}($1, $2)", (kind, key)), writes=False)

    def _reserve(self, exclusive: bool) -> None:
        if self._session is not None:
            self._lock(RESERVATIONS, 0, exclusive)

    def _lock_name(self, name: str, exclusive: bool = True) -> None:
        if self._session is not None:
            self._lock(NAMES, _key(name), exclusive)

    def _lock_names(self, names: Collection[str]) -> None:
        if self._session is not None:
            sql = f"SELECT pg_advisory_xact_lock({NAMES}, key) FROM unnest($1::int[]) AS key"
            self._session.defer((sql, [sorted(map(_key, names))]), writes=False)


def _key(name: str) -> int:
    """The second half of a lock's key. Names that collide only wait for each other."""
    return zlib.crc32(name.encode(errors="backslashreplace")) >> 1
