"""The commands `status`, `log`, `receipts` and `report`. They read the journal, and load little else."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output, results
from foreplan.cli.commands import AsJson, RunId
from foreplan.cli.common import near, reading, run_id, write_file
from foreplan.cli.layout import MARKS, hanging
from foreplan.cli.output import say, say_all
from foreplan.core import steering, views
from foreplan.core.state import ENDED
from foreplan.project.parts import Parts
from foreplan.views import story
from foreplan.views.wording import command, count

RECENT = 10  # runs that have ended, in the list of all
AnyRun = Annotated[str | None, Parameter(help="The run's id. The default is every run.")]


def status(run: AnyRun = None, /, *, json: AsJson = False) -> None:
    """How runs stand, why each step waits, and all that awaits a person."""
    with reading() as parts:
        if run is not None:
            result = parts.result(parts.find(run_id(parts, run)))
            if json:
                output.emit(result.to_dict())
            else:
                say_all(results.summary(parts, result, every_step=True))
        elif json:
            runs = list(parts.journal.results())
            output.emit({"runs": runs, "plans": [{"path": path} for path in _drafts(parts)]})
        else:
            _overview(parts)


def _overview(parts: Parts) -> None:
    """Of a run that has ended, only the last event is read."""
    states = {id: parts.journal.stopped_as(id) for id in parts.journal.runs()}
    ended = [(id, state) for id, state in states.items() if state and state in ENDED]
    open = [parts.result(parts.find(id)) for id, state in states.items() if state not in ENDED]
    recent = [views.RunResult(run=id, state=state, digest="", steps={}) for id, state in ended[-RECENT:]]
    if len(ended) > RECENT:
        say((f"{count(len(ended) - RECENT, 'earlier run')} ended; --json has them all", "dim"))
    say_all(results.table(parts, [*recent, *open]))
    say_all(results.advice(parts, open, named=True))
    drafts = _drafts(parts)
    if drafts:
        what = "A new plan awaits" if len(drafts) == 1 else f"{len(drafts):,} new plans await"
        say_all([*[[]] * bool(states), [MARKS["waiting"], f" {what} approval"]])
        say_all(["    ", (command("show", path), "bold")] for path in drafts[:RECENT])
    if not states and not drafts:
        say('No plan has been run here yet. Try: foreplan do "A GOAL", or foreplan demo')


def _drafts(parts: Parts) -> list[str]:
    """The files that a planner wrote, and that nobody has decided on since."""
    latest = {verdict.path: verdict for verdict in reversed(parts.journal.verdicts()) if verdict.path}
    drafted = {path: verdict.digest for path, verdict in latest.items() if verdict.kind == "drafted"}
    files = [parts.root / path for path, digest in drafted.items() if parts.journal.decision(digest) is None]
    return [str(near(file)) for file in reversed(files) if file.is_file()]


def log(
    run: RunId,
    step: Annotated[str | None, Parameter(help="Only this step, with all that it printed.")] = None,
    /,
    *,
    json: AsJson = False,
) -> None:
    """What has happened in a run, or in one of its steps."""
    with reading() as parts:
        found = parts.find(run_id(parts, run))
        if step is not None and step not in found.nodes:
            steering.step_of(found, step)  # raises, with the nearest name
        entries = [e for e in story.entries(parts.journal.events(found.id)) if step in (None, e.step)]
        printed = None if step is None else parts.journal.read_log(found.id, step)
    if json:
        output.emit({"run": found.id, "entries": [asdict(entry) for entry in entries], "printed": printed})
        return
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


def receipts(run: RunId, /, *, json: AsJson = False) -> None:
    """A run's effects on the outside world: what was called, with what, on whose word, and its result."""
    with reading() as parts:
        found = parts.find(run_id(parts, run))
        listed = views.receipts(found)
        doubts = [step for step in parts.result(found).steps.values() if step.state == "in_doubt"]
    if json:
        output.emit({"run": found.id, "receipts": [vars(receipt) for receipt in listed]})
        return
    say_all(results.receipt_lines(listed) or [[f"{found.id} has left no receipts."]])
    if doubts:
        say_all([[], ["These have no receipt, but may have acted:"], *results.step_lines(doubts)])


def report(
    run: AnyRun = None,
    /,
    *,
    html: Annotated[Path | None, Parameter(help="Write the report to this file, as one web page.")] = None,
    json: AsJson = False,
) -> None:
    """Report failures, replans, recoveries, checks, cost and time, for a run or the project."""
    from foreplan.cli import report as tables
    from foreplan.project import report as metrics

    with reading() as parts:
        run = run and run_id(parts, run)
        made = metrics.report(parts, run)
    if html is not None:
        write_file(html, tables.html(made, run or parts.root.name).encode())
        say(f"Wrote {html}")
    if json:
        output.emit(made.to_dict())
    elif html is None:
        say_all(
            tables.text(made) if made.runs or made.usage else [["No plan has been run in this project yet."]]
        )
