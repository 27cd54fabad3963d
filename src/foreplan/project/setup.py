"""Setting a project up: its foreplan.toml, and the skill that teaches coding agents to write plans."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path

from foreplan import settings
from foreplan.agents.roster import Roster, installed
from foreplan.plan import policy
from foreplan.plan.format.saving import write_file
from foreplan.project.components import Components
from foreplan.views.listing import as_typed
from foreplan.views.project import Capabilities, InstalledSkill, Setup
from foreplan.views.wording import literal
from foreplan.workspace.detect import Guess, guess

SKILL_FOLDERS = {".claude/skills": "Claude Code", ".agents/skills": "Codex and OpenCode"}


def capabilities(components: Components) -> Capabilities:
    config, catalogue = components.config, components.catalogue
    return Capabilities(
        allow=config.allow,
        tools=[catalogue.tools[name] for name in catalogue.tools if catalogue.allows(f"tool:{name}")],
        policies=[policy.describe(rule) for rule in config.policy],
        agents=components.roster.names,
        resources=config.resources,
        checks_on_every_commit=config.workspace.check,
    )


def init(folder: Path, skill: bool) -> Setup:
    project = settings.load(folder, {}, conditions=False)
    file, found, planner = project.root / settings.FILE, None, None
    if not os.path.lexists(file):
        found, planner = guess(project.root), Roster(project.config).describe("planner")
        write_file(as_typed(file), _toml(found, installed()).encode())
    wanted = SKILL_FOLDERS.items() if skill else ()
    skills = [_install(as_typed(project.root / name / "foreplan"), readers) for name, readers in wanted]
    return Setup(path=as_typed(file), in_git=project.in_git, found=found, planner=planner, skills=skills)


def _toml(found: Guess, agents: list[str]) -> str:
    def setting(name: str, value: object, example: object, about: str) -> str:
        return f"# {about}\n{'' if value else '# '}{name} = {literal(value or example)}\n"

    choices = f"Installed: {', '.join(agents)}" if agents else "claude, codex, opencode"
    # Leave the planner unset: a detected agent, written here, would outrank --model for all who clone.
    about = f"{choices}; or PROVIDER:MODEL. Unset roles use it too, and it outranks --model."
    return "".join(
        [
            "# Foreplan's settings. Each is optional.\n\n",
            setting("lanes", None, 4, "How many steps run at once."),
            "\n[roles]\n",
            setting("planner", None, agents[0] if agents else "claude", about),
            "\n[workspace]\n",
            setting("setup", found.setup, "make deps", "Makes a fresh clone usable."),
            setting("copy", found.copy, [".env"], "Ignored files that a fresh clone needs. Never committed."),
            setting("check", found.check, ["make test"], "Must pass on each commit that lands."),
        ]
    )


def _install(folder: Path, readers: str) -> InstalledSkill:
    shipped = {file.name: file.read_bytes() for file in files("foreplan.mcp").joinpath("skill").iterdir()}
    there = [name for name in shipped if os.path.lexists(folder / name)]
    if any((folder / name).read_bytes() != shipped[name] for name in there):
        return InstalledSkill(folder, readers, written=False)
    for name, data in shipped.items():
        write_file(folder / name, data)
    return InstalledSkill(folder, readers, written=True)
