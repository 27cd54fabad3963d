"""The store in a Postgres database, which replicas on many machines share.

From the wire up: `connection` sends statements in batches, `session` carries a transaction over a lost
connection, `database` decides what each transaction locks, and `leases` keeps this process's right to its
runs. The tables and their logic are those of `journal/sql`, through `dialect`.
"""

from pathlib import Path

from foreplan.journal.postgres import glances, logs
from foreplan.journal.sql.tables import Tables


class PostgresStore(glances.Glances, logs.Logs, Tables):
    def assign(self, id: str) -> None:
        """A journal is moved here only once each of its runs has its project."""

    def scrub(self) -> None:
        """The server's files are its own to vacuum."""

    def back_up(self, folder: Path) -> int:
        from foreplan.journal.postgres.backup import back_up

        return back_up(self, folder)
