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
        """The ids of all runs, oldest first; or of a plan file's; or of a run and its repeats.

        `last` keeps only so many of the latest.
        """
        return listing.ids(self._components, None if plan is None else Path(plan), repeats, last)

    def runs_named(self, name: str) -> list[str]:
        """The run with this id; or else those whose ids go on from their dates with these words."""
        return listing.named(self._components, name)

    def overview(self, last: int | None = None) -> Overview:
        """Each run that has not ended, the `last` that have or all, and the drafts that await approval."""
        return listing.overview(self._components, last)

    def batches(self) -> list[OpenBatch]:
        """Those that are under way, were cut off, or have rows that could not start."""
        return listing.open_batches(self._components)

    def inbox(self) -> list[Prompt]:
        """All that awaits a person, in any run."""
        return listing.inbox(self._components)

    async def ainbox(self) -> list[Prompt]:
        return self.inbox()

    def report(self, run: str | None = None) -> Report:
        """Failures, replans, recoveries, checks, cost and time, for a run or for all."""
        from foreplan.project import history

        return history.report(self._components, run)

    # One run

    def lookup(self, run: str) -> RunSummary | None:
        """The run's line in the overview, or None if there is no such run."""
        return self._components.journal.summary(run)

    async def alookup(self, run: str) -> RunSummary | None:
        return self.lookup(run)

    def status(self, run: str) -> RunResult:
        return self._components.result(self._components.find(run))

    async def astatus(self, run: str) -> RunResult:
        return self.status(run)

    def receipts(self, run: str) -> list[Receipt]:
        return views.receipts(self._components.find(run))

    def log(self, run: str, step: str | None = None) -> Log:
        """What has happened in a run; or in a step, with all that it printed."""
        from foreplan.project import history

        return history.log(self._components, run, step)

    def watch(self, run: str) -> RunWatch:
        """A view of the run that is cheap to bring up to date."""
        return RunWatch(self._components, run)

    def follow(self, run: str) -> Iterator[Entry]:
        """The run's log from its start, and then each entry as it comes, until the run stops."""
        return watching.follow(self.watch(run))

    def afollow(self, run: str) -> AsyncIterator[Entry]:
        if self._components.settings.journal is None:
            return watching.afollow(self.watch(run))
        return hosting.iterated(self._components.settings, lambda: watching.afollow(self.watch(run)))
