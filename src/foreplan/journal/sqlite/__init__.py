"""The store in one SQLite database and the folder around it. Each file has one job, and its tables."""

from foreplan.journal.sqlite.tables import Tables


class SqliteStore(Tables):
    def _upgrade(self, version: int) -> None:
        if version:
            from foreplan.journal.sqlite.migration import from_format_1

            from_format_1(self)
        else:
            self._execute(self.SCHEMA)
