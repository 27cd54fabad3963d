"""Erasing a run from every table. A new table that holds anything of a run needs a line here."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Sequence
from typing import Any

from foreplan.core import events as ev
from foreplan.core.effects import once_calls
from foreplan.core.hashing import fingerprint
from foreplan.core.state import Run
from foreplan.journal import codec
from foreplan.journal.records import Erased
from foreplan.journal.sql.batches import Batches
from foreplan.journal.sql.calls import Calls
from foreplan.journal.sql.origins import Origins
from foreplan.journal.sql.plan_records import PlanRecords
from foreplan.journal.starts import Batch, Scope

_ROWS = "SELECT batch, line, family, unused, withdrawn FROM batch_rows"


class Forgetting(Origins, Calls, PlanRecords, Batches):
    def ended_before(self, moment: float) -> list[str]:
        sql = """SELECT id, disputed, summary FROM runs INDEXED BY runs_by_end
            WHERE project = ? AND (ended = 1 OR state = 'failed') AND forgotten IS NULL ORDER BY serial"""
        return [row[0] for row in self._query(sql, self.project) if self._summary(*row).updated_at < moment]

    def batches_of(self, id: str) -> list[str]:
        sql = """SELECT DISTINCT batch FROM batch_rows CROSS JOIN batches ON id = batch
            WHERE run = ? AND project = ?"""
        return [batch for (batch,) in self._query(sql, id, self.project)]

    def forget(self, run: Run, by: str) -> Erased:
        from foreplan.core import stubs

        self._reserve(exclusive=True)
        events, name = self.events(run.id), self._name_to_write(run)
        family, alias = self._row("family, alias", run.id)
        # A run with no alias has an id that a person chose, which is kept.
        hide = self._hide_name if alias is not None else str
        id = self._free(hide(run.id)) if hide(run.id) != run.id else run.id
        renamed = self.unique_name(id)
        digests = run.digests.union(*(stream.own for stream in run.streams.values()))

        tools = {event.tool for event in events if type(event) is ev.AttemptStarted and event.counted}
        self._forget_calls(name, renamed, filter(None, tools))
        self._forget_origin(run, name, renamed, {family: hide(family), alias: alias and hide(alias)})
        self._forget_rows(run, id)
        self._forget_inputs(run, id, digests)
        self._forget_branch(name, run)
        self._forget_logs(run.id)
        for table in ("events", "claims", "run_plans"):
            self._execute(f"DELETE FROM {table} WHERE run = ?", name)
        erased = self._forget_plans(run, digests)

        sql = """UPDATE runs SET id = ?, name = ?, family = ?, alias = ?, branch = NULL, forgotten = ?
            WHERE name = ?"""
        self._execute(sql, id, renamed, hide(family), alias and hide(alias), self.hide(""), name)
        stub = Run(id, {self.save_plan(stubs.PLAN): stubs.PLAN})
        self._names[stub] = renamed
        for event in stubs.of(run, events, by, self._clock(), self.hide):
            self.append(stub, event, event.at)
        self._flush()
        return Erased(id, digests, erased, chosen_id=alias is None)

    def _free(self, id: str) -> str:
        """An unused id for a stub. A run with the same inputs may have been forgotten before."""
        ids = itertools.chain([id], (f"{id}-{number}" for number in itertools.count(2)))
        return next(it for it in ids if self.family(it) is None)

    def _forget_origin(self, run: Run, name: str, renamed: str, families: dict[str, str]) -> None:
        from foreplan.plan.work import work_of

        inputs, environment = fingerprint(run.start.inputs), run.start.environment
        for digest, plan in run.plans.items():
            sql = "UPDATE works SET inputs = ?, run = ? WHERE work = ? AND inputs = ? AND run = ?"
            self._execute(sql, self.hide(inputs), renamed, work_of(plan, digest), inputs, name)
            sql = "UPDATE finishes SET run = ? WHERE digest = ? AND environment = ? AND run = ?"
            self._execute(sql, renamed, digest, environment, name)
        for (suffix,) in self._execute(
            "UPDATE scopes SET run = ? WHERE run = ? RETURNING scope", renamed, name
        ):
            for family, hidden in families.items() if suffix != (place := Scope(environment).suffix) else ():
                if family is not None:
                    old, new = (it[: -len(suffix)] + place for it in (family, hidden))
                    sql = "UPDATE periods SET series = ?, run = ? WHERE series = ? AND run = ?"
                    self._execute(sql, new, renamed, old, name)

    def _forget_rows(self, run: Run, id: str) -> None:
        # A row that has acted must not count as withdrawn, or it could run again.
        acted = any(once_calls(run))
        for batch in self.batches_of(run.id):
            ours = f"{_ROWS} INDEXED BY batch_rows_by_run WHERE batch = ? AND run = ?"
            self._erase_rows(self._execute(ours, batch, run.id), id, acted)
            self._forget_batch(batch)

    def _forget_batch(self, batch: str) -> None:
        """Erase the batch's key, and once its last run is forgotten, the rows that never started."""
        self._execute("UPDATE batches SET key = '' WHERE id = ?", batch)  # the key is a hash of all the rows
        whole = """SELECT 1 FROM batch_rows WHERE batch = ? AND forgotten = 0 AND run IS NOT NULL
            ORDER BY line DESC LIMIT 1"""  # the first rows are the first to be forgotten
        if not self._execute(whole, batch):
            self._erase_rows(self._execute(f"{_ROWS} WHERE batch = ? AND forgotten = 0", batch))
            sql = "UPDATE batches SET dropped = 'forgotten' WHERE id = ? AND dropped IS NOT NULL"
            self._execute(sql, batch)

    def update_batch(self, batch: Batch) -> None:
        super().update_batch(batch)
        if not batch.open:
            self._forget_joined_rows(batch.id)

    def close_batch(self, id: str) -> None:
        super().close_batch(id)
        self._forget_joined_rows(id)

    def _forget_joined_rows(self, batch: str) -> None:
        """Erase rows that joined a run which was already forgotten. Nothing else would erase their inputs."""
        sql = """SELECT run, batch, line, family, unused, withdrawn FROM batch_rows
            WHERE batch = ? AND forgotten = 0 AND run IS NOT NULL
            AND (SELECT forgotten IS NULL FROM runs WHERE project = ? AND id = run) IS NOT TRUE"""
        if rows := self._execute(sql, batch, self.project):
            for run, *row in rows:
                self._erase_rows([row], run)
            self._forget_batch(batch)

    def forget_unstarted_batches(self) -> None:
        sql = """SELECT id FROM batches WHERE project = ? AND open = 0 AND key != ''
            AND (SELECT 1 FROM batch_rows WHERE batch = id AND run IS NOT NULL LIMIT 1) IS NULL"""
        for (batch,) in self._execute(sql, self.project):
            self._forget_batch(batch)

    def _erase_rows(self, rows: Sequence[Any], run: str | None = None, acted: bool = False) -> None:
        for batch, line, family, unused, withdrawn in rows:
            cells = codec.dumps({column: self.hide(cell) for column, cell in codec.loads(unused).items()})
            sql = """UPDATE batch_rows SET family = ?, given = '{}', unused = ?, run = ?, withdrawn = ?,
                forgotten = 1 WHERE batch = ? AND line = ?"""
            self._execute(sql, self._hide_name(family), cells, run, 0 if acted else withdrawn, batch, line)

    def _forget_inputs(self, run: Run, id: str, digests: Collection[str]) -> None:
        """Hash the run's inputs in decisions limited to them, and rename it in those on its child plans."""
        given = run.start.inputs
        for digest in digests:
            for names in self._input_names(digest):
                covered = fingerprint({name: given[name] for name in json.loads(names) if name in given})
                sql = """SELECT id, input_hash, body FROM plan_records INDEXED BY decisions
                    WHERE project = ? AND digest = ? AND input_names = ? AND input_hash IN (?, '')"""
                if names != "[]" or digest not in run.root.own:
                    rows = self._execute(sql, self.project, digest, names, covered)
                    self._rewrite_records(rows, run=(run.id, id))

    def _forget_plans(self, run: Run, digests: set[str]) -> set[str]:
        """Erase the run's unused plans. If it is its file's last run, erase that file's drafts too."""
        path = run.start.path
        others = """SELECT 1 FROM runs INDEXED BY runs_by_path
            WHERE project = ? AND path = ? AND forgotten IS NULL AND id != ? ORDER BY serial DESC LIMIT 1"""
        if path is not None and not self._execute(others, self.project, path, run.id):
            digests = digests | {it.digest for it in self.plan_records(path=path) if it.at <= run.clock}
        return self.forget_plans(digests)

    def unused_plans(self, before: float, path: str | None = None) -> list[str]:
        unused = """SELECT digest FROM plans p
            WHERE NOT EXISTS (SELECT 1 FROM run_plans WHERE digest = p.digest)
            AND NOT EXISTS (SELECT 1 FROM batches WHERE open = 1 AND digest = p.digest)"""
        digests = {digest for (digest,) in self._query(unused)}
        sql = f"""SELECT id, body, project FROM plan_records
            WHERE digest IN ({unused}) OR (kind = 'drafted' AND project = ?)"""
        old, recent = dict[str, None](), set[str]()
        for id, body, project in self._query(sql, self.project):
            (record,) = self._records([(id, body)])
            named = [record.digest, *(record.bases or () if record.kind == "drafted" else ())]
            if record.at >= before:
                recent.update(named)
            elif project == self.project and path in (None, record.path):
                old |= dict.fromkeys(named)
        return [digest for digest in old if digest in digests and digest not in recent]

    def forget_limits(self, before: float) -> None:
        sql = "SELECT id, input_hash, body FROM plan_records WHERE project = ? AND input_names != '[]'"
        rows = ((row, codec.loads(row[2])) for row in self._execute(sql, self.project))
        self._rewrite_records([row for row, it in rows if it["at"] < before and not it.get("inputs_hidden")])

    def forget_plans(self, digests: Collection[str]) -> set[str]:
        used = """SELECT 1 FROM run_plans WHERE digest = ?1
            UNION ALL SELECT 1 FROM batches WHERE open = 1 AND digest = ?1 LIMIT 1"""
        for digest in sorted(digests):
            self._lock_name(digest)
        erased = {digest for digest in digests if not self._execute(used, digest)}
        for digest in erased:
            self._execute("DELETE FROM plans WHERE digest = ?", digest)
            self._plans.pop(digest, None)
            sql = """SELECT id, input_hash, body FROM plan_records INDEXED BY plan_records_by_digest
                WHERE digest = ?"""
            self._rewrite_records(self._execute(sql, digest), plan_erased=True)
        return erased

    def _rewrite_records(
        self,
        rows: Sequence[tuple[int, str, str]],
        run: tuple[str, str] | None = None,
        plan_erased: bool = False,
    ) -> None:
        """Hide the records' inputs and reasons. `run` is a run's old id, and the id that takes its place."""
        for number, covered, body in rows:
            record = codec.loads(body)
            if record["inputs"] and not record.get("inputs_hidden"):
                covered = covered and self.hide(covered)
                record |= {"inputs": dict.fromkeys(record["inputs"]), "inputs_hidden": True}
            if run is not None and record["run"] == run[0]:
                record |= {"run": run[1], "path": None}
            if plan_erased:
                record["plan_erased"] = True
            if record["why"] and (plan_erased or record["inputs"] or (run and record["run"] == run[1])):
                record["why"] = "the reason has been forgotten"
            sql = "UPDATE plan_records SET input_hash = ?, path = ?, body = ? WHERE id = ?"
            self._execute(sql, covered, record["path"], codec.dumps(record), number)

    def _forget_branch(self, name: str, run: Run) -> None:
        sql = "SELECT 1 FROM runs WHERE branch = ? AND name != ? LIMIT 1"
        if run.branch is not None and not self._execute(sql, run.branch.branch, name):
            self._execute("DELETE FROM branches WHERE name = ?", run.branch.branch)
            self._execute("DELETE FROM follow_ups WHERE branch = ?", run.branch.branch)
