"""The commands `status`, `log`, `receipts` and `report`. They read the journal, and load little else."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from foreplan import ReadOnlyProject, RunResult
from foreplan.cli import implied, output, results
from foreplan.cli.commands import AsJson, ImpliedRun
from foreplan.cli.common import run_id
from foreplan.cli.layout import MARKS, hanging
from foreplan.cli.output import say, say_all
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError
from foreplan.views.wording import command, count

RECENT = 10  # runs that have ended, in the list of all
AnyRun = Annotated[str | None, Parameter(help="The run's id. The default is every run.")]


def status(
    run: AnyRun = None,
    /,
    *,
    last: Annotated[
        int | None, Parameter(help="How many ended runs to list. The default is 10, or with --json all.")
    ] = None,
    json: AsJson = False,
) -> None:
    """How runs stand, why each step waits, and all that awaits a person."""
    if last is not None and (run is not None or last < 0):
        raise ForeplanError("--last cannot go with a run" if run else f"--last must be 0 or more, not {last}")
    with ReadOnlyProject() as project:
        if run is None and json:
            output.emit(project.overview(last).to_dict(), as_written=True)  # it is masked already
        elif run is None:
            _overview(project, RECENT if last is None else last)
        elif json:
            output.emit(project.status(run_id(project, run)).to_dict())
        else:
            say_all(results.summary(project, project.status(run_id(project, run)), every_step=True))


def _overview(project: ReadOnlyProject, last: int) -> None:
    found = project.overview(last)
    if found.older:
        say((f"{count(found.older, 'earlier run')} ended; --json has them all", "dim"))
    ended = [replace(run, reason="") for run in found.runs if run.ended]
    say_all(results.table([*ended, *(run for run in found.runs if not run.ended)]))
    open = [
        RunResult(
            run=run.id,
            state=run.state,
            reason=run.reason,
            digest=run.digest,
            steps={},
            prompts=run.prompts,
            remedies=run.remedies,
        )
        for run in found.runs
        if not run.ended
    ]
    say_all(results.advice(project, open, named=True, batches=found.waiting_batches()))
    say_all(waiting_rows := results.open_batches(project))
    any_runs = bool(found.runs or found.older or waiting_rows)
    if drafts := found.plans:
        what = "A new plan awaits" if len(drafts) == 1 else f"{len(drafts):,} new plans await"
        say_all([*[[]] * any_runs, [MARKS["waiting"], f" {what} approval"]])
        say_all(["    ", (command("show", path), "bold")] for path in drafts[:RECENT])
    elif not any_runs:
        say('No plan has been run here yet. Try: foreplan do "A GOAL", or foreplan demo')


def log(
    run: ImpliedRun = None,
    step: Annotated[str | None, Parameter(help="Only this step, with all that it printed.")] = None,
    /,
    *,
    json: AsJson = False,
) -> None:
    """What has happened in a run, or in one of its steps."""
    with ReadOnlyProject() as project:
        run, step = implied.split(project, run, step)
        found = project.log(implied.any_run(project, run), step)
    if json:
        output.emit(found.to_dict())
        return
    entries, printed = found.entries, found.printed
    pad, day = min(max((len(entry.step or "") for entry in entries), default=0), 24), ""
    for entry in entries:
        today, clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.at)).split()
        if today != day:
            say((day := today, "bold"))
        lead = [(f"{clock}  ", "dim"), (f"{entry.step or '':{pad}}  ", "cyan")]
        say_all(hanging(lead, entry.text, MARKS.get(entry.kind, ("", ""))[1]))
    if printed:
        say("\n", ("It printed", "bold"))
        say_all(["  ", line] for line in printed.splitlines())
    elif not entries:
        say(f"Nothing has happened to {step} yet.")


def receipts(run: ImpliedRun = None, /, *, json: AsJson = False) -> None:
    """A run's effects on the outside world: what was called, with what, on whose word, and its result."""
    with ReadOnlyProject() as project:
        watch = project.watch(implied.any_run(project, run))
        listed, steps = watch.receipts(), watch.status().steps
    if json:
        output.emit({"run": watch.id, "receipts": [vars(receipt) for receipt in listed]})
        return
    say_all(results.receipt_lines(listed) or [[f"{watch.id} has left no receipts."]])
    receipted = {receipt.step for receipt in listed if receipt.acted is None}
    doubts = [step for step in steps.values() if step.state == "in_doubt" and step.id not in receipted]
    if doubts:
        say_all([[], ["These are in doubt, and may have acted:"], *results.step_lines(doubts)])


def report(
    run: AnyRun = None,
    /,
    *,
    html: Annotated[Path | None, Parameter(help="Write the report to this file, as one web page.")] = None,
    json: AsJson = False,
) -> None:
    """Report failures, replans, recoveries, checks, cost and time, for a run or the project."""
    from foreplan.cli import report as tables
    from foreplan.plan.format.saving import write_file

    with ReadOnlyProject() as project:
        run = run and run_id(project, run)
        made = project.report(run)
    if html is not None:
        write_file(html, tables.html(made, run or project.folder.name).encode())
        say(f"Wrote {html}")
    if json:
        output.emit(made.to_dict())
    elif html is None:
        say_all(
            tables.text(made) if made.runs or made.usage else [["No plan has been run in this project yet."]]
        )
