"""Other tools' task lists, read as plans.

`records` reads the JSON formats and `lists` the Markdown ones, both into the model in `tasks`.
`build` turns that into a plan.
"""

import re
from dataclasses import dataclass

from foreplan.errors import Diagnostic, PlanError
from foreplan.importers import lists, records
from foreplan.importers.build import build
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import TaskList, clean
from foreplan.plan.model import Plan

__all__ = ["Imported", "convert", "detect"]


@dataclass(frozen=True, slots=True)
class Imported:
    plan: Plan
    format: str
    notes: list[Diagnostic]  # what was inferred, and what could not be used


def detect(text: str, name: str) -> str | None:
    """The name of the text's format. None for a Foreplan plan, even a faulty one, and for other text."""
    try:
        source = _read(text, name)
    except PlanError:
        return None
    return None if source.doubtful else source.format


def convert(text: str, name: str, *, subtasks: bool = False) -> Imported:
    """Make a step of each top-level task, or of each leaf. `name` is the file's path, for notes and hints."""
    source = _read(text, name)
    plan = build(source, subtasks=subtasks)
    return Imported(plan, source.format, sorted(source.notes, key=lambda note: note.line or 0))


def _read(text: str, name: str) -> TaskList:
    text = clean(text).lstrip("\ufeff")
    if fenced := re.fullmatch(r"```(?:json\w?|markdown|md)?[ \t]*(\n.*)\n```", text.rstrip(), re.S):
        text = fenced[1]  # saved from a chat, with its fence
    source = TaskList(name)
    if re.match(r'\s*(//|/\*|\{\s*["\'}/\w]|\[\s*[{\]/])', text):
        records.read(text, source)
    else:
        lists.read(Outline(text), source)
    if not source.tasks:
        raise source.error(
            "no-tasks",
            "found no tasks in this file",
            "Import reads Spec Kit, Task Master, Ralph, Kiro, OpenSpec and beads files, and Markdown "
            'with checkboxes or headings such as "## Task 1: Add the model".',
        )
    return source
