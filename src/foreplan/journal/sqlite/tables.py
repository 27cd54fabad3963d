"""The shared tables in SQLite, with the parts that are files beside it."""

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
    _counterless_at: int | None = None  # the `news` at which there was last seen to be no counter

    def _counters(self) -> list[Any]:
        """An engine's turn has just asked for `news`. If nobody else has written, it need not ask this."""
        if self._news is not None and self._news == self._counterless_at:
            return []
        rows = super()._counters()
        self._counterless_at = None if rows else self._news
        return rows

    def _reserve(self, exclusive: bool) -> None:
        if exclusive:  # this connection may now make a counter, which is no news to itself
            self._news = self._counterless_at = None
