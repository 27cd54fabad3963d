"""What commands share: opening the project, and finding what the user named."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import foreplan
from foreplan import ReadOnlyProject, telemetry
from foreplan.cli.output import tell
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json, Role
from foreplan.plan.words import clip, listing, nearest
from foreplan.views.listing import as_typed, is_short_for
from foreplan.views.wording import command

if TYPE_CHECKING:
    from foreplan import Project


def open_project(*, model: str | None = None, lanes: int | None = None) -> Project:
    if warning := telemetry.export():
        tell(("warning: ", "yellow"), warning)
    if lanes is not None and lanes < 1:
        raise ForeplanError(f"--lanes must be 1 or more, not {lanes}")
    if found := [name for name in os.environ if name.startswith("GIT_")]:
        from foreplan.plan.shell import GIT_REPOSITORY

        for name in GIT_REPOSITORY.intersection(found):  # or the programs that tools start would get them
            del os.environ[name]
    overrides: dict[str, Any] = {} if lanes is None else {"lanes": lanes}
    return foreplan.Project(model=model, trust_by=False, **overrides)


def known(project: ReadOnlyProject, given: str) -> str:
    """A plan's file or a run. If it is neither, but close to a file's name, the refusal names that file."""
    if os.path.exists(given) or project.lookup(given.partition("/")[0]):
        return given
    folders = (Path(given).parent, Path(), project.folder, project.folder / project.config.plans_dir)
    files = {
        re.sub(r"^\d{4}-\d\d-\d\d-", "", file.stem): as_typed(file)
        for folder in reversed(folders)
        for file in sorted(folder.glob("*"))
        if file.suffix in (".md", ".json")
    }
    stem = re.sub(r"^\d{4}-\d\d-\d\d-|\.(md|json)$", "", Path(given).name)
    if close := nearest(stem, files, cutoff=0.8):
        raise ForeplanError(f'there is no plan or run "{given}"\n  Did you mean the file {files[close]}?')
    return given


def run_id(project: ReadOnlyProject, given: str) -> str:
    """A plan's file stands for its run, if it has only one."""
    if (ids := project.runs_named(given)) == [given]:
        return given
    if not Path(given).is_file():
        if ids:
            return _in_full(given, ids)
        # Looking for the run will name one that is close.
        return given if nearest(given, project.runs(), cutoff=0.8) else known(project, given)
    ids = project.runs(plan=given)
    if not ids:
        raise ForeplanError(f"{given} has not been run\n  Start it with: {command('run', given)}")
    if len(ids) > 1:
        remedy = f"Name one, such as the latest, {ids[-1]}. To list them: foreplan status"
        raise ForeplanError(f"{given} has {len(ids):,} runs\n  {remedy}")
    return ids[0]


def reviewed(project: ReadOnlyProject, given: str) -> str:
    """As `known`, but RUN or RUN/STEP may be shortened, unless a new plan could be meant as well."""
    run, slash, step = given.partition("/")
    if os.path.exists(given) or (ids := project.runs_named(run)) in ([], [run]):
        return known(project, given)
    drafts = [str(as_typed(it)) for it in project.overview(0).plans if is_short_for(run, it.stem)]
    return _in_full(run, ids + drafts) + slash + step


def _in_full(name: str, meant: list[str]) -> str:
    if len(meant) > 1:
        raise ForeplanError(f'"{name}" could mean {listing(meant[::-1], 10)}\n  Name one in full.')
    tell(("Taking the run ", "dim"), meant[0])
    return meant[0]


def is_live(project: ReadOnlyProject, run: str) -> bool:
    return (found := project.lookup(run)) is not None and found.live


def announce(project: Project, roles: Iterable[Role]) -> None:
    """Say which model will serve each of these roles, and why that one."""
    served: dict[str, list[Role]] = {}
    for role in dict.fromkeys(roles):
        if choice := project.model(role):
            served.setdefault(choice, []).append(role)
    for choice, names in served.items():
        paid = f", paid for by {payer}" if (payer := project.payer(names[0])) else ""
        tell((f"{', '.join(names).capitalize()}: {choice}{paid}", "dim"))


def parse_inputs(given: Iterable[str] | None) -> dict[str, Json]:
    """The values of --input."""
    values: dict[str, Json] = {}
    for item in given or ():
        name, equals, value = item.partition("=")
        if not (name and equals):
            remedy = "\n  For a file of rows, use run --inputs." if os.path.isfile(item) else ""
            raise ForeplanError(f'--input takes NAME=VALUE, not "{clip(item)}"{remedy}')
        if name in values:
            raise ForeplanError(f'the input "{clip(name)}" is given twice\n  Keep one.')
        values[name] = value
    return values
