"""Following a run through the journal, whichever process carries it out."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from foreplan.plan.secrets import mask
from foreplan.project.components import Components
from foreplan.views.run import RunView

if TYPE_CHECKING:
    from foreplan.views.activity import StepActivity
    from foreplan.views.story import Entry

POLL = 0.1  # seconds


class RunWatch(RunView):
    """A run that `refresh` brings up to date by reading only what is new. One thread may use it at a time."""

    def __init__(self, components: Components, id: str) -> None:
        run, events = components.take(id)
        super().__init__(run, components.journal.now)
        self._components, self._events = components, events
        self.refresh()

    def refresh(self) -> bool:
        """Read the events that are new since the last call, and say whether there were any."""
        live = self._components.live(self.id)  # first, so that a run which has just ended does not seem dead
        events = self._components.journal.catch_up(self._run)
        self._events += events
        self.live = self._run.stop is None and (live or self._components.live(self.id))
        return bool(events)

    def printed(self, step: str) -> str:
        return mask(self._components.journal.read_log(self.id, step))

    def at_work(self) -> list[StepActivity]:
        """An agent's `latest` comes from its log, since another process may be carrying out the run."""
        return [
            replace(it, latest=self._last_line(it.id)) if self._run.nodes[it.id].kind.model else it
            for it in super().at_work()
        ]

    def _last_line(self, step: str) -> str:
        log = self._components.journal.read_log(self.id, step)
        return mask(log[-4000:].rstrip().rpartition("\n")[2])[:300].strip()

    def pull_request(self) -> int | None:
        """The number of the pull request that `ship` has opened for the run's branch, if any."""
        opened = self._run.branch
        pull = self._components.journal.branch(opened.branch).pull if opened else None
        return pull[1] if pull else None

    def patch(self, commit: str) -> str:
        """What a step's commit changes."""
        return self._components.scrub(self._components.workspace.diff(commit, renames=True))


def follow(watch: RunWatch) -> Iterator[Entry]:
    yield from watch.entries()
    while watch.live:
        time.sleep(POLL)
        yield from _news(watch)


async def afollow(watch: RunWatch) -> AsyncIterator[Entry]:
    import asyncio

    for entry in watch.entries():
        yield entry
    while watch.live:
        await asyncio.sleep(POLL)
        for entry in _news(watch):
            yield entry


def _news(watch: RunWatch) -> list[Entry]:
    told = watch.length
    watch.refresh()
    return watch.entries(told)
