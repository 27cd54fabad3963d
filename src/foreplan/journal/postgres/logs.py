"""What each step's programs and agents print. A thread writes it, so that printing never waits."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress

from foreplan.journal.logs import LARGEST, line_of
from foreplan.journal.postgres.connection import Disconnected, Refused, Statement
from foreplan.journal.postgres.database import Database
from foreplan.journal.postgres.session import Server

DELAY = 0.1  # seconds for which lines are gathered
_STEP = "project = $1 AND run = $2 AND step = $3"
_LENGTH = f"(SELECT coalesce(max(upto), 0) FROM foreplan.logs WHERE {_STEP})"
ADD = f"""INSERT INTO foreplan.logs VALUES ($1, $2, $3, {_LENGTH} + length($4::bytea), $4)
    ON CONFLICT DO NOTHING"""
_TRIM = f"DELETE FROM foreplan.logs WHERE {_STEP} AND upto < {_LENGTH} - {LARGEST * 3 // 4}"


class _Writer:
    def __init__(self) -> None:
        self._waiting: dict[Server, dict[tuple[str, str, str], bytearray]] = {}
        self._mutex, self._writing = threading.Lock(), threading.Lock()

    def add(self, server: Server, step: tuple[str, str, str], line: bytes) -> None:
        with self._mutex:
            if not self._waiting:
                timer = threading.Timer(DELAY, self.flush)
                timer.daemon = True
                timer.start()
            text = self._waiting.setdefault(server, {}).setdefault(step, bytearray())
            text += line
            del text[: -LARGEST // 4]

    def flush(self) -> None:
        with self._writing:
            with self._mutex:
                waiting, self._waiting = self._waiting, {}
            for server, steps in waiting.items():
                batch: list[Statement] = []
                for step, text in steps.items():
                    batch += [(ADD, (*step, bytes(text))), (_TRIM, step)]
                with server.session() as session:
                    for _ in range(2):  # the first try may only find that an idle connection has died
                        with suppress(Disconnected, Refused):
                            session.try_once(batch)
                            break


_writer = _Writer()
atexit.register(_writer.flush)
os.register_at_fork(after_in_child=lambda: _Writer.__init__(_writer))


class Logs(Database):
    def close(self) -> None:
        _writer.flush()
        super().close()

    def write_log(self, run: str, step: str, text: str) -> None:
        _writer.add(self._server, (self.project, run, step), line_of(text))

    def _forget_logs(self, run: str) -> None:
        _writer.flush()
        self._execute("DELETE FROM logs WHERE project = ? AND run = ?", self.project, run)

    def read_log(self, run: str, step: str) -> str:
        _writer.flush()
        sql = "SELECT text FROM logs WHERE project = ? AND run = ? AND step = ? ORDER BY upto"
        parts = self._query(sql, self.project, run, step)
        return b"".join(part for (part,) in parts).decode(errors="replace")
