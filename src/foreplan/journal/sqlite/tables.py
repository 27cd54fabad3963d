"""The shared tables in SQLite, with the parts that are files beside it."""

from collections.abc import Sequence
from typing import Any

from foreplan.journal.sql import tables
from foreplan.journal.sqlite import assignment, logs, owners, upkeep

TRIGGERS = """
CREATE TABLE totals (project TEXT PRIMARY KEY, ended INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER run_ended AFTER UPDATE OF ended ON runs WHEN new.ended != old.ended BEGIN
    INSERT INTO totals VALUES (new.project, 1)
    ON CONFLICT DO UPDATE SET ended = ended + new.ended - old.ended;
END;
CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN
    UPDATE totals SET ended = ended - old.ended WHERE project = old.project;
END;
CREATE TRIGGER call_filed AFTER INSERT ON subjects BEGIN
    INSERT INTO tallies VALUES (new.counter, new.subject, 1) ON CONFLICT DO UPDATE SET calls = calls + 1;
END;
CREATE TRIGGER call_voided AFTER DELETE ON subjects BEGIN
    UPDATE tallies SET calls = calls - 1 WHERE counter = old.counter AND subject = old.subject;
END;
"""


class Tables(tables.Tables, assignment.Assignment, owners.Owners, logs.Logs, upkeep.Upkeep):
    SCHEMA = tables.SCHEMA + TRIGGERS
    _counted_at: int | None = None  # the `news` at which the counters were last read

    def _counters(self) -> Sequence[Any]:
        """An engine's turn has just asked for `news`. If nobody else has written, it need not ask this."""
        if self._news is not None and self._news == self._counted_at:
            return self._counter_rows
        rows = super()._counters()
        self._counted_at = self._news
        return rows

    def _forget_counters(self) -> None:
        self._news = self._counted_at = None  # a connection's own write is no news to it
        super()._forget_counters()
