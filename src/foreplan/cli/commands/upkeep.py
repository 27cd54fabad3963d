"""`foreplan forget` and `foreplan backup`."""

from pathlib import Path
from typing import Annotated

from foreplan.cli.commands import AsJson, By
from foreplan.cli.common import open_project, run_id
from foreplan.cli.output import emit, say
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError
from foreplan.plan.words import listing
from foreplan.views.wording import count

MOST_LISTED = 10


def forget(
    *runs: Annotated[str, Parameter(name="RUN", help="The ids of runs that have ended.")],
    older_than: Annotated[str | None, Parameter(help="All that ended this long ago, such as 90d.")] = None,
    yes: Annotated[bool, Parameter(help="Do not ask first.")] = False,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Erase ended runs' inputs, arguments, outputs and logs, for good.

    A stub says who approved what and when. Policies and the guard against repeats still count their calls.
    """
    with open_project() as project:
        ids = [run_id(project, run) for run in runs]
        if not yes and (shown := project.forget(*ids, older_than=older_than, dry_run=True)).runs:
            _ask(list(shown.runs))
            done = project.forget(*shown.runs, by=by)
            done.kept |= shown.kept
        else:
            done = project.forget(*ids, older_than=older_than, by=by) if yes else shown
    say(("✓ ", "green"), f"Forgot {count(len(done.runs), 'run')}.")
    for id, stub in list(done.runs.items())[:MOST_LISTED]:
        say(f"  {id}", (f" is now {stub}" * (stub != id), "dim"))
    for id, why in done.kept.items():
        say((f"Kept {id}: {why}", "yellow"))
    if done.remains:
        say("\nTheir data may remain:" if len(done.runs) > 1 else "\nIts data may remain:")
    for place in done.remains:
        say(f"  {place}")
    if json:
        emit(done.to_dict())


def _ask(ids: list[str]) -> None:
    import asyncio

    from foreplan.cli import screen, undoing

    what = f"{count(len(ids), 'run')} for good: {listing(ids, MOST_LISTED)}"
    if not screen.attended():
        raise ForeplanError(f"this would erase {what}\n  Nothing was erased. To go ahead, add --yes.")
    say(f"This erases {what}. What was done can then no longer be undone.")
    if not asyncio.run(undoing.yes(screen.Screen(), "Forget?")):
        raise ForeplanError("nothing was erased")


def backup(
    folder: Annotated[
        Path | None, Parameter(help="A new folder. The default is foreplan-backup-TIME.")
    ] = None,
    /,
    *,
    json: AsJson = False,
) -> None:
    """Copy the whole journal, with its logs and its key. Live runs go on meanwhile."""
    with open_project() as project:
        made = project.backup(folder)
    say(("✓ ", "green"), f"Copied {count(made.runs, 'run')} to {made.path}")
    if json:
        emit(made.to_dict())
