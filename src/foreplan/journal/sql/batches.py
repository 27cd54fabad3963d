"""Batches and their rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import astuple, replace

from foreplan.journal import codec
from foreplan.journal.sql.hiding import Hiding
from foreplan.journal.starts import Batch, Row, Scope
from foreplan.plan.periods import Period

SCHEMA = """
CREATE TABLE batches (
    project TEXT NOT NULL, id TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL, path TEXT, source TEXT,
    again INTEGER NOT NULL, scope TEXT NOT NULL, open INTEGER NOT NULL, dropped TEXT,
    given_by TEXT NOT NULL, variables TEXT NOT NULL, serial INTEGER PRIMARY KEY
);
CREATE UNIQUE INDEX batches_by_id ON batches (id);
CREATE INDEX batches_by_key ON batches (key);
CREATE INDEX open_batches ON batches (project) WHERE open = 1;
CREATE TABLE batch_rows (
    batch TEXT, line INTEGER, family TEXT NOT NULL, given TEXT NOT NULL, unused TEXT NOT NULL,
    run TEXT,  -- its id in the batch's project
    withdrawn INTEGER NOT NULL, forgotten INTEGER NOT NULL,
    PRIMARY KEY (batch, line)
) WITHOUT ROWID;
CREATE INDEX batch_rows_by_family ON batch_rows (family);
CREATE INDEX batch_rows_by_run ON batch_rows (run) WHERE run IS NOT NULL;
"""


class Batches(Hiding):
    def add_batch(self, batch: Batch, rows: Iterable[tuple[str, Row]]) -> Batch:
        self._lock_name("batch/")
        ((serial,),) = self._execute("SELECT coalesce(max(serial), 0) + 1 FROM batches")
        id, period = f"batch/{serial}", batch.scope.period
        scope = codec.dumps([batch.scope.environment, period and astuple(period)])
        values = (self.project, id, batch.key, batch.digest, batch.path, batch.source, batch.again, scope)
        sql = "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, NULL, ?, ?, ?)"
        self._execute(sql, *values, batch.by, codec.dumps(batch.variables), serial)
        for family, row in rows:
            cells = (id, row.line, family, codec.dumps(row.given), codec.dumps(row.unused))
            self._execute("INSERT INTO batch_rows VALUES (?, ?, ?, ?, ?, NULL, 0, 0)", *cells)
        return replace(batch, id=id)

    def _batches(self, where: str, *values: Any) -> list[Batch]:
        found = []
        for row in self._query(f"SELECT * FROM batches WHERE project = ? AND {where}", self.project, *values):
            _, id, key, digest, path, source, again, scope, open, dropped, by, variables, _ = row
            environment, period = codec.loads(scope)
            batch = Batch(
                id=id,
                key=key,
                digest=digest,
                path=path,
                source=source,
                again=bool(again),
                scope=Scope(environment, Period(*period) if period else None),
                by=by,
                variables=codec.loads(variables),
                open=bool(open),
                dropped=dropped,
            )
            found.append(batch)
        return found

    def batch(self, id: str) -> Batch | None:
        return next(iter(self._batches("id = ?", id)), None)

    def last_batch(self, key: str) -> Batch | None:
        return next(iter(self._batches("key = ? ORDER BY serial DESC LIMIT 1", key)), None)

    def open_batches(self) -> list[Batch]:
        return self._batches("open = 1 ORDER BY serial")

    def update_batch(self, batch: Batch) -> None:
        self._fence(batch.id)
        sql = "UPDATE batches SET digest = ?, open = ?, dropped = ? WHERE id = ? AND dropped IS NULL"
        self._execute(sql, batch.digest, batch.open, batch.dropped, batch.id)

    def close_batch(self, id: str) -> None:
        self._execute("UPDATE batches SET open = 0 WHERE id = ?", id)

    def batch_rows(self, id: str) -> list[Row]:
        found = self._query(
            "SELECT line, given, unused, run FROM batch_rows WHERE batch = ? ORDER BY line", id
        )
        return [Row(line, codec.loads(given), codec.loads(unused), run) for line, given, unused, run in found]

    def count_rows(self, id: str) -> tuple[int, int]:
        ((rows, started),) = self._query("SELECT count(*), count(run) FROM batch_rows WHERE batch = ?", id)
        return rows, rows - started

    def assign_row(self, id: str, line: int, run: str) -> bool:
        sql = """UPDATE batch_rows SET run = ?3 WHERE batch = ?1 AND line = ?2 AND run IS NULL
            AND (SELECT dropped FROM batches WHERE id = ?1) IS NULL RETURNING 1"""
        return bool(self._execute(sql, id, line, run))

    def withdraw_row(self, id: str, line: int) -> None:
        self._execute("UPDATE batch_rows SET withdrawn = 1 WHERE batch = ? AND line = ?", id, line)

    def withdrawn(self, family: str, run: str) -> bool:
        sql = """SELECT 1 FROM batch_rows CROSS JOIN batches ON id = batch
            WHERE family IN (?, ?) AND run = ? AND withdrawn = 1 AND project = ?"""
        return bool(self._query(sql, family, self._hide_name(family), run, self.project))

    def rows_like(self, family: str) -> Sequence[tuple[str | None, dict[str, str]]]:
        sql = """SELECT source, unused FROM batch_rows CROSS JOIN batches ON id = batch
            WHERE family IN (?, ?) AND project = ? AND (run IS NOT NULL OR open = 1) AND withdrawn = 0
            ORDER BY serial"""
        rows = self._query(sql, family, self._hide_name(family), self.project)
        return [(source, codec.loads(unused)) for source, unused in rows]
