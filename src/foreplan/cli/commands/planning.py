"""The commands `do`, `plan` and `revise`."""

import asyncio
import shlex
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output, plans, results
from foreplan.cli.commands import running
from foreplan.cli.common import AsJson, Lanes, Model, announce, exit_code, known, near, opened
from foreplan.cli.driving import FRAME, Face, drive
from foreplan.cli.output import command, say, say_all, tell
from foreplan.cli.screen import attended
from foreplan.core.protocols import Decision
from foreplan.core.state import Spending
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.diff import compare
from foreplan.plan.model import Json, Plan
from foreplan.plan.words import decode
from foreplan.project import approvals, documents, drafting
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.project.queue import Queued, work_through
from foreplan.project.review import review


def plan(
    goal: str,
    /,
    *,
    out: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Survey the project read-only, write a plan for a goal, and stop.

    Parameters
    ----------
    goal
        What should be true at the end, in quotes.
    out
        A new file for the plan. The default is plans/DATE-TITLE.md.
    """
    if out is not None and out.exists():
        raise ForeplanError(
            f"{out} already exists\n  Name a new file, or use: {command('revise', out, 'FEEDBACK')}"
        )
    with opened(model=model) as (_, parts):
        document, spent = _write(parts, goal, out)
        found = review(parts, document)
        say_all([[], *plans.view(found), plans.next_step(found)])
        if json:
            output.emit(_drafted(document, spent))


def revise(plan: str, feedback: str, /, *, model: Model = None, json: AsJson = False) -> None:
    """Have the planner change a plan, in its file.

    Parameters
    ----------
    plan
        The plan's file.
    feedback
        What should change, in quotes.
    """
    with opened(model=model) as (_, parts):
        before = documents.load(parts, known(parts, plan))
        document, spent = _write(parts, feedback, before=before)
        say_all(_revised(parts, before, document))
        if document.digest != before.digest:
            say_all([[], plans.next_step(review(parts, document))])
        if json:
            output.emit(_drafted(document, spent))


def do(
    goal: str | None = None,
    /,
    *,
    yes: bool = False,
    queue: Path | None = None,
    given: running.Inputs = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Plan a goal, show the plan, ask, and run it.

    Parameters
    ----------
    goal
        What should be true at the end, in quotes.
    yes
        Approve the plan unseen. Gates, questions and revisions still wait for a person.
    queue
        A file with a goal on each line. Each is planned as the lanes run short of work.
    """
    values = running.parse_inputs(given)
    if (goal is None) == (queue is None):
        fault = "give a goal, or --queue FILE" if goal is None else "--queue cannot go with a goal"
        raise ForeplanError(f'{fault}\n  Such as: foreplan do "add a login page"')
    if queue is not None and values:
        raise ForeplanError("--queue cannot go with --input\n  Put the values into the goals.")
    with opened(model=model, lanes=lanes) as (_, parts):
        if yes:
            parts.person(None)  # refuses before any planning is paid for
        if queue is not None:
            return _work_through(parts, _goals(queue), yes, json)
        document, _spent = _write(parts, goal or "")
        if parts.settings.in_git and any(step.writes for step in document.plan.steps):
            parts.workspace.base()  # so that nobody approves a plan only to have its run refused
        if yes or not attended():
            say_all([[], *plans.view(review(parts, document)), []])
        if yes:
            running.consent(parts, document)
        elif attended():
            document = _settle(parts, document)
        return running.carry_out(parts, document, values, json=json, ask=False)


def _write(
    parts: Parts, text: str, path: Path | None = None, before: Document | None = None
) -> tuple[Document, Spending]:
    """Draft a plan for a goal, or revise one by feedback, and save it."""

    async def work(face: Face) -> tuple[Plan, Spending]:
        verb = "Revising" if before else "Planning"
        trace = drafting.Drafting(parts, lambda note: face.progress.doing(f"{verb}: {note}", fresh=False))
        face.progress.doing(verb)
        if before is None:
            return await drafting.draft(parts, text, trace), trace.spending
        return await drafting.revise(parts, before, text, trace), trace.spending

    parts.roster.agent("planner")  # with no model, the refusal comes before any word of planning
    announce(parts, ["planner"])
    if (written := drive(parts, work)) is None:
        raise KeyboardInterrupt
    plan, spent = written
    if before is not None:
        path = before.file
        if plan.digest == before.digest:
            return before, spent
        if not _unedited(parts, before):
            path = None
            tell((f"{before.file} was edited meanwhile, so the revision gets a file of its own.", "yellow"))
    elif path is not None and path.exists():
        path = None
    path = near(drafting.save(parts, plan, path))
    tell("Wrote ", (str(path), "bold"), (f" · {results.spending(spent)}" if spent.calls else "", "dim"))
    return documents.load(parts, path), spent


def _unedited(parts: Parts, document: Document) -> bool:
    try:
        return documents.load(parts, document.file or "").digest == document.digest
    except ForeplanError:
        return False


def _revised(parts: Parts, before: Document, after: Document) -> list[output.Line]:
    lines = plans.diff_lines(compare(before.plan, after.plan, parts.catalogue))
    return lines or [["The planner changed nothing."]]


def _drafted(document: Document, spent: Spending) -> dict[str, Json]:
    plan = document.plan.to_dict()
    return {"path": str(document.file), "digest": document.digest, "plan": plan, "usage": asdict(spent)}


def _settle(parts: Parts, document: Document) -> Document:
    """Put the plan to the person until they approve it, reject it or leave it. Gives its last version."""
    while True:
        if (replies := drive(parts, partial(_weigh, parts, document))) is None:
            tell(f"The plan is kept, at {document.file}.")
            raise KeyboardInterrupt
        (decision,) = replies
        if decision is None:
            return document
        if decision.value is False:
            approvals.judge(parts, document, decision.by, why=decision.why)
            return document
        try:
            current = documents.load(parts, document.file or "")
            if isinstance(decision.value, str):
                document, _ = _write(parts, decision.value, before=current)
                say_all(_revised(parts, current, document))
            elif current.digest == document.digest:
                approvals.judge(parts, document, decision.by)
                return document
            else:
                documents.require_valid(parts, current)
                tell(("The file was edited since it was shown. Here it is as it now stands.", "yellow"))
                document = current
        except ForeplanError as error:
            output.complain(error)


async def _weigh(parts: Parts, document: Document, face: Face) -> tuple[Decision | None]:
    """The person's reply, or None once someone has decided from elsewhere."""
    earlier = parts.journal.decision(document.digest)
    asking = asyncio.ensure_future(face.asker.weigh(document, revisable=True))
    try:
        while not asking.done() and parts.journal.decision(document.digest) == earlier:
            await asyncio.wait([asking], timeout=FRAME)
        return (asking.result() if asking.done() else None,)
    finally:
        asking.cancel()


def _goals(file: Path) -> list[str]:
    try:
        lines = [line.strip() for line in decode(file.read_bytes()).splitlines()]
    except UnicodeDecodeError:
        raise ForeplanError(f"{file} is not UTF-8 text\n  Save it so, with a goal on each line.") from None
    if not (goals := [line for line in lines if line and not line.startswith("# ")]):
        raise ForeplanError(f"{file} holds no goals\n  Write one on each line.")
    return goals


def _work_through(parts: Parts, goals: list[str], yes: bool, json: bool) -> int:
    async def work(face: Face) -> Queued:
        face.asker.new_plans = yes or None
        return await work_through(parts, goals, face.screen.print)

    parts.roster.agent("planner")  # with no model, one refusal says as much as one for each goal
    announce(parts, ["planner", "executor"])
    face = Face(parts, total=len(goals))
    queued = face.drive(work)
    found = queued.results if queued else list(face.results())
    report = running.report_many(parts, found)
    conflicts = queued.conflicts if queued else []
    built = [r for r in found if isinstance(r, RunResult) and r.state == "done"]
    if branches := [r.branch for r in built if r.branch and any(step.commit for step in r.steps.values())]:
        say("\nMerge with:")
        say_all(["    ", (shlex.join(["git", "merge", branch]), "bold")] for branch in branches)
    for one, other, files in conflicts:
        say(("! ", "yellow"), f"{one} and {other} conflict in {', '.join(files)}")
    if json:
        output.emit(
            report | {"conflicts": [{"branches": [a, b], "files": files} for a, b, files in conflicts]}
        )
    return exit_code(found) if queued else output.INTERRUPTED
