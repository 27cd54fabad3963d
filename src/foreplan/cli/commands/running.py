"""The commands `run` and `resume`."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from foreplan import Document, Project, ReadOnlyProject, RunResult
from foreplan.cli import output, results
from foreplan.cli.commands import AsJson, Lanes, Model, PlanFile
from foreplan.cli.common import announce, known, open_project, run_id
from foreplan.cli.driving import Driver
from foreplan.cli.output import say, say_all, tell
from foreplan.errors import ForeplanError
from foreplan.plan.catalogue import agents_of
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan, Role
from foreplan.plan.words import clip
from foreplan.project import tasks
from foreplan.project.rows import read_rows
from foreplan.views.usage import spending, total
from foreplan.views.wording import command, count

SPARE_RUNS = 64  # open at once beyond the lanes; each holds a file


def run(
    plan: PlanFile,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Approve the file as it stands.")] = False,
    given: Annotated[
        list[str] | None,
        Parameter(name="--input", json_list=False, help="NAME=VALUE, for an input. Repeatable."),
    ] = None,
    inputs: Annotated[Path | None, Parameter(help="A CSV or JSON Lines file. Each row makes a run.")] = None,
    id: Annotated[
        str | None, Parameter(help="The run's id, if not the file's stem and the inputs' hash.")
    ] = None,
    again: Annotated[bool, Parameter(help="Make a new run, though there is one already.")] = False,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Start a plan's run, or go on with it.

    Even with --yes, gates, questions and revisions wait for a person.
    """
    values = _parse_inputs(given)
    if inputs is not None and (values or id):
        flag = "--input" if values else "--id"
        raise ForeplanError(
            f"--inputs cannot go with {flag}\n  Each row gives its run's inputs, and so its id."
        )
    with open_project(model=model, lanes=lanes) as project:
        if not Path(plan).exists() and project.lookup(plan):
            raise ForeplanError(f"{plan} is a run, not a file\n  Go on with: {command('resume', plan)}")
        document = project.load(known(project, plan))
        if not again:
            _refuse_elsewhere(project, Path(plan))
        if inputs is not None:
            return _batch(project, document, inputs, yes, again, json)
        bind(document.plan, values)  # bad inputs are refused before any approval is recorded
        if yes:
            consent(project, document)
        return carry_out(project, document, values, id, again, json)


def resume(
    *ids: Annotated[str, Parameter(name="RUN", help="The runs' ids.")],
    all: Annotated[bool, Parameter(help="Every run that can go on, and is not running elsewhere.")] = False,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Go on with runs that have not ended."""
    if bool(ids) == all:
        fault = "--all cannot go with a run's id" if all else "name the runs to resume, or give --all"
        raise ForeplanError(f"{fault}\n  To list them: foreplan status")
    with open_project(model=model, lanes=lanes) as project:
        names = list(dict.fromkeys(run_id(project, id) for id in ids))
        announce(project, (role for id in names for role in _roles(project.watch(id).plan)))
        if len(names) == 1:
            return _one(project, Driver(project), project.aresume(names[0]), json)
        idle = [run for run in project.overview(last=0).runs if not run.live] if all else []
        names, failed = names or [run.id for run in idle], {run.id for run in idle if run.state == "failed"}

        async def go_on(id: str) -> RunResult | None:
            """A run that had failed is no news, unless an edit of its plan has reopened it."""
            before = project.watch(id) if id in failed else None
            result = await project.aresume(id)
            return None if before is not None and not before.refresh() else result

        found, code = _together(project, [(id, partial(go_on, id)) for id in names])
        report = report_many(project, found)
    if json:
        output.emit(report)
    return code


def _refuse_elsewhere(project: Project, file: Path) -> None:
    """From the wrong folder, a plan would meet an empty journal, and so repeat all that it has done."""
    file = file.resolve()
    if file.is_relative_to(project.folder) or project.runs(plan=file):
        return
    marks = (".foreplan", ".git", "foreplan.toml")
    home = next((folder for folder in file.parents if any((folder / mark).exists() for mark in marks)), None)
    ran = False
    with suppress(ForeplanError), ReadOnlyProject(home or project.folder) as theirs:
        ran = bool(theirs.runs(plan=file))
    if ran:
        raise ForeplanError(
            f"{file.name} has been run in {home}, which is another project\n"
            "  Go on with it from that folder. For a new run here, add --again."
        )


def _parse_inputs(given: Sequence[str] | None) -> dict[str, Json]:
    values: dict[str, Json] = {}
    for item in given or ():
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise ForeplanError(f'--input takes NAME=VALUE, not "{clip(item)}"')
        if name in values:
            raise ForeplanError(f'the input "{clip(name)}" is given twice\n  Keep one.')
        values[name] = value
    return values


def consent(project: Project, document: Document) -> None:
    """Approve the plan, unless someone's approval of it already stands."""
    if project.approval(document).state != "approved":
        project.approve(document)


def _roles(plan: Plan) -> list[Role]:
    """Those for which the project's own choice of model will be used."""
    return [role for role, owner in agents_of(plan) if owner is None]


def carry_out(
    project: Project,
    document: Document,
    inputs: Mapping[str, Json],
    id: str | None = None,
    again: bool = False,
    json: bool = False,
    ask: bool = True,
) -> int:
    """Run a plan, say how it went, and give the exit code. `ask` is whether to ask for its approval."""
    driver = Driver(project)
    driver.asker.document, driver.asker.new_plans = document, None if ask else False
    announce(project, _roles(document.plan))
    flags = [word for name, value in inputs.items() for word in ("--input", f"{name}={value}")]
    start = command("run", document.file, *flags, *(["--id", id] if id else []), *["--again"] * again)
    return _one(project, driver, project.arun(document, inputs, id, again=again), json, start)


def _one(
    project: Project, driver: Driver, work: Coroutine[Any, Any, RunResult], json: bool, start: str = ""
) -> int:
    try:
        result = driver.drive(work)
    except KeyboardInterrupt:
        if not driver.progress.seen:
            raise
        result = driver.results()[0]
    if driver.progress.seen:
        tell()
    say_all(results.summary(project, result, start=start))
    if result.joined == "ended":
        anew: output.Line = [" For a new run: ", (f"{start} --again", "bold")] if start else []
        say("\nIt had already ended, so nothing was run.", *anew)
    elif start and result.joined:
        say(("\nThis run was begun earlier; no new one was made.", "dim"))
    if json:
        output.emit(result.to_dict())
    return results.exit_code([result])


def _batch(project: Project, document: Document, file: Path, yes: bool, again: bool, json: bool) -> int:
    """A run for each row of the file."""
    read, inputs = read_rows(file, document.plan), dict[str, Json]()
    rows = [bind(document.plan, row.given) for row in read.rows]
    for notice in read.notices:
        tell((str(notice), "yellow"))
    if yes:
        consent(project, document)
    project.preflight(document)
    announce(project, _roles(document.plan))

    async def begin(row: dict[str, Json]) -> RunResult:
        result = await project.arun(document, row, again=again)
        inputs[result.run] = {"inputs": row}
        return result

    found, code = _together(project, [(results.label(row), partial(begin, row)) for row in rows], document)
    start = command("run", document.file, "--inputs", file)
    report = report_many(project, found, start + " --again" * again)
    if unstarted := len(rows) - len(found):
        say(f"\n{count(unstarted, 'row')} did not start. Go on with: ", (start, "bold"))
    if json:
        output.emit(report | {"runs": [entry | inputs.get(entry["run"], {}) for entry in report["runs"]]})
    return code


def _together(
    project: Project,
    calls: Sequence[tuple[str, Callable[[], Awaitable[RunResult | None]]]],
    document: Document | None = None,
) -> tuple[list[RunResult | ForeplanError], int]:
    """Each call comes with a label for its refusal. Gives their outcomes in order, and the exit code."""
    outcomes: list[RunResult | ForeplanError | None] = [None] * len(calls)
    driver = Driver(project, total=len(calls), quiet=len(calls) > 3)
    driver.asker.document = document

    async def one(index: int) -> None:
        label, call = calls[index]
        try:
            outcomes[index] = await call()
        except ForeplanError as error:
            outcomes[index] = ForeplanError(f"{label}: {error}")
        driver.progress.finished += 1

    work = (partial(one, index) for index in range(len(calls)))
    try:
        driver.drive(tasks.together(work, project.config.lanes + SPARE_RUNS))
    except KeyboardInterrupt:
        returned = {outcome.run for outcome in outcomes if isinstance(outcome, RunResult)}
        cut_off = (project.status(id) for id in driver.progress.seen if id not in returned)
        return [*filter(None, outcomes), *cut_off], output.INTERRUPTED
    found = list(filter(None, outcomes))
    return found, results.exit_code(found)


def report_many(
    project: Project, found: Sequence[RunResult | ForeplanError], start: str = ""
) -> dict[str, Json]:
    """Say how several runs went, and give the same as a JSON document."""
    ran = [outcome for outcome in found if isinstance(outcome, RunResult)]
    errors = [outcome for outcome in found if isinstance(outcome, ForeplanError)]
    begun = [run for result in ran if (run := project.lookup(result.run))]
    say_all(results.table(begun))
    for error in errors[: results.MOST_LISTED]:
        output.complain(error)
    if found:
        states = [results.tally(result.state for result in ran), f"{len(errors):,} refused" * bool(errors)]
        spent = spending(total(result.usage for result in ran))
        say(
            "\n" * bool(begun),
            (f"{count(len(found), 'run')}: {', '.join(filter(None, states))}", "bold"),
            (f" · {spent}", "dim"),
        )
    else:
        say("There was nothing to run.")
    say_all(results.advice(project, ran, start))
    return {"runs": [result.to_dict() for result in ran], "errors": [{"error": str(e)} for e in errors]}
