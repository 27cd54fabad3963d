"""What commands share: their flags, opening the project, and exit codes.

A command is a function whose docstring is its help. It returns its exit code, or None for 0, and raises
`ForeplanError` to refuse. It prints through `output`, and under `--json` calls `emit` once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from foreplan.cli.output import FAILED, INTERRUPTED, REFUSED, WAITING, command, tell
from foreplan.errors import ForeplanError

if TYPE_CHECKING:
    from foreplan.core.views import RunResult
    from foreplan.plan.model import Role
    from foreplan.project import Project
    from foreplan.project.parts import Parts

AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON document on stdout.")]
Model = Annotated[
    str | None,
    Parameter(name="--model", help="The model or agent for roles that foreplan.toml leaves unset."),
]
Lanes = Annotated[int | None, Parameter(name="--lanes", help="How many steps may run at once.")]
By = Annotated[str | None, Parameter(name="--by", help="Who decides. The default is your user name.")]
RunId = Annotated[str, Parameter(help="The run's id.")]

_EXITS = {"done": 0, "waiting": WAITING, "running": WAITING, "interrupted": INTERRUPTED}


@contextmanager
def opened(
    folder: Path = Path(), *, model: str | None = None, lanes: int | None = None
) -> Iterator[tuple[Project, Parts]]:
    from foreplan import telemetry
    from foreplan.project.api import Project, parts_of

    if warning := telemetry.export():
        tell(("warning: ", "yellow"), warning)
    if lanes is not None and lanes < 1:
        raise ForeplanError(f"--lanes must be 1 or more, not {lanes}")
    with Project(folder, model=model, **({} if lanes is None else {"lanes": lanes})) as project:  # type: ignore[arg-type]
        yield project, parts_of(project)


def reading() -> closing[Parts]:
    """The project, for a command that only reads its journal, and so need not parse its policies."""
    from foreplan import settings
    from foreplan.project.parts import Parts

    return closing(Parts(settings.load(Path(), {}, conditions=False)))


def exit_code(results: Iterable[RunResult | ForeplanError]) -> int:
    """For several runs, that of the one which most needs attention."""
    codes = {REFUSED if isinstance(r, ForeplanError) else _EXITS.get(r.state, FAILED) for r in results}
    return next((code for code in (INTERRUPTED, REFUSED, FAILED, WAITING) if code in codes), 0)


def run_id(parts: Parts, given: str) -> str:
    """A plan's file stands for its run, if it has only one."""
    if not Path(given).is_file() or parts.journal.runs(family=given):
        return given
    ids = parts.journal.runs(path=parts.relative(Path(given)))
    if not ids:
        raise ForeplanError(f"{given} has not been run\n  Start it with: {command('run', given)}")
    if len(ids) > 1:
        raise ForeplanError(f"{given} has {len(ids):,} runs\n  Name one of them. The latest is {ids[-1]}.")
    return ids[0]


def announce(parts: Parts, roles: Iterable[Role], write: Callable[..., None] = tell) -> None:
    """Say which model will serve each of these roles, and why that one."""
    served: dict[str, list[str]] = {}
    for role in dict.fromkeys(roles):
        if choice := parts.roster.describe(role):
            served.setdefault(choice, []).append(role)
    for choice, names in served.items():
        write((f"{', '.join(names).capitalize()}: {choice}", "dim"))


def near(path: Path) -> Path:
    """The path as the user would type it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
