"""What has been said of plans, in each project."""

from __future__ import annotations

from foreplan.journal import codec
from foreplan.journal.records import Verdict, VerdictKind
from foreplan.journal.sqlite.database import Database

SCHEMA = """
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY,
    project TEXT,  -- null for an approval from format 1 whose project is not known
    kind TEXT NOT NULL, digest TEXT NOT NULL, path TEXT, body TEXT NOT NULL
);
CREATE INDEX verdicts_by_digest ON verdicts (project, digest);
CREATE INDEX verdicts_by_path ON verdicts (project, path);
CREATE INDEX drafts ON verdicts (project) WHERE kind = 'drafted';
CREATE INDEX saved_drafts ON verdicts (project, path) WHERE kind = 'drafted' AND path IS NOT NULL;
"""


class Verdicts(Database):
    def add_verdict(self, verdict: Verdict) -> None:
        self._add_verdict(self.project, verdict)

    def _add_verdict(self, project: str | None, verdict: Verdict) -> None:
        values = (project, verdict.kind, verdict.digest, verdict.path, codec.dumps(vars(verdict)))
        self._execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def verdicts(
        self,
        *,
        digest: str | None = None,
        path: str | None = None,
        kind: VerdictKind | None = None,
        last: int | None = None,
    ) -> list[Verdict]:
        tests = {"digest = ?": digest, "path = ?": path, "kind = ?": kind}
        return self._verdicts({test: value for test, value in tests.items() if value is not None}, last)

    def decision(self, digest: str) -> Verdict | None:
        return next(iter(self._verdicts({"digest = ?": digest, "kind != ?": "drafted"}, 1)), None)

    def drafted_files(self) -> list[str]:
        sql = """SELECT path FROM verdicts INDEXED BY saved_drafts
            WHERE project = ? AND kind = 'drafted' AND path IS NOT NULL GROUP BY path ORDER BY max(id) DESC"""
        return [path for (path,) in self._query(sql, self.project)]

    def _verdicts(self, tests: dict[str, str], last: int | None) -> list[Verdict]:
        where = " AND ".join(["project = ?", *tests])
        sql = f"SELECT body FROM verdicts WHERE {where} ORDER BY id DESC LIMIT ?"
        rows = self._query(sql, self.project, *tests.values(), -1 if last is None else last)
        try:
            return [Verdict(**codec.loads(body)) for (body,) in rows]
        except TypeError:
            raise self._newer() from None
        except ValueError as error:
            raise self._damaged(error) from error
