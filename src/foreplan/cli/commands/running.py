"""The commands `run` and `resume`."""

from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from foreplan import settings
from foreplan.cli import output, results
from foreplan.cli.common import AsJson, Lanes, Model, announce, exit_code, known, opened, reading, run_id
from foreplan.cli.driving import Face
from foreplan.cli.output import command, count, say, say_all, tell
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan, Role
from foreplan.plan.words import clip
from foreplan.project import approvals, documents, runs
from foreplan.project.documents import Document
from foreplan.project.parts import Parts

Inputs = Annotated[
    list[str] | None,
    Parameter(name="--input", json_list=False, help="NAME=VALUE, for one of the plan's inputs. Repeatable."),
]


def run(
    plan: str,
    /,
    *,
    yes: bool = False,
    given: Inputs = None,
    inputs: Path | None = None,
    id: str | None = None,
    again: bool = False,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Start a plan's run, or go on with it.

    Parameters
    ----------
    plan
        The plan's file.
    yes
        Approve the file as it stands. Gates, questions and revisions still wait for a person.
    inputs
        A CSV or JSON Lines file. Each row makes a run.
    id
        The run's id. The default is the file's stem, with a hash of any inputs.
    again
        Make a new run, though there is one already.
    """
    values = parse_inputs(given)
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
        if inputs is None:
            bind(document.plan, values)
        else:
            from foreplan.cli.rows import read_rows

            rows = read_rows(inputs, document.plan)
        if yes:
            consent(parts, document)
        if inputs is None:
            return carry_out(parts, document, values, id, again, json)
        documents.require_valid(parts, document)
        announce(parts, roles(document.plan))
        calls = [partial(runs.start, parts, document, row, None, again) for row in rows]
        labels = [results.label(row) for row in rows]
        start = command("run", plan, "--inputs", inputs, *["--again"] * again)
        return _many(parts, calls, labels, json, document, rows, start)


def resume(
    *ids: Annotated[str, Parameter(name="RUN", help="The runs' ids.")],
    all: bool = False,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Go on with runs that have not ended.

    Parameters
    ----------
    all
        Every run that can go on, and that no other process is running.
    """
    if bool(ids) == all:
        fault = "--all cannot go with a run's id" if all else "name the runs to resume, or give --all"
        raise ForeplanError(f"{fault}\n  To list them: foreplan status")
    with opened(model=model, lanes=lanes) as (_, parts):
        names = list(dict.fromkeys(run_id(parts, id) for id in ids))
        plans = [parts.find(id).root.plan for id in names]
        announce(parts, (role for plan in plans for role in roles(plan)))
        if len(names) == 1:
            return _one(parts, Face(parts), runs.resume(parts, names[0]), json)
        names = names or [id for id in parts.journal.runs(unfinished=True) if not parts.live(id)]
        failed = {id for id in names if all and parts.journal.stopped_as(id) == "failed"}

        async def go_on(id: str) -> RunResult | None:
            """A run that had failed is no news, unless an edit of its plan has reopened it."""
            before = len(parts.journal.events(id)) if id in failed else None
            result = await runs.resume(parts, id)
            return None if before is not None and not parts.journal.events(id, before) else result

        return _many(parts, [partial(go_on, id) for id in names], names, json)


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


def parse_inputs(given: Sequence[str] | None) -> dict[str, Json]:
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
        approvals.judge(parts, document, parts.person(None))


def roles(plan: Plan) -> Iterator[Role]:
    """Those for which the project's own choice of model will be used."""
    yield from (role for step in plan.steps if (role := step.agent_role) and not (step.owner or step.waive))
    if any(part and part.accept for part in (*plan.steps, plan.acceptance)):
        yield "reviewer"


def start_command(
    document: Document, inputs: Mapping[str, Json], id: str | None = None, again: bool = False
) -> str:
    flags = [word for name, value in inputs.items() for word in ("--input", f"{name}={value}")]
    return command("run", document.file, *flags, *(["--id", id] if id else []), *["--again"] * again)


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
    face = Face(parts)
    face.asker.documents[document.digest], face.asker.new_plans = document, None if ask else False
    announce(parts, roles(document.plan))
    work = runs.start(parts, document, inputs, id, again)
    return _one(parts, face, work, json, start_command(document, inputs, id, again))


def _one(parts: Parts, face: Face, work: Coroutine[Any, Any, RunResult], json: bool, start: str = "") -> int:
    result, took_part = face.drive(lambda face: work), bool(face.progress.seen)
    if result is None:
        if not took_part:
            raise KeyboardInterrupt
        result = face.results()[0]
    if took_part:
        tell()
    say_all(results.summary(parts, result, start=start))
    if start and not took_part and result.state in ("done", "cancelled", "undone"):
        say("\nIt had already ended, so nothing was run. For a new run: ", (f"{start} --again", "bold"))
    if json:
        output.emit(result.to_dict())
    return exit_code([result])


def _many(
    parts: Parts,
    calls: Sequence[Callable[[], Awaitable[RunResult | None]]],
    labels: Sequence[str],
    json: bool,
    document: Document | None = None,
    rows: Sequence[Mapping[str, Json]] = (),
    start: str = "",
) -> int:
    outcomes: dict[int, RunResult | ForeplanError | None] = {}
    face = Face(parts, total=len(calls), quiet=len(calls) > 3)
    face.asker.documents |= {document.digest: document} if document else {}

    async def one(index: int) -> None:
        try:
            outcomes[index] = await calls[index]()
        except ForeplanError as error:
            outcomes[index] = ForeplanError(f"{labels[index]}: {error}")
        face.progress.finished += 1

    async def work(face: Face) -> bool:
        async for _ in runs.together(parts, [partial(one, index) for index in range(len(calls))]):
            pass
        return True

    whole = face.drive(work)
    ordered = sorted(outcomes.items())
    found = [outcome for _, outcome in ordered if outcome is not None]
    given = {o.run: rows[i] for i, o in ordered if rows and isinstance(o, RunResult)}
    if whole is None:
        left = face.progress.seen.keys() - {o.run for o in found if isinstance(o, RunResult)}
        found += [parts.result(parts.find(id)) for id in sorted(left)]
    report = report_many(parts, found, start)
    if whole is None and start and (unstarted := len(calls) - len(found)):
        say(
            f"\n{count(unstarted, 'row')} did not start. Go on with: ",
            (start.removesuffix(" --again"), "bold"),
        )
    if json:
        for entry in report["runs"]:
            entry |= {"inputs": given[entry["run"]]} if entry["run"] in given else {}
        output.emit(report)
    return output.INTERRUPTED if whole is None else exit_code(found)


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
    return {"runs": [result.to_dict() for result in ran], "errors": [str(error) for error in errors]}
