"""`foreplan init`."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan import settings
from foreplan.agents.roster import Roster, installed
from foreplan.cli import output
from foreplan.cli.commands import AsJson
from foreplan.cli.common import near, write_file
from foreplan.views.wording import literal
from foreplan.workspace.detect import Guess, guess

SKILL_FOLDERS = {".claude/skills": "Claude Code", ".agents/skills": "Codex and OpenCode"}


def init(
    *,
    skill: Annotated[bool, Parameter(help="Also install the skill that teaches agents plans.")] = False,
    json: AsJson = False,
) -> None:
    """Write a foreplan.toml with the project's test command and its set-up command."""
    project = settings.load(Path(), {}, conditions=False)
    file = project.root / settings.FILE
    if kept := os.path.lexists(file):
        output.say(f"Kept {near(file)}, which exists already.")
    else:
        found, agents = guess(project.root), installed()
        write_file(file, _toml(found, agents).encode())
        output.say("Wrote ", (str(near(file)), "bold"))
        rows = {
            "Tests": ", ".join(found.check) or "none found; set workspace.check, so that commits are tested",
            "Set-up": found.setup or "none found",
            "Copied": ", ".join(found.copy),
            "Agent": Roster(project.config).describe("planner")
            or "none found; install a coding agent, set a provider's key, or set [roles]",
        }
        output.say_all(["  ", name.ljust(8), text] for name, text in rows.items() if text)
        if not project.in_git:
            output.say("This is not a git repository, so steps would change its files in place.")
            output.say("To get their work as a branch, run git init and make a first commit.")
    if skill:
        for folder, readers in SKILL_FOLDERS.items():
            _install(near(project.root / folder / "foreplan"), readers)
    output.say('Next: foreplan do "YOUR GOAL"', ", or ask your agent for a Foreplan plan" if skill else "")
    if json:
        output.emit({"path": str(near(file)), "written": not kept})


def _toml(found: Guess, agents: list[str]) -> str:
    def setting(name: str, value: object, example: object, about: str) -> str:
        return f"# {about}\n{'' if value else '# '}{name} = {literal(value or example)}\n"

    choices = f"Installed: {', '.join(agents)}" if agents else "claude, codex, opencode"
    # Left unset: written here, what was merely found would outrank --model, and bind everyone who clones.
    about = f"{choices}; or PROVIDER:MODEL. Unset roles use it too, and it outranks --model."
    return "".join(
        [
            "# Foreplan's settings. Each is optional.\n\n",
            setting("lanes", None, 4, "How many steps run at once."),
            "\n[roles]\n",
            setting("planner", None, agents[0] if agents else "claude", about),
            "\n[workspace]\n",
            setting("setup", found.setup, "make deps", "Makes a new worktree usable."),
            setting("copy", found.copy, [".env"], "Ignored files that a worktree needs. Never committed."),
            setting("check", found.check, ["make test"], "Must pass on each commit that lands."),
        ]
    )


def _install(folder: Path, readers: str) -> None:
    shipped = {file.name: file.read_bytes() for file in files("foreplan.mcp").joinpath("skill").iterdir()}
    there = [name for name in shipped if os.path.lexists(folder / name)]
    if any((folder / name).read_bytes() != shipped[name] for name in there):
        output.say(f"Kept {folder}, which differs from this version's skill. Remove it to get that.")
        return
    for name, data in shipped.items():
        write_file(folder / name, data)
    output.say(f"Installed the skill for {readers} in {folder}")
