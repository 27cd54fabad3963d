"""A project's lanes, shared by all its steps, runs and processes."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from foreplan import processes
from foreplan.plan.secrets import Secrets
from foreplan.workspace.git import GitError
from foreplan.workspace.lane import KINDS, Kind, Lane
from foreplan.workspace.repository import Repository


class Pool:
    def __init__(self, repository: Repository, folder: Path, secrets: Secrets) -> None:
        self.repository, self.folder, self._secrets = repository, folder, secrets

    def take(self, kind: Kind, stack: ExitStack) -> Lane:
        """The first free lane, which is held until the stack closes or the process dies."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for number in itertools.count(1):
            lane = self._lane(kind, number)
            with ExitStack() as trying:
                if trying.enter_context(lane.locked()) and self._vacate(lane):
                    stack.push(trying.pop_all())
                    return lane
        raise AssertionError("unreachable")

    def rescue(self, ref: str) -> str | None:
        """The work of a dead attempt, whether it was saved or still lies in its lane."""
        for lane in self._lanes():
            lane.load()
            while lane.record.ref == ref:
                with lane.locked() as held:
                    if held and lane.record.ref == ref:
                        lane.save()
                    else:  # someone else is saving it, and may then keep the lane
                        time.sleep(0.02)
        return self.repository.git.resolve(ref)

    def clean(self) -> list[str]:
        removed = []
        for lane in self._lanes():
            with lane.locked() as held:
                if held and self._vacate(lane):
                    if lane.kind == "work" and lane.touched():
                        lane.begin(f"refs/foreplan/rescued/{lane.folder.name}-{time.time_ns()}", ["**"])
                        lane.save()
                    lane.destroy()
                    removed.append(str(lane.folder))
        return removed

    def _lanes(self) -> list[Lane]:
        found = ((kind, path.stem) for kind in KINDS for path in sorted(self.folder.glob(f"{kind}-*.d")))
        return [self._lane(kind, int(name.partition("-")[2])) for kind, name in found]

    def _lane(self, kind: Kind, number: int) -> Lane:
        return Lane(self.repository, self.folder, kind, number, self._secrets)

    @staticmethod
    def _vacate(lane: Lane) -> bool:
        """Whether a lane can be reused. After a crash its programs may live on, and its work be unsaved."""
        if processes.find(lane.record.marker):
            return False
        if lane.record.ref:
            with suppress(GitError, OSError):
                lane.save()
        return not lane.record.ref


def release_later(held: ExitStack, occupied: Callable[[], bool]) -> None:
    """Keep a lane until it is no longer occupied. In a thread, since that may outlast the event loop."""

    def wait() -> None:
        with held:
            while occupied():
                time.sleep(0.02)

    threading.Thread(target=wait, daemon=True).start()
