"""Copying one snapshot of a Postgres journal into a SQLite one, which `moving` can put back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from foreplan.journal import keys
from foreplan.journal.postgres import dialect
from foreplan.journal.postgres.connection import Disconnected, Refused
from foreplan.journal.postgres.database import Database
from foreplan.journal.postgres.session import DatabaseSession
from foreplan.journal.sqlite import SqliteStore, logs
from foreplan.settings.location import slug

PAGE = 200
PATIENCE = 600.0  # seconds for one page


def back_up(source: Database, folder: Path) -> int:
    (folder / keys.FILE).write_bytes(source.key())
    session = DatabaseSession(source._server)
    session.silence = PATIENCE
    with closing(session), closing(SqliteStore(folder, source.root)) as copy:
        try:
            # The snapshot takes no advisory lock, so it may idle for as long as writing the copy takes.
            opening = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
            session.try_once([(opening, ()), ("SET LOCAL idle_in_transaction_session_timeout = 0", ())])
            with copy.transaction():
                for table in dialect.SHARED_TABLES:
                    for rows in _pages(session, table) if table != "tallies" else ():  # a trigger fills it
                        copy._insert(table, rows)
                copy._execute("INSERT INTO totals SELECT project, sum(ended) FROM runs GROUP BY project")
            for rows in _pages(session, "logs", "ORDER BY project, run, step, upto"):
                for project, run, step, _, text in rows:
                    (into := logs.folder_of(folder, project, run)).mkdir(parents=True, exist_ok=True)
                    with open(into / f"{slug(step)}.log", "ab") as file:
                        file.write(text)
        except (Disconnected, Refused) as error:
            raise source._failure(error) from None
        return int(copy._execute("SELECT count(*) FROM runs")[0][0])


def _pages(session: DatabaseSession, table: str, order: str = "") -> Iterator[list[Any]]:
    session.try_once([(f"DECLARE of_{table} CURSOR FOR SELECT * FROM foreplan.{table} {order}", ())])
    while rows := session.try_once([(f"FETCH {PAGE} FROM of_{table}", ())])[0]:
        yield rows
