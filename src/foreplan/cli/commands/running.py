"""The commands `run`, `resume` and `retry`."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from foreplan import BatchResult, Document, Project, RowResult, RunResult
from foreplan.cli import batches, implied, output, results
from foreplan.cli.commands import AsJson, By, Env, ImpliedRun, Lanes, Model, PlanFile
from foreplan.cli.common import announce, known, open_project, parse_inputs, run_id
from foreplan.cli.driving import Driver
from foreplan.cli.output import say, say_all, tell
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError
from foreplan.plan.catalogue import agents_of
from foreplan.plan.inputs import bind, bind_some, run_flags
from foreplan.plan.model import Json, Role
from foreplan.plan.periods import Every
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask
from foreplan.views.usage import spending, total
from foreplan.views.wording import command, count

Then = Callable[[RunResult], tuple[int, dict[str, Json]]]  # more to do: its exit code, and what --json gains
CHATTY_UP_TO = 3  # runs at once; of more, only trouble gets a line


def run(
    plan: PlanFile,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Approve the file as it stands.")] = False,
    given: Annotated[
        list[str] | None,
        Parameter(name="--input", help="NAME=VALUE, for an input. Repeatable."),
    ] = None,
    inputs: Annotated[Path | None, Parameter(help="A CSV or JSON Lines file. Each row makes a run.")] = None,
    id: Annotated[
        str | None, Parameter(help="The run's id, if not the file's stem and the inputs' hash.")
    ] = None,
    again: Annotated[bool, Parameter(help="Make a new run, though there is one already.")] = False,
    every: Annotated[
        Every | None, Parameter(help="One run for each such period, by the local clock.")
    ] = None,
    env: Env = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Start a plan's run, or go on with it.

    Even with --yes, gates, questions and revisions wait for a person.
    """
    values = parse_inputs(given)
    if inputs is not None and (values or id):
        flag = "--input" if values else "--id"
        raise ForeplanError(
            f"--inputs cannot go with {flag}\n  Each row gives its run's inputs, and so its id."
        )
    with open_project(model=model, lanes=lanes) as project:
        if not Path(plan).exists() and project.lookup(plan):
            raise ForeplanError(f"{plan} is a run, not a file\n  Go on with: {command('resume', plan)}")
        document = project.load(known(project, plan))
        if inputs is not None:
            return _batch(
                project, document, inputs, yes and covered_by_yes(project, document), again, every, env, json
            )
        bind(document.plan, values)  # bad inputs are refused before any approval is recorded
        if yes and covered_by_yes(project, document):
            consent(project, document, env, values)
        return carry_out(project, document, values, id, again, json, every=every, env=env)


def resume(
    *ids: Annotated[str, Parameter(name="RUN", help="The runs' ids.")],
    all: Annotated[bool, Parameter(help="Every run that can go on, and is not running elsewhere.")] = False,
    watch: Annotated[
        bool, Parameter(help="With --all: stay, and resume each run when its time, signal or answer comes.")
    ] = False,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Go on with runs that have not ended."""
    if ids and all:
        raise ForeplanError("--all cannot go with a run's id\n  To list them: foreplan status")
    if watch and (json or not all):
        fault = "never ends, so it has no JSON document to print" if json else "needs --all"
        raise ForeplanError(f"--watch {fault}\n  Write: foreplan resume --all --watch")
    with open_project(model=model, lanes=lanes) as project:
        if watch:
            return _watch(project)
        names = list(dict.fromkeys(run_id(project, id) for id in ids))
        if not (names or all):
            names = [implied.open_run(project, None)]
        announce(project, (role for id in names for role in _roles(project.watch(id).plan)))
        if len(names) == 1:
            return _one(project, Driver(project), project.aresume(names[0]), json)
        return _many(
            project, Driver(project), lambda watch: project.aresume_all(names or None, watch=watch), json
        )


def retry(
    run: ImpliedRun = None,
    step: Annotated[
        str | None, Parameter(help="Only this step. The default is all that have failed.")
    ] = None,
    /,
    *,
    by: By = None,
    lanes: Lanes = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Try a run's failed steps again, and go on: `resolve --retry` and `resume` in one.

    A step that may have acted has to be named, and one that is in doubt is never tried again by this.
    """
    with open_project(model=model, lanes=lanes) as project:
        run, step = implied.split(project, run, step)
        fits = implied.has_step(project, step, "failed") if step else lambda it: "failed" in it.counts
        id = implied.open_run(project, run, fits)
        announce(project, _roles(project.watch(id).plan))
        return _one(project, Driver(project), project.aretry(id, step, by=by), json)


def covered_by_yes(project: Project, document: Document) -> bool:
    """Says so if it is not."""
    if project.config.approval.not_starter:
        tell(("--yes does not cover plans here: someone other than a run's starter approves them.", "yellow"))
        return False
    if not project.from_pull_request(document):
        return True
    if project.approval(document).state != "approved":
        tell(("--yes does not cover a plan that was made from a pull request: read it first.", "yellow"))
    return False


def _watch(project: Project) -> int:
    driver = Driver(project, quiet=True)
    driver.progress.named = True

    def stopped(row: RowResult) -> None:
        if row.result is None:
            driver.screen.print(("✗ ", "red"), row.error or "")
        else:
            reason = row.result.reason.partition("\n")[0]
            driver.screen.print((f"{row.run}: {row.result.state}", "bold"), reason and f": {reason}")

    tell("Resuming each run when its time, signal or answer comes. Ctrl-C stops.")
    with suppress(KeyboardInterrupt):
        driver.drive(project.aresume_forever(stopped))
    return output.INTERRUPTED


def consent(
    project: Project, document: Document, env: str | None = None, inputs: Mapping[str, Json] | None = None
) -> None:
    """Approve the plan, unless someone's approval of it already stands."""
    if project.approval(document, env=env, inputs=inputs).state != "approved":
        project.approve(document, env=env)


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
    every: Every | None = None,
    env: str | None = None,
    then: Then | None = None,
) -> int:
    """Run a plan, say how it went, and give the exit code. `ask` is whether to ask for its approval."""
    driver = Driver(project)
    driver.asker.document, driver.asker.new_plans = document, None if ask else False
    driver.asker.inputs = bind_some(document.plan, inputs, defaults=True)
    announce(project, _roles(document.plan))
    given = {name: f"{name}={value}" for name, value in inputs.items()}
    # Advice is printed, so the person types a secret or a password again.
    safe = (text if mask(project.redact(text)) == text else f"{name}=VALUE" for name, text in given.items())
    flags = [word for text in safe for word in ("--input", text)]
    flags += [*(["--id", id] if id else []), *(["--every", every] if every else []), *["--again"] * again]
    start = command("run", document.file, *run_flags(env), *flags)
    return _one(
        project,
        driver,
        project.arun(document, inputs, id, again=again, every=every, env=env),
        json,
        start,
        then,
    )


def _one(
    project: Project,
    driver: Driver,
    work: Coroutine[Any, Any, RunResult],
    json: bool,
    start: str = "",
    then: Then | None = None,
) -> int:
    try:
        result = driver.drive(work)
    except KeyboardInterrupt:
        if not driver.progress.seen:
            raise
        result = driver.results()[0]
    if driver.progress.seen:
        tell()
    say_all(
        batches.held_back(result.waits_for)
        if result.waits_for
        else results.summary(project, result, start=start)
    )
    if result.joined == "ended":
        anew: output.Line = [" For a new run: ", (f"{start} --again", "bold")] if start else []
        say("\nIt had already ended, so nothing was run.", *anew)
    elif start and result.joined:
        say(("\nThis run was begun earlier; no new one was made.", "dim"))
    code, more = then(result) if then else (0, {})
    if json:
        output.emit(result.to_dict() | more)
    return results.exit_code([result]) or code


def _batch(
    project: Project,
    document: Document,
    file: Path,
    yes: bool,
    again: bool,
    every: Every | None,
    env: str | None,
    json: bool,
) -> int:
    driver = Driver(project)
    # The approval is asked for once the rows are known to be sound.
    driver.asker.document, driver.asker.new_plans = document, yes or None
    announce(project, _roles(document.plan))
    start = command(
        "run", document.file, *run_flags(env), "--inputs", file, *(["--every", every] if every else [])
    )

    def work(watch: Callable[[BatchResult], None]) -> Coroutine[Any, Any, BatchResult]:
        return project.abatch(document, file, again=again, every=every, env=env, watch=watch)

    return _many(project, driver, work, json, start, again)


def _many(
    project: Project,
    driver: Driver,
    work: Callable[[Callable[[BatchResult], None]], Coroutine[Any, Any, BatchResult]],
    json: bool,
    start: str = "",
    again: bool = False,
) -> int:
    seen: list[BatchResult] = []

    def watch(result: BatchResult) -> None:
        if not seen:
            seen.append(result)
            output.problems(result.notices, driver.screen.print)
        driver.progress.count(result.finished, len(result.rows), quiet=len(result.rows) > CHATTY_UP_TO)

    try:
        code = batches.exit_code(driver.drive(work(watch)))
    except KeyboardInterrupt:
        if not seen:
            raise
        code = output.INTERRUPTED
    document = driver.asker.document
    batches.report(project, seen[0], start, again, document.digest if document else "")
    if json:
        output.emit(seen[0].to_dict())
    return code


def report_many(project: Project, found: Sequence[RunResult | ForeplanError]) -> dict[str, Json]:
    """Say how the runs of a queue went, and give the same as a JSON document."""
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
    say_all(results.advice(project, ran))
    return {"runs": [result.to_dict() for result in ran], "errors": [{"error": str(e)} for e in errors]}
