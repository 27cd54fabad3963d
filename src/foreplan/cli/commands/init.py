"""`foreplan init` and `foreplan migrate`."""

from typing import Annotated

from foreplan import Project
from foreplan.cli import output
from foreplan.cli.commands import AsJson
from foreplan.cli.common import open_project
from foreplan.cli.parsing import Parameter
from foreplan.views.wording import count


def init(
    *,
    skill: Annotated[bool, Parameter(help="Also install the skill that teaches agents plans.")] = False,
    json: AsJson = False,
) -> None:
    """Write a foreplan.toml with the project's test command and its set-up command."""
    setup = Project.init(skill=skill)
    if (found := setup.found) is None:
        output.say(f"Kept {setup.path}, which exists already.")
    else:
        output.say("Wrote ", (str(setup.path), "bold"))
        rows = {
            "Tests": ", ".join(found.check) or "none found; set workspace.check, so that commits are tested",
            "Set-up": found.setup or "none found",
            "Copied": ", ".join(found.copy),
            "Agent": setup.planner
            or "none found; install a coding agent, set a provider's key, or set [roles]",
        }
        output.say_all(["  ", name.ljust(8), text] for name, text in rows.items() if text)
        if not setup.in_git:
            output.say("This is not a git repository, so steps would change its files in place.")
            output.say("To get their work as a branch, run git init and make a first commit.")
    for copy in setup.skills:
        if copy.written:
            output.say(f"Installed the skill for {copy.readers} in {copy.folder}")
        else:
            output.say(f"Kept {copy.folder}, which differs from this version's skill. Remove it to get that.")
    output.say('Next: foreplan do "YOUR GOAL"', ", or ask your agent for a Foreplan plan" if skill else "")
    if json:
        output.emit(setup.to_dict())


def migrate(*, json: AsJson = False) -> None:
    """Make the tables of the Postgres journal, and move this project's SQLite journal into them, whole."""
    with open_project() as project:
        moved = project.migrate()
    if moved is None:
        output.say("The journal's tables are ready. There was no SQLite journal to move.")
    else:
        output.say(f"Moved {count(moved, 'run')} to Postgres, with all plans, approvals, batches and logs.")
    if json:
        output.emit({"moved": moved})
