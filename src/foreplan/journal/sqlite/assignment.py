"""Giving a run from format 1 to one project, when the migration could not tell whose it was."""

from __future__ import annotations

import shutil

from foreplan.errors import ForeplanError
from foreplan.journal.sql.index import RunIndex
from foreplan.journal.sql.runs import Appended
from foreplan.journal.sqlite import logs
from foreplan.journal.sqlite.database import Database


class Assignment(RunIndex, Database):
    def assign(self, id: str) -> None:
        with self.transaction():
            if (run := self.load(id)) is None:
                raise ForeplanError(f'there is no run "{id}"\n  List the runs with: foreplan status')
            name, others = self.unique_name(id), "FROM runs WHERE name = ? AND project != ?"
            rivals = [project for (project,) in self._execute(f"SELECT project {others}", name, self.project)]
            if any(self._owner(id, project) for project in rivals):
                raise ForeplanError(f"another project is running {id}\n  Let it stop, then try again.")
            self._execute(f"DELETE {others}", name, self.project)
            self._execute("UPDATE runs SET disputed = 0 WHERE name = ?", name)
            sql = "UPDATE plan_records SET project = ? WHERE project IS NULL AND digest = ?"
            for digest in run.digests:
                self._execute(sql, self.project, digest)
            self._index(name, run, Appended(run.length, False, len(run.calls), len(run.calls)))
        for project in rivals:
            shutil.rmtree(logs.folder_of(self.state, project, id), ignore_errors=True)
