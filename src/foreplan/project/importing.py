"""Turning another tool's task list into a plan file."""

from __future__ import annotations

from pathlib import Path

from foreplan import importers
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.importers import Imported, Setting
from foreplan.plan.encoding import decode
from foreplan.plan.format.files import MAX_BYTES
from foreplan.plan.plan import Plan, read_text
from foreplan.plan.words import listing
from foreplan.project import drafting
from foreplan.project.components import Components
from foreplan.views.drafts import Draft
from foreplan.views.listing import as_typed
from foreplan.views.wording import command
from foreplan.workspace.detect import guess
from foreplan.workspace.repository import Repository


def import_file(components: Components, file: Path, path: Path | None, subtasks: bool) -> Draft:
    imported = convert(components, file, subtasks)
    if path is not None and path.is_file():
        raise ForeplanError(f"{path} already exists\n  Choose another path, or remove it first.")
    path = as_typed(path or drafting.fresh_path(components, imported.plan))
    imported.plan.save(path)
    notes = imported.notes + _unmarkable(components, imported.plan)
    return Draft(path=path, plan=imported.plan, diagnostics=notes, format=imported.format)


def convert(components: Components, file: Path, subtasks: bool) -> Imported:
    """The plan for a file, or for a folder of them."""
    setting, notices = _setting(components), list[Diagnostic]()
    if file.is_dir():
        texts = {str(part): _read(part, notices) for part in sorted(file.glob("*.md")) if part.is_file()}
        imported = importers.convert_folder(texts, str(file), subtasks=subtasks, setting=setting)
    else:
        text = _read(file, notices)
        if importers.detect(text, str(file)) is None:
            reading = read_text(text)
            if reading.plan is not None and reading.plan.steps and not reading.diagnostics:
                raise ForeplanError(f"{file} is a Foreplan plan already\n  See: {command('show', file)}")
        beside = [other.name for other in file.parent.glob("*SUMMARY.md")]
        imported = importers.convert(text, str(file), subtasks=subtasks, beside=beside, setting=setting)
    imported.notes[:0] = notices
    return imported


def sources(plan: Plan) -> list[str]:
    """The files that hold an imported plan's open tasks, relative to the project's root."""
    return list(dict.fromkeys(it.task.rpartition("#")[0] for it in plan.steps if it.task and not it.waive))


def _setting(components: Components) -> Setting:
    root, workspace = components.root, components.config.workspace
    if workspace.check:
        return Setting(root, checked=True)
    found = guess(root)
    return Setting(root, tests=found.check, setup=None if workspace.setup else found.setup)


def _read(file: Path, notices: list[Diagnostic]) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ForeplanError(f"{file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ForeplanError(f"{file} is larger than the limit of 32 MiB\n  Split it.")
    decoded = decode(data, str(file))
    notices += [decoded.notice] if decoded.notice else []
    return decoded.text


def _unmarkable(components: Components, plan: Plan) -> list[Diagnostic]:
    """Warn of uncommitted task lists: tasks are marked done on a branch that starts from the last commit."""
    files, repository = sources(plan), Repository.find(components.root)
    if repository is None or not files:
        return []
    inside = [repository.prefix + file for file in files if not file.startswith("../")]
    listed = ("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", "--", *inside)
    committed = set(repository.git.run(*listed, ok=(0, 128))[1].split("\0") if inside else ())
    edited = {path for _, path in repository.git.status("--untracked-files=no")}
    if not (stale := [file for file in files if repository.prefix + file not in committed - edited]):
        return []
    message = f"{listing(stale)} is not committed here as it stands, so tasks may not be marked done in it"
    return [
        Diagnostic(
            severity="warning", code="not-committed", message=message, remedy="Commit it before the run."
        )
    ]
