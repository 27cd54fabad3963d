"""A project's lanes, shared by all its steps, runs and processes."""

from __future__ import annotations

import itertools
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from foreplan import processes
from foreplan.plan.secrets import Secrets
from foreplan.workspace import files
from foreplan.workspace.git import GitError
from foreplan.workspace.lane import KINDS, Kind, Lane
from foreplan.workspace.repository import Repository

_POOLS = "foreplan-lanes"  # a file in .git that lists the pools, to find lanes after the project moves


class LanePool:
    def __init__(self, repository: Repository, folder: Path, secrets: Secrets) -> None:
        self.repository, self.folder, self._secrets = repository, folder, secrets

    def take(self, kind: Kind, stack: ExitStack, prefer: str = "") -> Lane:
        """A free lane, held until the stack closes or the process dies.

        If `prefer` is a path inside a lane, that lane is tried first.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.folder not in self._noted():
            with (self.repository.common / _POOLS).open("ab") as file:
                file.write(os.fsencode(f"{os.urandom(8).hex()} {self.folder}\n"))
        preferred = re.findall(rf"^{re.escape(str(self.folder))}/(?:.*?/)??{kind}-(\d+)\b", prefer)
        for number in itertools.chain(map(int, preferred), itertools.count(1)):
            lane = Lane(self.repository, self.folder, kind, number, self._secrets)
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
                        lane.save(release=self._owns(lane))
                        break
                    time.sleep(0.02)  # someone else is saving it, and may then keep the lane
        return self.repository.git.resolve(ref)

    def clean(self) -> list[str]:
        removed = []
        for lane in self._lanes():
            with lane.locked() as held:
                if held and self._vacate(lane):
                    if lane.kind == "work" and lane.touched():
                        lane.begin(f"refs/foreplan/rescued/{lane.name}-{time.time_ns()}", ["**"])
                        lane.save()
                    removed.append(str(lane.folder))
                    lane.destroy()
        return removed

    def _lanes(self) -> list[Lane]:
        """The lanes of every pool that this repository has used, including those from before it moved."""
        worktrees = (
            Path(files.text(path).strip()).parent
            for path in self.repository.common.glob("worktrees/*/gitdir")
        )
        earlier = (path.parent for path in worktrees if Path(f"{path}.d/record").is_file())
        return [
            Lane(self.repository, pool, kind, int(number), self._secrets)
            for pool in dict.fromkeys([self.folder, *self._noted(), *earlier])
            for kind in KINDS
            for path in sorted(pool.glob(f"{kind}-*.d"))
            if (number := path.stem.partition("-")[2]).isdecimal()
        ]

    @property
    def owner(self) -> str:
        """A random id for the repository, or "" until it has first taken a lane."""
        return files.text(self.repository.common / _POOLS).partition(" ")[0]

    def _noted(self) -> list[Path]:
        lines = files.text(self.repository.common / _POOLS).split("\n")[:-1]
        return [Path(line.partition(" ")[2]) for line in lines]

    def _owns(self, lane: Lane) -> bool:
        """Whether the lane is ours. Another pool may belong to a sibling project, or to a copy's original."""
        record = lane.record
        if record.ref and record.owner not in ("", self.owner):
            return False  # the work of a repository that used to be at this path
        return lane.pool == self.folder or (bool(record.commit) and record.stranded)

    def _vacate(self, lane: Lane) -> bool:
        """Try to free a lane for reuse. After a crash its programs may still run, or its work be unsaved."""
        if not self._owns(lane) or processes.find(lane.record.marker):
            return False
        if lane.record.ref:
            with suppress(GitError, OSError):
                lane.save()
        return not lane.record.ref


def release_later(held: ExitStack, occupied: Callable[[], bool]) -> None:
    """Release a lane once it is no longer occupied. A thread waits, since that may outlast the event loop."""

    def wait() -> None:
        with held:
            while occupied():
                time.sleep(0.02)

    threading.Thread(target=wait, daemon=True).start()
