"""`ReadOnlyProject`: the half of the API that only reads the journal."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from foreplan import settings
from foreplan.core import views
from foreplan.core.config import Config
from foreplan.core.people import Prompt
from foreplan.core.views import Receipt, RunResult
from foreplan.plan.bulk import in_bulk
from foreplan.project import hosting, listing, watching
from foreplan.project.components import Components
from foreplan.project.watching import RunWatch
from foreplan.views.listing import OpenBatch, Overview, RunSummary

if TYPE_CHECKING:
    from foreplan.views.log import Log
    from foreplan.views.report import Report
    from foreplan.views.story import Entry


@hosting.never_blocks_its_host
class ReadOnlyProject:
    """A project's runs, to look at. It loads no tool, model or policy, so it opens fast."""

    def __init__(self, folder: str | os.PathLike[str] = ".") -> None:
        self._components = Components(settings.load(Path(folder), {}, conditions=False))

    def close(self) -> None:
        """Close the journal, and end the MCP servers that were started."""
        self._components.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def folder(self) -> Path:
        """The project's root folder."""
        return self._components.root

    @property
    def config(self) -> Config:
        """The keys of foreplan.toml, as attributes."""
        return self._components.config

    def redact(self, text: str) -> str:
        """The text without the values of the project's secrets."""
        return self._components.scrub(text)

    # Many runs

    def runs(
        self,
        *,
        plan: str | os.PathLike[str] | None = None,
        repeats: str | None = None,
        last: int | None = None,
    ) -> list[str]:
        """The ids of all runs, oldest first.

        `plan` keeps those of one plan file, `repeats` keeps one run and its repeats by `again`, and `last`
        keeps only so many of the newest.
        """
        return listing.ids(self._components, None if plan is None else Path(plan), repeats, last)

    def runs_named(self, name: str) -> list[str]:
        """The ids of the runs that a name could mean.

        That is the run with this very id, or else those that it is short for, as "add-login" is for
        "2030-01-31-add-login".
        """
        return listing.named(self._components, name)

    def overview(self, last: int | None = None) -> Overview:
        """A summary of each run, and the planner's drafts that await approval.

        With `last`, only so many of the ended runs are included. Runs that have not ended always are.
        """
        return listing.overview(self._components, last)

    def batches(self) -> list[OpenBatch]:
        """The batches that are under way, were cut off, or have rows that could not start."""
        return listing.open_batches(self._components)

    def inbox(self) -> list[Prompt]:
        """Every `Prompt` that awaits a person, in any run."""
        return listing.inbox(self._components)

    async def ainbox(self) -> list[Prompt]:
        """The async form of `inbox`."""
        return self.inbox()

    def report(self, run: str | None = None) -> Report:
        """Failures, replans, recoveries, checks, cost and time, for a run or for all."""
        from foreplan.project import history

        return history.report(self._components, run)

    # One run

    def lookup(self, run: str) -> RunSummary | None:
        """One run's summary, as in `overview`, or None if there is no such run. Cheaper than `status`."""
        return self._components.journal.summary(run)

    async def alookup(self, run: str) -> RunSummary | None:
        """The async form of `lookup`."""
        return self.lookup(run)

    def status(self, run: str) -> RunResult:
        """A run's state, steps, output, prompts and remedies, as they are now."""
        with in_bulk():
            return self._components.result(self._components.find(run))

    async def astatus(self, run: str) -> RunResult:
        """The async form of `status`."""
        return self.status(run)

    def receipts(self, run: str) -> list[Receipt]:
        """The effects that a run has had on the outside world, and who approved and confirmed each."""
        with in_bulk():
            return views.receipts(self._components.find(run))

    def log(self, run: str, step: str | None = None) -> Log:
        """What has happened in a run, in words. With a `step`, only in that step, and all that it printed."""
        from foreplan.project import history

        return history.log(self._components, run, step)

    def watch(self, run: str) -> RunWatch:
        """A view of the run that is cheap to bring up to date."""
        return RunWatch(self._components, run)

    def follow(self, run: str) -> Iterator[Entry]:
        """Yield each entry of a run's log, past and to come, until the run stops."""
        return watching.follow(self.watch(run))

    def afollow(self, run: str) -> AsyncIterator[Entry]:
        if self._components.settings.journal is None:
            return watching.afollow(self.watch(run))
        return hosting.iterated(self._components.settings, lambda: watching.afollow(self.watch(run)))
