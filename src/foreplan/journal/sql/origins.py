"""Which work each run has done, and in which environment and period."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from foreplan.core import events as ev
from foreplan.core.hashing import fingerprint
from foreplan.core.state import Run
from foreplan.journal.sql.index import RunIndex
from foreplan.journal.sql.runs import Appended
from foreplan.journal.starts import Scope
from foreplan.plan.model import Json
from foreplan.plan.periods import Period

SCHEMA = """
CREATE TABLE works (
    work TEXT, inputs TEXT, scope TEXT, run TEXT, PRIMARY KEY (work, inputs, scope, run)
) WITHOUT ROWID;
CREATE TABLE scopes (run TEXT PRIMARY KEY, scope TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE finishes (
    digest TEXT, environment TEXT, run TEXT, PRIMARY KEY (digest, environment, run)
) WITHOUT ROWID;
CREATE TABLE periods (
    series TEXT, until REAL, run TEXT, since REAL NOT NULL, every TEXT NOT NULL, period TEXT NOT NULL,
    PRIMARY KEY (series, until, run)
) WITHOUT ROWID;
"""
OURS = "CROSS JOIN runs INDEXED BY runs_by_name ON runs.name = run AND runs.project = ?1"


class Origins(RunIndex):
    def _index(self, name: str, run: Run, appended: Appended) -> None:
        super()._index(name, run, appended)
        if environment := run.start.environment:
            if run.undo is not None:
                for digest in run.digests:
                    sql = "DELETE FROM finishes WHERE digest = ? AND environment = ? AND run = ?"
                    self._execute(sql, digest, environment, name)
            elif run.stop is not None and run.stop.state == "done":
                sql = "INSERT OR IGNORE INTO finishes VALUES (?, ?, ?)"
                self._execute(sql, run.root.digest, environment, name)
        for event in appended.milestones:
            if type(event) is ev.RunStarted or (type(event) is ev.VersionAdopted and not event.stream):
                from foreplan.plan.work import work_of  # here, so that read-only commands don't load it

                sql = """INSERT OR IGNORE INTO works
                    VALUES (?1, ?2, coalesce((SELECT scope FROM scopes WHERE run = ?3), ''), ?3)"""
                work = work_of(self.plan(event.digest), event.digest)
                self._execute(sql, work, fingerprint(run.start.inputs), name)

    def set_scope(self, id: str, scope: Scope, series: Collection[str]) -> None:
        if not scope.suffix:
            return
        name, period = self.unique_name(id), scope.period
        self._execute("INSERT INTO scopes VALUES (?, ?)", name, scope.suffix)
        for one in set(series) if period else ():
            assert period is not None
            values = (one, period.end, name, period.start, period.every, period.name)
            self._execute("INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?)", *values)

    def twins(self, work: str, inputs: Mapping[str, Json], scope: Scope) -> list[str]:
        # Given a list of inputs, Postgres may read all the runs of the work.
        select = f"SELECT id, serial FROM works {OURS} WHERE work = ?2 AND scope = ?5"
        sql = f"{select} AND inputs = ?3 UNION ALL {select} AND inputs = ?4 ORDER BY 2 DESC"
        plain = fingerprint(inputs)
        return [id for id, _ in self._query(sql, self.project, work, plain, self.hide(plain), scope.suffix)]

    def has_run(self, work: str) -> bool:
        return bool(self._query(f"SELECT 1 FROM works {OURS} WHERE work = ?2 LIMIT 1", self.project, work))

    def has_finished(self, digest: str, environment: str) -> bool:
        sql = f"SELECT 1 FROM finishes {OURS} WHERE digest = ?2 AND environment = ?3 LIMIT 1"
        return bool(self._query(sql, self.project, digest, environment))

    def period_of(self, series: Collection[str], period: Period) -> Period | None:
        sql = f"""SELECT period, since, until FROM periods {OURS}
            WHERE series = ?2 AND until > ?3 AND since <= ?3 AND every = ?4 ORDER BY serial DESC LIMIT 1"""
        for one in dict.fromkeys((*series, *map(self._hide_name, series))):
            for name, start, end in self._query(sql, self.project, one, period.at, period.every):
                return replace(period, name=name, start=start, end=end)
        return None

    def overdue(self, series: Collection[str], period: Period) -> str | None:
        sql = f"""SELECT id FROM periods {OURS}
            WHERE series = ?2 AND ended = 0 AND since <= ?3 AND period != ?4 LIMIT 1"""
        found = (self._query(sql, self.project, one, period.at, period.name) for one in series)
        return next((id for rows in found for (id,) in rows), None)
