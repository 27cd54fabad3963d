"""The phase "verify": running a step's checks, on the very commit that would land if it has one."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foreplan import processes
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Place, Trace
from foreplan.executors.candidates import Rejected, lands
from foreplan.executors.shell import variables
from foreplan.plan import values
from foreplan.plan.globs import covers, root
from foreplan.plan.model import Json
from foreplan.processes import off_loop
from foreplan.processes.deadlines import Deadline
from foreplan.workspace import files
from foreplan.workspace.detect import feeds_setup
from foreplan.workspace.lane import Lane
from foreplan.workspace.workspace import SetupFailed, Workspace


class Check(NamedTuple):
    command: str
    args: Mapping[str, Json]
    of: str = ""  # the step that the check belongs to, if it is another step
    workspace: bool = False


class Checker:
    """Runs a step's checks. The methods raise `Rejected` at the first check that fails."""

    def __init__(self, workspace: Workspace, config: Config) -> None:
        self._workspace, self._config = workspace, config

    def _checks(self, attempt: Attempt) -> list[Check]:
        """The step's checks, the plan's and the workspace's, and those of steps that changed the same files.

        The last are there because a merge without conflicts can still break the other step's work.
        """
        step, code = attempt.step, attempt.code
        waived = code.waived if code else ()

        def landing(commands: Sequence[str]) -> list[Check]:
            return [
                Check(it, attempt.args, workspace=True) for it in commands if lands(step) and it not in waived
            ]

        # The plan's come first, since they may install what the others need.
        checks = landing(attempt.landing_checks) + [Check(command, attempt.args) for command in step.check]
        for other in code.neighbours if code else ():
            checks += (Check(command, other.args, other.id) for command in other.checks)
        checks += landing(self._config.workspace.check)
        distinct: dict[tuple[str, str], Check] = {}
        for check in checks:
            distinct.setdefault((check.command, values.canonical(check.args)), check)
        return list(distinct.values())

    async def in_place(self, attempt: Attempt) -> None:
        checks = self._checks(attempt)
        commands, writes = [check.command for check in checks], ("**",) if checks else ()
        with self._workspace.in_place(attempt.place, writes=writes, checks=commands) as place:
            await _run(attempt, place, checks, None)

    async def on_commit(self, attempt: Attempt, commit: str) -> None:
        if (checks := self._checks(attempt)) or attempt.step.produces:
            await self._in_lane(attempt, commit, checks)

    async def on_base(self, attempt: Attempt, tip: str, command: str) -> None:
        """Try one workspace check without the step's work. The verdict is not recorded against the step."""
        step = attempt.step.model_copy(update={"produces": ()})
        bare = replace(attempt, step=step, code=None, trace=_LogOnly(attempt.trace))
        await self._in_lane(bare, tip, [Check(command, attempt.args)])

    async def _in_lane(self, attempt: Attempt, commit: str, checks: Sequence[Check]) -> None:
        setup, commands = self._config.workspace.setup or "", [check.command for check in checks]
        async with AsyncExitStack() as stack:
            lending = self._workspace.lane("check", commit, attempt.place, attempt.trace, commands=commands)
            try:
                with Deadline(attempt.timeout if setup else None):
                    lane, place = await stack.enter_async_context(lending)
            except TimeoutError:
                raise Rejected(f"the workspace's setup `{setup}` ran past {attempt.timeout:g}s") from None
            except SetupFailed as error:
                if attempt.code is not None and attempt.code.candidate == commit:
                    changed = await off_loop(self._workspace.repository.paths, f"{commit}^", commit)
                    if any(feeds_setup(path, setup) for path in changed):
                        raise Rejected(str(error)) from None
                raise
            await _run(attempt, place, checks, lane)


class _LogOnly(Trace):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def log(self, text: str) -> None:
        self._trace.log(text)

    def redact(self, text: str) -> str:
        return self._trace.redact(text)


async def _run(attempt: Attempt, place: Place, checks: Sequence[Check], lane: Lane | None) -> None:
    for pattern in attempt.step.produces:
        found = await off_loop(_exists, place.folder, pattern)
        where = " in the commit: it was not made, git ignores it, or it is outside writes" if lane else ""
        evidence = "" if found else f"{pattern} does not exist{where}"
        _record(attempt, Check(f"produces {pattern}", {}), found, evidence)
    for index, check in enumerate(checks):
        if lane and index:  # a formatter's fixes must not help the next check
            await off_loop(lane.restore)
        attempt.trace.log(f"$ {check.command}")
        inside = replace(place, env={**variables(check.args), **place.env})
        name = f"the check `{check.command}`"
        name += f' of step "{check.of}", which changes the same files,' if check.of else ""
        try:
            with Deadline(attempt.timeout):
                done = await processes.run(check.command, inside, log=attempt.trace.log)
        except TimeoutError:
            _record(attempt, check, False, f"{name} ran past {attempt.timeout:g}s")
        else:
            failure = f"{name} exited {done.code}\n" if done.code else ""
            evidence = f"{failure}{done.tail(attempt.trace.redact)}".strip()
            evidence += processes.sandbox_hint(place, evidence) if done.code else ""
            _record(attempt, check, not done.code, evidence)


def _record(attempt: Attempt, check: Check, ok: bool, evidence: str) -> None:
    attempt.trace.checked(check.command, ok, evidence)
    if not ok:
        refusal = Rejected(evidence)
        refusal.workspace_check = check.command if check.workspace else None
        raise refusal


def _exists(folder: Path, pattern: str) -> bool:
    if os.path.exists(folder / pattern):
        return True
    paths = files.walk(folder, "/".join(root(pattern)))
    return any(covers([pattern], path) and os.path.exists(folder / path) for path in paths)
