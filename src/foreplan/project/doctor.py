"""`foreplan doctor`: checks, in parallel, all that a run depends on. No model is called."""

from __future__ import annotations

import asyncio
import os
import shutil
import threading
import typing
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from foreplan import forges
from foreplan.agents import health
from foreplan.agents.acp.agent import SCRIPT_RULE
from foreplan.agents.roster import NONE
from foreplan.core.config import AgentConfig, TemporalConfig
from foreplan.delivery.remotes import remote_of
from foreplan.errors import Blocked, Failed, ForeplanError, RateLimited, Retry
from foreplan.journal import open_store
from foreplan.plan.model import Role
from foreplan.plan.secrets import mask
from foreplan.project import confinement, documents, missing_programs
from foreplan.project.components import Components
from foreplan.settings import FILE, environments
from foreplan.settings.secrets import declared
from foreplan.views.diagnosis import Diagnosis, Finding, State
from foreplan.views.wording import count
from foreplan.workspace import sandbox
from foreplan.workspace.start import find_base

PATIENCE = 30  # seconds for each check, since a launcher such as npx may first have to download
FORGE_PATIENCE = 8
ROLES: tuple[Role, ...] = tuple(sorted(typing.get_args(Role), key=lambda role: role != "planner"))


async def diagnose(components: Components) -> Diagnosis:
    config, roster = components.config, components.roster

    def look(subject: str, at: Callable[[Components], Finding]) -> Awaitable[Finding]:
        return _bounded(subject, _in_thread(partial(at, components)))

    async def agents() -> list[Finding]:
        names = await asyncio.to_thread(lambda: {role: roster.name(role) for role in ROLES})
        first = {name: role for role, name in reversed(names.items())}  # each agent is looked at once
        found = await asyncio.gather(*(_bounded(role, _agent(components, role)) for role in first.values()))
        by_name = dict(zip(first, found, strict=True))
        return [replace(by_name[name], subject=role) for role, name in names.items()]

    before = [look("git", _git), look("configuration", _configuration)]
    before += [look("tools", _tools)] if config.tools or config.mcp or config.policy else []
    before += [look("workspace", _workspace)] if config.workspace.setup or config.workspace.check else []
    before.append(look("journal", _journal))
    after = [look("sandbox", _sandbox), _bounded("forge", _forge(components), "warning", FORGE_PATIENCE)]
    after += [_bounded("temporal", _temporal(config.temporal, components))] if config.temporal else []
    parts = await asyncio.gather(asyncio.gather(*before), agents(), asyncio.gather(*after))
    return Diagnosis(
        [replace(it, summary=mask(components.scrub(it.summary))) for part in parts for it in part]
    )


async def _bounded(
    subject: str, look: Awaitable[Finding], late: State = "fault", limit: int = PATIENCE
) -> Finding:
    try:
        return await asyncio.wait_for(look, limit)
    except TimeoutError:
        return Finding(subject, late, f"no answer in {limit}s", "See that it starts, or can be reached.")
    except RateLimited as error:
        return Finding.of(subject, error, "warning")  # a run would wait
    except (ForeplanError, OSError, Retry, Failed, Blocked) as error:
        return Finding.of(subject, error)


def _in_thread(look: Callable[[], Finding]) -> Awaitable[Finding]:
    """Run a check in a daemon thread. The loop's own threads are awaited at exit, and a check may hang."""
    result: Future[Finding] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(look())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(result)


def _git(components: Components) -> Finding:
    if not shutil.which("git"):
        state: State = "fault" if components.settings.in_git else "warning"
        return Finding("git", state, "git is not installed", "Install git 2.38 or later.")
    if not components.settings.in_git:
        remedy = "To get their work as a branch, run git init and make a first commit."
        return Finding("git", "warning", "not a repository, so steps would change files in place", remedy)
    workspace = components.workspace
    base = find_base(workspace.checkout, workspace.config.model_copy(update={"sandbox": False}))
    version = workspace.repository.git("version").removeprefix("git ")
    return Finding("git", "ok", f"{version}; a run would start from {base[:8]}")


def _configuration(components: Components) -> Finding:
    try:
        for name in components.config.environments:
            environments.require_set(components.config, name)
    except ForeplanError as error:
        return Finding.of("configuration", error, "warning")  # runs in other environments would work
    file = components.root / FILE
    return Finding("configuration", "ok", str(file) if file.exists() else f"the defaults, with no {FILE}")


def _tools(components: Components) -> Finding:
    loaded = count(len(components.toolbox.specs()), "tool")
    documents.require_sound_policy(components)
    return Finding("tools", "ok", f"{loaded} loaded")


def _workspace(components: Components) -> Finding:
    if lack := missing_programs.in_workspace(components):
        return Finding("workspace", "fault", lack.message, lack.remedy)
    return Finding("workspace", "ok", "not run; to try its commands: foreplan check PLAN --try")


def _journal(components: Components) -> Finding:
    state = components.settings.state
    folder = next(it for it in (state, *state.parents) if it.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        remedy = "Make that folder writable, or set FOREPLAN_STATE to another."
        return Finding("journal", "fault", f"cannot write to {folder}", remedy)
    store = open_store(components.settings)
    try:
        return Finding("journal", "ok", f"{store.place}, with {count(len(store.runs()), 'run')}")
    finally:
        store.close()


async def _agent(components: Components, role: Role) -> Finding:
    roster = components.roster
    if roster.turned_off(role):
        return Finding(role, "ok", f'"{NONE}", so only plans that need no model can run')
    roster.agent(role)  # raises, with the remedy, if there is none
    settings = roster.settings(name := str(roster.name(role)))
    assert settings is not None
    if script := await asyncio.to_thread(_left_behind, components, settings):
        return Finding(role, "fault", f"{name}: {script} would not be found from a lane", SCRIPT_RULE)
    place = components.place(components.root, "", FOREPLAN_ROLE=role)
    with ExitStack() as stack:
        if settings.acp:  # the check starts an ACP agent, so confine it as a run would
            place = stack.enter_context(components.workspace.in_place(place, agent=True, read_only=True))
        about = await health.examine(name, settings, place, declared(components.config))
    return Finding(role, "ok", f"{name}: {about}")


def _left_behind(components: Components, agent: AgentConfig) -> str | None:
    """A file named in the agent's command that exists here, but that a step in a lane would not see."""
    if not (components.settings.in_git and shutil.which("git")):
        return None
    repository, config = components.workspace.repository, components.config.workspace
    hidden = config.sandbox is True or (config.sandbox and agent.acp and not sandbox.problem())
    for index, word in enumerate(agent.acp or agent.command or ()):
        path = Path(os.path.normpath(components.root / word))
        if not (os.path.isfile(path) and path.is_relative_to(repository.top)) or not (index or "/" in word):
            continue
        if os.path.isabs(word):
            if index and hidden and not config.sandbox_read and ".venv" not in path.parts:
                return word
        elif not repository.git("ls-files", "--", str(path)):
            # `setup` or `copy` may supply one that git ignores.
            supplied = config.setup or config.copy_
            if not supplied or repository.git("ls-files", "--others", "--exclude-standard", "--", str(path)):
                return word
    return None


def _sandbox(components: Components) -> Finding:
    found = confinement.of_roles(components, ROLES)
    needed = components.config.workspace.sandbox is True
    state: State = "ok" if found.means == "bubblewrap" else "fault" if needed else "warning"
    opened = f"; they may also {', '.join(found.opened)}" if found.opened else ""
    return Finding("sandbox", state, found.summary + opened, found.remedy)


async def _forge(components: Components) -> Finding:
    git = components.workspace.repository.git if components.settings.in_git and shutil.which("git") else None
    if git is None or not (names := git("remote").split()):
        return Finding("forge", "ok", "no remote, so ship would open no pull request")
    remote = remote_of(git, next((name for name in ("upstream", "origin") if name in names), names[0]))
    if remote.address is None:
        return Finding("forge", "ok", f"{remote.shown} is on no forge, so ship would only push")
    try:
        forge = await forges.connect(remote.address, remote.url, components.place(components.root, ""))
        await forge.reach()
    except (forges.Unavailable, forges.ForgeError) as error:
        # A run needs no forge, so a missing forge is only a warning. A refused login is a real fault.
        refused = isinstance(error, forges.ForgeError) and error.status in (401, 403, 404)
        found = Finding.of("forge", error, "fault" if refused else "warning")
        return (
            found
            if "\n  " in str(error)
            else replace(found, remedy="Open pull requests by hand: ship pushes.")
        )
    return Finding("forge", "ok", f"signed in for {remote.shown}")


async def _temporal(config: TemporalConfig, components: Components) -> Finding:
    from foreplan.temporal import commits, server  # raises if the client is not installed

    await server.TemporalServer(config, components.root).check()
    if config.remote and components.settings.in_git:
        try:
            await commits.reach(components.workspace.repository.top, config.remote)
        except server.Unavailable as error:
            remedy = "Correct `remote` under [temporal], or bring it up. Until then, steps with writes hold."
            return Finding("temporal", "warning", str(error), remedy)
    return Finding("temporal", "ok", f'{config.address} serves the namespace "{config.namespace}"')
