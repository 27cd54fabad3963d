"""The store in a Postgres database, which replicas on many machines share.

From the wire up: `connection` sends statements in batches, `session` carries a transaction over a lost
connection, `database` decides what each transaction locks, and `leases` keeps this process's right to its
runs. The tables and their logic are those of `journal/sql`, through `dialect`.

A *lease* says which process owns a run. All of a process's leases point to its *tenure*, one row that expires
unless the process renews it. A *turn* is a transaction of an engine, on runs that its process owns. A
*glance* is one read that answers the lookups of many runs that are starting.
"""

from pathlib import Path

from foreplan.journal.postgres import glances, logs
from foreplan.journal.sql.tables import Tables


class PostgresStore(glances.Glances, logs.Logs, Tables):
    def assign(self, id: str) -> None:
        """Nothing to do: a journal is moved to Postgres only once each of its runs has a project."""

    def scrub(self) -> None:
        """Nothing to do: only the server can vacuum its files."""

    def back_up(self, folder: Path) -> int:
        from foreplan.journal.postgres.backup import back_up

        return back_up(self, folder)
