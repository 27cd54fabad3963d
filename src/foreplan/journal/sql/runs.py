"""Runs and their events. Appending buffers them, and a flush writes them with all that they imply."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from msgspec import field

from foreplan.core import events as ev
from foreplan.core import fold
from foreplan.core.record import Record
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import codec, derive
from foreplan.journal.sql.database import FORMAT
from foreplan.journal.sql.plans import Plans
from foreplan.plan.bulk import in_bulk
from foreplan.plan.words import listing

SCHEMA = """
CREATE TABLE runs (
    serial INTEGER PRIMARY KEY,
    project TEXT NOT NULL, id TEXT NOT NULL,
    name TEXT NOT NULL,  -- unique in the journal, and what other tables call the run
    family TEXT NOT NULL, alias TEXT, path TEXT,
    disputed INTEGER NOT NULL DEFAULT 0,  -- then each project that may have made it has a row
    forgotten TEXT,  -- once only a stub is left: a mark of the key that its values were hashed with
    -- The rest is the run index.
    state TEXT,  -- null until it stops, and while an engine has it
    ended INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0, wake_at REAL, branch TEXT,
    asleep INTEGER NOT NULL DEFAULT 0,  -- it waits only for a time, a signal or an answer
    root_digest TEXT, summary TEXT, result TEXT,
    UNIQUE (project, id)
);
CREATE INDEX runs_by_name ON runs (name);
CREATE INDEX forgotten_runs ON runs (forgotten) WHERE forgotten IS NOT NULL;
CREATE TABLE run_plans (run TEXT, digest TEXT, PRIMARY KEY (run, digest)) WITHOUT ROWID;
CREATE INDEX run_plans_by_digest ON run_plans (digest);
CREATE TABLE events (
    run TEXT, number INTEGER, kind TEXT NOT NULL, body TEXT NOT NULL,
    format INTEGER NOT NULL,  -- so that an older Foreplan that is still connected cannot append
    PRIMARY KEY (run, number)
) WITHOUT ROWID;
"""


class Appended(Record):
    """What has been appended to a run since the last flush."""

    first: int  # the number of the first event
    was_stopped: bool
    calls: int  # the length of `Run.calls` before these events
    calls_at_stop: int  # its length when the run had last stopped
    events: list[ev.Event] = field(default_factory=list)
    milestones: list[ev.Event] = field(default_factory=list)  # the events that are not about one step
    claims: list[derive.Claimed | derive.Released] = field(default_factory=list)


class Runs(Plans):
    @cached_property
    def _buffer(self) -> dict[Run, Appended]:
        return {}

    @cached_property
    def _names(self) -> WeakKeyDictionary[Run, str]:
        return WeakKeyDictionary()

    def add_run(self, id: str, family: str, alias: str | None, start: ev.RunStarted) -> Run:
        sql = """INSERT INTO runs (project, id, name, family, alias, path, root_digest)
            VALUES (?, ?, ?, ?, ?, ?, ?)"""
        name = self._free_name(id)
        self._execute(sql, self.project, id, name, family, alias, start.path, start.digest)
        run = Run(id)
        self._names[run] = name
        with in_bulk():
            self._load_plan(run, start)
            self.append(run, start)
        return run

    def unique_name(self, id: str) -> str:
        if rows := self._query("SELECT name FROM runs WHERE project = ? AND id = ?", self.project, id):
            return str(rows[0][0])
        return self._free_name(id)

    def _free_name(self, id: str) -> str:
        qualified = f"{id}-{self.project.replace('/', '-') or 'top'}"
        names = itertools.chain([id, qualified], (f"{qualified}-{n}" for n in itertools.count(2)))
        return next(filter(self._is_free, names))

    def _is_free(self, name: str) -> bool:
        self._lock_name(name)
        return not self._query("SELECT 1 FROM runs WHERE name = ?", name)

    def append(self, run: Run, event: ev.Event, at: float | None = None) -> None:
        event.at = self._clock() if at is None else at
        if (appended := self._buffer.get(run)) is None:
            appended = Appended(run.length, run.stop is not None, len(run.calls), run.history.calls)
            self._buffer[run] = appended
        fold.apply(run, event)
        appended.events.append(event)
        if not isinstance(event, ev.StepEvent):
            appended.milestones.append(event)
        elif run.users and (claim := derive.claim(run, event)):
            appended.claims.append(claim)

    def _flush(self) -> None:
        if self._buffer:
            waiting = list(self._buffer.items())
            self._buffer.clear()
            for run, appended in waiting:
                self._write(self._name_to_write(run), run, appended)

    def _name_to_write(self, run: Run) -> str:
        if (name := self._names.get(run)) is None:
            sql = "SELECT name, disputed FROM runs WHERE project = ? AND id = ? AND forgotten IS NULL"
            if not (rows := self._execute(sql, self.project, run.id)):
                raise ForeplanError(f"run {run.id} has just been forgotten\n  Nothing was recorded.")
            if rows[0][1]:
                raise self._dispute(run.id)
            name = self._names[run] = rows[0][0]
        return name

    def _reset(self) -> None:
        self._buffer.clear()
        super()._reset()

    def _write(self, name: str, run: Run, appended: Appended) -> None:
        try:
            rows = [
                (name, number, type(event).__name__, codec.encode(event, self._blobs), FORMAT)
                for number, event in enumerate(appended.events, appended.first)
            ]
        except OSError as error:
            raise self._failure(error) from error
        self._insert("events", rows)
        for event in appended.milestones:
            if type(event) is ev.VersionProposed:
                self._uses_plans(name, event.digest, event.written)
                if event.step or event.origin:  # the core made this plan, so nothing has saved it yet
                    self.save_plan(run.plans[event.digest])
            elif type(event) is ev.RunStarted:
                self._uses_plans(name, event.digest)
        self._write_calls(name, run, appended)
        if appended.claims:
            self._write_claims(name, appended.claims)
        if appended.milestones or appended.was_stopped or run.stop is not None:
            self._index(name, run, appended)

    def _uses_plans(self, name: str, *digests: str) -> None:
        for digest in set(digests):
            self._execute("INSERT OR IGNORE INTO run_plans VALUES (?, ?)", name, digest)

    def _write_calls(self, name: str, run: Run, appended: Appended) -> None:
        raise NotImplementedError

    def _write_claims(self, name: str, claims: Sequence[derive.Claimed | derive.Released]) -> None:
        raise NotImplementedError

    def _index(self, name: str, run: Run, appended: Appended) -> None:
        raise NotImplementedError

    def load(self, id: str) -> Run | None:
        run = Run(id)
        return run if self.catch_up(run) else None

    def catch_up(self, run: Run) -> list[ev.Event]:
        with in_bulk():
            return self._fold(run, self.events(run.id, run.length))

    def _fold(self, run: Run, events: list[ev.Event]) -> list[ev.Event]:
        try:
            for event in events:
                self._load_plan(run, event)
                fold.apply(run, event)
        except (LookupError, AssertionError, AttributeError, TypeError) as error:
            why = f"event {run.length} of run {run.id} does not follow from those before it"
            raise self._damaged(why) from error
        return events

    def _load_plan(self, run: Run, event: ev.Event) -> None:
        if (digest := fold.plan_named(event)) is not None and digest not in run.plans:
            run.plans[digest] = self.plan(digest)

    def events(self, id: str, start: int = 0) -> list[ev.Event]:
        return self._events(self.project, id, start)

    def _events(self, project: str, id: str, start: int) -> list[ev.Event]:
        sql = """SELECT number, kind, body FROM events
            WHERE run = (SELECT name FROM runs WHERE project = ? AND id = ?) AND number >= ?
            ORDER BY number"""
        if not (rows := self._query(sql, project, id, start)):
            return []
        if rows[-1][0] != start + len(rows) - 1:
            raise self._damaged(f"events of run {id} are missing")
        try:
            return [codec.decode(kind, body, self._blobs) for _, kind, body in rows]
        except KeyError:
            raise self._newer() from None
        except (ValueError, TypeError, OSError) as error:
            raise self._damaged(f"an event of run {id} cannot be read: {error}") from error

    def _dispute(self, id: str) -> ForeplanError:
        rows = self._execute("SELECT project FROM runs WHERE name = ? ORDER BY 1", self.unique_name(id))
        homes = listing([project or "the top of the repository" for (project,) in rows])
        return ForeplanError(
            f"an earlier Foreplan made run {id}, and did not record in which of these projects: {homes}\n"
            f"  In the folder of the one that it belongs to, run: foreplan assign {id}"
        )
