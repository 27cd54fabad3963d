"""What commands share: opening the project, finding what the user named, and reading and writing files."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from foreplan import settings, telemetry
from foreplan.cli.output import tell
from foreplan.errors import ForeplanError
from foreplan.plan.model import Role
from foreplan.plan.words import decode, nearest
from foreplan.project.api import Project, parts_of
from foreplan.project.parts import Parts
from foreplan.views.wording import command


@contextmanager
def opened(*, model: str | None = None, lanes: int | None = None) -> Iterator[tuple[Project, Parts]]:
    if warning := telemetry.export():
        tell(("warning: ", "yellow"), warning)
    if lanes is not None and lanes < 1:
        raise ForeplanError(f"--lanes must be 1 or more, not {lanes}")
    with Project(model=model, **({} if lanes is None else {"lanes": lanes})) as project:  # type: ignore[arg-type]
        yield project, parts_of(project)


def reading(folder: Path = Path()) -> closing[Parts]:
    """The project, for a command that only reads its journal, and so need not parse its policies."""
    return closing(Parts(settings.load(folder, {}, conditions=False)))


def known(parts: Parts, given: str) -> str:
    """A plan's file or a run. If it is neither, but close to a file's name, the refusal names that file."""
    if os.path.exists(given) or parts.journal.runs(family=given.partition("/")[0]):
        return given
    folders = (Path(given).parent, Path(), parts.root, parts.root / parts.config.plans_dir)
    files = {
        re.sub(r"^\d{4}-\d\d-\d\d-", "", file.stem): near(file)
        for folder in reversed(folders)
        for file in sorted(folder.glob("*"))
        if file.suffix in (".md", ".json")
    }
    stem = re.sub(r"^\d{4}-\d\d-\d\d-|\.(md|json)$", "", Path(given).name)
    if close := nearest(stem, files, cutoff=0.8):
        raise ForeplanError(f'there is no plan or run "{given}"\n  Did you mean the file {files[close]}?')
    return given


def run_id(parts: Parts, given: str) -> str:
    """A plan's file stands for its run, if it has only one."""
    if parts.journal.runs(family=given):
        return given
    if not Path(given).is_file():  # looking for the run will name one that is close
        return given if nearest(given, parts.journal.runs(), cutoff=0.8) else known(parts, given)
    ids = parts.journal.runs(path=parts.relative(Path(given)))
    if not ids:
        raise ForeplanError(f"{given} has not been run\n  Start it with: {command('run', given)}")
    if len(ids) > 1:
        remedy = f"Name one, such as the latest, {ids[-1]}. To list them: foreplan status"
        raise ForeplanError(f"{given} has {len(ids):,} runs\n  {remedy}")
    return ids[0]


def announce(parts: Parts, roles: Iterable[Role]) -> None:
    """Say which model will serve each of these roles, and why that one."""
    served: dict[str, list[str]] = {}
    for role in dict.fromkeys(roles):
        if choice := parts.roster.describe(role):
            served.setdefault(choice, []).append(role)
    for choice, names in served.items():
        tell((f"{', '.join(names).capitalize()}: {choice}", "dim"))


def near(path: Path) -> Path:
    """The path as the user would type it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def saved_at(parts: Parts, digest: str) -> Path | None:
    """The file in which a plan was drafted or judged."""
    verdicts = parts.journal.verdicts(digest=digest)
    return next((near(parts.root / verdict.path) for verdict in verdicts if verdict.path), None)


def decoded(file: Path, data: bytes, remedy: str = "Save it as UTF-8.") -> str:
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ForeplanError(f"{file}:{line}: error: this is not UTF-8 text\n  {remedy}") from None


def write_file(file: Path, data: bytes) -> None:
    """If this fails, the refusal names the file, and no new file is left half written."""
    new = not os.path.lexists(file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    except OSError as error:
        if new and file.exists():
            file.unlink()
        remedy = "See that its disk has room, and that you may write there."
        raise ForeplanError(f"cannot write {near(file)}: {error.strerror}\n  {remedy}") from None
