"""A connection that sends a batch of statements in one round trip, and never waits for ever.

It uses psycopg's binding of libpq. A cursor would cost more than most of these statements do, and has no
way to give up on a server that has gone silent.
"""

from __future__ import annotations

import os
import select
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import psycopg
from psycopg import pq

Statement: TypeAlias = tuple[str, Sequence[Any]]
Rows: TypeAlias = list[Any]

_ROWS, _DONE, _END = pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK, pq.ExecStatus.PIPELINE_SYNC
# Converters by Postgres type oid. Every other type is read as text.
_READERS: dict[int, Callable[[bytes], Any]] = {
    16: b"t".__eq__,
    17: lambda data: pq.Escaping().unescape_bytea(data),
    **dict.fromkeys((20, 21, 23), int),
    **dict.fromkeys((701, 1700), float),
}
# Classes of SQLSTATE: a broken connection, a server that is stopping or starting, a session that it has
# ended, one connection too many, and a primary that has become a standby.
_GONE = ("08", "57P", "25P03", "53300", "25006")
_BUSY = ("40001", "40P01", "55P03")
MOST_PREPARED = 500


class Disconnected(Exception):
    """What was sent may or may not have been carried out."""


class Refused(Exception):
    """The server has answered with an error."""

    def __init__(self, message: str, code: str, table: str) -> None:
        super().__init__(message)
        self.code, self.busy = code, code in _BUSY
        self.table = table  # the table whose constraint was violated


class Connection:
    def __init__(self, url: str, silence: float) -> None:
        try:
            self._handle = psycopg.connect(
                url,
                autocommit=True,
                connect_timeout=max(2, round(silence)),
                client_encoding="UTF8",
                fallback_application_name="foreplan",
            )
        except psycopg.ProgrammingError:  # its message may quote the password
            raise Disconnected("its address is not a valid URL") from None
        except psycopg.Error as error:
            raise Disconnected(_gist(error)) from None
        self._pq, self._poll = self._handle.pgconn, select.poll()
        self._pq.enter_pipeline_mode()
        self._socket = self._pq.socket
        self._prepared: dict[str, bytes] = {}
        self._later: list[bool] = []  # for each result that `rest` will read, whether it is wanted
        self.direct = False
        # Behind a pooler each transaction may get another session, which lacks our prepared statements.
        (((backend,),),) = self.send([("SELECT pg_backend_pid()", ())], silence)
        self.direct = backend == self._pq.backend_pid

    def close(self) -> None:
        self._handle.close()

    def disown(self) -> None:
        """Close the socket in a forked child, without ending the parent's session on the server."""
        if not self._handle.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._socket)
            self.close()

    def send(
        self, statements: Sequence[Statement], silence: float, then: Sequence[Statement] = ()
    ) -> list[Rows]:
        """Run the statements, and return each one's rows.

        After a COMMIT, those in `then` may follow in the same flight. They are not waited for, so call `rest`
        before sending more.
        An error closes the connection, which rolls its transaction back.
        """
        try:
            wanted = self._queue(statements)
            if then:
                self._pq.send_flush_request()
                self._later = self._queue(then)
            self._pq.pipeline_sync()
            return self._collect(wanted, silence, to_the_end=not then)
        except BaseException as error:
            raise self._closed_by(error) from None

    def rest(self, silence: float) -> list[Rows]:
        try:
            return self._collect(self._later, silence, to_the_end=True)
        except BaseException as error:
            raise self._closed_by(error) from None

    def _closed_by(self, error: BaseException) -> BaseException:
        self.close()
        return Disconnected(_gist(error)) if isinstance(error, psycopg.OperationalError) else error

    def _queue(self, statements: Sequence[Statement]) -> list[bool]:
        """For each result that the statements will have, say whether that is a statement's own."""
        link, wanted = self._pq, list[bool]()
        for sql, values in statements:
            name = self._prepared.get(sql)
            if name is None and self.direct and len(self._prepared) < MOST_PREPARED:
                name = self._prepared[sql] = b"s%d" % len(self._prepared)
                link.send_prepare(name, sql.encode())
                wanted.append(False)
            if name is None:
                link.send_query_params(sql.encode(), list(map(_written, values)))
            else:
                link.send_query_prepared(name, list(map(_written, values)))
            wanted.append(True)
        return wanted

    def _collect(self, wanted: list[bool], silence: float, to_the_end: bool) -> list[Rows]:
        link, found = self._pq, list[Rows]()
        while link.flush():  # the server may stop reading until we take its answers
            self._wait(select.POLLIN | select.POLLOUT, silence)
        while to_the_end or len(found) < len(wanted):
            while link.is_busy():
                self._wait(select.POLLIN, silence)
            if (result := link.get_result()) is None:
                if link.status == pq.ConnStatus.BAD:
                    raise Disconnected("the server closed the connection")
            elif (status := result.status) == _END:
                break
            elif status in (_ROWS, _DONE):
                found.append(_rows(result) if result.ntuples else [])
            else:
                raise _error(result)
        return [rows for rows, keep in zip(found, wanted, strict=True) if keep]

    def _wait(self, events: int, silence: float) -> None:
        self._poll.register(self._socket, events)
        if not self._poll.poll(silence * 1000):
            raise Disconnected(f"no answer for {silence:.3g} seconds")
        self._pq.consume_input()


def _written(value: Any) -> bytes | None:
    if isinstance(value, str):  # Escape NULs, at which Postgres would cut the text short. JSON has none.
        return value.encode(errors="backslashreplace").replace(b"\0", b"\\x00")
    if isinstance(value, int):
        return b"%d" % value
    if value is None:
        return None
    if isinstance(value, bytes):
        return b"\\x" + value.hex().encode()
    if isinstance(value, list):
        items = (str(item).replace("\\", "\\\\").replace('"', '\\"') for item in value)
        return _written("{" + ",".join(f'"{item}"' for item in items) + "}")
    return b"%r" % value


def _rows(result: pq.abc.PGresult) -> Rows:
    readers = [(n, _READERS.get(result.ftype(n), bytes.decode)) for n in range(result.nfields)]
    get = result.get_value
    return [
        tuple([None if (cell := get(row, n)) is None else read(cell) for n, read in readers])
        for row in range(result.ntuples)
    ]


def _error(result: pq.abc.PGresult) -> Exception:
    code = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
    said = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    message = _gist(said.decode(errors="replace"))
    table = (result.error_field(pq.DiagnosticField.TABLE_NAME) or b"").decode()
    return Disconnected(message) if code.startswith(_GONE) else Refused(message, code, table)


def _gist(error: object) -> str:
    return " ".join(str(error).strip().partition("\n")[0].rpartition("failed: ")[2].split())
