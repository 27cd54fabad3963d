"""The commands that steer a run, such as `answer`, `resolve` and `undo`, and also `assign` and `clean`."""

import re
from typing import Annotated, Literal

from foreplan import Project, Prompt, RunResult, RunWatch
from foreplan.cli import implied, output, results
from foreplan.cli.commands import AsJson, By, FirstWord, ImpliedRun, Model
from foreplan.cli.common import announce, is_live, open_project
from foreplan.cli.output import emit, say, say_all
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.words import listing
from foreplan.views.gates import written_id
from foreplan.views.wording import command, count

_BATCH = re.compile(r"batch/\d+")
StepId = Annotated[str | None, Parameter(help="The step's id.")]


def answer(
    run: FirstWord,
    id: Annotated[str | None, Parameter(help="The step or the question.")] = None,
    /,
    *,
    yes: Annotated[bool, Parameter(help="Confirm, or answer yes.")] = False,
    no: Annotated[bool, Parameter(help="Refuse, or answer no.")] = False,
    text: Annotated[str | None, Parameter(help="Answer in words.", any_text=True)] = None,
    digest: Annotated[
        str | None, Parameter(help="Refuse any other call. Its first 15 characters will do.")
    ] = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Answer a confirmation, an ask or a question.

    Given a step with for_each, or a batch such as batch/3, it shows all that step's open gates, and answers
    just those. On a terminal it asks first, unless given --digest.
    """
    _one_of({"--yes": yes, "--no": no, "--text": text is not None})
    value = yes if text is None else text
    with open_project() as project:
        given, id = implied.with_step(project, run, id, "answer needs ID")
        batch = given if given and _BATCH.fullmatch(given) else None
        run = batch or implied.open_run(
            project, given, lambda it: any(id in (prompt.id, written_id(prompt.id)) for prompt in it.prompts)
        )
        gates = project.gates(run, id)
        prompt = None if batch else next((it for it in gates if it.id == id), None)
        if prompt is None and (gates or batch):
            _answer_all(project, run, id, gates, value, digest, by, json)
            return
        project.answer(run, id, value, by=by, digest=prompt.digest if prompt and digest is None else digest)
        said = project.redact(text) if text is not None else "yes" if yes else "no"
        say(("✓ ", "green"), f"Answered {id}: {said}")
        say_all(results.arguments(prompt) if prompt else [])
        watch = project.watch(run)
        _onward(project, watch.status(), json, watch)


def _answer_all(
    project: Project,
    target: str,
    id: str,
    gates: list[Prompt],
    value: bool | str,
    digest: str | None,
    by: str | None,
    json: bool,
) -> None:
    from foreplan.cli import bulk

    if not gates:
        raise ForeplanError(
            f'no run of {target} awaits an answer to "{id}"\n  To see what does: foreplan status'
        )
    answered = bulk.answer(project, gates, value, digest, by)
    if not _BATCH.fullmatch(target):
        _onward(project, project.status(target), json)
        return
    say("\nGo on with: ", (command("resume", "--all"), "bold"))
    if json:
        emit(
            {"batch": target, "answered": [{"run": it.run, "id": it.id, "args": it.args} for it in answered]}
        )


def signal(
    run: FirstWord,
    name: Annotated[str | None, Parameter(help="The signal's name.")] = None,
    /,
    *,
    data: Annotated[str | None, Parameter(help="JSON, which the wait gives as its data.")] = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """End the waits for a signal, now or when they begin.

    The first delivery wins, and a repeat is ignored. One that is late, or that no wait can match, is refused.
    """
    try:
        value = None if data is None else values.loads(data)
    except ValueError as error:
        raise ForeplanError(f"--data is not JSON: {error}\n  Put text in double quotes: '\"paid\"'") from None
    with open_project() as project:
        given, name = implied.with_step(project, run, name, "signal needs NAME")
        run = implied.open_run(project, given)
        first, shown = project.signal(run, name, value, by=by), project.redact(name)
        say(
            ("✓ ", "green"), f"Delivered {shown}" if first else f"{shown} had come before, so this is ignored"
        )
        _onward(project, project.status(run), json)


def resolve(
    run: FirstWord,
    step: StepId = None,
    /,
    *,
    done: Annotated[bool, Parameter(help="It took effect. Its checks still run.")] = False,
    output: Annotated[str | None, Parameter(help="With --done: its output, as JSON.")] = None,
    retry: Annotated[
        bool, Parameter(help="Try again. A step with a receipt repeats only its checks.")
    ] = False,
    failed: Annotated[bool, Parameter(help="It did not take effect, and should not be tried again.")] = False,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Settle a step that is in doubt or has failed."""
    _one_of({"--done": done, "--retry": retry, "--failed": failed})
    verdict: Literal["done", "retry", "failed"] = "done" if done else "retry" if retry else "failed"
    if output is not None and not done:
        raise ForeplanError("--output goes only with --done")
    try:
        given = {} if output is None else {"output": values.loads(output)}
    except ValueError as error:
        remedy = """Write it like --output '{"id": 7}', or for text, --output '"sent"'"""
        raise ForeplanError(f"--output is not JSON: {error}\n  {remedy}") from None
    with open_project() as project:
        named, step = implied.with_step(project, run, step, "resolve needs STEP")
        run = implied.open_run(project, named, implied.has_step(project, step, "failed", "in_doubt"))
        project.resolve(run, step, verdict, by=by, **given)
        say(("✓ ", "green"), f"Resolved {step}: {verdict}")
        _onward(project, project.status(run), json)


def redo(
    run: FirstWord,
    step: StepId = None,
    /,
    *,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Reopen a finished step that is safe to repeat, and all that depends on it.

    Their confirmations and signals are void. It is refused if a `once` step among them may have acted.
    """
    with open_project() as project:
        given, step = implied.with_step(project, run, step, "redo needs STEP")
        run = implied.open_run(project, given, implied.has_step(project, step, "done", "skipped"))
        before, result = project.status(run).steps, project.redo(run, step, by=by)
        reopened = [id for id, it in result.steps.items() if id in before and before[id].state != it.state]
        say(("✓ ", "green"), f"Reopened {listing(reopened or [step])}")
        _onward(project, result, json)


def replan(
    run: ImpliedRun = None,
    /,
    *,
    why: Annotated[str, Parameter(help="What has changed, or what should.")],
    by: By = None,
    model: Model = None,
    json: AsJson = False,
) -> int:
    """Have the planner revise what is left of a run. The revision then awaits approval."""
    from foreplan.cli import plans

    if not why.strip():
        raise ForeplanError("--why is empty\n  Say what the planner should change.")
    with open_project(model=model) as project:
        run = implied.open_run(project, run)
        announce(project, ["planner"])
        before, result = project.status(run), project.replan(run, why, by=by)
        revised = any(prompt.kind == "revision" and not prompt.id for prompt in result.prompts)
        if revised:
            say_all(plans.changes(project.show((run, None))))
        elif result.version > before.version:
            say(f"The revision was adopted as version {result.version}, by auto_approve.")
        elif is_live(project, run):
            say(f"The live run will replan. Follow it with: {command('status', run)}")
        else:
            say(("✗ ", "red"), project.watch(run).last_note or "The planner gave no revision.")
            _onward(project, result, json)
            return output.FAILED
        _onward(project, result, json)
    return 0


def cancel(
    run: ImpliedRun = None,
    /,
    *,
    why: Annotated[str, Parameter(help="The reason, for the record.")] = "",
    now: Annotated[bool, Parameter(help="Skip the `always` steps too.")] = False,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Stop a run for good. Calls that must not be cut off finish, and only `always` steps start.

    Given a batch, such as batch/3, it drops the rows that have yet to start, and stops the others.
    """
    with open_project() as project:
        if run is not None and _BATCH.fullmatch(run):
            if now:
                raise ForeplanError(
                    "--now goes with one run, not a batch\n  Cancel the batch, then each run."
                )
            batch = project.cancel_batch(run, why, by=by)
            dropped = count(sum(row.run is None for row in batch.rows), "row")
            states = results.tally(row.result.state for row in batch.rows if row.result) or "none"
            say(f"{run} is cancelled, and {dropped} will not start. Its runs: {states}.")
            if json:
                output.emit(batch.to_dict())
            return
        result = project.cancel(implied.open_run(project, run), why, by=by, now=now)
        _report(project, result, json, "will stop once its calls under way have finished")


def undo(
    run: ImpliedRun = None,
    /,
    *,
    force: Annotated[bool, Parameter(help="Also undo what an irreversible step depended on.")] = False,
    yes: Annotated[bool, Parameter(help="On a terminal, do not ask first.")] = False,
    by: By = None,
    json: AsJson = False,
) -> int:
    """Reverse each of a run's effects that has an undo, latest first. A git branch is left alone.

    What an irreversible step depended on is kept. On a terminal, it shows what it will do, and asks.
    """
    from foreplan.cli import screen, undoing

    with open_project() as project:
        run = implied.any_run(project, run)
        if screen.attended() and not yes and not undoing.agreed(project, run, force):
            raise ForeplanError("nothing was undone")
        if (found := project.lookup(run)) and found.state == "undone" and not force:
            say(f"{run} had already been undone, so nothing was done.")
        result = project.undo(run, by=by, force=force)
        _report(project, result, json, "is undoing its effects")
        latest = project.runs(repeats=run, last=1)[0]
        if latest != run and (found := project.lookup(latest)) and found.state != "undone":
            say("\nThe plan's latest run is left as it is. To undo it: ", (command("undo", latest), "bold"))
    complete = result.state == "undone" and not result.remedies
    return 0 if complete else results.exit_code([result])


def retarget(run: ImpliedRun = None, /, *, by: By = None, json: AsJson = False) -> None:
    """Let a run go on with this shell's variables, though they differ from those that it began with.

    What it has done stays done, on the old target. Its confirmations are asked for again. Runs nothing.
    """
    with open_project() as project:
        changes = project.retarget(id := implied.open_run(project, run), by=by)
    if changes:
        say(("✓ ", "green"), f"{id} will go on though {', '.join(changes)}.")
        say("Its confirmations are void. Now repeat the command that was refused.")
    else:
        say(f"The variables of {id} have not changed.")
    if json:
        emit({"run": id, "changes": changes})


def assign(
    *ids: Annotated[str, Parameter(name="RUN", help="The runs' ids.")],
    all: Annotated[bool, Parameter(help="Every run that may be another project's.")] = False,
    json: AsJson = False,
) -> None:
    """Say that runs from an earlier Foreplan belong to this project, and not to another in its repository."""
    if bool(ids) == all:
        raise ForeplanError("name the runs to assign, or give --all\n  To list them: foreplan status")
    with open_project() as project:
        chosen = list(dict.fromkeys(ids)) or [run.id for run in project.overview().runs if run.disputed]
        for id in chosen:
            project.assign(id)
    say(
        f"Assigned {count(len(chosen), 'run')} to this project."
        if chosen
        else "No run's project is in doubt."
    )
    if json:
        emit({"assigned": chosen})


def clean(*, json: AsJson = False) -> None:
    """Remove the lanes that no run is using. All work in them stays reachable from a git ref."""
    with open_project() as project:
        removed = project.clean()
    say_all([(path, "dim")] for path in removed)
    say(f"Removed {count(len(removed), 'lane')}." if removed else "There is nothing to remove.")
    if json:
        emit({"removed": removed})


def _one_of(flags: dict[str, bool]) -> None:
    given = [flag for flag, there in flags.items() if there]
    if len(given) != 1:
        raise ForeplanError(f"give exactly one of {listing(flags)}")


def _onward(project: Project, result: RunResult, json: bool, watch: RunWatch | None = None) -> None:
    # They have seen the rest, and may be answering each.
    say_all(results.advice(project, [result], most=3, watch=watch))
    if json:
        emit(result.to_dict())


def _report(project: Project, result: RunResult, json: bool, meanwhile: str) -> None:
    if is_live(project, result.run):
        say(f"{result.run} {meanwhile}. Follow it with: {command('status', result.run)}")
    else:
        say_all(results.summary(project, result))
    if json:
        emit(result.to_dict())
