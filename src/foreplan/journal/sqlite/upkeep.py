"""Scrubbing the journal's files of what has been forgotten, and copying them."""

from __future__ import annotations

import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

from foreplan.errors import JournalError
from foreplan.journal import codec, keys
from foreplan.journal.sqlite.connection import Connection
from foreplan.journal.sqlite.database import BUSY_SECONDS, Database
from foreplan.settings import location

_BLOBS = """SELECT body FROM events WHERE body LIKE '"%'"""


class Upkeep(Database):
    def scrub(self) -> None:
        """Rewrite the files, since deleted and overwritten rows stay in free pages and in the WAL."""
        if self._blobs.is_dir():
            with self.transaction():  # a writer stores a file before the event that names it
                named = {codec.loads(body) for (body,) in self._execute(_BLOBS)}
                for file in self._blobs.iterdir():
                    if file.name not in named:
                        file.unlink()
        self._execute("VACUUM")
        deadline = time.monotonic() + BUSY_SECONDS
        # SQLite waits for readers and writers, but not for another checkpoint, which any commit may make.
        while self._execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise JournalError(
                    f"another program is reading {self.path}, so its WAL still holds what was forgotten\n"
                    "  Let that program finish, then repeat the command."
                )
            time.sleep(0.01)

    def back_up(self, folder: Path) -> int:
        (folder / keys.FILE).write_bytes(self.key())
        self._execute("VACUUM INTO ?", str(copy := folder / location.JOURNAL))
        with closing(Connection(copy, BUSY_SECONDS)) as db:
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            blobs = [codec.loads(body) for (body,) in db.execute(_BLOBS)]
            ((runs,),) = db.execute("SELECT count(DISTINCT name) FROM runs")
        for name in blobs:
            (folder / "blobs").mkdir(exist_ok=True)
            shutil.copyfile(self._blobs / name, folder / "blobs" / name)
        for log in self.state.glob("logs/*/*"):
            (target := folder / log.relative_to(self.state)).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # a full log is renamed
                shutil.copyfile(log, target)
        return int(runs)
