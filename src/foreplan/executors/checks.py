"""The phase "verify": running a step's checks, on the very commit that would land if it has one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from foreplan import processes
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Place
from foreplan.executors.candidates import Rejected, lands
from foreplan.executors.shell import variables
from foreplan.plan.globs import covers, root
from foreplan.processes import off_loop
from foreplan.processes.deadlines import Deadline
from foreplan.workspace import SetupFailed, Workspace, files
from foreplan.workspace.detect import feeds_setup
from foreplan.workspace.lane import Lane


class Checker:
    """Its methods raise `Rejected` at the first check that fails."""

    def __init__(self, workspace: Workspace, config: Config) -> None:
        self._workspace, self._config = workspace, config

    def _commands(self, attempt: Attempt) -> list[str]:
        shared = self._config.workspace.check if lands(attempt.step) else ()
        return list(dict.fromkeys((*attempt.step.check, *shared)))

    async def in_place(self, attempt: Attempt) -> None:
        commands = self._commands(attempt)
        with self._workspace.in_place(attempt.place, writes=("**",) if commands else ()) as place:
            await _check(attempt, place, commands, None)

    async def on_commit(self, attempt: Attempt, commit: str, changed: Sequence[str] = ()) -> None:
        commands, setup = self._commands(attempt), self._config.workspace.setup or ""
        if not (commands or attempt.step.produces):
            return
        async with AsyncExitStack() as stack:
            lending = self._workspace.lane("check", commit, attempt.place, attempt.trace, commands=commands)
            try:
                async with Deadline(attempt.timeout if setup else None):
                    lane, place = await stack.enter_async_context(lending)
            except TimeoutError:
                raise Rejected(f"the workspace's setup `{setup}` ran past {attempt.timeout:g}s") from None
            except SetupFailed as error:
                if any(feeds_setup(path, setup) for path in changed):
                    raise Rejected(str(error)) from None
                raise
            await _check(attempt, place, commands, lane)


async def _check(attempt: Attempt, place: Place, commands: Sequence[str], lane: Lane | None) -> None:
    for pattern in attempt.step.produces:
        found = await off_loop(_exists, place.folder, pattern)
        where = " in the commit: it was not made, git ignores it, or it is outside writes" if lane else ""
        _record(attempt, f"produces {pattern}", found, "" if found else f"{pattern} does not exist{where}")
    if commands:
        place = replace(place, env={**variables(attempt.args), **place.env})
    for index, command in enumerate(commands):
        if lane and index:  # a formatter's fixes must not help the next check
            await off_loop(lane.put, lane.record.commit)
        attempt.trace.log(f"$ {command}")
        try:
            async with Deadline(attempt.timeout):
                done = await processes.run(command, place, log=attempt.trace.log)
        except TimeoutError:
            _record(attempt, command, False, f"the check `{command}` ran past {attempt.timeout:g}s")
        else:
            failure = f"the check `{command}` exited {done.code}\n" if done.code else ""
            _record(attempt, command, not done.code, f"{failure}{done.tail(attempt.trace.redact)}".strip())


def _record(attempt: Attempt, check: str, ok: bool, evidence: str) -> None:
    attempt.trace.checked(check, ok, evidence)
    if not ok:
        raise Rejected(evidence)


def _exists(folder: Path, pattern: str) -> bool:
    if os.path.exists(folder / pattern):
        return True
    paths = files.walk(folder, "/".join(root(pattern)))
    return any(covers([pattern], path) and os.path.exists(folder / path) for path in paths)
