"""The commands `run` and `resume`."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from foreplan import settings
from foreplan.cli import output, results
from foreplan.cli.commands import AsJson, Lanes, Model, PlanFile
from foreplan.cli.common import announce, known, opened, reading, run_id
from foreplan.cli.driving import Driver
from foreplan.cli.output import say, say_all, tell
from foreplan.core.protocols import Decision
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.catalogue import agents_of
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan, Role
from foreplan.plan.words import clip
from foreplan.project import approvals, documents, runs, tasks
from foreplan.project.documents import Document
from foreplan.project.naming import Request
from foreplan.project.parts import Parts
from foreplan.project.rows import read_rows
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
    with opened(model=model, lanes=lanes) as (_, parts):
        if not Path(plan).exists() and parts.journal.runs(family=plan):
            raise ForeplanError(f"{plan} is a run, not a file\n  Go on with: {command('resume', plan)}")
        document = documents.load(parts, known(parts, plan))
        if not again:
            _refuse_elsewhere(parts, Path(plan))
        if inputs is not None:
            return _batch(parts, document, inputs, yes, again, json)
        bind(document.plan, values)  # bad inputs are refused before any approval is recorded
        if yes:
            consent(parts, document)
        return carry_out(parts, document, values, id, again, json)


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
    with opened(model=model, lanes=lanes) as (_, parts):
        names = list(dict.fromkeys(run_id(parts, id) for id in ids))
        named = {id: parts.find(id) for id in names}
        announce(parts, (role for run in named.values() for role in _roles(run.root.plan)))
        if len(names) == 1:
            return _one(parts, Driver(parts), runs.resume(parts, named[names[0]]), json)
        names = names or [id for id in parts.journal.runs(unfinished=True) if not parts.live(id)]
        failed = {id for id in names if all and parts.journal.stopped_as(id) == "failed"}

        async def go_on(id: str) -> RunResult | None:
            """A run that had failed is no news, unless an edit of its plan has reopened it."""
            before = len(parts.journal.events(id)) if id in failed else None
            result = await runs.resume(parts, named.pop(id) if id in named else parts.find(id))
            return None if before is not None and not parts.journal.events(id, before) else result

        found, code = _together(parts, [(id, partial(go_on, id)) for id in names])
        report = report_many(parts, found)
    if json:
        output.emit(report)
    return code


def _refuse_elsewhere(parts: Parts, file: Path) -> None:
    """From the wrong folder, a plan would meet an empty journal, and so repeat all that it has done."""
    file = file.resolve()
    if file.is_relative_to(parts.root) or parts.journal.runs(path=parts.relative(file)):
        return
    marks = (".foreplan", ".git", settings.FILE)
    home = next((folder for folder in file.parents if any((folder / mark).exists() for mark in marks)), None)
    ran = False
    with suppress(ForeplanError), reading(home or parts.root) as theirs:
        ran = bool(theirs.journal.runs(path=theirs.relative(file)))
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


def consent(parts: Parts, document: Document) -> None:
    """Approve the plan, unless someone's approval of it already stands."""
    if approvals.objection(parts, document) is not None:
        approvals.judge(parts, document, Decision(True))


def _roles(plan: Plan) -> list[Role]:
    """Those for which the project's own choice of model will be used."""
    return [role for role, owner in agents_of(plan) if owner is None]


def carry_out(
    parts: Parts,
    document: Document,
    inputs: Mapping[str, Json],
    id: str | None = None,
    again: bool = False,
    json: bool = False,
    ask: bool = True,
) -> int:
    """Run a plan, say how it went, and give the exit code. `ask` is whether to ask for its approval."""
    driver = Driver(parts)
    driver.asker.document, driver.asker.new_plans = document, None if ask else False
    announce(parts, _roles(document.plan))
    flags = [word for name, value in inputs.items() for word in ("--input", f"{name}={value}")]
    start = command("run", document.file, *flags, *(["--id", id] if id else []), *["--again"] * again)
    return _one(parts, driver, runs.start(parts, Request(document, inputs, id, again)), json, start)


def _one(
    parts: Parts, driver: Driver, work: Coroutine[Any, Any, RunResult], json: bool, start: str = ""
) -> int:
    try:
        result = driver.drive(work)
    except KeyboardInterrupt:
        if not driver.progress.seen:
            raise
        result = driver.results()[0]
    if driver.progress.seen:
        tell()
    say_all(results.summary(parts, result, start=start))
    if result.joined == "ended":
        anew: output.Line = [" For a new run: ", (f"{start} --again", "bold")] if start else []
        say("\nIt had already ended, so nothing was run.", *anew)
    elif start and result.joined:
        say(("\nThis run was begun earlier; no new one was made.", "dim"))
    if json:
        output.emit(result.to_dict())
    return results.exit_code([result])


def _batch(parts: Parts, document: Document, file: Path, yes: bool, again: bool, json: bool) -> int:
    """A run for each row of the file."""
    read, inputs = read_rows(file, document.plan), dict[str, Json]()
    rows = [bind(document.plan, row.given) for row in read.rows]
    for notice in read.notices:
        tell((str(notice), "yellow"))
    if yes:
        consent(parts, document)
    documents.require_valid(parts, document)
    announce(parts, _roles(document.plan))

    async def begin(row: dict[str, Json]) -> RunResult:
        result = await runs.start(parts, Request(document, row, None, again))
        inputs[result.run] = {"inputs": row}
        return result

    found, code = _together(parts, [(results.label(row), partial(begin, row)) for row in rows], document)
    start = command("run", document.file, "--inputs", file)
    report = report_many(parts, found, start + " --again" * again)
    if unstarted := len(rows) - len(found):
        say(f"\n{count(unstarted, 'row')} did not start. Go on with: ", (start, "bold"))
    if json:
        output.emit(report | {"runs": [entry | inputs.get(entry["run"], {}) for entry in report["runs"]]})
    return code


def _together(
    parts: Parts,
    calls: Sequence[tuple[str, Callable[[], Awaitable[RunResult | None]]]],
    document: Document | None = None,
) -> tuple[list[RunResult | ForeplanError], int]:
    """Each call comes with a label for its refusal. Gives their outcomes in order, and the exit code."""
    outcomes: list[RunResult | ForeplanError | None] = [None] * len(calls)
    driver = Driver(parts, total=len(calls), quiet=len(calls) > 3)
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
        driver.drive(tasks.together(work, parts.config.lanes + SPARE_RUNS))
    except KeyboardInterrupt:
        returned = {outcome.run for outcome in outcomes if isinstance(outcome, RunResult)}
        cut_off = (parts.result(parts.find(id)) for id in driver.progress.seen if id not in returned)
        return [*filter(None, outcomes), *cut_off], output.INTERRUPTED
    found = list(filter(None, outcomes))
    return found, results.exit_code(found)


def report_many(parts: Parts, found: Sequence[RunResult | ForeplanError], start: str = "") -> dict[str, Json]:
    """Say how several runs went, and give the same as a JSON document."""
    ran = [outcome for outcome in found if isinstance(outcome, RunResult)]
    errors = [outcome for outcome in found if isinstance(outcome, ForeplanError)]
    begun = [result for result in ran if parts.journal.runs(family=result.run)]
    say_all(results.table(parts, begun))
    for error in errors[: results.MOST_LISTED]:
        output.complain(error)
    if found:
        states = [results.tally(result.state for result in ran), f"{len(errors):,} refused" * bool(errors)]
        spent = results.spending(results.total(result.usage for result in ran))
        say(
            "\n" * bool(begun),
            (f"{count(len(found), 'run')}: {', '.join(filter(None, states))}", "bold"),
            (f" · {spent}", "dim"),
        )
    else:
        say("There was nothing to run.")
    say_all(results.advice(parts, ran, start))
    return {"runs": [result.to_dict() for result in ran], "errors": [{"error": str(e)} for e in errors]}
