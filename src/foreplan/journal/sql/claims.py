"""Which attempts hold which resources, in all the journal's projects."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan.journal import derive
from foreplan.journal.records import Claim
from foreplan.journal.sql.runs import Runs

SCHEMA = """
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
"""


class Claims(Runs):
    def _enter(self, name: str, entries: Sequence[derive.Entry]) -> None:
        for entry in entries:
            if isinstance(entry, derive.Claimed):
                for resource in entry.resources:
                    sql = """INSERT INTO claims VALUES (?, ?, ?, ?)
                        ON CONFLICT (run, step, resource) DO UPDATE SET token = excluded.token"""
                    self._execute(sql, name, entry.step, resource, entry.token)
            elif isinstance(entry, derive.Released):
                self._execute("DELETE FROM claims WHERE run = ? AND step = ?", name, entry.step)
        super()._enter(name, entries)

    def claims(self, resource: str) -> list[Claim]:
        self._reserve(exclusive=True)
        sql = """SELECT run, project, id, step, token FROM claims CROSS JOIN runs ON name = run
            WHERE resource = ? ORDER BY run, step, disputed DESC"""
        # A disputed run has a row in each project. The last is the one in use.
        rows = {(row[0], row[3]): row for row in self._query(sql, resource)}
        return [
            Claim(project, id, step, token, live=self._owner(id, project) is not None)
            for _, project, id, step, token in rows.values()
        ]

    def drop_claim(self, claim: Claim) -> None:
        self._query("DELETE FROM claims WHERE token = ?", claim.token)
