"""Owning a run under a lease, taking one over, and refusing an owner that has lost it."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any, cast

from foreplan.core import events as ev
from foreplan.core.hashing import fingerprint
from foreplan.core.state import Run
from foreplan.journal import keys
from foreplan.journal.postgres import presence
from foreplan.journal.postgres.database import Database
from foreplan.journal.postgres.leases import Keeper, Lease, Tenure, keeper_of
from foreplan.journal.postgres.session import TENURE, deposed
from foreplan.journal.sql.calls import Calls
from foreplan.journal.sql.index import RunIndex
from foreplan.journal.sql.runs import Appended
from foreplan.journal.store import Ownership

# After a restart of the server every lease has lapsed, so owners get a moment to renew theirs.
_LAPSED = "expires < now() AND pg_postmaster_start_time() < now() - make_interval(secs => ?3)"
_HOLDER = "FROM leases l JOIN tenures t ON t.id = tenure WHERE project = ?1 AND l.id = ?2"


class Owners(RunIndex, Calls, Database):
    _turn: Tenure | None = None  # set while the open transaction is an engine's turn
    _news = 0
    # A copy of the policy counters, for turns that record calls. Each turn checks it as it begins.
    _known_counters: Sequence[Any] | None = None
    _counters_hold = False
    _decides = False  # a turn has locked the reservations exclusively, and may do so again

    @cached_property
    def _keeper(self) -> Keeper:
        return keeper_of(self._server, self.state)

    @cached_property
    def _guarded(self) -> dict[str, int | None]:
        """The runs that nobody else can append to in this transaction, each with its owner's tenure."""
        return {}

    @cached_property
    def _to_tell(self) -> set[int]:
        return set()

    def _reset(self) -> None:
        self._guarded.clear()
        self._to_tell.clear()
        self._turn, self._counters_hold = None, False
        super()._reset()

    # Owning

    def process(self) -> str:
        if (name := presence.known(self.state)) is None or not self._server.ready:
            self.create()
            name = presence.name(self.state)
        return name

    def clone(self) -> str:
        self.create()
        return fingerprint(keys.in_folder(self.state).hex())[:16]

    def can_see(self, process: str) -> bool:
        return process in ("", presence.known(self.state)) or presence.has_died(self.state, process)

    def own(self, id: str) -> Lease | None:
        while lease := self._keeper.enter((self.project, id), self.process()):
            taken = False
            try:
                with nullcontext() if self._in_transaction else self.transaction():
                    written = self._take(lease)
                taken = written  # reached only if the transaction committed
            finally:
                if not taken:
                    self._keeper.withdraw(lease)
            if taken or not lease.tenure.ended:
                return lease if taken else None
        return None

    def release(self, ownerships: Sequence[Ownership]) -> None:
        self._keeper.release(cast(Sequence[Lease], ownerships))

    def _take(self, lease: Lease) -> bool:
        """Write the lease, taking the run over if its owner has lapsed.

        The caller holds the project's lock.
        """
        tenure, (_, id) = lease.tenure, lease.name
        if not tenure.safe:
            self._keeper.renew(tenure)
        sql = """INSERT INTO leases SELECT ?1, ?2, id, ?4 FROM tenures WHERE id = ?3
            ON CONFLICT (project, id) DO UPDATE SET number = ?4 WHERE leases.tenure = ?3 RETURNING 1"""
        while not self._execute(sql, *lease.name, tenure.id, lease.number):
            if not self._execute("SELECT 1 FROM tenures WHERE id = ?", tenure.id):
                tenure.ended = True
                return False
            for theirs, process, lapsed in self._holder(id, self.project):
                dead = presence.has_died(self.state, process)
                if not (lapsed or dead):
                    return False
                self._lock(TENURE, theirs)  # so the old owner's turn is either over or refused
                self._execute(f"DELETE FROM tenures WHERE id = ? AND ({dead} OR expires < now())", theirs)
        self._guarded[id] = tenure.id  # no engine has this run yet, so it needs no lock
        return True

    def _holder(self, id: str, project: str) -> list[tuple[int, str, bool]]:
        return self._query(f"SELECT tenure, process, {_LAPSED} {_HOLDER}", project, id, self._grace)

    @property
    def _grace(self) -> float:
        return self._server.lease / 2

    def _owner(self, id: str, project: str | None = None) -> str | None:
        for _, process, lapsed in self._holder(id, self.project if project is None else project):
            if not (lapsed or presence.has_died(self.state, process)):
                return process.partition("/")[0]
        return None

    def abandoned(self) -> list[str]:
        sql = f"""SELECT r.id, process, {_LAPSED} FROM runs r
            LEFT JOIN leases l ON (l.project, l.id) = (r.project, r.id) LEFT JOIN tenures t ON t.id = tenure
            WHERE state IS NULL AND r.project = ?1 ORDER BY serial"""
        rows = self._query(sql, self.project, None, self._grace)
        owners = {process for _, process, _ in rows}
        dead = {it for it in owners if it is None or presence.has_died(self.state, it)}
        return [id for id, process, lapsed in rows if lapsed or process in dead]

    # Fencing

    def may_act(self, id: str) -> bool:
        lease = self._keeper.held.get((self.project, id))
        return lease is not None and lease.tenure.safe

    @contextmanager
    def turn(self) -> Iterator[None]:
        tenure = self._tenure()
        if not tenure.safe:
            self._keeper.renew(tenure)
        with self._locked(TENURE, tenure.id):
            if self._known_counters is not None:
                self._reserve(exclusive=False)
            self._news, counters = self._news_of(tenure)
            self._turn = tenure
            self._counters_hold = self._known_counters is not None and len(self._known_counters) == counters
            yield

    def _counters(self) -> Sequence[Any]:
        if self._counters_hold and self._known_counters is not None:
            return self._known_counters
        counters = super()._counters()
        self._known_counters = counters if self._turn and not self._decides else None
        return counters

    def _reserve(self, exclusive: bool) -> None:
        if exclusive:  # stop taking the shared lock first: two turns that both upgrade it would deadlock
            self._decides, self._known_counters = True, None
        super()._reserve(exclusive)

    def _tenure(self) -> Tenure:
        if self._keeper.tenure is None or self._keeper.tenure.ended:
            raise deposed()
        return self._keeper.tenure

    def news(self) -> int:
        return self._news if self._turn else self._news_of(self._tenure())[0]

    def _news_of(self, tenure: Tenure) -> tuple[int, int]:
        """A number that changes when others append to the tenure's runs, and the number of counters."""
        sql = "SELECT news, (SELECT count(*) FROM counters) FROM tenures WHERE id = ?"
        for news, counters in self._execute(sql, tenure.id):
            return news + (tenure.id << 32), counters
        tenure.ended = True
        raise deposed()

    def behind(self, runs: Sequence[Run]) -> Sequence[Run]:
        sql = """SELECT name, (SELECT true FROM events WHERE run = name AND number = length) FROM (
            SELECT (SELECT name FROM runs WHERE project = ?1 AND id = given.id), length, place
            FROM unnest(?2::text[], ?3::bigint[]) WITH ORDINALITY AS given (id, length, place) OFFSET 0
        ) AS named ORDER BY place"""
        for run in runs:
            self._guard(run.id)
        rows = self._query(sql, self.project, [run.id for run in runs], [run.length for run in runs])
        self._names.update((run, name) for run, (name, _) in zip(runs, rows, strict=True))
        return [run for run, (_, more) in zip(runs, rows, strict=True) if more]

    def events(self, id: str, start: int = 0) -> list[ev.Event]:
        if self._in_transaction and not self._turn:
            self._guard(id)
        return super().events(id, start)

    def _write(self, name: str, run: Run, appended: Appended) -> None:
        if (tenure := self._guard(run.id)) is not None and appended.first and not self._turn:
            self._to_tell.add(tenure)
        super()._write(name, run, appended)

    def _fence(self, id: str) -> None:
        self._guard(id)

    def _guard(self, id: str) -> int | None:
        """Lock out the run's owner, and return its tenure. Raises if we were the owner and have lost it."""
        lease = self._keeper.held.get((self.project, id))
        if self._turn:
            if lease is None or lease.tenure is not self._turn:
                raise deposed()
            return self._turn.id
        if id not in self._guarded:
            sql = f"""SELECT tenure, pg_advisory_xact_lock({TENURE}, tenure) FROM leases
                WHERE project = ? AND id = ?"""
            self._guarded[id] = next((row[0] for row in self._execute(sql, self.project, id)), None)
        if lease and lease.thread == threading.get_ident() and lease.tenure.id != self._guarded[id]:
            lease.tenure.ended = True
            raise deposed()
        return self._guarded[id]

    def _before_commit(self) -> None:
        for tenure in self._to_tell:
            self._execute("UPDATE tenures SET news = news + 1 WHERE id = ?", tenure)
