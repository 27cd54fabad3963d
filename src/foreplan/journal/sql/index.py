"""The run index: what a listing says of each run, written with the events that change it.

A run's row is written when it starts, stops, is steered while stopped, and is taken up again. Its steps
cost no write, so a run that has not stopped is summarised from its events, which are read once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.people import Prompt
from foreplan.core.remedies import Remedy
from foreplan.core.state import Run, Spending
from foreplan.errors import ForeplanError
from foreplan.journal import codec, derive
from foreplan.journal.records import RunSummary
from foreplan.journal.sql.database import ALL
from foreplan.journal.sql.runs import Appended, Runs
from foreplan.plan.model import Json

SCHEMA = """
CREATE INDEX runs_by_project ON runs (project);
CREATE INDEX runs_by_end ON runs (project, ended);
CREATE INDEX runs_by_family ON runs (project, family);
CREATE INDEX runs_by_alias ON runs (project, alias) WHERE alias IS NOT NULL;
CREATE INDEX runs_by_path ON runs (project, path) WHERE path IS NOT NULL;
CREATE INDEX unfinished_by_path ON runs (project, path) WHERE path IS NOT NULL AND ended = 0;
CREATE INDEX unfinished_by_version ON runs (project, path, root_digest)
    WHERE path IS NOT NULL AND ended = 0;
CREATE INDEX runs_by_change ON runs (changed);
CREATE INDEX runs_by_wake ON runs (project, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_by_branch ON runs (branch) WHERE branch IS NOT NULL;
CREATE INDEX unstopped_runs ON runs (project) WHERE state IS NULL;
"""
# A small run's result is kept, since folding it would cost many times more than printing it.
MOST_STEPS_KEPT, LARGEST_KEPT = 20, 4096
PAGE = 1000
# Each has one value to look for: given a list, Postgres may read all the project's runs.
_LATEST = (
    " UNION ALL ".join(
        f"SELECT id, {rank}, serial FROM runs WHERE project = ?1 AND {test}"
        for rank, tests in enumerate(
            (("id = ?2", "family = ?2", "family = ?3"), ("alias = ?4", "alias = ?5"))
        )
        for test in tests
    )
    + " ORDER BY 2, 3 DESC LIMIT 1"
)


class RunIndex(Runs):
    @cached_property
    def _unstopped(self) -> dict[str, tuple[Run, RunSummary]]:
        """The folds of the runs that were going on when they were last summarised."""
        return {}

    def _index(self, name: str, run: Run, appended: Appended) -> None:
        if run.branch is not None and any(event is run.branch for event in appended.milestones):
            self._take_branch(name, run.branch.branch)
        if any(type(event) is ev.VersionAdopted for event in appended.milestones):
            self._execute("UPDATE runs SET root_digest = ? WHERE name = ?", run.root.digest, name)
        if run.stop is not None:
            result = views.result(run, live=False)
            # A run that is stale only by this process's tools stays due, so that another replica can take it.
            left = run.stale and run.stale_here and not run.ended
            self._set_row(name, derive.summary(run, result), _kept(result), run.clock if left else None)
        elif appended.was_stopped:
            sql = "UPDATE runs SET state = NULL, ended = 0, asleep = 0, wake_at = NULL, summary = NULL"
            self._execute(f"{sql}, result = NULL WHERE name = ?", name)

    def _set_row(self, name: str, summary: RunSummary, result: str | None, due: float | None = None) -> None:
        fields = vars(summary) | {
            "usage": summary.usage.to_dict(),
            "remedies": list(map(vars, summary.remedies)),
        }
        fields["prompts"] = [{name: getattr(p, name) for name in Prompt.__slots__} for p in summary.prompts]
        sql = f"""UPDATE runs SET state = ?, ended = ?, asleep = ?, wake_at = ?, summary = ?, result = ?,
            changed = {self.NEXT_CHANGE} WHERE name = ?"""
        due = due or summary.wake_at
        values = (summary.state, summary.ended, derive.asleep(summary), due, codec.dumps(fields))
        self._execute(sql, *values, result, name)

    def _take_branch(self, name: str, branch: str) -> None:
        sql = "SELECT 1 FROM runs WHERE branch = ? AND name != ? AND project != ?"
        if self._execute(sql, branch, name, self.project):
            raise ForeplanError(f"another project's run has just taken the branch {branch}\n  Try again.")
        self._execute("UPDATE runs SET branch = ? WHERE name = ?", branch, name)

    def _select(self, columns: str, ended: bool | None, path: str | None, last: int | None) -> list[Any]:
        where = "project = ?1" + ("" if ended is None else f" AND ended = {ended:d}")
        if path is None:
            index = "runs_by_project" if ended is None else "runs_by_end"
        else:
            index = "unfinished_by_path" if ended is False else "runs_by_path"
            where += " AND path = ?2"
        sql = f"SELECT {columns} FROM runs INDEXED BY {index} WHERE {where} ORDER BY serial DESC LIMIT ?3"
        return self._query(sql, self.project, path, ALL if last is None else last)[::-1]

    def runs(
        self,
        *,
        family: str | None = None,
        path: str | None = None,
        unfinished: bool = False,
        last: int | None = None,
    ) -> list[str]:
        if family is None:
            return [id for (id,) in self._select("id", False if unfinished else None, path, last)]
        select = "SELECT id, serial FROM runs WHERE project = ?1"
        select += " AND ended = 0" * unfinished + " AND path = ?3" * (path is not None)
        sql = f"{select} AND family = ?2 UNION {select} AND id = ?2 ORDER BY serial DESC LIMIT ?4"
        rows = self._query(sql, self.project, family, path, ALL if last is None else last)
        return [id for id, _ in reversed(rows)]

    def other_versions(self, path: str, digest: str) -> list[str]:
        select = "SELECT id, serial FROM runs INDEXED BY unfinished_by_version"
        select += " WHERE project = ?1 AND path = ?2 AND ended = 0"
        sql = f"{select} AND root_digest < ?3 UNION ALL {select} AND root_digest > ?3 ORDER BY serial"
        return [id for id, _ in self._query(sql, self.project, path, digest)]

    def latest(self, family: str, alias: str | None) -> str | None:
        hidden = (family, None) if alias is None else (self._hide_name(family), self._hide_name(alias))
        rows = self._query(_LATEST, self.project, family, hidden[0], alias, hidden[1])
        return str(rows[0][0]) if rows else None

    def _row(self, columns: str, id: str) -> Any:
        rows = self._query(f"SELECT {columns} FROM runs WHERE project = ? AND id = ?", self.project, id)
        return rows[0] if rows else None

    def family(self, id: str) -> str | None:
        return row[0] if (row := self._row("family", id)) else None

    def stopped_as(self, id: str) -> ev.RunState | None:
        return row[0] if (row := self._row("state", id)) else None

    def count(self, *, ended: bool | None = None) -> int:
        queries = {
            True: "SELECT ended FROM totals WHERE project = ?",
            False: "SELECT count(*) FROM runs WHERE project = ? AND ended = 0",
        }
        wanted = (sql for which, sql in queries.items() if ended in (None, which))
        return sum(count for sql in wanted for (count,) in self._query(sql, self.project))

    def summary(self, id: str) -> RunSummary | None:
        return self._summary(*row) if (row := self._row("id, disputed, summary", id)) else None

    def summaries(
        self, *, ended: bool | None = None, path: str | None = None, last: int | None = None
    ) -> list[RunSummary]:
        rows = self._select("id, disputed, summary", ended, path, last)
        if not (ended or path or last):
            for id in self._unstopped.keys() - {id for id, _, _ in rows}:
                del self._unstopped[id]
        return [self._summary(*row) for row in rows]

    def changes(self, since: int | None = None) -> tuple[list[RunSummary], int]:
        # Read first, so that no change is missed.
        mark = sum(mark for (mark,) in self._query(self.LAST_CHANGE))
        if since is None:
            return self.summaries(ended=False), mark
        select = "SELECT id, disputed, summary, serial FROM runs INDEXED BY"
        sql = f"""{select} runs_by_change WHERE changed > ?2 AND project = ?1
            UNION {select} unstopped_runs WHERE state IS NULL AND project = ?1 ORDER BY serial"""
        return [self._summary(*row[:3]) for row in self._query(sql, self.project, since)], mark

    def due(self, by: float) -> list[str]:
        sql = "SELECT id FROM runs WHERE project = ? AND wake_at <= ? ORDER BY wake_at"
        return [id for (id,) in self._query(sql, self.project, by)]

    def restless(self) -> list[str]:
        sql = "SELECT id FROM runs WHERE project = ? AND ended = 0 AND asleep = 0 ORDER BY serial"
        return [id for (id,) in self._query(sql, self.project)]

    def abandoned(self) -> list[str]:
        sql = """SELECT id FROM runs INDEXED BY unstopped_runs WHERE state IS NULL AND project = ?
            ORDER BY serial"""
        return [id for (id,) in self._query(sql, self.project) if not self.live(id)]

    def results(self) -> Iterator[dict[str, Json]]:
        sql = "SELECT serial, id, result FROM runs WHERE project = ? AND serial > ? ORDER BY serial LIMIT ?"
        after = 0
        while rows := self._query(sql, self.project, after, PAGE):
            after = rows[-1][0]
            for _, id, kept in rows:
                if kept is not None:
                    yield codec.loads(kept)
                else:
                    run = Run(id)
                    yield views.result(run, self._refresh(run) is not None, self._clock()).to_dict()

    def _summary(self, id: str, disputed: int, stored: str | None) -> RunSummary:
        if stored is None:
            return replace(self._folded(id), disputed=bool(disputed))
        self._unstopped.pop(id, None)
        try:
            fields = codec.loads(stored)
            fields["usage"] = Spending(**fields["usage"])
            fields["prompts"] = [Prompt(**prompt) for prompt in fields["prompts"]]
            fields["remedies"] = [Remedy(**remedy) for remedy in fields["remedies"]]
            summary = RunSummary(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise self._damaged(f"the index of run {id}: {error}") from error
        if self._outdated(summary):
            self.catch_up(run := Run(id))
            summary = derive.summary(run, views.result(run, False, self._clock()))
        return replace(summary, disputed=True) if disputed else summary

    def _outdated(self, summary: RunSummary) -> bool:
        """Whether an `ask` in the summary has expired, which no event records."""
        return any(it.expires is not None and it.expires <= self._clock() for it in summary.prompts)

    def _folded(self, id: str) -> RunSummary:
        run, known = self._unstopped.pop(id, None) or (Run(id), None)
        length, owner = run.length, self._refresh(run)
        if known is None or (length, known.owner) != (run.length, owner) or self._outdated(known):
            known = replace(
                derive.summary(run, views.result(run, owner is not None, self._clock())), owner=owner
            )
        if not self._in_transaction:  # what a transaction sees may yet be rolled back
            self._unstopped[id] = run, known
        return known

    def _refresh(self, run: Run) -> str | None:
        """Catch up with a run, and give its owner unless it has stopped."""
        owner = self._owner(run.id)  # first, so that a run which has just ended does not seem dead
        self.catch_up(run)
        return None if run.stop else owner or self._owner(run.id)


def _kept(result: views.RunResult) -> str | None:
    if len(result.steps) > MOST_STEPS_KEPT or any(prompt.expires for prompt in result.prompts):
        return None
    text = codec.dumps(result.to_dict())
    return text if len(text) <= LARGEST_KEPT else None
