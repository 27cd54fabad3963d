"""Opening the database, and the format that it is in."""

from __future__ import annotations

import fcntl
import os
import sqlite3
from pathlib import Path

from foreplan.errors import JournalError
from foreplan.journal.connection import Connection

FORMAT = 1
APPLICATION = 0x46504C4E  # "FPLN"
BUSY_SECONDS = 60

SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE verdicts (id INTEGER PRIMARY KEY, digest TEXT NOT NULL, path TEXT, body TEXT NOT NULL);
CREATE INDEX verdicts_by_digest ON verdicts (digest);
CREATE TABLE runs (id TEXT NOT NULL UNIQUE, family TEXT NOT NULL, alias TEXT, path TEXT);
CREATE INDEX runs_by_family ON runs (family);
CREATE INDEX runs_by_alias ON runs (alias);
CREATE TABLE events (
    run TEXT, number INTEGER, kind TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, number)
) WITHOUT ROWID;
-- These two only index the events, for questions that span runs.
CREATE TABLE calls (
    tool TEXT, run TEXT, step TEXT, serial INTEGER, key TEXT NOT NULL, args TEXT NOT NULL,
    PRIMARY KEY (tool, run, step, serial)
) WITHOUT ROWID;
CREATE TABLE claims (
    run TEXT, step TEXT, resource TEXT, token TEXT NOT NULL, PRIMARY KEY (run, step, resource)
) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def connect(path: Path) -> sqlite3.Connection:
    """Open the journal, creating it if need be. A file that is not ours to read is left untouched."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite does not wait its turn to set up a new database, so processes queue here.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not path.exists():
                path.touch(mode=0o600)
            db = Connection(path, BUSY_SECONDS)
            try:
                _prepare(db, path)
                db.guard(path)
            except BaseException:
                db.close()
                raise
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # a child that was forked meanwhile shares the descriptor
            os.close(folder)
    except (OSError, sqlite3.Error) as error:
        raise failure(path, error) from error
    return db


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    (application,) = db.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise JournalError(f"{path} is not a Foreplan journal\n  Move it away, or set FOREPLAN_STATE.")
    if version > FORMAT:
        raise JournalError(
            f"{path} was written by a newer Foreplan (format {version}; this one reads {FORMAT})\n"
            "  Upgrade Foreplan. Nothing was changed."
        )
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync does not reach the disk
    # A commit that overwrites the WAL syncs twice as fast as one that lengthens it, so it is kept short.
    db.execute("PRAGMA wal_autocheckpoint = 128")
    if not version:
        db.execute("PRAGMA journal_mode = WAL")
        db.executescript(SCHEMA)


def failure(path: Path, error: Exception) -> JournalError:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or not isinstance(error, OSError | sqlite3.Error):
        remedy = "Restore it from a backup. A new journal would not know which effects have happened."
        return JournalError(f"the journal {path} is damaged: {error}\n  {remedy}")
    if name.startswith("SQLITE_BUSY"):
        remedy = "Another process has held it for a minute. Let that go on or end it, then try again."
    else:
        remedy = "Make sure that its disk has room and that you may write there, then try again."
    return JournalError(f"cannot use the journal {path}: {error}\n  {remedy}")
