"""Whether an agent could work, found out with no call of a model."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import Collection

from foreplan import processes
from foreplan.agents import programs
from foreplan.agents.acp.agent import AcpAgent
from foreplan.agents.protocol import Task, named_key
from foreplan.core.config import AgentConfig
from foreplan.core.protocols import Place, Trace
from foreplan.errors import ForeplanError
from foreplan.processes.threads import preload


async def examine(name: str, settings: AgentConfig, place: Place, secrets: Collection[str]) -> str:
    """Its version and who pays, in words. Raises if it could not work."""
    task = Task("executor", "", "", place, Trace())
    if settings.command:
        _require(settings.command[0], place)
        return f"runs {settings.command[0]}"
    if settings.use:
        _require(settings.use, place)
        return await _coding(settings, str(settings.use), secrets)
    if settings.acp:
        _require(settings.acp[0], place)
        version = await AcpAgent(name, settings, secrets).rehearse(task)
        about = f"version {version}" if version else "an ACP agent that names no version"
        return f"{about}, paid for by its own login"
    await preload("foreplan.agents.conversation")
    from foreplan.agents.conversation import converse, key_variable

    async with converse(settings, task, {}):  # which finds the provider and its key, and sends nothing
        if settings.base_url and not settings.api_key_env:
            return "the built-in agent, on a server that is sent no key"
        key = key_variable(settings)
        payer = f"the key in {key}" if key in processes.environment() else "the provider's own login"
        return f"the built-in agent, paid for by {payer}"


async def _coding(settings: AgentConfig, name: str, secrets: Collection[str]) -> str:
    from foreplan.agents.coding import DIALECTS

    named_key(settings)
    version, payer = await asyncio.gather(
        asyncio.to_thread(programs.version, name), asyncio.to_thread(programs.payer, settings, secrets)
    )
    if version is None:
        raise ForeplanError(f"`{name} --version` gives no version\n  Install it again.")
    if old := programs.outdated(name):
        raise ForeplanError(f"{old}\n  Update it.")
    if payer.missing:
        dialect = DIALECTS[name]
        raise ForeplanError(
            f"{name} {programs.spell(version)} is not signed in\n"
            f"  Run `{dialect.login}`, or set {dialect.key}."
        )
    return f"version {programs.spell(version)}, paid for by {payer.words}"


def _require(program: str, place: Place) -> None:
    # A relative path is looked up in the lane, which holds the project's files.
    program = str(place.folder / program) if "/" in program else program
    if not shutil.which(program):
        raise ForeplanError(
            f'there is no program "{program}", or it is not executable\n'
            "  Install it and put it on PATH, or name another agent under [roles]."
        )
