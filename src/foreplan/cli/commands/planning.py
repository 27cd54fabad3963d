"""The commands `do`, `plan` and `revise`."""

import shlex
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from foreplan.cli import output, plans, results
from foreplan.cli.commands import AsJson, Lanes, Model, Out, PlanFile, running
from foreplan.cli.common import announce, decoded, known, near, opened
from foreplan.cli.driving import Driver
from foreplan.cli.output import say, say_all, tell
from foreplan.cli.screen import attended
from foreplan.core.protocols import Decision
from foreplan.core.state import Spending
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.diff import compare
from foreplan.plan.model import Json, Plan
from foreplan.project import approvals, documents, drafting, tasks
from foreplan.project.documents import Document
from foreplan.project.drafting import Drafting
from foreplan.project.parts import Parts
from foreplan.project.queue import work_through
from foreplan.project.review import review
from foreplan.views.wording import command

_GOAL = Parameter(help="What should be true at the end, in quotes.")


def plan(
    goal: Annotated[str, _GOAL],
    /,
    *,
    out: Out = None,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Survey the project read-only, write a plan for a goal, and stop."""
    if out is not None and out.exists():
        raise ForeplanError(
            f"{out} already exists\n  Name a new file, or use: {command('revise', out, 'FEEDBACK')}"
        )
    with opened(model=model) as (_, parts):
        document, spent = draft(parts, goal, out)
        found = review(parts, document)
        say_all([[], *plans.view(found), plans.next_step(found)])
        if json:
            output.emit(_drafted(document, spent))


def revise(
    plan: PlanFile,
    feedback: Annotated[str, Parameter(help="What should change, in quotes.")],
    /,
    *,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Have the planner change a plan, in its file."""
    with opened(model=model) as (_, parts):
        before = documents.load(parts, known(parts, plan))
        document, spent = _redraft(parts, before, feedback)
        if document.digest != before.digest:
            say_all([[], plans.next_step(review(parts, document))])
        if json:
            output.emit(_drafted(document, spent))


def do(
    goal: Annotated[str | None, _GOAL] = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Approve the plan unseen.")] = False,
    queue: Annotated[Path | None, Parameter(help="A file with a goal on each line.")] = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Plan a goal, show the plan, ask, and run it.

    Even with --yes, gates, questions and revisions wait for a person.
    The goals of a queue are planned as the lanes run short of work.
    """
    if (goal is None) == (queue is None):
        fault = "give a goal, or --queue FILE" if goal is None else "--queue cannot go with a goal"
        raise ForeplanError(f'{fault}\n  Such as: foreplan do "add a login page"')
    with opened(model=model, lanes=lanes) as (_, parts):
        if yes:
            parts.person(None)  # refuses before any planning is paid for
        if queue is not None:
            return _work_through(parts, _goals(queue), yes, json)
        document, _spent = draft(parts, goal or "")
        if parts.settings.in_git and any(step.writes for step in document.plan.steps):
            parts.workspace.base()  # so that nobody approves a plan only to have its run refused
        present(parts, document, yes)
        if attended() and not yes:
            document = _settle(parts, document)
        if any(item.default is None for item in document.plan.inputs):
            remedy = f"Run it with: {plans.run_command(document.file, document.plan)}"
            raise ForeplanError(f"the plan needs inputs\n  {remedy}")
        return running.carry_out(parts, document, {}, json=json, ask=False)


def present(parts: Parts, document: Document, yes: bool) -> None:
    """Show a plan that no prompt will show, and with `yes` approve it."""
    if yes or not attended():
        say_all([[], *plans.view(review(parts, document)), []])
    if yes:
        running.consent(parts, document)


def consult(
    parts: Parts, verb: str, ask: Callable[[Drafting], Coroutine[Any, Any, Plan]]
) -> tuple[Plan, Spending]:
    """Wait for the planner, showing what it does. Gives its plan, and what that cost."""
    parts.roster.agent("planner")  # with no model, the refusal comes before any word of planning
    announce(parts, ["planner"])
    driver = Driver(parts)
    trace = Drafting(parts, lambda note: driver.progress.doing(f"{verb}: {note}", fresh=False))
    return driver.drive(ask(trace), verb), trace.spending


def draft(parts: Parts, goal: str, path: Path | None = None) -> tuple[Document, Spending]:
    plan, spent = consult(parts, "Planning", partial(drafting.draft, parts, goal))
    return _save(parts, plan, None if path and path.exists() else path, spent), spent


def _redraft(parts: Parts, before: Document, feedback: str) -> tuple[Document, Spending]:
    """Revise a plan in its file, and print what changed."""
    plan, spent = consult(parts, "Revising", partial(drafting.revise, parts, before, feedback))
    if plan.digest == before.digest:
        say("The planner changed nothing.")
        return before, spent
    path = before.file if documents.unedited(parts, before) else None
    if path is None:
        tell((f"{before.file} was edited meanwhile, so the revision gets a file of its own.", "yellow"))
    after = _save(parts, plan, path, spent)
    say_all(plans.diff_lines(compare(before.plan, after.plan, parts.catalogue)))
    return after, spent


def _save(parts: Parts, plan: Plan, path: Path | None, spent: Spending) -> Document:
    path = near(drafting.save(parts, plan, path))
    tell("Wrote ", (str(path), "bold"), (f" · {results.spending(spent)}" if spent.calls else "", "dim"))
    return documents.load(parts, path)


def _drafted(document: Document, spent: Spending) -> dict[str, Json]:
    plan = document.plan.to_dict()
    return {"path": str(document.file), "digest": document.digest, "plan": plan, "usage": asdict(spent)}


def _settle(parts: Parts, document: Document) -> Document:
    """Put the plan to the person until they approve it, reject it or leave it. Gives its last version."""
    while True:
        driver = Driver(parts)
        try:
            decision = driver.drive(_weigh(parts, document, driver))
        except KeyboardInterrupt:
            tell(f"The plan is kept, at {document.file}.")
            raise
        if decision is None:
            return document
        if decision.value is False:
            approvals.judge(parts, document, decision)
            return document
        try:
            current = documents.load(parts, document.file or "")
            if isinstance(decision.value, str):
                document, _ = _redraft(parts, current, decision.value)
            elif current.digest == document.digest:
                approvals.judge(parts, document, decision)
                return document
            else:
                documents.require_valid(parts, current)
                tell(("The file was edited since it was shown. Here it is as it now stands.", "yellow"))
                document = current
        except ForeplanError as error:
            output.complain(error)


async def _weigh(parts: Parts, document: Document, driver: Driver) -> Decision | None:
    """The person's reply, or None once someone has decided from elsewhere."""
    earlier = parts.journal.decision(document.digest)
    asking = driver.asker.weigh(document, revisable=True)
    return await tasks.unless(lambda: parts.journal.decision(document.digest) != earlier, asking)


def _goals(file: Path) -> list[str]:
    lines = [line.strip() for line in decoded(file, file.read_bytes()).splitlines()]
    if not (goals := [line for line in lines if line and not line.startswith("# ")]):
        raise ForeplanError(f"{file} holds no goals\n  Write one on each line.")
    return goals


def _work_through(parts: Parts, goals: list[str], yes: bool, json: bool) -> int:
    parts.roster.agent("planner")  # with no model, one refusal says as much as one for each goal
    announce(parts, ["planner", "executor"])
    driver = Driver(parts, total=len(goals))
    driver.asker.new_plans = yes or None
    try:
        queued = driver.drive(work_through(parts, goals, driver.screen.print))
        found, conflicts, code = queued.results, queued.conflicts, results.exit_code(queued.results)
    except KeyboardInterrupt:
        found, conflicts, code = list(driver.results()), [], output.INTERRUPTED
    report = running.report_many(parts, found)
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
    return code
