"""Which attempts hold which resources, in all the journal's projects."""

from __future__ import annotations

from collections.abc import Sequence

from foreplan.journal import derive
from foreplan.journal.records import Claim
from foreplan.journal.sql.runs import Runs

SCHEMA = """
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, process TEXT NOT NULL, until REAL NOT NULL,
    PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
"""


class Claims(Runs):
    def _write_claims(self, name: str, claims: Sequence[derive.Claimed | derive.Released]) -> None:
        for entry in claims:
            if isinstance(entry, derive.Claimed):
                for resource in entry.resources:
                    sql = """INSERT INTO claims VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                        ON CONFLICT (run, step, resource)
                        DO UPDATE SET token = ?4, process = ?5, until = ?6"""
                    self._execute(sql, name, entry.step, resource, entry.token, entry.process, entry.until)
            else:
                self._execute("DELETE FROM claims WHERE run = ? AND step = ?", name, entry.step)

    def claims(self, resource: str) -> list[Claim]:
        self._reserve(exclusive=True)
        sql = """SELECT run, project, id, step, token, process, until FROM claims
            CROSS JOIN runs ON name = run WHERE resource = ? ORDER BY run, step, disputed DESC"""
        # A disputed run has a row in each project. An undisputed row sorts last, and so wins.
        rows = {(row[0], row[3]): row for row in self._query(sql, resource)}
        return [
            Claim(project, id, step, token, live=bool(self._owner(id, project)) or self._unseen(*rest))
            for _, project, id, step, token, *rest in rows.values()
        ]

    def _unseen(self, process: str, until: float) -> bool:
        return self.now() < until and not self.can_see(process)

    def drop_claim(self, claim: Claim) -> None:
        self._query("DELETE FROM claims WHERE token = ?", claim.token)
