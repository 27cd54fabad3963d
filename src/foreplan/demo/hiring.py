"""The tools of a hiring process. They act on hiring.db, a SQLite database of made-up candidates."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from foreplan import ABSENT, Blocked, Context, Failed, tool

HERE = Path(__file__).parent
# Beside a project's copy of this file, or, if it is imported from the package, in the current folder.
DATABASE = (HERE if (HERE / "foreplan.toml").exists() else Path()) / "hiring.db"


@dataclass
class Screening:
    name: str
    qualified: bool
    active: bool  # false once they have withdrawn


@dataclass
class Band:
    low: int
    mid: int
    high: int


@dataclass
class Report:
    clear: bool


@dataclass
class Letter:
    letter: int


@tool(effect="read")
def screen(candidate: str) -> Screening:
    """Read a candidate's application."""
    with database() as db:
        row = look_up(db, candidate)
        return Screening(row["name"], qualified=row["years"] >= 3, active=not row["withdrawn"])


@tool(effect="read")
def salary_band() -> Band:
    """Look up the salary band of the post."""
    with database() as db:
        return Band(*db.execute("SELECT low, mid, high FROM band").fetchone())


@tool(effect="idempotent")
def background_check(ctx: Context, candidate: str) -> Report:
    """Run a candidate's background check."""
    with database() as db:
        row = look_up(db, candidate)
    time.sleep(row["check_seconds"])  # a real agency would take days
    with database() as db:
        # The key is the same on each attempt, so a repeat adds no second row.
        db.execute("INSERT OR IGNORE INTO checks VALUES (?, ?, ?)", (ctx.key, candidate, row["clear"]))
    return Report(clear=bool(row["clear"]))


def find_letter(ctx: Context, **args: object) -> object:
    """After a crash, Foreplan asks this whether the letter went out."""
    with database() as db:
        row = db.execute("SELECT id FROM letters WHERE key = ? AND NOT revoked", (ctx.key,)).fetchone()
        return Letter(row["id"]) if row else ABSENT


def revoke_offer(ctx: Context, **args: object) -> None:
    """`foreplan undo` calls this."""
    with database() as db:
        db.execute("UPDATE letters SET revoked = 1 WHERE key = ?", (ctx.key,))


# These two have the default effect, "once": Foreplan never repeats such a call by itself.


@tool(probe=find_letter, undo=revoke_offer)
def send_offer(ctx: Context, candidate: str, salary: int) -> Letter:
    """Send a candidate an offer."""
    return send(ctx.key, "offer", candidate, salary)


@tool(probe=find_letter)
def send_rejection(ctx: Context, candidate: str) -> Letter:
    """Send a candidate a rejection."""
    return send(ctx.key, "rejection", candidate, None)


def send(key: str, kind: str, candidate: str, salary: int | None) -> Letter:
    with database() as db:
        if look_up(db, candidate)["withdrawn"]:
            raise Blocked(f"{candidate} has withdrawn")
        sql = "INSERT INTO letters (key, kind, candidate, salary) VALUES (?, ?, ?, ?) RETURNING id"
        return Letter(db.execute(sql, (key, kind, candidate, salary)).fetchone()["id"])


def look_up(db: sqlite3.Connection, candidate: str) -> sqlite3.Row:
    row: sqlite3.Row | None = db.execute("SELECT * FROM candidates WHERE id = ?", (candidate,)).fetchone()
    if row is None:
        raise Failed(f'there is no candidate "{candidate}"; the ids are C1 to C30')
    return row


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    """One transaction. The first fills the database from sample.sql."""
    with closing(sqlite3.connect(DATABASE, timeout=60)) as db, db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in (HERE / "sample.sql").read_text().split(";"):
                db.execute(statement)
        yield db
