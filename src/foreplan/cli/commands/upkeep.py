"""`foreplan forget` and `foreplan backup`."""

import time
from pathlib import Path
from typing import Annotated

from foreplan.cli.commands import AsJson, By
from foreplan.cli.common import open_project, run_id
from foreplan.cli.output import emit, say
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError
from foreplan.plan.durations import seconds
from foreplan.plan.words import listing, short
from foreplan.views.forgetting import Forgetting
from foreplan.views.wording import count

MOST_LISTED = 10


def forget(
    *runs: Annotated[str, Parameter(name="RUN", help="Ended runs, or the files of plans that never ran.")],
    older_than: Annotated[str | None, Parameter(help="All that ended this long ago, such as 90d.")] = None,
    yes: Annotated[bool, Parameter(help="Do not ask first.")] = False,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Erase ended runs' inputs, arguments, outputs and logs, for good.

    A stub says who approved what and when. Policies and the guard against repeats still count their calls.
    """
    with open_project() as project:
        ids = [it if Path(it).is_file() and not project.runs(plan=it) else run_id(project, it) for it in runs]
        began = time.monotonic()
        done = project.forget(*ids, older_than=older_than, by=by, dry_run=not yes)
        if not yes and (done.runs or done.plans):
            _ask(done)
            # So that nothing which has come of age meanwhile is erased unseen.
            age = older_than and seconds(older_than) + time.monotonic() - began
            done = project.forget(*ids, older_than=age, by=by)
    say(("✓ ", "green"), f"Forgot {_amount(done)}.")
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


def _amount(done: Forgetting) -> str:
    plans = f"{count(len(done.plans), 'plan')} that never ran" if done.plans else ""
    return " and ".join(filter(None, [count(len(done.runs), "run") * bool(done.runs or not plans), plans]))


def _ask(shown: Forgetting) -> None:
    from foreplan.cli import screen

    what = f"{_amount(shown)} for good: {listing([*shown.runs, *map(short, shown.plans)], MOST_LISTED)}"
    if not screen.attended():
        raise ForeplanError(f"this would erase {what}\n  Nothing was erased. To go ahead, add --yes.")
    say(f"This erases {what}. What was done can then no longer be undone.")
    if not screen.Screen().confirms("Forget?"):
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
