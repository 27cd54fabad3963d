"""Tries a plan's checks before any work is done, to find those that cannot run or would prove nothing."""

from __future__ import annotations

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias

from foreplan import processes
from foreplan.core.config import Config
from foreplan.core.protocols import Place, Trace
from foreplan.plan.durations import seconds
from foreplan.plan.globs import covers
from foreplan.plan.model import ACCEPTANCE, DEFAULT_TIMEOUT, Plan
from foreplan.processes import off_loop
from foreplan.workspace import SetupFailed, Workspace, files

Verdict: TypeAlias = Literal["unrunnable", "green", "red"]


@dataclass(frozen=True)
class Trial:
    step: str | None  # None for the workspace's own commands
    command: str
    verdict: Verdict
    ok: bool  # as it should be before the work: red for a step, green for the workspace or an assumption
    evidence: str


async def try_checks(plan: Plan, workspace: Workspace, config: Config) -> list[Trial]:
    if workspace.checkout.found and any(step.writes for step in plan.steps):
        await off_loop(workspace.base)  # what a run would refuse, a trial must not pass or do
    checks = list(_checks(plan, config))
    to_come = [pattern for step in plan.steps for pattern in (*step.writes, *step.produces)]
    results: dict[str, tuple[Verdict, str]] = {}
    try:
        for _, command, _, timeout in checks:
            if command not in results:
                async with _copy(plan, workspace, command) as place:
                    results[command] = await _try(command, place, timeout, to_come)
    except SetupFailed as error:
        return [Trial(None, config.workspace.setup or "", "unrunnable", False, str(error))]
    trials = []
    for step, command, due, _ in checks:
        verdict, evidence = results[command]
        trials.append(Trial(step, command, verdict, verdict == due, evidence))
    return trials


def _checks(plan: Plan, config: Config) -> Iterator[tuple[str | None, str, Verdict, float]]:
    if any(step.writes for step in plan.steps):
        yield from ((None, command, "green", DEFAULT_TIMEOUT) for command in config.workspace.check)
    for number, assumption in enumerate(plan.assumptions, 1):
        name = f"assumption {assumption.id or number}"
        yield from ((name, command, "green", DEFAULT_TIMEOUT) for command in assumption.check)
    for step in plan.steps:
        timeout = DEFAULT_TIMEOUT if step.timeout is None else seconds(step.timeout)
        yield from ((step.id, command, "red", timeout) for command in step.check if not step.waive)
    if plan.acceptance:
        yield from ((ACCEPTANCE, command, "red", DEFAULT_TIMEOUT) for command in plan.acceptance.check)


@asynccontextmanager
async def _copy(plan: Plan, workspace: Workspace, command: str) -> AsyncIterator[Place]:
    """A throwaway copy of what a run would start from: HEAD if it has a branch, else the folder."""
    head = await off_loop(workspace.head)
    mirror = None if any(step.writes for step in plan.steps) else await off_loop(workspace.checkout.mirror)
    if head:
        lending = workspace.lane("check", head, Place(folder=workspace.root), Trace(), commands=[command])
        async with lending as (lane, place):
            if mirror:
                await off_loop(lane.put, mirror.tree)
            yield place
        return

    def skipped(folder: str, names: list[str]) -> list[str]:
        paths = (Path(folder, name) for name in names)
        copyable = {path.name for path in paths if path.is_symlink() or path.is_file() or path.is_dir()}
        return [name for name in names if name not in copyable or Path(folder, name) == workspace.state]

    with TemporaryDirectory(prefix="foreplan-") as parent:
        folder = Path(parent, workspace.root.name)
        try:
            await off_loop(lambda: shutil.copytree(workspace.root, folder, symlinks=True, ignore=skipped))
            with workspace.in_place(Place(folder=folder)) as place:
                yield place
        finally:
            await off_loop(files.remove, folder)


async def _try(command: str, place: Place, timeout: float, to_come: Sequence[str]) -> tuple[Verdict, str]:
    if (parsed := await processes.run(["/bin/sh", "-n", "-c", command], place)).code:
        return "unrunnable", parsed.tail()
    try:
        async with asyncio.timeout(timeout):
            done = await processes.run(command, place)
    except TimeoutError:
        return "unrunnable", f"it ran past {timeout:g}s"
    if done.code in (126, 127):  # the shell's "cannot execute" and "not found"
        missing = re.search(r"(\S*/\S+): (not found|No such file|Permission denied)", done.stderr)
        if not (missing and covers(to_come, missing[1])):
            return "unrunnable", done.tail()
    elif re.search(r"python[\d.]*: No module named (pytest|mypy|ruff)$", done.stderr, re.M):
        return "unrunnable", done.tail()
    return "red" if done.code else "green", done.tail()
