"""A stand-in for a service: a SQLite database of sample orders, and a switch that lets traffic in."""

import os
import sqlite3
import sys
from pathlib import Path

command, migration = sys.argv[1], os.environ.get("MIGRATION", "")
db = sqlite3.connect("service.db")
db.executescript("""
    CREATE TABLE IF NOT EXISTS orders AS SELECT 1 AS id, 1200 AS total;
    CREATE TABLE IF NOT EXISTS traffic AS SELECT 1 AS serving;
    CREATE TABLE IF NOT EXISTS migrations (name TEXT);
""")


def migrate(direction: str, record: str) -> None:
    """The change and the record of it share a transaction, so that `applied` can be trusted."""
    if db.execute("SELECT serving FROM traffic").fetchone()[0]:
        sys.exit("the service is still taking traffic")
    script = Path("migrations", f"{migration}.{direction}.sql")
    if db.execute(record, (migration,)).rowcount:
        if not script.is_file():
            sys.exit(f"there is no {script}")
        db.execute(script.read_text())
        print(f"{migration} {direction}")


with db:
    match command:
        case "drain" | "serve":
            db.execute("UPDATE traffic SET serving = ?", (command == "serve",))
        case "is":
            serving = db.execute("SELECT serving FROM traffic").fetchone()[0]
            sys.exit(sys.argv[2] != ("serving" if serving else "drained"))
        case "up":
            migrate("up", "INSERT INTO migrations VALUES (?)")
        case "down":
            migrate("down", "DELETE FROM migrations WHERE name = ?")
        case "applied":
            # Not 1, which is also how Python exits on an error: that must not read as "no".
            sys.exit(
                0 if db.execute("SELECT 1 FROM migrations WHERE name = ?", (migration,)).fetchone() else 9
            )
        case "smoke":
            try:
                print(db.execute("SELECT sum(total) FROM orders").fetchone()[0])
            except sqlite3.Error as error:
                sys.exit(f"the service cannot read its orders: {error}")
        case _:
            sys.exit(f"there is no command {command}")
