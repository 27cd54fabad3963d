"""`foreplan import`."""

from pathlib import Path
from typing import Annotated

from foreplan.cli import output
from foreplan.cli.commands import AsJson, Model, Out
from foreplan.cli.commands.planning import import_list
from foreplan.cli.common import open_project
from foreplan.cli.parsing import Parameter
from foreplan.views.wording import command


def import_(
    file: Annotated[Path, Parameter(help="The task list, or a folder of GSD plans or Backlog.md tasks.")],
    /,
    *,
    out: Out = None,
    subtasks: Annotated[bool, Parameter(help="Make a step of each leaf, not each top-level task.")] = False,
    refine: Annotated[bool, Parameter(help="Have the planner find the real order, and add checks.")] = False,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Turn a task list from Spec Kit, Task Master, Kiro, GSD, Cursor and the like into a plan."""
    with open_project(model=model) as project:
        draft = import_list(project, file, out, subtasks=subtasks, refine=refine)
    if all(step.waive for step in draft.plan.steps):
        output.say('Nothing is left to run. To run a step all the same, remove its "waive".')
    output.say(f"Next: {command('show', draft.path)}")
    if json:
        output.emit(draft.to_dict(), as_written=True)
