"""The journal: plans, their approvals, and every run's events. `store.py` says what it can do.

These words are used throughout the package, besides those in `core/__init__.py`:

- family: the id that a run shares with its repeats by `--again`.
- alias: a run's id worked out without the inputs that have their defaults, since a default may change.
- work: a hash of what a plan does, whatever its steps are called (`plan/work.py`).
- claim: the record that an attempt holds a resource.
- stub: the few events that are left of a run once it has been forgotten (`core/stubs.py`).
- format 1: the journal's first format, which did not record a run's project.
- disputed: said of a run from format 1 that may belong to any of several projects.
"""

import time
from collections.abc import Callable

from foreplan.errors import ForeplanError
from foreplan.journal.records import Claim, PlanRecord, RunSummary, token
from foreplan.journal.sqlite import SqliteStore
from foreplan.journal.sqlite.relocation import settle
from foreplan.journal.store import Ownership, Store
from foreplan.settings import Settings

__all__ = [
    "Claim",
    "Ownership",
    "PlanRecord",
    "RunSummary",
    "Store",
    "migrate",
    "open_store",
    "settle",
    "token",
]


def open_store(settings: Settings, clock: Callable[[], float] | None = None) -> Store:
    """A project's store, for one thread. Nothing is opened until it is used. `clock` stamps events."""
    if settings.journal is None:
        return SqliteStore(settings.state, settings.root, settings.project, clock or time.time)
    _require_psycopg()
    from foreplan.journal.postgres import PostgresStore

    return PostgresStore(settings, clock)


def migrate(settings: Settings) -> int | None:
    """Make a Postgres journal's tables, and move the SQLite journal, if any, there. Gives the runs moved."""
    if settings.journal is None:
        raise ForeplanError(
            "no Postgres journal is set\n"
            '  Put journal = "postgresql://..." at the top of foreplan.toml, or set FOREPLAN_JOURNAL.'
        )
    _require_psycopg()
    from foreplan.journal.postgres.moving import move

    return move(settings)


def _require_psycopg() -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise ForeplanError(
            'a Postgres journal needs psycopg\n  Install it with: pip install "foreplan[postgres]"'
        ) from None
