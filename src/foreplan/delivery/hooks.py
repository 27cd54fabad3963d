"""Running the user's commit hooks on a commit that is about to be made, in a lane.

The hooks come from the user's checkout, and never from the branch. But hooks commonly run the branch's tests
and scripts, so they are confined whenever the branch's checks are.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from foreplan import processes
from foreplan.core.protocols import Place
from foreplan.delivery.context import ShipContext
from foreplan.plan.model import DEFAULT_TIMEOUT
from foreplan.processes import off_loop
from foreplan.processes.deadlines import Deadline
from foreplan.workspace import files
from foreplan.workspace.git import Git
from foreplan.workspace.lane import Lane

NAMES = ("pre-commit", "prepare-commit-msg", "commit-msg")
# Hook managers read these from the folder that they run in, and take their commands from them.
MANAGERS = (".pre-commit-config.yaml", "prek.toml", "lefthook.yml", "lefthook.yaml", ".lefthook.yml")


class Refused(Exception):
    """The message is what the hook said."""


class Hooks:
    def __init__(self, context: ShipContext, folder: Path, lane: Lane, place: Place) -> None:
        self._context, self._folder, self._lane = context, folder, lane
        env = {**place.env, "GIT_EDITOR": ":"}
        self._place = replace(place, folder=lane.folder, env=env)
        self._git = Git(lane.folder)  # as the hooks see it

    async def tree(self, parent: str, tree: str) -> str:
        """The tree as `pre-commit` leaves it."""
        before = tree
        for last in (False, True):
            swapped = await off_loop(self._stage, parent, tree)
            try:
                await self._run("pre-commit")
            except Refused:
                # A formatter commonly fixes the files and then fails, so try once more if files changed.
                if last or (tree := await off_loop(self._snapshot, parent, tree, swapped)) == before:
                    raise
            else:
                break
        return await off_loop(self._snapshot, parent, tree, swapped)

    async def message(self, text: str) -> str:
        file = self._lane.tmp / "COMMIT_EDITMSG"
        file.write_bytes(os.fsencode(text))
        await self._run("prepare-commit-msg", str(file), "message")
        await self._run("commit-msg", str(file))
        return self._git("stripspace", stdin=os.fsdecode(file.read_bytes())) + "\n"

    def _stage(self, parent: str, tree: str) -> set[str]:
        """Set the lane up as for `git commit`. Returns the hook managers' files swapped for the user's."""
        lane, top, swapped = self._lane, self._context.repository.top, set()
        lane.put(tree)
        for name in MANAGERS:
            if files.text(top / name) != files.text(lane.folder / name):
                files.remove(lane.folder / name)
                if (top / name).exists():
                    files.copy((top / name).resolve(), lane.folder / name)
                swapped.add(name)
        self._git("update-ref", "--no-deref", "HEAD", parent)
        self._git("read-tree", "--reset", tree)
        self._git.stage(swapped)
        return swapped

    def _snapshot(self, parent: str, tree: str, swapped: set[str]) -> str:
        """What the hook did to the commit's files, and to any that it staged."""
        staged = self._git.split("diff-index", "--cached", "--name-only", "--no-renames", "-z", parent)
        own = (change.path for change in self._context.repository.changes(parent, tree))
        return self._lane.git.stage({*staged, *own} - swapped)

    async def _run(self, name: str, *args: str) -> None:
        if not os.access(self._folder / name, os.X_OK):
            return
        context = self._context
        settings = (f"include.path={context.repository.common / 'config'}", f"core.hooksPath={self._folder}")
        command = ["git", *(part for it in settings for part in ("-c", it)), "hook", "run", name, "--", *args]
        try:
            with Deadline(DEFAULT_TIMEOUT):
                done = await processes.run(command, self._place, log=context.trace.log)
        except TimeoutError:
            raise Refused(f"your {name} hook ran past {DEFAULT_TIMEOUT:g}s") from None
        if done.code:
            said = f"your {name} hook exited {done.code}\n{done.tail(context.trace.redact)}".strip()
            raise Refused(said + processes.sandbox_hint(self._place, done.stderr + done.stdout))


@asynccontextmanager
async def of_user(context: ShipContext, commit: str) -> AsyncIterator[Hooks | None]:
    """None if the user has no hooks. The lane is set up for `commit`."""
    # Not through `Git`, which turns hooks off.
    asked = ["git", "rev-parse", "--path-format=absolute", "--git-path", "hooks"]
    answer = await off_loop(
        lambda: subprocess.check_output(asked, cwd=context.repository.top, env=processes.environment())
    )
    folder = Path(os.fsdecode(answer).removesuffix("\n"))
    if not any(os.access(folder / name, os.X_OK) for name in NAMES):
        yield None
        return
    context.announce("Running your commit hooks")
    shown, place = _hook_folders(folder, context.repository.top), context.step_place("hooks")
    async with context.workspace.lane("check", commit, place, context.trace, shown=shown) as lent:
        yield Hooks(context, folder, *lent)


def _hook_folders(folder: Path, top: Path) -> list[Path]:
    """Where the hooks and their helpers are. Husky's, in `.husky/_`, call those in the folder above."""
    hooks = ((folder / name).resolve() for name in NAMES)
    return [top / it.relative_to(top).parts[0] if it.is_relative_to(top) else it.parent for it in hooks]
