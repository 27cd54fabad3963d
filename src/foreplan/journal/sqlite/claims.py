"""Which attempts hold which resources, in all the journal's projects."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan.journal import derive
from foreplan.journal.records import Claim
from foreplan.journal.sqlite.owners import Owners

SCHEMA = """
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
"""


class Claims(Owners):
    def _enter(self, name: str, entries: Sequence[derive.Entry]) -> None:
        for entry in entries:
            if isinstance(entry, derive.Claimed):
                for resource in entry.resources:
                    sql = "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)"
                    self._execute(sql, name, entry.step, resource, entry.token)
            elif isinstance(entry, derive.Released):
                self._execute("DELETE FROM claims WHERE run = ? AND step = ?", name, entry.step)
        super()._enter(name, entries)

    def claims(self, resource: str) -> list[Claim]:
        # With min(), SQLite takes the other columns from that row: of a disputed run's, the one in use.
        sql = """SELECT project, id, step, token, min(disputed) FROM claims CROSS JOIN runs ON name = run
            WHERE resource = ? GROUP BY run, step"""
        return [
            Claim(project, id, step, token, live=self._owner(id, project) is not None)
            for project, id, step, token, _ in self._query(sql, resource)
        ]

    def drop_claim(self, claim: Claim) -> None:
        self._query("DELETE FROM claims WHERE token = ?", claim.token)
