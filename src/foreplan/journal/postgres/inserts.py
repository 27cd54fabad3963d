"""Rows that a transaction inserts one by one, gathered so that one statement takes many."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foreplan.journal.postgres import dialect
from foreplan.journal.postgres.connection import Statement
from foreplan.journal.postgres.dialect import Translated

ROWS_AT_ONCE = 16  # kept small, since each number of rows needs its own prepared statement


class Inserts:
    """Buffers inserts. Rows are sent before any other statement uses their table, so none can miss them."""

    def __init__(self, send: Callable[[Statement], None]) -> None:
        self._send = send
        self._rows: dict[Translated, list[Sequence[Any]]] = {}

    def add(self, insert: Translated, row: Sequence[Any]) -> None:
        if (rows := self._rows.get(insert)) is None:
            self.send(insert.tables)
            self._rows[insert] = [row]
        # Skip a repeat that would do nothing, such as the plan that is saved with each of its runs.
        elif not (row == rows[-1] and insert.sql.endswith("DO NOTHING")):
            rows.append(row)
            if len(rows) == ROWS_AT_ONCE:
                self._send_rows(insert)

    def send(self, tables: frozenset[str] | None = None) -> None:
        """Send the buffered rows that involve these tables, or else all of them."""
        for insert in [it for it in self._rows if tables is None or it.tables & tables]:
            self._send_rows(insert)

    def _send_rows(self, insert: Translated) -> None:
        rows = self._rows.pop(insert)
        self._send((dialect.with_rows(insert, len(rows)), [cell for row in rows for cell in row]))
