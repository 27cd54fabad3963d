"""Turning another tool's task list into a plan file, and having the planner refine that plan."""

from __future__ import annotations

from pathlib import Path

from foreplan.errors import Diagnostic, ForeplanError
from foreplan.importers import convert, detect
from foreplan.plan.diff import compare
from foreplan.plan.encoding import decode
from foreplan.plan.format.files import MAX_BYTES, read_text
from foreplan.plan.model import Acceptance, Plan
from foreplan.project import documents, drafting
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.drafts import Draft
from foreplan.views.listing import as_typed
from foreplan.views.wording import command

_REFINABLE = ("needs", "after", "writes", "uses", "check", "effort")
_REFINE = """\
This plan was converted from a task list, so its order and scopes are guesses and it has no checks.
Look at the project, and for each step that is not waived set:
- `needs`: the steps whose results it really builds on. Keep each dependency that its text states.
- `writes`: all the files that it must change, and no more.
- `check`: commands that fail now and pass once the step is done.
- `effort`, and `uses` if it needs a shared resource.
You may add checks to the acceptance. Change nothing else, and add, remove or rename no step."""


def import_file(components: Components, file: Path, path: Path | None, subtasks: bool) -> Draft:
    text, notices = _read(file)
    imported = convert(text, str(file), subtasks=subtasks)
    if path is not None and path.is_file():
        raise ForeplanError(f"{path} already exists\n  Choose another path, or remove it first.")
    path = as_typed(path or drafting.fresh_path(components, imported.plan))
    imported.plan.save(path)
    return Draft(path=path, plan=imported.plan, diagnostics=notices + imported.notes, format=imported.format)


def _read(file: Path) -> tuple[str, list[Diagnostic]]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ForeplanError(f"{file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ForeplanError(f"{file} is larger than the limit of 32 MiB\n  Split it.")
    decoded = decode(data, str(file))
    text = decoded.text
    if detect(text, str(file)) is None:
        reading = read_text(text)
        if reading.plan is not None and reading.plan.steps and not reading.diagnostics:
            raise ForeplanError(f"{file} is a Foreplan plan already\n  See: {command('show', file)}")
    return text, [decoded.notice] if decoded.notice else []


async def refine(components: Components, document: Document, progress: drafting.Progress) -> Draft:
    plan, path = document.plan, drafting.file_of(document)
    written, trace = path.read_bytes(), drafting.PlanningTrace(components, progress)
    try:
        proposed = await drafting.revise(components, document, _REFINE, trace)
        refined = _only_refinements(plan, proposed)
        documents.require_valid(components, Document.of(refined))
        if path.read_bytes() != written:
            raise ForeplanError("the file was edited while the planner worked")
    except ForeplanError as error:
        raise ForeplanError(f"{error}\n  {path} is kept, unrefined.") from None
    drafting.save(components, refined, path)
    message = "the planner's other changes are left out: refining keeps every task and its text"
    left_out = Diagnostic(severity="warning", code="changes-left-out", message=message, path=str(path))
    return Draft(
        path=path,
        plan=refined,
        usage=trace.spending,
        diagnostics=[left_out] if refined != proposed else [],
        diff=compare(plan, refined, components.catalogue),
    )


def _only_refinements(plan: Plan, proposed: Plan) -> Plan:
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
