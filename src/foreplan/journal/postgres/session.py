"""Transactions that outlive their connections, and each process's pool of sessions.

Once a transaction has appended an event, the caller's memory is ahead of the journal, so the caller cannot
simply start again. Instead, a session remembers what it has sent and what came back. On a new connection it
sends all of that again, and goes on if every answer is the same. Each transaction that writes also advances
the session's row in `commits`. That *mark* tells whether a COMMIT that was cut off went through.

While an engine's turns follow each other quickly, each commit takes the next turn's *opening* with it: its
BEGIN, its locks and its first read. That saves the turn a round trip, and is the same transaction, only begun
*ahead*. If the turn doesn't come soon, a thread rolls it back, since others may be waiting for its locks.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from weakref import WeakSet

from foreplan.errors import JournalError, JournalLost
from foreplan.journal.postgres.connection import Connection, Disconnected, Refused, Rows, Statement
from foreplan.settings.journal import shown

BUSY_SECONDS = 60
BREATH = 0.5  # seconds for which calls fail at once, after we have given up on the server
MOST_IDLE = 4
QUICK = 0.002  # seconds between turns, at most, for one to be opened ahead
STREAK = 4  # quick turns in a row before that is done, so that slow steps seldom hold a lock
SWEEP = 0.01  # seconds between looks for an opening whose turn has not come
log = logging.getLogger("foreplan")

_BEGIN: Statement = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
_COMMIT: Statement = ("COMMIT", ())
_ROLLBACK: Statement = ("ROLLBACK", ())
# The timeouts keep a paused process from holding its locks. Each statement is written for an index, and table
# scans are off because query plans are cached: one that scans a small table would keep on once it has grown.
# Behind a pooler, these are set for each transaction alone.
_LIMITS = """SELECT set_config('idle_in_transaction_session_timeout', $1, $2),
    set_config('lock_timeout', $1, $2), CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', $2) END,
    set_config('enable_seqscan', 'off', $2), set_config('enable_bitmapscan', 'off', $2),
    set_config('jit', 'off', $2)"""
# Violates NOT NULL if this transaction, or a later one of the session, has already been committed.
_MARK = """INSERT INTO foreplan.commits VALUES ($1, $2, now()) ON CONFLICT (session) DO UPDATE
    SET number = CASE WHEN commits.number < $2 THEN $2 END, at = now()"""
# Ends lock holders that were cut off in the middle of a batch, which the idle timeout does not reach.
_END_STUCK = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event = 'ClientRead'
    AND greatest(xact_start, query_start, state_change) < now() - make_interval(secs => $1)
    AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = ANY($2))"""
# The first halves of our advisory locks' keys.
LOCKS = TABLES, PROJECT, TENURE, RESERVATIONS, NAMES = [0x46504C00 + n for n in range(5)]
_NO_SUCH_ROW = "23503"  # a foreign key's violation


def deposed() -> JournalLost:
    return JournalLost(
        "this process was paused or cut off for longer than its lease, and another has taken over\n"
        "  Nothing was recorded. See how things stand with: foreplan status"
    )


class Server:
    """A database, as one process knows it."""

    def __init__(self, url: str, lease: float) -> None:
        self.url, self.lease, self.place = url, lease, shown(url)
        self.reached = False  # until we first connect, a failure is more likely a mistake than an outage
        self.ready = False  # its tables are there, in the present format
        self.skew = 0.0  # how far its clock is known to be ahead of ours
        self.given_up: float | None = None  # when we last gave up on reaching it; None while it is reachable
        self.users: WeakSet[object] = WeakSet()
        self._idle: list[DatabaseSession] = []
        self._sweep_wanted: threading.Event | None = None  # None until there is a thread that waits for it

    def take(self) -> DatabaseSession:
        try:
            return self._idle.pop()
        except IndexError:
            return DatabaseSession(self)

    def give_back(self, session: DatabaseSession) -> None:
        if len(self._idle) < MOST_IDLE:
            self._idle.append(session)
            if session.ahead:
                self._sweep_soon()
        else:
            session.close()

    def _sweep_soon(self) -> None:
        if (wanted := self._sweep_wanted) is None:
            wanted = threading.Event()
            threading.Thread(target=self._sweep, args=[wanted], name="foreplan-sweep", daemon=True).start()
            self._sweep_wanted = wanted
        if not wanted.is_set():
            wanted.set()

    def _sweep(self, wanted: threading.Event) -> None:
        """Roll back openings whose turns have not come. It has a thread, since a tool may block the loop."""
        while wanted.wait():
            time.sleep(SWEEP)
            wanted.clear()
            for session in [it for it in self._idle.copy() if it.ahead]:
                if session.quick:
                    wanted.set()
                    continue
                try:
                    self._idle.remove(session)
                except ValueError:  # someone has just taken it
                    continue
                with suppress(Disconnected, Refused):
                    session.try_once([])
                self.give_back(session)
                self.leave(None)

    @contextmanager
    def session(self) -> Iterator[DatabaseSession]:
        session = self.take()
        try:
            yield session
        finally:
            self.give_back(session)

    def leave(self, store: object) -> None:
        """Drop a user of the server. Once none is left, close the idle connections."""
        if store is not None:
            self.users.discard(store)
        with suppress(IndexError):
            while not self.users:
                self._idle.pop().close()

    def forget_connections(self) -> None:
        """In a forked child, drop the connections, which belong to the parent."""
        for session in self._idle:
            session.disown()
        self._idle, self._sweep_wanted = [], None

    def connect(self, silence: float) -> Connection:
        connection = Connection(self.url, silence)
        before = time.time()
        (((theirs,),),) = connection.send([("SELECT extract(epoch FROM clock_timestamp())", ())], silence)
        self.skew, self.reached = theirs - min(max(theirs, before), time.time()), True
        self.given_up = None
        return connection

    def failure(self, error: Exception) -> JournalError:
        if isinstance(error, Refused) and (error.code, error.table) == (_NO_SUCH_ROW, "leases"):
            return deposed()  # the lease names a tenure that a takeover has deleted
        if isinstance(error, Refused) and error.busy:
            remedy = "Another process has held it for a minute. Let that go on or end it, then try again."
        elif isinstance(error, Refused) and error.code == "42501":
            remedy = (
                'Have a role that may create tables run "foreplan migrate", and grant this one USAGE on the '
                'schema "foreplan" and SELECT, INSERT, UPDATE and DELETE on its tables.'
            )
        elif isinstance(error, Refused):
            remedy = "See the server's log, then try again."
        else:
            remedy = 'Make sure that the server is up, and that "journal" or FOREPLAN_JOURNAL is right.'
        kind = JournalLost if isinstance(error, Disconnected) and self.reached else JournalError
        return kind(f"cannot use the journal {self.place}: {error}\n  {remedy}")


class DatabaseSession:
    """A connection that reconnects, for one thread at a time.

    Outside a transaction, use it only for statements that are safe to repeat.
    """

    def __init__(self, server: Server) -> None:
        self._server, self._name, self._number = server, os.urandom(12).hex(), 0
        self._connection: Connection | None = None
        self.silence = max(server.lease / 2, 2.0)
        self._lock: Statement | None = None  # the lock that opens the transaction; None outside one
        self._begun = False  # BEGIN has been sent on the present connection
        self._sent: list[Statement] = []
        self._answers: list[Rows] = []
        self._waiting: list[Statement] = []
        self._writes = False
        self.ahead = False  # `_opening` has been sent for the next transaction, and its answers are unread
        self._opening: list[Statement] = []  # of the present transaction, or else of the last
        self._committed_at = 0.0
        self._streak = 0  # transactions in a row that have quickly followed one with the same opening

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._begun, self.ahead = None, False, False

    def disown(self) -> None:
        if self._connection is not None:
            self._connection.disown()

    def try_once(self, statements: Sequence[Statement], then: Sequence[Statement] = ()) -> list[Rows]:
        """Send statements with no retry, after rolling back an opening that was sent ahead.

        Raises `Disconnected` or `Refused`.
        """
        if self._lock is None:
            self._opening = []
        first = [_ROLLBACK] if self.ahead and self._answers_ahead() else []
        if not (first or statements):
            return []
        try:
            answers = self._connected().send([*first, *statements], self.silence, then)[len(first) :]
            self.ahead = bool(then)
        except BaseException:
            self.close()
            raise
        return answers

    @property
    def quick(self) -> bool:
        return time.monotonic() < self._committed_at + QUICK

    def _answers_ahead(self) -> list[Rows] | None:
        """The answers to the opening that was sent ahead, or None if it failed, which does no harm."""
        self.ahead, answers = False, None
        try:
            with suppress(Disconnected, Refused):
                answers = self._connected().rest(self.silence)
        finally:
            if answers is None:
                self.close()
        return answers

    def _connected(self) -> Connection:
        if self._connection is None:
            connection = self._server.connect(self.silence)
            if connection.direct:
                connection.send([self._limits(local=False)], self.silence)
            self._connection = connection
        return self._connection

    def _limits(self, local: bool) -> Statement:
        return _LIMITS, (str(round(self._server.lease * 1000 / 3)), local)

    def begin(self, kind: int, key: int) -> None:
        self._lock = ("SELECT pg_advisory_xact_lock($1, $2)", (kind, key))

    def defer(self, statement: Statement, writes: bool = True) -> None:
        """Queue a statement, to be sent with the next one whose answer is needed."""
        self._waiting.append(statement)
        self._writes |= writes

    def ask(self, statement: Statement, writes: bool = False) -> Rows:
        batch, self._waiting = [*self._waiting, statement], []
        answers = self._exchange(batch)
        if self._lock is not None:
            self._sent += batch
            self._answers += answers
            self._writes |= writes
        return answers[-1]

    def send_for_good(self) -> None:
        """Send what is queued, and keep no copy to replay. A lost connection then fails the transaction."""
        self.ask(("SELECT", ()))
        self._sent, self._answers = [("SELECT", ())], []

    def commit(self, recurs: bool = False) -> None:
        """If the transaction `recurs`, and its opening writes nothing, the next may be opened ahead."""
        try:
            if self._writes:
                self._number += 1
                then = self._opening if recurs and self._streak >= STREAK else ()
                self._exchange(self._waiting, (_MARK, (self._name, self._number)), then)
                self._begun, self._committed_at = False, time.monotonic()
        finally:
            self.roll_back()

    def roll_back(self) -> None:
        self._lock, self._sent, self._answers, self._waiting, self._writes = None, [], [], [], False
        if self._begun:
            self._begun = False
            with suppress(Disconnected, Refused):
                self.try_once([_ROLLBACK])

    def _exchange(
        self, batch: list[Statement], mark: Statement | None = None, then: Sequence[Statement] = ()
    ) -> list[Rows]:
        """Send a batch, retrying after a lost connection or a busy lock. With a `mark`, also commit."""
        began, tries, server = time.monotonic(), 0, self._server
        if server.given_up is not None and began < server.given_up + BREATH:
            raise server.failure(Disconnected("it is still out of reach"))
        while True:
            try:
                answers = self._send(batch, mark, then)
                server.given_up = None
                return answers
            except _CommittedBefore:
                return []
            except Refused as error:
                if not error.busy or time.monotonic() > began + BUSY_SECONDS:
                    raise server.failure(error) from None
                with suppress(Disconnected, Refused):
                    self.try_once([(_END_STUCK, (server.lease / 2, LOCKS))])
            except Disconnected as error:
                spent = tries and (server.given_up or time.monotonic() > began + server.lease)
                if spent or not server.reached:
                    server.given_up = time.monotonic() if server.reached else None
                    unknown = ", so the last change may or may not be recorded" * (mark is not None)
                    raise server.failure(Disconnected(f"{error}{unknown}")) from None
                if tries == 1:
                    log.warning("Waiting for the journal %s: %s", server.place, error)
                time.sleep(min(0.05 * tries, 0.25))
            tries += 1

    def _send(self, batch: list[Statement], mark: Statement | None, then: Sequence[Statement]) -> list[Rows]:
        marks, ending = ([mark], [_COMMIT]) if mark else ([], [])
        if self._lock is None or self._begun:
            return self.try_once([*batch, *marks, *ending], then)
        # Take the lock before the mark: an earlier try holds it until it has committed, or never can.
        limits = [] if self._connected().direct else [self._limits(local=True)]
        opening = [_BEGIN, *limits, self._lock, *marks]
        try:
            if self._sent:
                self._replay(opening)
                answers = self.try_once([*batch, *ending])
            else:
                answers = self._open([*opening, *batch, *ending])[len(opening) :]
        except Refused as error:
            raise _CommittedBefore if mark and error.table == "commits" else error from None
        self._begun = True
        return answers

    def _open(self, opening: list[Statement]) -> list[Rows]:
        again = self.quick and opening == self._opening
        answers = (self._answers_ahead() if again and self.ahead else None) or self.try_once(opening)
        self._opening = opening
        self._streak = self._streak + 1 if again and self._connected().direct else 0
        return answers

    def _replay(self, opening: list[Statement]) -> None:
        try:
            if self.try_once([*opening, *self._sent])[len(opening) :] == self._answers:
                return
        except Refused as error:  # the server accepted all this before, so someone has written since
            if error.busy or error.table == "commits":
                raise
        self.close()
        raise JournalLost(
            f"the connection to the journal {self._server.place} was lost, and the journal has changed "
            "since\n  Nothing was recorded. Try again."
        )


class _CommittedBefore(Exception):
    pass
