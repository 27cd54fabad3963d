"""The journal: plans, their approvals, and every run's events. `store.py` says what it can do."""

import time
from collections.abc import Callable

from foreplan.journal.records import Claim, PlanRecord, RunSummary, token
from foreplan.journal.sqlite import SqliteStore
from foreplan.journal.sqlite.relocation import settle
from foreplan.journal.store import Ownership, Store
from foreplan.settings import Settings

__all__ = ["Claim", "Ownership", "PlanRecord", "RunSummary", "Store", "open_store", "settle", "token"]


def open_store(settings: Settings, clock: Callable[[], float] = time.time) -> Store:
    """A project's store, for one thread. Nothing is opened until it is used. `clock` stamps events."""
    return SqliteStore(settings.state, settings.root, settings.project, clock)
