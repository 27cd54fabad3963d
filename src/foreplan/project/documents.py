"""A plan as it was handed over: from a file or from memory, read once and fixed from then on."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from foreplan.errors import Diagnostic, ForeplanError, PlanError, errors_in
from foreplan.plan import rules
from foreplan.plan.bulk import in_bulk
from foreplan.plan.encoding import decode
from foreplan.plan.format.source import Source
from foreplan.plan.plan import Plan, Reading, digest_of, read_file
from foreplan.plan.validate import validate
from foreplan.project import missing_programs
from foreplan.project.components import Components
from foreplan.views.checks import CheckResult


@dataclass(frozen=True)
class Document:
    """One version of a plan, as `Project.load` read it. It can be passed wherever a plan is wanted."""

    plan: Plan
    text: str  # its canonical JSON
    digest: str
    file: Path | None = None
    source: Source | None = None
    stamp: tuple[int, ...] = ()  # of the file, from just before it was read

    @staticmethod
    def of(plan: Plan, file: Path | None = None, source: Source | None = None) -> Document:
        text = plan.text
        return Document(plan, text, digest_of(text), file, source)

    def path_in(self, components: Components) -> str | None:
        """How the project's journal names its file, if it has one."""
        return components.relative(self.file) if self.file else None


Given: TypeAlias = Plan | Document | str | os.PathLike[str]


def load(components: Components, given: Given) -> Document:
    """Raises PlanError, with every problem, if the plan cannot be read."""
    if isinstance(given, Document):
        return given
    if isinstance(given, Plan):
        return Document.of(given)
    with in_bulk():
        before, reading = stamp(Path(given)), read_file(Path(given))
    if reading.plan is None or errors_in(reading.diagnostics):
        raise PlanError(errors_in(_diagnose(components, reading, Path(given), warnings=False)))
    return replace(Document.of(reading.require(), Path(given), reading.source), stamp=before)


def unedited(components: Components, document: Document) -> bool:
    """Whether the document's file still holds the same plan."""
    try:
        return load(components, document.file or "").digest == document.digest
    except ForeplanError:
        return False


def stamp(file: Path | int) -> tuple[int, ...]:
    """A value that changes whenever the file is written or replaced."""
    try:
        found = os.stat(file)
    except (OSError, ValueError):
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns


def check(components: Components, given: Given) -> CheckResult:
    if isinstance(given, Document):
        reading, file = Reading(given.plan, given.source or Source(), []), given.file
    elif isinstance(given, Plan):
        reading, file = Reading(given, Source(), []), None
    else:
        reading, file = read_file(Path(given)), Path(given)
    found = _diagnose(components, reading, file, warnings=True)
    if reading.plan is None or errors_in(reading.diagnostics):
        return CheckResult(False, None, found)
    document = Document.of(reading.plan, file, reading.source)
    found += _secrets(components, document) + missing_programs.for_plan(components, document.plan)
    return CheckResult(not errors_in(found), document.digest, found)


def require_valid(components: Components, document: Document) -> None:
    if document.digest == components.valid:
        return
    require_sound_policy(components, document.plan)
    found = validate(document.plan, components.catalogue, document.source, warnings=False)
    if errors := errors_in(found) + _secrets(components, document):
        raise PlanError(_foreign(document.file) or errors)
    components.valid = document.digest


def require_sound_policy(components: Components, plan: Plan | None = None) -> None:
    """Raises PlanError if a policy names a tool or an argument that does not exist."""
    if errors := policy_errors(components, plan):
        raise PlanError(errors)


def policy_errors(components: Components, plan: Plan | None) -> list[Diagnostic]:
    if not components.config.policy:
        return []
    called = {step.tool for step in plan.steps} if plan else ()
    return rules.problems(components.config.policy, components.toolbox.specs, called)


def refuse(components: Components, document: Document, found: list[Diagnostic]) -> None:
    """Raise any errors in `found`, which has no line numbers, each at its step's line in the file."""
    require_sound_policy(components, document.plan)
    refuse_errors(components, document, found)


def refuse_errors(components: Components, document: Document, found: list[Diagnostic]) -> None:
    """The part of `refuse` that loads no tools."""
    if not (errors := errors_in(found) + _secrets(components, document)):
        return
    if (source := document.source) is not None:
        places = {step.id: ("steps", index) for index, step in enumerate(document.plan.steps)}
        lines = {id: source.problem(where, "", "", "").line for id, where in places.items()}
        errors = [replace(error, path=source.path, line=lines.get(error.step or "")) for error in errors]
    raise PlanError(errors)


def _diagnose(
    components: Components, reading: Reading, file: Path | None, warnings: bool
) -> list[Diagnostic]:
    found = list(reading.diagnostics)
    if any(problem.code == "limit" for problem in found):
        return found
    if reading.plan is not None:
        found += validate(reading.plan, components.catalogue, reading.source, warnings=warnings)
        if mistakes := policy_errors(components, reading.plan):  # a broken policy's findings would mislead
            found = mistakes + [problem for problem in found if problem.code != "policy"]
    return (errors_in(found) and _foreign(file)) or sorted(found, key=lambda problem: problem.line or 0)


def _secrets(components: Components, document: Document) -> list[Diagnostic]:
    from foreplan.engine.outputs import secrets_in

    path = str(document.file) if document.file else None
    return [replace(found, path=path) for found in secrets_in(document.text, components.secrets)]


def _foreign(file: Path | None) -> list[Diagnostic]:
    """One error in place of many, if the file is another tool's task list."""
    from foreplan.importers import detect
    from foreplan.plan.format.files import MAX_BYTES

    try:
        if file is None or not file.is_file() or file.stat().st_size > MAX_BYTES:
            return []
        kind = detect(decode(file.read_bytes(), str(file)).text, str(file))
    except (OSError, ForeplanError):
        return []
    message = f"this is not a Foreplan plan; it looks like a task list ({kind})"
    remedy = f"Convert it with: foreplan import {file}"
    return (
        [Diagnostic(code="foreign", message=message, remedy=remedy, path=str(file), line=1)] if kind else []
    )
