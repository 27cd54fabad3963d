"""Reading and appending. Any process may append to any run, but only after catching up with it
inside the same transaction, so that every event was checked against all those before it."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from foreplan.core import events as ev
from foreplan.core import fold
from foreplan.core.graph import Node
from foreplan.core.state import ENDED, Run
from foreplan.errors import JournalError
from foreplan.journal import codec, database
from foreplan.plan.model import Json, Plan, digest_of
from foreplan.plan.policy import folded
from foreplan.plan.values import loads

FILE = "journal.db"
PLANS_KEPT = 64  # in memory


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What someone said of a plan: a planner that drafted it, or a person who approved or rejected it."""

    kind: Literal["drafted", "approved", "rejected"]
    digest: str
    path: str | None = None
    by: str
    at: float = field(default_factory=time.time)
    why: str = ""
    pins: ev.Pins = field(default_factory=dict)
    head: str | None = None  # the commit that was checked out
    usage: list[dict[str, Json]] = field(default_factory=list)  # of drafting it


def token(run: Run, node: Node) -> str:
    """Names the node's latest attempt and phase, uniquely across projects."""
    return f"{run.start.nonce}:{node.id}:{node.serial}"


_opened: set[weakref.ref[Journal]] = set()


def _before_fork() -> None:
    """A child that inherits a connection believes that it holds SQLite's locks, and takes none."""
    for reference in _opened.copy():
        if journal := reference():
            journal.rest()


os.register_at_fork(before=_before_fork)


class Journal:
    """One connection, opened on first use. Reading a journal that does not exist creates nothing."""

    def __init__(self, state: Path, clock: Callable[[], float] = time.time) -> None:
        self.path, self._blobs, self._clock = state / FILE, state / "blobs", clock
        self._db: sqlite3.Connection | None = None
        self._busy, self._openings = threading.RLock(), 0
        self._plans: dict[str, Plan] = {}
        self._events: list[tuple[str, int, str, str]] = []
        self._calls: list[tuple[str, str, str, int, str, str]] = []

    def close(self) -> None:
        with self._busy:
            if self._db is not None:
                self._db.close()
                self._db = None

    def create(self) -> sqlite3.Connection:
        with self._busy:
            if self._db is None:
                self._db = database.connect(self.path)
                self._openings += 1
                _opened.add(weakref.ref(self, _opened.discard))
            return self._db

    def rest(self) -> None:
        """Close the connection until it is next needed, unless it is in use. Any thread may ask."""
        if self._busy.acquire(blocking=False):
            try:
                if self._db is not None and not self._db.in_transaction:
                    self.close()
            finally:
                self._busy.release()

    def _query(self, sql: str, *values: object) -> list[Any]:
        if self._db is None and not self.path.exists():
            return []
        try:
            with self._busy:
                return self.create().execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise database.failure(self.path, error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is written inside is on disk when it ends, or none of it is.

        After an error, runs that were appended to are ahead of the journal and must be loaded again.
        """
        try:
            with self._busy:
                db = self.create()
                db.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._flush()
                with self._busy:
                    db.execute("COMMIT")
            except BaseException:
                self._events.clear()
                self._calls.clear()
                with suppress(sqlite3.Error):
                    db.execute("ROLLBACK")
                raise
        except sqlite3.Error as error:
            raise database.failure(self.path, error) from error

    def _flush(self) -> None:
        if self._events:
            self.create().executemany("INSERT INTO events VALUES (?, ?, ?, ?)", self._events)
            self._events.clear()
        if self._calls:
            self.create().executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?)", self._calls)
            self._calls.clear()

    def version(self) -> int:
        """A number that changes whenever another connection commits."""
        rows = self._query("PRAGMA data_version")
        return (self._openings << 32) + rows[0][0] if rows else 0

    # Plans

    def save_plan(self, plan: Plan, text: str | None = None) -> str:
        """`text` is the plan's canonical JSON, if the caller has it."""
        text = text or plan.text
        digest = digest_of(text)
        self.create()
        self._query("INSERT OR IGNORE INTO plans VALUES (?, ?)", digest, text)
        return digest

    def plan(self, digest: str) -> Plan:
        """Always read back from the stored text, so that no caller's object can change under a run."""
        if digest not in self._plans:
            rows = self._query("SELECT body FROM plans WHERE digest = ?", digest)
            if not rows or digest_of(rows[0][0]) != digest:
                raise database.failure(self.path, ValueError(f"the plan {digest} is missing or altered"))
            if len(self._plans) >= PLANS_KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[digest] = Plan.model_validate(loads(rows[0][0]))
        return self._plans[digest]

    def add_verdict(self, verdict: Verdict) -> None:
        values = (verdict.digest, verdict.path, codec.dumps(vars(verdict)))
        self._query("INSERT INTO verdicts (digest, path, body) VALUES (?, ?, ?)", *values)

    def verdicts(self, *, digest: str | None = None, path: str | None = None) -> list[Verdict]:
        """Those on a digest, those on a file, or all. Newest first."""
        where = "WHERE digest = ?" if digest else "WHERE path = ?" if path else "WHERE ? IS NULL"
        rows = self._query(f"SELECT body FROM verdicts {where} ORDER BY id DESC", digest or path)
        try:
            return [Verdict(**codec.loads(body)) for (body,) in rows]
        except TypeError:
            raise self._newer() from None
        except ValueError as error:
            raise database.failure(self.path, error) from error

    def decision(self, digest: str) -> Verdict | None:
        """The last word that a person had on the plan."""
        return next((verdict for verdict in self.verdicts(digest=digest) if verdict.kind != "drafted"), None)

    # Runs

    def add_run(self, id: str, family: str, alias: str | None, start: ev.RunStarted) -> Run:
        """A run made by `--again` has the family of the one that it repeats.

        The alias is its id with no regard to inputs that have their defaults, since a default may change.
        """
        self._query("INSERT INTO runs VALUES (?, ?, ?, ?)", id, family, alias, start.path)
        run = Run(id, self.plan)
        self.append(run, start)
        return run

    def runs(
        self, *, family: str | None = None, path: str | None = None, unfinished: bool = False
    ) -> list[str]:
        """Oldest first. `unfinished` leaves out those that are done, cancelled or undone."""
        if family is not None:
            rows = self._query("SELECT id FROM runs WHERE family = ?1 OR id = ?1 ORDER BY rowid", family)
        else:
            rows = self._query("SELECT id FROM runs WHERE ?1 IS NULL OR path = ?1 ORDER BY rowid", path)
        return [id for (id,) in rows if not (unfinished and self.stopped_as(id) in ENDED)]

    def aliased(self, alias: str) -> list[str]:
        return [id for (id,) in self._query("SELECT id FROM runs WHERE alias = ? ORDER BY rowid", alias)]

    def family(self, id: str) -> str | None:
        return next((family for (family,) in self._query("SELECT family FROM runs WHERE id = ?", id)), None)

    def stopped_as(self, id: str) -> ev.RunState | None:
        """How its engine left it, if nothing has happened since. This reads one row, not the run."""
        rows = self._query("SELECT kind, body FROM events WHERE run = ? ORDER BY number DESC LIMIT 1", id)
        last = self._decode(*rows[0]) if rows else None
        return last.state if isinstance(last, ev.RunStopped) else None

    def load(self, id: str) -> Run | None:
        run = Run(id, self.plan)
        return run if self.catch_up(run) else None

    def catch_up(self, run: Run) -> list[ev.Event]:
        """Fold the events that the run has not seen, and give them."""
        events = self.events(run.id, run.length)
        try:
            for event in events:
                fold.apply(run, event)
        except (LookupError, AssertionError, AttributeError, TypeError) as error:
            where = ValueError(f"event {run.length} of run {run.id} does not follow from those before it")
            raise database.failure(self.path, where) from error
        return events

    def events(self, id: str, start: int = 0) -> list[ev.Event]:
        sql = "SELECT number, kind, body FROM events WHERE run = ? AND number >= ? ORDER BY number"
        rows = self._query(sql, id, start)
        if rows and rows[-1][0] != start + len(rows) - 1:
            raise database.failure(self.path, ValueError(f"events of run {id} are missing"))
        return [self._decode(kind, body) for _, kind, body in rows]

    def _newer(self) -> JournalError:
        return JournalError(f"{self.path} holds records from a newer Foreplan\n  Upgrade Foreplan.")

    def _decode(self, kind: str, body: str) -> ev.Event:
        try:
            return codec.decode(kind, body, self._blobs)
        except KeyError:
            raise self._newer() from None
        except (ValueError, TypeError, OSError) as error:
            raise database.failure(self.path, ValueError(str(error))) from error

    def append(self, run: Run, event: ev.Event) -> None:
        """Stamp an event, fold it into the run, and add it to the open transaction."""
        event.at = self._clock()
        try:
            self._events.append((run.id, run.length, type(event).__name__, codec.encode(event, self._blobs)))
        except OSError as error:
            raise database.failure(self.path, error) from error
        fold.apply(run, event)
        if type(event) is ev.AttemptStarted:
            node = run.nodes[event.step]
            if event.counted:
                self._count(run, node)
            for resource in node.step.uses:
                values = (run.id, node.id, resource, token(run, node))
                self._query("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?)", *values)
        elif type(event) is ev.AttemptEnded or type(event) is ev.AttemptGone:
            node = run.nodes[event.step]
            if node.step.uses and not node.alive:
                self.drop_claims(run.id, node.id)
        elif type(event) is ev.Resolved and run.nodes[event.step].acted:
            self._count(run, run.nodes[event.step])  # an earlier verdict may have voided it
        elif type(event) is ev.CallVoided:
            self._flush()
            where = "tool = ? AND run = ? AND step = ? AND serial = ?"
            self._query(f"DELETE FROM calls WHERE {where}", event.tool, run.id, event.step, event.serial)

    def _count(self, run: Run, node: Node) -> None:
        intent = node.intent
        if intent is not None and intent.tool is not None and intent.counted:
            args = codec.dumps({name: folded(value) for name, value in (intent.args or {}).items()})
            self._calls.append((intent.tool, run.id, node.id, node.intent_serial, intent.key, args))

    # Questions that span runs

    def calls(self, tool: str, run: str | None, but: str, about: dict[str, Json]) -> list[dict[str, Json]]:
        """See `Calls`. The values are their identities, as policies compare them."""
        self._flush()
        name = next((name for name in about if name.isascii() and name.isidentifier()), None)
        select = "SELECT key, args FROM calls {} WHERE tool = ?1 AND key != ?2 AND {}"
        if name is None:
            rows = self._query(select.format("", "?3 IS NULL" if run is None else "run = ?3"), tool, but, run)
        else:
            # Made on first use, so that only a project with such a policy pays for it.
            index, value = f"calls_by_{name.encode().hex()}", f"json_extract(args, '$.{name}')"
            self._query(f"CREATE INDEX IF NOT EXISTS {index} ON calls (tool, {value})")
            both = (select.format(f"INDEXED BY {index}", f"{value} {test}") for test in ("= ?3", "IS NULL"))
            rows = self._query(" UNION ALL ".join(both), tool, but, about[name])
        return [codec.loads(args) for args in dict(rows).values()]

    def claims(self, resource: str) -> Sequence[tuple[str, str, str]]:
        """The run, step and token of each attempt that was started with this resource and has not ended."""
        return self._query("SELECT run, step, token FROM claims WHERE resource = ?", resource)

    def drop_claims(self, run: str, step: str) -> None:
        self._query("DELETE FROM claims WHERE run = ? AND step = ?", run, step)
