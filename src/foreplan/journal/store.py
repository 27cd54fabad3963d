"""What the rest of Foreplan may ask of a journal. Nothing here assumes one disk or one write lock.

A store is opened for one project, and sees only that project's runs and approvals. Plans, the calls that
policies count, and resources are shared by all the journal's projects. Reading creates nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.journal.records import Claim, Erased, PlanRecord, PlanRecordKind, RunSummary
from foreplan.journal.starts import Batches, Origins
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.policy import Limit

if TYPE_CHECKING:
    from foreplan.journal.branches import Branch, FollowUp


class Transactions(Protocol):
    @property
    def project(self) -> str:
        """The project's path within its repository."""

    def transaction(self) -> AbstractContextManager[None]:
        """All that is written inside is durable when it ends, or none of it is. Reads inside see it.

        Whatever is read inside, such as a run that is caught up or a name that is free, stays so until
        the end. After an error, runs that were appended to are ahead of the journal: load them again.
        """

    def turn(self) -> AbstractContextManager[None]:
        """An engine's transaction, which appends only to runs that this process owns.

        Only those runs, and what the turn reserves, are kept from changing. Raises `JournalLost` if one of
        the runs has been taken over.
        """

    def glance(self, names: Collection[str]) -> AbstractContextManager[None]:
        """Look up many runs' ids, families and aliases at once, for starts that have already been asked for.

        Inside the context, a start may read these names and its plan as they were at this call, so don't
        await there. A glance taken in a transaction is never out of date, and ends with that transaction.
        """

    def news(self) -> int:
        """A number that changes whenever someone else appends to a run that this process owns."""

    def role(self) -> str | None:
        """Who the database says that this process is, if it has users of its own."""

    def now(self) -> float:
        """The time by the journal's clock, which all its users share. Does no I/O."""

    def key(self) -> bytes:
        """The secret key for hashes that all the journal's users must agree on.

        Ask outside any transaction.
        """

    @property
    def place(self) -> str:
        """Where the journal is, for people. It holds no password."""

    def create(self) -> None:
        """Make the journal, if there is none. Writing does this too."""

    def close(self) -> None:
        """Close the connection until it is next needed, unless it is in use. Any thread may call this."""


class Plans(Protocol):
    def save_plan(self, plan: Plan, text: str | None = None) -> str:
        """Store the plan, and give its digest. `text` is the plan's canonical JSON, if the caller has it."""

    def has_plan(self, digest: str) -> bool: ...

    def plan(self, digest: str) -> Plan:
        """Always read back from the stored text, so that no caller's object can change under a run."""


class PlanRecords(Protocol):
    def add_record(self, record: PlanRecord) -> None:
        """Store the record, numbered above all of the project's records that were committed before it."""

    def last_record(self) -> int:
        """A number that none of the project's records exceeds yet, and that all later records will."""

    def plan_records(
        self,
        *,
        digest: str | None = None,
        path: str | None = None,
        kind: PlanRecordKind | None = None,
        last: int | None = None,
    ) -> list[PlanRecord]:
        """The records that match every given filter, newest first, and at most `last` of them."""

    def decision(
        self,
        digest: str,
        environment: str | None = None,
        inputs: Mapping[str, Json] | None = None,
        naming: Collection[str] = (),
    ) -> PlanRecord | None:
        """The last approval or rejection of the plan that covers a run in that environment with those inputs.

        An approval counts only if it is limited by each of the inputs in `naming`.
        """

    def drafted_files(self) -> list[str]:
        """The paths at which a planner's draft has been saved, newest first."""


class Runs(Protocol):
    """Anyone may append to a run, owner or not, after catching up with it in the same transaction."""

    def add_run(self, id: str, family: str, alias: str | None, start: ev.RunStarted) -> Run:
        """Create a run with its first event. A run made by `--again` has the family of the run it repeats."""

    def append(self, run: Run, event: ev.Event, at: float | None = None) -> None:
        """Stamp an event, fold it into the run, and buffer it for the open transaction. Does no I/O.

        A plan that the event proposes is stored with it, from `run.plans`.
        """

    def load(self, id: str) -> Run | None: ...

    def catch_up(self, run: Run) -> list[ev.Event]:
        """Fold the events that the run has not seen, and give them."""

    def behind(self, runs: Sequence[Run]) -> Sequence[Run]:
        """The runs, among these, that may have events to catch up with."""

    def events(self, id: str, start: int = 0) -> list[ev.Event]: ...

    def unique_name(self, id: str) -> str:
        """A name that no other project's run has or gets, for its git branch: the id, if that is free."""

    def assign(self, id: str) -> None:
        """Make a disputed run this project's alone, with its approvals.

        Format 1 did not record a run's project. Where the migration could not tell, each project that
        may have made the run can read it, and none can own it or append to it.
        """


class RunIndex(Protocol):
    """Each query's cost grows with its result, not with the number of ended runs. Runs come oldest first."""

    def runs(
        self,
        *,
        family: str | None = None,
        path: str | None = None,
        unfinished: bool = False,
        last: int | None = None,
    ) -> list[str]:
        """`unfinished` leaves out those that are done, cancelled or undone. `last` keeps the newest."""

    def other_versions(self, path: str, digest: str) -> list[str]:
        """The plan file's unfinished runs whose current version is not `digest`."""

    def latest(self, family: str, alias: str | None) -> str | None:
        """The last run of the family, or else with the alias, even if it has been forgotten."""

    def family(self, id: str) -> str | None:
        """None if there is no such run."""

    def count(self, *, ended: bool | None = None) -> int: ...

    def stopped_as(self, id: str) -> ev.RunState | None:
        """The state in which the run stopped. None if an engine has the run, or died while it did."""

    def summary(self, id: str) -> RunSummary | None: ...

    def summaries(
        self, *, ended: bool | None = None, path: str | None = None, last: int | None = None
    ) -> list[RunSummary]: ...

    def changes(self, since: int | None = None) -> tuple[list[RunSummary], int]:
        """The runs that may have changed since a mark, and the next mark. With no mark, the unfinished.

        Runs that have not stopped are always included, since they change, or die, with no write to the index.
        """

    def due(self, by: float) -> list[str]:
        """The stopped runs whose `wake_at` has come by then, earliest first."""

    def restless(self) -> list[str]:
        """The unfinished runs, except those that wait only for a time, a signal or an answer."""

    def abandoned(self) -> list[str]:
        """The runs that have not stopped, and whose owner has died or let its lease lapse."""

    def results(self) -> Iterator[dict[str, Json]]:
        """`RunResult.to_dict()` of every run."""


class Reservations(Protocol):
    """Ask inside a transaction. What was asked about stays reserved against other writers until it ends,
    so two runs never both take the last call or the last unit. Nothing else need be locked."""

    def counted(self, limit: Limit, run: Run, but_key: str) -> list[dict[str, Json]]:
        """The arguments of `limit.most` calls that the limit covers, or none if there are fewer.

        A call counts from its intent until it is voided, once however often it is tried. The call with
        the key `but_key` is left out.
        """

    def claims(self, resource: str) -> list[Claim]: ...

    def drop_claim(self, claim: Claim) -> None:
        """Remove the claim of an attempt that is known to be dead."""


class Ownership(Protocol):
    def release(self) -> None:
        """Give up the ownership. Calling this again does nothing."""


class Owners(Protocol):
    def own(self, id: str) -> Ownership | None:
        """Become the one owner of a run, which need not exist yet. None if it has one. Never waits.

        Ownership ends with its process or its lease, and a forked child neither has it nor prolongs it.
        """

    def release(self, ownerships: Sequence[Ownership]) -> None:
        """Release all of these ownerships, at the cost of releasing one."""

    def live(self, id: str) -> bool:
        """Whether the run has an owner, in this process or another."""

    def may_act(self, id: str) -> bool:
        """Whether this process, which took the run, is sure to own it still. Any thread may ask. No I/O."""

    def process(self) -> str:
        """Names this process among all that use the journal. Empty if they all share one disk."""

    def clone(self) -> str:
        """Names this state folder among all that use the journal. Empty if they all share one disk."""

    def can_see(self, process: str) -> bool:
        """Whether this machine can find all that a process left running: it is this process, or died here."""


class Branches(Protocol):
    """A branch's name is unique among the journal's projects."""

    def own_branch(self, name: str) -> Ownership | None:
        """Own a branch, as `own` does a run. A branch and a run of the same name are unrelated."""

    def runs_on(self, name: str) -> list[str]:
        """The runs that have opened the branch, oldest first."""

    def branch(self, name: str) -> Branch:
        """The branch's record as it was last saved, or else a blank record."""

    def save_branch(self, branch: Branch) -> None: ...

    def add_follow_up(self, plan: FollowUp) -> None: ...

    def follow_ups(self, branch: str) -> list[FollowUp]:
        """Oldest first."""

    def follow_up(self, path: str | None, digest: str | None = None) -> FollowUp | None:
        """The last follow-up that was saved at the path, or failing that, the last with the digest."""


class Logs(Protocol):
    def write_log(self, run: str, step: str, text: str) -> None:
        """Add a line, from any thread. A log is a convenience, so a failure to keep it stops nothing."""

    def read_log(self, run: str, step: str) -> str: ...


class Upkeep(Protocol):
    def ended_before(self, moment: float) -> list[str]:
        """The runs that ended or failed before that moment, and have not been forgotten."""

    def batches_of(self, id: str) -> list[str]:
        """The batches that have the run as a row."""

    def forget(self, run: Run, by: str) -> Erased:
        """In a transaction, replace an ended run by its stub.

        Catch it up first. Policies still count its calls.
        """

    def unused_plans(self, before: float, path: str | None = None) -> list[str]:
        """The project's plans, or one file's, that no run or open batch uses, untouched since `before`."""

    def forget_plans(self, digests: Collection[str]) -> set[str]:
        """In a transaction, erase the plans not in use, and give their digests.

        Decisions on them still count.
        """

    def forget_limits(self, before: float) -> None:
        """In a transaction, keep only a keyed hash of the inputs that older decisions are limited to."""

    def forget_unstarted_batches(self) -> None:
        """In a transaction, erase the rows of closed batches that started no run. `forget` misses them."""

    def scrub(self) -> None:
        """Remove erased data that lingers in the store's files. Call this outside a transaction."""

    def hide(self, text: str) -> str:
        """The keyed hash by which a forgotten value is known."""

    def back_up(self, folder: Path) -> int:
        """Fill an empty folder with a SQLite snapshot of all projects' journal. Gives the number of runs."""


class Store(
    Transactions,
    Plans,
    PlanRecords,
    Runs,
    RunIndex,
    Origins,
    Batches,
    Branches,
    Reservations,
    Owners,
    Logs,
    Upkeep,
    Protocol,
):
    """All of the above."""
