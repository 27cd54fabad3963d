"""The run that a command means when it names none. There must be exactly one that it could mean."""

from __future__ import annotations

import os
from collections.abc import Callable

from foreplan import ReadOnlyProject
from foreplan.cli.common import run_id
from foreplan.errors import ForeplanError
from foreplan.plan.words import clip, listing
from foreplan.views.listing import RunSummary, as_typed

Fits = Callable[[RunSummary], bool]
MOST_NAMED = 5


def any_run(project: ReadOnlyProject, given: str | None) -> str:
    """For a command that works on ended runs too."""
    if given is not None:
        return run_id(project, given)
    return _only(project.runs(last=MOST_NAMED + 1)[::-1], "no plan has been run here yet")


def open_run(project: ReadOnlyProject, given: str | None, fits: Fits = lambda run: True) -> str:
    """Among the runs that have not ended. If none `fits`, the command itself can best say why."""
    if given is not None:
        return run_id(project, given)
    runs = [run for run in project.overview(0).runs if not run.ended]
    return _only([run.id for run in list(filter(fits, runs)) or runs], "there is no run that has yet to end")


def names_run(project: ReadOnlyProject, word: str) -> bool:
    return project.lookup(word) is not None or (os.path.isfile(word) and bool(project.runs(plan=word)))


def split(project: ReadOnlyProject, first: str | None, second: str | None) -> tuple[str | None, str | None]:
    """`[RUN] [STEP]`. One word is a step only if it is no run, and an unfinished or the only run has it."""
    if first is None or second is not None or names_run(project, first):
        return first, second
    return (None, first) if _names_step(project, first, ended=1) else (first, None)


def _names_step(project: ReadOnlyProject, word: str, ended: int) -> bool:
    """In an unfinished run, or one of the last that have `ended`."""
    return any(word in project.status(run.id).steps for run in project.overview(ended).runs)


def with_step(project: ReadOnlyProject, first: str, second: str | None, usage: str) -> tuple[str | None, str]:
    """`[RUN] STEP`."""
    if second is not None:
        return first, second
    if names_run(project, first) and not _names_step(project, first, ended=0):
        raise ForeplanError(f"{usage}, after the run {clip(first)}\n  To list them: foreplan status")
    return None, first


def has_step(project: ReadOnlyProject, step: str, *states: str) -> Fits:
    def fits(run: RunSummary) -> bool:
        found = project.status(run.id).steps.get(step)
        return found is not None and found.state in states

    return fits


def awaiting_approval(project: ReadOnlyProject) -> str:
    """RUN or RUN/STEP, for the one thing that awaits a decision, unless a new plan does too."""
    found = project.overview(0)
    kinds = ("plan", "revision", "child")
    ids = [f"{run.id}/{it.id}".rstrip("/") for run in found.runs for it in run.prompts if it.kind in kinds]
    if found.plans:
        names = listing([*ids, *(str(as_typed(it)) for it in found.plans)])
        raise ForeplanError(f"name the plan or the run\n  These await approval: {names}")
    return _only(ids, "no run awaits approval; name the plan's file")


def _only(ids: list[str], none: str) -> str:
    if not ids:
        raise ForeplanError(f"{none}\n  To list them: foreplan status")
    if len(ids) > 1:
        names = ", ".join(ids[:MOST_NAMED]) + ", …" * (len(ids) > MOST_NAMED)
        raise ForeplanError(f"several could be meant: {names}\n  Name one. To list them: foreplan status")
    return ids[0]
