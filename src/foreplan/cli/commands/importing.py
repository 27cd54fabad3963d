"""`foreplan import`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output, plans
from foreplan.cli.commands import AsJson, Model, Out
from foreplan.cli.commands.planning import consult
from foreplan.cli.common import open_project
from foreplan.views.wording import command, count


def import_(
    file: Annotated[Path, Parameter(help="The task list.")],
    /,
    *,
    out: Out = None,
    subtasks: Annotated[bool, Parameter(help="Make a step of each leaf, not each top-level task.")] = False,
    refine: Annotated[bool, Parameter(help="Have the planner add dependencies, scopes and checks.")] = False,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Turn a Spec Kit, Task Master, Ralph, Kiro, OpenSpec, beads or Markdown task list into a plan."""
    with open_project(model=model) as project:
        if refine:
            project.model("planner", required=True)  # refuses before anything is written
        draft = project.import_plan(file, out, subtasks=subtasks)
        output.problems(draft.diagnostics)
        total, waived = len(draft.plan.steps), sum(step.waive is not None for step in draft.plan.steps)
        finished = f" ({waived:,} finished already, so waived)" if waived else ""
        what = f"{count(total, 'step')}{finished}"
        output.say(f"Imported {what} from {draft.format} into ", (str(draft.path), "bold"))
        if refine and waived < total:
            refined = consult(project, "Refining", partial(project.arefine, draft.path))
            changes = plans.diff_lines(refined.diff) if refined.diff else []
            output.say_all(changes or [["The planner refined nothing."]])
            output.problems(refined.diagnostics)
            draft = replace(refined, diagnostics=draft.diagnostics + refined.diagnostics)
    if waived == total:
        output.say('Nothing is left to run. To run a step all the same, remove its "waive".')
    output.say(f"Next: {command('show', draft.path)}")
    if json:
        output.emit(draft.to_dict(), as_written=True)
