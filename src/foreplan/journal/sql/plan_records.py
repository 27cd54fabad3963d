"""The drafts, approvals and rejections of plans, in each project."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

from foreplan.core.hashing import fingerprint
from foreplan.journal import codec
from foreplan.journal.records import PlanRecord, PlanRecordKind
from foreplan.journal.sql.database import ALL
from foreplan.journal.sql.hiding import Hiding
from foreplan.plan.model import Json

SCHEMA = """
CREATE TABLE plan_records (
    id INTEGER PRIMARY KEY,
    project TEXT,  -- null for an approval from format 1 whose project is not known
    kind TEXT NOT NULL, digest TEXT NOT NULL, path TEXT,
    environment TEXT NOT NULL, input_names TEXT NOT NULL, input_hash TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX decisions ON plan_records (project, digest, input_names, input_hash, environment, kind);
CREATE INDEX plan_records_by_digest ON plan_records (digest, project);
CREATE INDEX plan_records_by_path ON plan_records (project, path);
CREATE INDEX records_by_path_and_kind ON plan_records (project, path, kind);
CREATE INDEX records_by_digest_and_kind ON plan_records (project, digest, kind);
CREATE INDEX records_by_digest_and_path ON plan_records (project, digest, path);
CREATE INDEX drafts ON plan_records (project) WHERE kind = 'drafted';
CREATE INDEX saved_drafts ON plan_records (project, path) WHERE kind = 'drafted' AND path IS NOT NULL;
"""
_INDEXES: dict[tuple[str, ...], str] = {
    ("digest",): "plan_records_by_digest",
    ("path",): "plan_records_by_path",
    ("path", "kind"): "records_by_path_and_kind",
    ("digest", "kind"): "records_by_digest_and_kind",
    ("digest", "path"): "records_by_digest_and_path",
}
_UNLIMITED = "[]"
_NEWEST = """(SELECT id FROM plan_records INDEXED BY decisions WHERE project = ? AND digest = ?
    AND input_names = ? AND input_hash = ? AND environment = ? AND kind = ? ORDER BY id DESC LIMIT 1)"""
# Finds each set of input names that a plan's decisions are limited by. It skips along the index, since sets
# are few and decisions many.
_NAMES = "SELECT input_names FROM plan_records INDEXED BY decisions WHERE project = ?1 AND digest = ?2"
_LEAST = "ORDER BY input_names LIMIT 1"
_INPUT_NAMES = f"""SELECT NULL, last FROM (WITH RECURSIVE found (last) AS (
        SELECT ({_NAMES} {_LEAST})
        UNION ALL SELECT ({_NAMES} AND input_names > last {_LEAST}) FROM found WHERE last IS NOT NULL
    ) SELECT last FROM found) AS names WHERE last IS NOT NULL"""


class PlanRecords(Hiding):
    def add_record(self, record: PlanRecord) -> None:
        self._add_record(self.project, record)

    def _add_record(self, project: str | None, record: PlanRecord, number: int | None = None) -> None:
        about = (project, record.kind, record.digest, record.path)
        reach = (
            record.environment or "",
            json.dumps(sorted(record.inputs)),
            "" if record.copy else fingerprint(record.inputs),
        )
        sql = f"INSERT INTO plan_records VALUES ({number or 'NULL'}, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._execute(sql, *about, *reach, codec.dumps(vars(record)))

    def last_record(self) -> int:
        return next((id or 0 for (id,) in self._query_records("SELECT max(id) FROM plan_records")), 0)

    def plan_records(
        self,
        *,
        digest: str | None = None,
        path: str | None = None,
        kind: PlanRecordKind | None = None,
        last: int | None = None,
    ) -> list[PlanRecord]:
        given = {"digest": digest, "path": path, "kind": kind}
        tests = {column: value for column, value in given.items() if value is not None}
        index = f"INDEXED BY {name} " if (name := _INDEXES.get(tuple(tests))) else ""
        where = " AND ".join(f"{column} = ?" for column in ("project", *tests))
        sql = f"SELECT id, body FROM plan_records {index}WHERE {where} ORDER BY id DESC LIMIT ?"
        return self._records(
            self._query_records(sql, self.project, *tests.values(), ALL if last is None else last)
        )

    def decision(
        self,
        digest: str,
        environment: str | None = None,
        inputs: Mapping[str, Json] | None = None,
        naming: Collection[str] = (),
    ) -> PlanRecord | None:
        given = inputs or {}
        reaches = {(environment or "", "approved"), (environment or "", "rejected"), ("", "rejected")}

        def newest(sets: set[str]) -> list[tuple[int | None, str]]:
            """The newest decision for each of these sets, and a row with no id for each set in use."""
            wanted = []
            for names in sets:
                covered = fingerprint({name: given[name] for name in json.loads(names) if name in given})
                hashes = [covered] if names == _UNLIMITED else [covered, self.hide(covered)]
                specific = set(naming) <= set(json.loads(names))
                wanted += [
                    (self.project, digest, names, hashed, *it)
                    for hashed in hashes
                    for it in reaches
                    if specific or it[1] == "rejected"
                ]
            sql = f"""SELECT id, body FROM plan_records WHERE id IN ({", ".join([_NEWEST] * len(wanted))})
                UNION ALL {_INPUT_NAMES}"""
            return self._query_records(sql, *(value for values in wanted for value in values))

        # Most decisions are limited by no inputs, and then one query is enough.
        rows = newest({_UNLIMITED})
        if (sets := {names for id, names in rows if id is None}) - {_UNLIMITED}:
            rows = newest(sets)
        found = [(id, body) for id, body in rows if id is not None]
        record = self._records([max(found)])[0] if found else None
        if record is not None and record.inputs_hidden:
            return replace(record, inputs={name: given[name] for name in record.inputs}, inputs_hidden=False)
        return record

    def _input_names(self, digest: str) -> list[str]:
        return [names for _, names in self._query_records(_INPUT_NAMES, self.project, digest)]

    def drafted_files(self) -> list[str]:
        sql = """SELECT path FROM plan_records INDEXED BY saved_drafts
            WHERE project = ? AND kind = 'drafted' AND path IS NOT NULL GROUP BY path ORDER BY max(id) DESC"""
        return [path for (path,) in self._query_records(sql, self.project)]

    def _records(self, rows: list[tuple[int, str]]) -> list[PlanRecord]:
        try:
            return [PlanRecord(**codec.loads(body) | {"number": id}) for id, body in rows]
        except TypeError:
            raise self._newer() from None
        except ValueError as error:
            raise self._damaged(error) from error
