"""This process's ownership of its runs, and the heartbeat thread that renews it.

A process has one *tenure*, a row that expires by the database's clock. Each run that it owns has a *lease*,
which points to that row, so one heartbeat renews any number of runs. Taking a run over deletes the lapsed
tenure, with all its leases. A tenure's id is the fencing token: each transaction that appends for an owner
first locks the tenure, and checks that it still exists.

The heartbeat has a thread and a connection of its own, so a blocked event loop loses no lease.
"""

from __future__ import annotations

import itertools
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from foreplan.journal.postgres.connection import Disconnected, Refused
from foreplan.journal.postgres.session import TENURE, DatabaseSession, Server

_BEGIN = """WITH old_tenures AS (
        DELETE FROM foreplan.tenures WHERE id IN (SELECT id FROM foreplan.tenures t
            WHERE expires < now() - interval '1 day'
            AND NOT EXISTS (SELECT FROM foreplan.leases WHERE tenure = t.id) FOR UPDATE SKIP LOCKED)
    ), old_commits AS (
        DELETE FROM foreplan.commits WHERE session IN (
            SELECT session FROM foreplan.commits WHERE at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)
    ) INSERT INTO foreplan.tenures (process, expires) VALUES ($1, now() + make_interval(secs => $2))
    RETURNING id"""
_RENEW = "UPDATE foreplan.tenures SET expires = now() + make_interval(secs => $2) WHERE id = $1 RETURNING 1"
# A release is neither synced to disk nor retried: if it is lost, the next heartbeat removes the lease.
_HASTY = ("SELECT set_config('synchronous_commit', 'off', true)", ())
# A turn that we gave up on may yet commit, so no lease is released while a turn holds the tenure's lock.
_NO_TURN = f"(SELECT pg_try_advisory_xact_lock({TENURE}, $1))"
_AFTER_TURNS = f"SELECT pg_advisory_xact_lock({TENURE}, $1)"
_RELEASE = "DELETE FROM foreplan.leases WHERE tenure = $1 AND number = ANY($2)"
_TIDY = f"""WITH stale AS (SELECT project, id FROM foreplan.leases
        WHERE tenure = $1 AND number < $2 AND number != ALL($3) FOR UPDATE SKIP LOCKED)
    DELETE FROM foreplan.leases WHERE (project, id) IN (SELECT * FROM stale)
    AND CASE WHEN EXISTS (SELECT FROM stale) THEN {_NO_TURN} END"""
_END = f"DELETE FROM foreplan.tenures WHERE id = $1 AND {_NO_TURN}"
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # keeps counting during a suspend


def _now() -> float:
    return time.clock_gettime(_CLOCK)


@dataclass(eq=False)
class Tenure:
    id: int
    safe_until: float  # counted from before the last renewal was sent, so never past the real expiry
    ended: bool = False

    @property
    def safe(self) -> bool:
        return not self.ended and _now() < self.safe_until


@dataclass(eq=False)
class Lease:
    keeper: Keeper
    name: tuple[str, str]  # the project and the id
    tenure: Tenure
    number: int
    thread: int  # the owning thread; other threads append to the run as outsiders do

    def release(self) -> None:
        self.keeper.release([self])


class Keeper:
    """Keeps this process's tenure alive, from its first lease until a heartbeat finds no lease left."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.tenure: Tenure | None = None
        self.held: dict[tuple[str, str], Lease] = {}
        self._numbers, self._mutex = itertools.count(), threading.Lock()

    def enter(self, name: tuple[str, str], process: str) -> Lease | None:
        """Make a lease in memory, for the caller to write. None if this process already has that lease."""
        with self._mutex:
            if name in self.held:
                return None
            if self.tenure is None or self.tenure.ended:
                sent = _now()
                with self.server.session() as session:
                    ((id,),) = session.ask((_BEGIN, (process, self.server.lease)))
                self.tenure = Tenure(id, sent + self.server.lease)
                threading.Thread(
                    target=self._beat, args=[self.tenure], name="foreplan-lease", daemon=True
                ).start()
            self.held[name] = Lease(self, name, self.tenure, next(self._numbers), threading.get_ident())
            return self.held[name]

    def withdraw(self, lease: Lease) -> bool:
        """Forget the lease in memory, and return whether it was still held."""
        return self.held.get(lease.name) is lease and self.held.pop(lease.name, None) is not None

    def release(self, leases: Iterable[Lease]) -> None:
        numbers: dict[int, list[int]] = {}
        for lease in leases:
            if self.withdraw(lease) and lease.tenure.safe:
                numbers.setdefault(lease.tenure.id, []).append(lease.number)
        for tenure, its in numbers.items():
            with suppress(Disconnected, Refused), self.server.session() as session:
                session.try_once([_HASTY, (_AFTER_TURNS, (tenure,)), (_RELEASE, (tenure, its))])

    def renew(self, tenure: Tenure) -> None:
        """Renew now, ahead of the heartbeat. A lapsed tenure can be renewed, unless it was taken over."""
        sent = _now()
        with self.server.session() as session:
            self._renewed(tenure, sent, bool(session.ask((_RENEW, (tenure.id, self.server.lease)))))

    def _renewed(self, tenure: Tenure, sent: float, found: bool) -> None:
        tenure.safe_until = sent + self.server.lease
        tenure.ended |= not found

    def _beat(self, tenure: Tenure) -> None:
        session, lease = DatabaseSession(self.server), self.server.lease
        session.silence = pause = lease / 4
        while not tenure.ended:
            time.sleep(pause)
            with self._mutex:
                held = [it.number for it in self.held.copy().values() if it.tenure is tenure]
                upto = next(self._numbers)
                tenure.ended |= not held
            try:
                sent = _now()
                if not held:
                    session.try_once([(_END, (tenure.id,))])
                    break
                found, _ = session.try_once([(_RENEW, (tenure.id, lease)), (_TIDY, (tenure.id, upto, held))])
                self._renewed(tenure, sent, bool(found))
                pause = lease / 4
            except (Disconnected, Refused):
                pause = min(lease / 10, 0.5)
        session.close()
        self.server.leave(None)


_keepers: dict[tuple[Server, object], Keeper] = {}


def keeper_of(server: Server, folder: object) -> Keeper:
    return _keepers.get((server, folder)) or _keepers.setdefault((server, folder), Keeper(server))


def _disown_in_child() -> None:
    for keeper in _keepers.values():
        Keeper.__init__(keeper, keeper.server)


os.register_at_fork(after_in_child=_disown_in_child)
