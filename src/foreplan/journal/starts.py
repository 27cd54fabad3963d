"""The part of a store that says whether a run may start: what earlier runs did, and the batches."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct, field

from foreplan.plan.model import Json
from foreplan.plan.periods import Period


class Scope(Struct, frozen=True):
    """Within one scope, the same work with the same inputs is done once."""

    environment: str | None = None
    period: Period | None = None

    @property
    def suffix(self) -> str:
        """The end of the id of a run in this scope."""
        return f"@{self.environment}" * bool(self.environment) + (
            f"-{self.period.name}" if self.period else ""
        )


class Row(Struct, frozen=True):
    line: int
    given: dict[str, Json]  # the inputs that the row fills; the others take their defaults
    unused: dict[str, str]  # the row's other cells, by column; a journal keeps only their hashes
    run: str | None = None


class Batch(Struct, frozen=True, kw_only=True):
    id: str = ""  # "batch/N", which no run can be called
    key: str  # equal for the same plan, rows and scope
    digest: str
    path: str | None  # of its plan's file
    source: str | None  # the file that its rows came from
    again: bool
    scope: Scope
    by: str = ""  # who gave the rows
    # As in `RunStarted`, for rows that have yet to start.
    variables: dict[str, str] = field(default_factory=dict)
    open: bool = True  # until every row has had its turn, or a person drops the rest
    dropped: str | None = None  # who dropped the rest, and why


class Origins(Protocol):
    """Indexed questions about earlier runs. A store records the work of each version that a run adopts."""

    def set_scope(self, id: str, scope: Scope, series: Collection[str]) -> None:
        """Call just before `add_run`, in its transaction. `series` are the run's names without the period."""

    def twins(self, work: str, inputs: Mapping[str, Json], scope: Scope) -> list[str]:
        """The runs of this work with these inputs, under any name, newest first."""

    def has_run(self, work: str) -> bool:
        """Whether this work has a run, with any inputs and in any scope."""

    def has_finished(self, digest: str, environment: str) -> bool:
        """Whether a run there has ended as done on this version of a plan, and not been undone since."""

    def period_of(self, series: Collection[str], period: Period) -> Period | None:
        """The period of an earlier run that covers the same moment, perhaps by another time zone's clock."""

    def overdue(self, series: Collection[str], period: Period) -> str | None:
        """An unfinished run of an earlier period."""


class Batches(Protocol):
    def add_batch(self, batch: Batch, rows: Iterable[tuple[str, Row]]) -> Batch:
        """Each row comes with the family of its run. Gives the batch with its id."""

    def batch(self, id: str) -> Batch | None: ...

    def last_batch(self, key: str) -> Batch | None: ...

    def open_batches(self) -> list[Batch]:
        """Oldest first."""

    def update_batch(self, batch: Batch) -> None:
        """Save the batch's digest, and whether it is open. A batch that has been dropped stays so.

        Raises `JournalLost` if this process owned the batch, and has lost it.
        """

    def close_batch(self, id: str) -> None:
        """Record that every row has had its turn. That cannot become false, so it needs no ownership."""

    def batch_rows(self, id: str) -> list[Row]:
        """In their order."""

    def count_rows(self, id: str) -> tuple[int, int]:
        """The number of rows, and the number that have no run."""

    def assign_row(self, id: str, line: int, run: str) -> bool:
        """Give a row its run. False if it has one, or has been dropped."""

    def withdraw_row(self, id: str, line: int) -> None:
        """Record that the row's run is cancelled with the whole batch, and not for a reason of its own."""

    def withdrawn(self, family: str, run: str) -> bool: ...

    def rows_like(self, family: str) -> Sequence[tuple[str | None, dict[str, str]]]:
        """The source and the unused cells of each row of this family that has, or is due to get, a run."""
