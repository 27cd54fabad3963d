"""Moving a SQLite journal into an empty Postgres one: all of it, in one transaction on each side."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from foreplan import locks
from foreplan.errors import JournalError
from foreplan.journal import codec
from foreplan.journal.folder import OWNERS
from foreplan.journal.postgres import PostgresStore, dialect
from foreplan.journal.postgres.logs import ADD
from foreplan.journal.postgres.session import TABLES
from foreplan.journal.sqlite import SqliteStore, logs
from foreplan.journal.sqlite.database import MOVED, was_moved
from foreplan.settings import Settings, location

PAGE = 500
PATIENCE = 600.0  # seconds that either side may take over one page


def move(settings: Settings) -> int | None:
    """Make the tables, and fill them if there is a journal to move. Gives its number of runs."""
    patient = settings.config.model_copy(update={"lease": PATIENCE * 3})
    target = PostgresStore(Settings(settings.root, settings.state, patient, False, journal=settings.journal))
    target._checked = True  # skip the check for an unmoved journal, which would only say to migrate
    target._server.users.add(target)
    with closing(target), closing(SqliteStore(settings.state, settings.root, settings.project)) as source:
        if not location.has_journal(settings.state) or was_moved(settings.state):
            target.create()
            return None
        _require_same_name(source, target)
        with source.transaction():
            _require_settled(source)
            with target.transaction():
                target._lock(TABLES, 0)
                if not _is_empty(target):
                    _require_copied(source, target)
                else:
                    _copy(source, target)
            ((count,),) = source._execute("SELECT count(*) FROM runs")
            # The trigger stops a process that already has the file open.
            source._execute(f"PRAGMA application_id = {MOVED}")
            source._execute(
                "CREATE TRIGGER moved BEFORE INSERT ON events "
                "BEGIN SELECT raise(ABORT, 'it has been moved to Postgres'); END"
            )
    return int(count)


def _require_same_name(source: SqliteStore, target: PostgresStore) -> None:
    if source.project != target.project:
        ending = f'End it with "#{source.project}".' if source.project else 'Remove its "#" and what follows.'
        raise JournalError(
            f"the journal's address does not name this project as {source.path} does\n"
            f"  {ending} Nothing was moved."
        )


def _require_settled(source: SqliteStore) -> None:
    if any(map(locks.is_locked, source.state.glob(f"{OWNERS}/*"))):
        raise JournalError(
            f"a run is live in {source.path}\n"
            "  Let it stop, or interrupt it, then try again. Nothing was moved."
        )
    for (id,) in source._execute("SELECT id FROM runs WHERE disputed LIMIT 1"):
        raise source._dispute(id)


def _is_empty(target: PostgresStore) -> bool:
    return not any(target._execute(f"SELECT 1 FROM {table} LIMIT 1") for table in dialect.SHARED_TABLES)


def _require_copied(source: SqliteStore, target: PostgresStore) -> None:
    """Accept a filled target only if it is this journal, from a move cut off between its two commits."""
    counts = [f"SELECT count(*) FROM {table}" for table in dialect.SHARED_TABLES]
    if source.key() != target.key() or any(source._execute(sql) != target._execute(sql) for sql in counts):
        raise JournalError(
            f"{target.place} already holds a journal, and journals are never merged\n"
            f"  Nothing was moved. Name an empty database, or give up its runs and rename {source.path}."
        )


def _copy(source: SqliteStore, target: PostgresStore) -> None:
    session = target._session
    assert session is not None
    target._execute("UPDATE journal SET key = ?", source.key())
    for table in dialect.SHARED_TABLES:
        for rows in _pages(source, table) if table != "tallies" else ():  # which a trigger fills
            target._insert(table, [_event(source, *row) for row in rows] if table == "events" else rows)
            session.send_for_good()
    target._execute("UPDATE runs SET changed = 0")
    target._execute("INSERT INTO totals (project, ended) SELECT project, sum(ended) FROM runs GROUP BY 1")
    identities = """SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = 'foreplan' AND is_identity = 'YES' AND table_name = ANY(?)"""
    for table, column in target._execute(identities, dialect.SHARED_TABLES):
        sequence = f"pg_get_serial_sequence('foreplan.{table}', '{column}')"
        target._execute(f"SELECT setval({sequence}, max({column})) FROM {table}")
    for project, id, name in source._execute("SELECT project, id, name FROM runs"):
        if logs.folder_of(source.state, project, id).is_dir():
            reader = SqliteStore(source.state, source.root, project)
            started = "SELECT * FROM events WHERE run = ? AND kind = 'AttemptStarted'"
            bodies = (_event(source, *row)[3] for row in source._execute(started, name))
            for step in {"", *(codec.loads(body)["step"] for body in bodies)}:
                if text := reader.read_log(id, step):
                    session.defer((ADD, (project, id, step, text.encode())))
            session.send_for_good()


def _pages(source: SqliteStore, table: str) -> Iterator[list[Any]]:
    page = []
    for row in source._connect().execute(f"SELECT * FROM {table}"):
        page.append(row)
        if len(page) == PAGE:
            yield page
            page = []
    yield page


def _event(source: SqliteStore, run: str, number: int, kind: str, body: str, format: int) -> tuple[Any, ...]:
    """An event's row, with its body read in if SQLite kept that in a file."""
    if body.startswith('"'):
        try:
            body = codec.read_blob(codec.loads(body), source._blobs).decode()
        except (OSError, ValueError) as error:
            raise source._damaged(error) from error
    return run, number, kind, body, format
