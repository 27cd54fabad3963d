"""What the shared tables need from a database."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreplan.errors import JournalError

if TYPE_CHECKING:
    from foreplan.core.state import Run
    from foreplan.journal.store import Ownership

FORMAT = 2
ALL = 2**62  # as a LIMIT


@cache
def insertion(table: str, columns: int, if_new: bool) -> str:
    return f"INSERT {'OR IGNORE ' * if_new}INTO {table} VALUES (?{', ?' * (columns - 1)})"


class Database:
    """The store's other parts build on this class. Its defaults suit a database with one write lock."""

    # SQL for the index's latest change number, and for the number to give a row that changes now.
    LAST_CHANGE = "SELECT coalesce(max(changed), 0) FROM runs"
    NEXT_CHANGE = f"({LAST_CHANGE}) + 1"

    project: str
    _clock: Callable[[], float]
    _blobs: Path | None = None  # the folder for large events, if they are kept apart

    @property
    def place(self) -> str:
        """Names the journal in messages."""
        raise NotImplementedError

    @property
    def _in_transaction(self) -> bool:
        raise NotImplementedError

    def transaction(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def turn(self) -> AbstractContextManager[None]:
        return self.transaction()

    def news(self) -> int:
        raise NotImplementedError

    def behind(self, runs: Sequence[Run]) -> Sequence[Run]:
        return runs

    def now(self) -> float:
        return time.time()

    def own(self, id: str) -> Ownership | None:
        raise NotImplementedError

    def release(self, ownerships: Sequence[Ownership]) -> None:
        for ownership in ownerships:
            ownership.release()

    def glance(self, names: Collection[str]) -> AbstractContextManager[None]:
        return nullcontext()

    def live(self, id: str) -> bool:
        return self._owner(id) is not None

    def key(self) -> bytes:
        raise NotImplementedError

    def role(self) -> str | None:
        return None

    def process(self) -> str:
        return ""

    def clone(self) -> str:
        return ""

    def can_see(self, process: str) -> bool:
        return True

    def may_act(self, id: str) -> bool:
        return True

    def _owner(self, id: str, project: str | None = None) -> str | None:
        raise NotImplementedError

    def _fence(self, id: str) -> None:
        """Refuse the transaction if this process owned `id`, and has lost it."""

    def _execute(self, sql: str, *values: Any) -> list[Any]:
        raise NotImplementedError

    def _query(self, sql: str, *values: Any) -> list[Any]:
        """Read, seeing what the transaction has buffered. A journal that does not exist reads as empty."""
        raise NotImplementedError

    def _query_records(self, sql: str, *values: Any) -> list[Any]:
        """`_query` for the project's plan records, which nobody else can change during a `transaction`."""
        return self._query(sql, *values)

    def _insert(self, table: str, rows: Sequence[Sequence[Any]], if_new: bool = False) -> None:
        raise NotImplementedError

    def _reserve(self, exclusive: bool) -> None:
        """Until the transaction ends, keep others from changing counts and claims, or from relying on them.

        A writer that changes them takes the lock shared. One that decides by them takes it `exclusive`.
        """

    def _lock_name(self, name: str, exclusive: bool = True) -> None:
        """Until the transaction ends, keep other projects from taking or erasing what has this name."""

    def _forget_logs(self, run: str) -> None:
        raise NotImplementedError

    def _flush(self) -> None:
        """Write what is buffered."""

    def _reset(self) -> None:
        """Forget all that held only for the transaction that has just ended."""

    def _failure(self, error: Exception) -> JournalError:
        raise NotImplementedError

    def _newer(self) -> JournalError:
        return JournalError(f"{self.place} holds records from a newer Foreplan\n  Upgrade Foreplan.")

    def _newer_format(self, version: int) -> JournalError:
        return JournalError(
            f"{self.place} was written by a newer Foreplan (format {version}; this one reads {FORMAT})\n"
            "  Upgrade Foreplan. Nothing was changed."
        )

    def _damaged(self, why: object) -> JournalError:
        remedy = "Restore it from a backup. A new journal would not know which effects have happened."
        return JournalError(f"the journal {self.place} is damaged: {why}\n  {remedy}")
