"""Branches, and the plans that follow up on them."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from foreplan.journal import codec
from foreplan.journal.sql.database import Database

if TYPE_CHECKING:
    from foreplan.journal.branches import Branch, FollowUp
    from foreplan.journal.store import Ownership

SCHEMA = """
CREATE TABLE branches (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE follow_ups (
    serial INTEGER PRIMARY KEY,
    project TEXT NOT NULL, branch TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL
);
CREATE INDEX follow_ups_by_branch ON follow_ups (branch);
CREATE INDEX follow_ups_by_path ON follow_ups (path);
CREATE INDEX follow_ups_by_digest ON follow_ups (digest);
"""


class Branches(Database):
    def own_branch(self, name: str) -> Ownership | None:
        return self.own(_owned_as(name))

    def runs_on(self, name: str) -> list[str]:
        sql = "SELECT id FROM runs INDEXED BY runs_by_branch WHERE branch = ? AND project = ? ORDER BY serial"
        return [id for (id,) in self._query(sql, name, self.project)]

    def branch(self, name: str) -> Branch:
        from pydantic import TypeAdapter

        from foreplan.journal.branches import Branch

        rows = self._query("SELECT body FROM branches WHERE name = ?", name)
        try:
            return TypeAdapter(Branch).validate_python(codec.loads(rows[0][0])) if rows else Branch(name=name)
        except ValueError as error:
            raise self._damaged(error) from error

    def save_branch(self, branch: Branch) -> None:
        self._fence(_owned_as(branch.name))
        sql = "INSERT INTO branches VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body"
        self._execute(sql, branch.name, codec.dumps(asdict(branch)))

    def add_follow_up(self, plan: FollowUp) -> None:
        values = (self.project, plan.branch, plan.path, plan.digest, codec.dumps(asdict(plan)))
        self._execute("INSERT INTO follow_ups VALUES (NULL, ?, ?, ?, ?, ?)", *values)

    def follow_ups(self, branch: str) -> list[FollowUp]:
        return self._follow_ups("branch = ?", branch)

    def follow_up(self, path: str | None, digest: str | None = None) -> FollowUp | None:
        found = (path and self._follow_ups("path = ?", path)) or self._follow_ups("digest = ?", digest)
        return found[-1] if found else None

    def _follow_ups(self, where: str, value: str | None) -> list[FollowUp]:
        sql = f"SELECT body FROM follow_ups WHERE {where} AND project = ? ORDER BY serial"
        if not (rows := self._query_records(sql, value, self.project)):
            return []
        from foreplan.journal.branches import FollowUp

        return [FollowUp(**codec.loads(body)) for (body,) in rows]


def _owned_as(branch: str) -> str:
    return f"branch/{branch}"  # no run's id has a slash
