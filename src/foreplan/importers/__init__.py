"""Other tools' task lists, read as plans, and marked as their tasks are done.

`reading` picks a reader for a file, and each reader fills the model in `tasks`. `build` turns that into a
plan, with `order`, `paths` and `checks`. `marks` writes back the edits that the readers have prepared.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from foreplan.errors import Diagnostic, PlanError
from foreplan.importers import folders
from foreplan.importers.build import build
from foreplan.importers.marks import mark_done
from foreplan.importers.reading import read
from foreplan.importers.tasks import TaskList
from foreplan.importers.verification import Setting
from foreplan.plan.plan import Plan

__all__ = ["Imported", "Setting", "convert", "convert_folder", "detect", "mark_done"]


@dataclass(frozen=True, slots=True)
class Imported:
    plan: Plan
    format: str
    notes: list[Diagnostic]  # what was inferred, and what could not be used
    inferred: set[tuple[str, str]]  # each step and a step that it needs, where the file does not say so


def detect(text: str, name: str) -> str | None:
    """The name of the text's format. None for a Foreplan plan, even a faulty one, and for other text."""
    try:
        source = read(text, name)
    except PlanError:
        return None
    return None if source.doubtful else source.format


def convert(
    text: str,
    name: str,
    *,
    subtasks: bool = False,
    beside: Collection[str] = (),
    setting: Setting | None = None,
) -> Imported:
    """Make a step of each top-level task, or of each leaf.

    `name` is the file's path, and `beside` has the names of the files in its folder.
    """
    source = read(text, name, beside)
    folders.note_outside_needs(source)
    return _imported(source, subtasks, setting)


def convert_folder(
    texts: Mapping[str, str], name: str, *, subtasks: bool = False, setting: Setting | None = None
) -> Imported:
    """One plan for a folder's files, given by path, in the formats that spread a list over several."""
    return _imported(folders.read(texts, name), subtasks, setting)


def _imported(source: TaskList, subtasks: bool, setting: Setting | None) -> Imported:
    plan, inferred = build(source, setting or Setting(), subtasks=subtasks)
    return Imported(plan, source.format, sorted(source.notes, key=lambda note: note.line or 0), inferred)
