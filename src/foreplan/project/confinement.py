"""How a plan's agents would be confined on this machine: for its review, its approval and its attempts."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from foreplan.core.config import AgentConfig, Config
from foreplan.core.events import Pins
from foreplan.core.facts import CONFINEMENT
from foreplan.plan.catalogue import agents_of
from foreplan.plan.model import Role
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing
from foreplan.views.confinement import Confinement, Means

if TYPE_CHECKING:
    from foreplan.agents.roster import Roster
    from foreplan.journal.branches import Branch

Agents = Iterable[tuple[Role, str | None]]  # the role and the owner of each
_GAPS: dict[Means, list[str]] = {"bubblewrap": [], "own": ["bubblewrap"], "none": ["bubblewrap", "own"]}


class Staffed(Protocol):
    """A project's settings and agents."""

    config: Config

    @property
    def roster(self) -> Roster: ...


def of_plan(project: Staffed, plan: Plan) -> Confinement | None:
    """None if the plan runs nothing that is to be confined."""
    every = project.config.workspace.sandbox is True
    programs = every and any(step.kind.sandboxed or step.check for step in plan.steps)
    agents = _confined(project, agents_of(plan), shell=leaves_agent_work(project, plan))
    return describe(project, agents) if agents or programs else None


def of_roles(project: Staffed, roles: Iterable[Role]) -> Confinement:
    return describe(project, _confined(project, [(role, None) for role in roles], shell=True))


def describe(project: Staffed, agents: dict[str, AgentConfig]) -> Confinement:
    from foreplan.agents.programs import OWN_SANDBOX
    from foreplan.workspace import sandbox

    config = project.config.workspace
    opened = (
        *(f"read {path}" for path in config.sandbox_read),
        *(f"write {path}" for path in config.sandbox_write),
        *(f"get {name}" for name in config.sandbox_env),
    )
    off = config.sandbox is False
    cause = ("sandbox = false", 'Set sandbox = "auto" under [workspace].') if off else sandbox.problem()
    if cause is None:
        whom = "agents, commands and checks" if config.sandbox is True else "agents, and checks on their work"
        return Confinement("bubblewrap", f"bubblewrap confines {whom}", opened=opened)
    why, remedy = cause
    if config.sandbox is True:
        return Confinement("none", f"no program will run: {why}", remedy, opened)
    own = {"codex"} if off else OWN_SANDBOX  # Codex's is never turned off
    bare = [name for name, agent in agents.items() if agent.use not in own]
    if bare or not agents:
        who = listing([*bare, "checks"]) if bare else "agents and checks"
        return Confinement("none", f"none, so {who} have all your rights: {why}", remedy, opened)
    summary = f"only that of {listing(list(agents))}, so checks on its work have all your rights: {why}"
    return Confinement("own", summary, remedy, opened)


def pins(project: Staffed, plan: Plan) -> Pins:
    """Pin the list of gaps in confinement, so that a new gap can be told from a gap that has closed."""
    if (found := of_plan(project, plan)) is None:
        return {}
    # With `true` nothing runs unconfined. With `false` no credential is withheld from an agent's own sandbox.
    gaps = {True: [], False: [*_GAPS[found.means], "off"], "auto": _GAPS[found.means]}
    return {CONFINEMENT: json.dumps(sorted({*gaps[project.config.workspace.sandbox], *found.opened}))}


def leaves_agent_work(project: Staffed, plan: Plan) -> bool:
    """Whether the plan has files written by an agent that is to be confined."""
    writers = {(role, step.owner) for step in plan.steps if (role := step.agent_role) and step.writes}
    return bool(writers and _confined(project, writers, shell=True))


def resolved_by_agent(project: Staffed, branch: Branch) -> bool:
    """Whether shipping has had a conflict on the branch resolved by an agent that is to be confined."""
    return bool(branch.resolutions and _confined(project, [("executor", None)], shell=True))


def _confined(project: Staffed, agents: Agents, shell: bool) -> dict[str, AgentConfig]:
    """The agents that run programs no person chose. The built-in agent counts only if it has a `shell`."""
    roster = project.roster
    names = sorted(filter(None, {owner or roster.name(role) for role, owner in agents}))
    known = ((name, roster.settings(name)) for name in names)
    return {name: it for name, it in known if it and not it.command and (shell or it.use or it.acp)}
