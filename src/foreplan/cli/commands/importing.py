"""`foreplan import`."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output, plans
from foreplan.cli.commands import AsJson, Model, Out
from foreplan.cli.commands.planning import consult
from foreplan.cli.common import decoded, near, opened
from foreplan.errors import ForeplanError
from foreplan.importers import convert, detect
from foreplan.plan.diff import compare
from foreplan.plan.format.files import MAX_BYTES, read_text
from foreplan.plan.model import Acceptance, Plan
from foreplan.project import documents, drafting
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.views.wording import command, count

_REFINABLE = ("needs", "after", "writes", "uses", "check", "effort")
_REFINE = """\
This plan was converted from a task list, so its order and scopes are guesses and it has no checks.
Look at the project, and for each step that is not waived set:
- `needs`: the steps whose results it really builds on. Keep each dependency that its text states.
- `writes`: all the files that it must change, and no more.
- `check`: commands that fail now and pass once the step is done.
- `effort`, and `uses` if it needs a shared resource.
You may add checks to the acceptance. Change nothing else, and add, remove or rename no step."""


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
    imported = convert(_read(file), str(file), subtasks=subtasks)
    if out is not None and out.is_file():
        raise ForeplanError(f"{out} already exists\n  Choose another path, or remove it first.")
    with opened(model=model) as (_, parts):
        if refine:
            parts.roster.agent("planner")  # refuses before anything is written
        plan, path = imported.plan, near(out or drafting.fresh_path(parts, imported.plan))
        plan.save(path)
        output.problems(imported.notes)
        waived = sum(step.waive is not None for step in plan.steps)
        finished = f" ({waived:,} finished already, so waived)" if waived else ""
        steps = count(len(plan.steps), "step")
        output.say(f"Imported {steps}{finished} from {imported.format} into ", (str(path), "bold"))
        if refine and waived < len(plan.steps):
            plan = _refine(parts, plan, path)
    if waived == len(plan.steps):
        output.say('Nothing is left to run. To run a step all the same, remove its "waive".')
    output.say(f"Next: {command('show', path)}")
    if json:
        notes = [asdict(note) for note in imported.notes]
        output.emit({"path": str(path), "digest": plan.digest, "plan": plan.to_dict(), "diagnostics": notes})


def _read(file: Path) -> str:
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ForeplanError(f"{file} is larger than the limit of 32 MiB\n  Split it.")
    text = decoded(file, data)
    if detect(text, str(file)) is None:
        reading = read_text(text)
        if reading.plan is not None and reading.plan.steps and not reading.diagnostics:
            raise ForeplanError(f"{file} is a Foreplan plan already\n  See: {command('show', file)}")
    return text


def _refine(parts: Parts, plan: Plan, path: Path) -> Plan:
    written = path.read_bytes()
    try:
        proposed, _spent = consult(
            parts, "Refining", partial(drafting.revise, parts, Document.of(plan), _REFINE)
        )
        refined = _take(plan, proposed)
        documents.require_valid(parts, Document.of(refined))
        if path.read_bytes() != written:
            raise ForeplanError("the file was edited while the planner worked")
    except ForeplanError as error:
        raise ForeplanError(f"{error}\n  {path} is kept, unrefined.") from None
    drafting.save(parts, refined, path)
    changes = plans.diff_lines(compare(plan, refined, parts.catalogue))
    output.say_all(changes or [["The planner refined nothing."]])
    if refined != proposed:
        output.say("The planner's other changes are left out: refining keeps every task and its text.")
    return refined


def _take(plan: Plan, proposed: Plan) -> Plan:
    """The plan with only the fields that refining is for, so that no reply can lose a task or its text."""
    theirs, ours = {step.id: step for step in proposed.steps}, {step.id for step in plan.steps}
    steps = []
    for step in plan.steps:
        other = step if step.waive else theirs.get(step.id, step)
        fields = {name: getattr(other, name) or getattr(step, name) for name in _REFINABLE}
        # Where the planner's order rests on steps that it added or dropped, the file's order stands too.
        sound = ours.issuperset((*other.needs, *other.after))
        kept = (id for id in step.needs if not sound or id not in theirs)
        fields["needs"] = tuple(id for id in dict.fromkeys((*other.needs, *kept)) if id in ours)
        fields["after"] = tuple(id for id in other.after if id in ours)
        steps.append(step.model_copy(update=fields))
    acceptance = plan.acceptance
    if proposed.acceptance is not None and proposed.acceptance.check:
        acceptance = (acceptance or Acceptance()).model_copy(update={"check": proposed.acceptance.check})
    return plan.model_copy(update={"steps": tuple(steps), "acceptance": acceptance})
