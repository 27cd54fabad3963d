"""The commands `do`, `plan` and `revise`."""

import asyncio
import re
import shlex
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

from foreplan import Decision, Document, Project, RunResult
from foreplan.cli import output, plans, results
from foreplan.cli.commands import AsJson, Env, Lanes, Model, Out, PlanFile, running
from foreplan.cli.common import announce, known, open_project
from foreplan.cli.driving import Driver
from foreplan.cli.output import say, say_all, tell
from foreplan.cli.parsing import Parameter
from foreplan.cli.screen import attended
from foreplan.errors import ForeplanError
from foreplan.plan.encoding import decode
from foreplan.plan.words import suggest
from foreplan.views.drafts import Draft
from foreplan.views.usage import spending
from foreplan.views.wording import count

POLL = 0.1  # seconds between looks for a decision from elsewhere
_T = TypeVar("_T")
_REFINED_AWAY = ("inferred-order", "inferred-writes", "unchecked")  # notes that refining makes stale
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
    with open_project(model=model) as project:
        drafted = draft(project, goal, out)
        found = project.show(drafted.path)
        say_all([[], *plans.view(found), plans.next_step(found)])
        if json:
            output.emit(drafted.to_dict(), as_written=True)


def revise(
    plan: PlanFile,
    feedback: Annotated[str, Parameter(help="What should change, in quotes.")],
    /,
    *,
    model: Model = None,
    json: AsJson = False,
) -> None:
    """Have the planner change a plan, in its file."""
    with open_project(model=model) as project:
        drafted = _redraft(project, project.load(known(project, plan)), feedback)
        if drafted.diff is not None:
            say_all([[], plans.next_step(project.show(drafted.path))])
        if json:
            output.emit(drafted.to_dict(), as_written=True)


def do(
    goal: Annotated[str | None, _GOAL] = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Approve the plan unseen.")] = False,
    ship: Annotated[bool, Parameter(help="Ship the branch when the run is done.")] = False,
    queue: Annotated[Path | None, Parameter(help="A file with a goal on each line.")] = None,
    from_: Annotated[Path | None, Parameter(name="--from", help="A task list to import and refine.")] = None,
    env: Env = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Plan a goal, show the plan, ask, and run it.

    Even with --yes, gates, questions and revisions wait for a person.
    The goals of a queue are planned as the lanes run short of work.
    """
    given = [
        name for name, it in {"--from": from_, "--queue": queue, "a goal": goal}.items() if it is not None
    ]
    if len(given) != 1:
        fault = (
            f"{given[0]} cannot go with {given[1]}"
            if given
            else "give a goal, or --queue FILE, or --from FILE"
        )
        raise ForeplanError(f'{fault}\n  Such as: foreplan do "add a login page"')
    if ship and queue is not None:
        raise ForeplanError("--ship cannot go with --queue\n  Afterwards, for each run: foreplan ship RUN")
    with open_project(model=model, lanes=lanes) as project:
        if yes or ship:
            project.user()  # refuses before any planning is paid for
        if queue is not None:
            return _work_through(project, _goals(queue), yes, env, json)
        require_environment(project, env)
        drafted = import_list(project, from_, refine=True) if from_ else draft(project, goal or "")
        if from_ and all(step.waive for step in drafted.plan.steps):
            drafted.path.unlink()
            say(f"Nothing is left to run in {from_}, so that plan was not kept.")
            if json:
                output.emit({"state": "done", "steps": []})
            return 0
        return see_through(project, project.load(drafted.path), yes, env, ship, json)


def see_through(
    project: Project, document: Document, yes: bool, env: str | None, ship: bool, json: bool
) -> int:
    """Show a new plan, ask, run it, and perhaps ship it. Gives the exit code."""
    project.preflight(document, env=env)  # so that nobody approves a plan only to have its run refused
    unseen = yes and running.covered_by_yes(project, document)
    present(project, document, unseen, env)
    if attended() and not unseen:
        document = _settle(project, document, env)
    if any(item.default is None for item in document.plan.inputs):
        remedy = f"Run it with: {plans.run_command(document.file, document.plan, env)}"
        raise ForeplanError(f"the plan needs inputs\n  {remedy}")
    then = None
    if ship:
        from foreplan.cli import shipments

        then = partial(shipments.after_run, project, yes)
    return running.carry_out(project, document, {}, json=json, ask=False, env=env, then=then)


def require_environment(project: Project, env: str | None) -> None:
    """Before any planning is paid for."""
    if env is not None and env not in project.config.environments:
        remedy = suggest(env, list(project.config.environments), "environments")
        raise ForeplanError(f'there is no environment "{env}"\n  {remedy}')


def present(project: Project, document: Document, yes: bool, env: str | None = None) -> None:
    """Show a plan that no prompt will show, and with `yes` approve it."""
    if yes or not attended():
        say_all([[], *plans.view(project.show(document, env=env)), []])
    if yes:
        running.consent(project, document, env)


def consult(project: Project, verb: str, ask: Callable[..., Coroutine[Any, Any, _T]]) -> _T:
    """Wait for the planner, showing what it does. `ask` is called with `progress`."""
    chosen = project.model("planner") is not None  # if not, `ask` refuses, before any word of planning
    if chosen:
        project.model("planner", required=True)
        announce(project, ["planner"])
    driver = Driver(project)
    work = ask(progress=lambda note: driver.progress.doing(f"{verb}: {note}", fresh=False))
    return driver.drive(work, verb if chosen else "")


def draft(project: Project, goal: str, path: Path | None = None) -> Draft:
    drafted = consult(project, "Planning", partial(project.adraft, goal, path))
    tell_written(drafted)
    return drafted


def import_list(
    project: Project, file: Path, path: Path | None = None, *, subtasks: bool = False, refine: bool
) -> Draft:
    """Import a task list and perhaps refine it, and print what came of that."""
    if refine:
        project.model("planner", required=True)  # refuses before anything is written
    drafted = project.import_plan(file, path, subtasks=subtasks)
    total, waived = len(drafted.plan.steps), sum(step.waive is not None for step in drafted.plan.steps)
    refine = refine and waived < total
    notes = [it for it in drafted.diagnostics if not (refine and it.code in _REFINED_AWAY)]
    output.problems(notes)
    finished = f" ({waived:,} finished already, so waived)" if waived else ""
    say(f"Imported {count(total, 'step')}{finished} from {drafted.format} into ", (str(drafted.path), "bold"))
    if not refine:
        return drafted
    refined = consult(project, "Refining", partial(project.arefine, drafted.path))
    say_all((plans.refinement(refined.diff) if refined.diff else []) or [["The planner refined nothing."]])
    output.problems(refined.diagnostics)
    return replace(refined, diagnostics=notes + refined.diagnostics)


def _redraft(project: Project, before: Document, feedback: str) -> Draft:
    """Revise a plan in its file, and print what changed."""
    drafted = consult(project, "Revising", partial(project.aredraft, before, feedback))
    if drafted.diff is None:
        say("The planner changed nothing.")
        return drafted
    if drafted.path != before.file:
        tell((f"{before.file} was edited meanwhile, so the revision gets a file of its own.", "yellow"))
    tell_written(drafted)
    say_all(plans.diff_lines(drafted.diff))
    return drafted


def tell_written(drafted: Draft) -> None:
    cost = f" · {spending(drafted.usage)}" if drafted.usage.calls else ""
    tell("Wrote ", (str(drafted.path), "bold"), (cost, "dim"))


def _settle(project: Project, document: Document, env: str | None) -> Document:
    """Put the plan to the person until they approve it, reject it or leave it. Gives its last version."""
    while True:
        driver = Driver(project)
        try:
            decision = driver.drive(_weigh(project, document, env, driver))
        except KeyboardInterrupt:
            tell(f"The plan is kept, at {document.file}.")
            raise
        if decision is None:
            return document
        if decision.value is False:
            project.decide(document, decision, env=env)
            return document
        try:
            current = project.load(document.file or "")
            if isinstance(decision.value, str):
                document = project.load(_redraft(project, current, decision.value).path)
            elif current.digest == document.digest:
                project.decide(document, decision, env=env)
                return document
            else:
                project.preflight(current, env=env)
                tell(("The file was edited since it was shown. Here it is as it now stands.", "yellow"))
                document = current
        except ForeplanError as error:
            output.complain(error)


async def _weigh(project: Project, document: Document, env: str | None, driver: Driver) -> Decision | None:
    """The person's reply, or None once someone has decided from elsewhere."""
    earlier = project.approval(document, env=env).at
    asking = asyncio.create_task(driver.asker.weigh(document, revisable=True, env=env))
    try:
        while not (await asyncio.wait([asking], timeout=POLL))[0]:
            if project.approval(document, env=env).at != earlier:
                return None
        return asking.result()
    finally:
        asking.cancel()
        await asyncio.wait([asking])


def _goals(file: Path) -> list[str]:
    decoded = decode(file.read_bytes(), str(file))
    output.problems([decoded.notice] if decoded.notice else [])
    goals: dict[str, str] = {}
    ticked = None  # the indent of a ticked item, whose details are finished too
    for line in re.sub(r"(?s)<!--.*?-->", "", decoded.text).expandtabs().splitlines():
        margin, box, goal = re.findall(r"^(\s*)(?:(?:[-*+]|\d+[.)])\s+)?(?:\[(.?)\](?:\s+|$))?(.*)", line)[0]
        if not goal.strip("-*_= ") or (ticked is not None and len(margin) > ticked and box != " "):
            continue
        ticked = len(margin) if box in ("x", "X") else None
        if ticked is None and not re.match(r"#+(?:\s|$)|~~.*~~\s*$", goal):
            goals.setdefault(" ".join(goal.casefold().split()), goal.strip())
    if not goals:
        raise ForeplanError(
            f"{file} holds no goals\n  Write one on each line. Headings and ticked items don't count."
        )
    return list(goals.values())


def _work_through(project: Project, goals: list[str], yes: bool, env: str | None, json: bool) -> int:
    project.model("planner", required=True)  # with no model, one refusal says as much as one for each goal
    announce(project, ["planner", "executor"])
    driver = Driver(project, total=len(goals))
    driver.asker.new_plans = yes or None
    try:
        queued = driver.drive(project.aqueue(goals, env=env, progress=driver.screen.print))
        found, conflicts, code = queued.results, queued.conflicts, results.exit_code(queued.results)
    except KeyboardInterrupt:
        found, conflicts, code = list(driver.results()), [], output.INTERRUPTED
    report = running.report_many(project, found)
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
