"""Tries a plan's checks before any work is done, to find those that cannot run or would prove nothing."""

from __future__ import annotations

import asyncio
import re
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, TypeAlias

from foreplan import processes
from foreplan.core.config import Config
from foreplan.core.protocols import Place, Trace
from foreplan.errors import ForeplanError
from foreplan.executors.shell import variables
from foreplan.plan import references
from foreplan.plan.inputs import bind_some
from foreplan.plan.model import ACCEPTANCE, DEFAULT_TIMEOUT, Json
from foreplan.plan.plan import Plan
from foreplan.plan.references import BadReference
from foreplan.processes import off_loop
from foreplan.settings import environments
from foreplan.settings.secrets import secrets_of
from foreplan.workspace import files
from foreplan.workspace.causes import Causes
from foreplan.workspace.workspace import SetupFailed, Workspace

Verdict: TypeAlias = Literal["unrunnable", "untried", "green", "red"]

_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@dataclass(frozen=True)
class Trial:
    step: str | None  # None for the workspace's own commands
    command: str
    verdict: Verdict
    # The verdict is as it should be before the work: red for a step, green for the workspace or an
    # assumption.
    ok: bool
    evidence: str
    at: float | None = None  # when the check was tried
    commit: str | None = None  # the commit that it was tried on


class _Check(NamedTuple):
    step: str | None
    command: str
    args: Mapping[str, Json] | None
    due: Verdict  # the verdict to expect before the work
    timeout: float = DEFAULT_TIMEOUT
    repeats: bool = False  # its step has `for_each`; in any other, `{{ item }}` is only text


class _Redacting(Trace):
    def __init__(self, config: Config) -> None:
        self._secrets = secrets_of(config)

    def redact(self, text: str) -> str:
        return self._secrets.redact(text)


async def try_checks(
    plan: Plan,
    workspace: Workspace,
    config: Config,
    inputs: Mapping[str, Json] | None = None,
    environment: str | None = None,
    start: str | None = None,
    confined: bool = False,
) -> list[Trial]:
    """Try each check. Any of the `inputs` may be left out. `start` is a follow-up's first commit.

    Pass `confined` if the run will confine its checks, so that any trouble with the sandbox shows now.
    """
    environments.require_set(config, environment)
    names, trace = _known(plan, inputs or {}), _Redacting(config)
    if workspace.checkout.found and any(step.writes for step in plan.steps):
        await off_loop(workspace.base)  # raises where a run would be refused, so that a trial is too
    to_come = [pattern for step in plan.steps for pattern in (*step.writes, *step.produces)]
    results: dict[object, tuple[Verdict, str]] = {}
    trials = []
    for step, command, args, due, timeout, repeats in _checks(plan, config):
        try:
            env = _variables(args or {}, names, repeats)
        except (BadReference, ForeplanError) as error:
            trials.append(Trial(step, command, "untried", False, trace.redact(str(error))))
            continue
        if (key := (command, *env.items())) not in results:
            try:
                async with _copy(plan, workspace, command, trace, start, confined) as place:
                    place = replace(
                        place, env={**env, **environments.variables(config, environment), **place.env}
                    )
                    results[key] = await _try(
                        command, place, timeout, Causes(place.folder, workspace.root, to_come), trace
                    )
            except SetupFailed as error:
                return [Trial(None, config.workspace.setup or "", "unrunnable", False, str(error))]
        verdict, evidence = results[key]
        trials.append(Trial(step, command, verdict, verdict == due, evidence))
    return trials


def _known(plan: Plan, given: Mapping[str, Json]) -> dict[str, dict[str, Json]]:
    """What references can reach before a run. Raises ForeplanError for an input that a run would refuse."""
    return {
        "inputs": bind_some(plan, given, defaults=True),
        "answers": {asked.id: asked.answer for asked in plan.questions if asked.answer is not None},
        "steps": {},
    }


def _variables(
    args: Mapping[str, Json], names: Mapping[str, Mapping[str, Json]], repeats: bool
) -> dict[str, str]:
    """A check's `args` as variables.

    Raises BadReference if one is not known, or the target would be wrong.
    """
    for root, name in references.mentions(args):
        if root == references.ITEM:
            if repeats:
                raise BadReference("its args need an item. Only a run can give it.")
        elif name not in names[root]:
            remedy = f"Give --input {name}=VALUE." if root == "inputs" else "Only a run can give it."
            raise BadReference(f"its args need {root}.{name}. {remedy}")
    return variables(references.resolve(args, names))


def _checks(plan: Plan, config: Config) -> Iterator[_Check]:
    if any(step.writes for step in plan.steps):
        landing = (*plan.check, *config.workspace.check)
        yield from (_Check(None, command, None, "green") for command in landing)
    for number, assumption in enumerate(plan.assumptions, 1):
        name = f"assumption {assumption.id or number}"
        yield from (_Check(name, command, assumption.args, "green") for command in assumption.check)
    for step in plan.steps:
        for command in () if step.waive else step.check:
            yield _Check(step.id, command, step.args, "red", step.deadline, step.for_each is not None)
    if acceptance := plan.acceptance:
        yield from (_Check(ACCEPTANCE, command, acceptance.args, "red") for command in acceptance.check)


@asynccontextmanager
async def _copy(
    plan: Plan, workspace: Workspace, command: str, trace: Trace, start: str | None, confined: bool
) -> AsyncIterator[Place]:
    """A throwaway copy of what a run would start from: a commit if it has a branch, else the folder."""
    head, branches = start or await off_loop(workspace.head), start or any(step.writes for step in plan.steps)
    mirror = None if branches else await off_loop(workspace.checkout.mirror)
    if head:
        outside = Place(folder=workspace.root, agent_work=confined)
        lending = workspace.lane("check", head, outside, trace, commands=[command])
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
            with workspace.in_place(Place(folder=folder, agent_work=confined), checks=[command]) as place:
                yield place
        finally:
            await off_loop(files.remove, folder)


async def _try(
    command: str, place: Place, timeout: float, causes: Causes, trace: Trace
) -> tuple[Verdict, str]:
    if (parsed := await processes.run(["/bin/sh", "-n", "-c", command], place)).code:
        return "unrunnable", parsed.tail(trace.redact)
    try:
        async with asyncio.timeout(timeout):
            done = await processes.run(command, place)
    except TimeoutError:
        return "unrunnable", f"it ran past {timeout:g}s"
    output, evidence = (
        _COLOUR.sub("", text) for text in (f"{done.stdout}\n{done.stderr}", done.tail(trace.redact))
    )
    if not done.code:
        return "green", evidence
    if cause := await off_loop(causes.find, trace.redact(output)):
        return "unrunnable", cause
    if done.code in (126, 127) and not causes.awaits_script(done.stderr):  # "cannot execute", "not found"
        return "unrunnable", evidence
    return "red", evidence
