"""How a batch went, or a set of runs, in words."""

from collections.abc import Sequence

from foreplan import BatchResult, Project, RunResult
from foreplan.cli import output, results
from foreplan.cli.layout import MARKS
from foreplan.cli.output import Line, say, say_all
from foreplan.errors import ForeplanError
from foreplan.views.usage import spending, total
from foreplan.views.wording import command, count


def report(
    project: Project, batch: BatchResult, start: str = "", again: bool = False, digest: str = ""
) -> None:
    """`start` is the command for the same rows, without --again, and `digest` is its plan's."""
    rows = batch.rows
    ran = [row.result for row in rows if row.result]
    begun = [run for row in rows if row.run and (run := project.lookup(row.run))]
    say_all(results.table(begun))
    for error in [row.error for row in rows if row.error][: results.MOST_LISTED]:
        output.complain(ForeplanError(error))
    if rows:
        noun = "row" if all(row.inputs is not None for row in rows) else "run"
        counts = ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in batch.counts.items())
        spent = spending(total(result.usage for result in ran if result.joined != "ended"))
        say("\n" * bool(begun), (f"{count(len(rows), noun)}: {counts}", "bold"), (f" · {spent}", "dim"))
    else:
        say("There was nothing to run.")
    if start and (ended := batch.counts["ended_before"]):
        say(
            f"{count(ended, 'row')} had ended before, so nothing was run for {'them' if ended > 1 else 'it'}."
        )
        if older := sum(result.joined == "ended" and result.digest != digest for result in ran):
            say((f"{older:,} of those ran under another version of the plan.", "yellow"))
        if ended == len(rows):
            say("To run every row once more: ", (f"{start} --again", "bold"))
    if overdue := next((result.waits_for for result in ran if result.waits_for), None):
        say_all(held_back(overdue))
    # A batch that is in the journal goes on by itself. One that is not has to be asked for again.
    restart = start + " --again" * (again and batch.batch is None)
    say_all(
        results.advice(
            project,
            [result for result in ran if not result.waits_for],
            restart,
            batches={batch.batch: [it.run for it in ran]} if batch.batch else None,
        )
    )
    unstarted = sum(row.run is None for row in rows)
    if start and unstarted and any(open.batch == batch.batch for open in project.batches()):
        say(f"\n{count(unstarted, 'row')} did not start. Go on with: ", (start, "bold"))
        say("Or drop what is left: ", (command("cancel", batch.batch), "bold"))
    say_all(results.open_batches(project, but=batch.batch))


def exit_code(batch: BatchResult) -> int:
    found: list[RunResult | ForeplanError] = [row.result for row in batch.rows if row.result]
    found += [ForeplanError(row.error) for row in batch.rows if row.error]
    return results.exit_code(found) or (output.WAITING if batch.counts["waiting"] else 0)


def held_back(overdue: str) -> Sequence[Line]:
    finish = command("resume", "--all" if overdue.startswith("batch/") else overdue)
    return [
        [MARKS["waiting"], f" Nothing was started, since {overdue}, of an earlier period, is unfinished"],
        ["    ", (finish, "bold")],
        ["    ", (command("cancel", overdue), "bold"), "  # to give it up"],
    ]
