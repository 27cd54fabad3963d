"""What every format is read into."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from foreplan.errors import Diagnostic, PlanError

MAX_DEPTH = 20  # deeper subtasks stay as text, or move up


class Edit(NamedTuple):
    """A part of one line of a file's cleaned text, and what takes its place."""

    start: int
    end: int
    text: str


@dataclass(eq=False, slots=True, kw_only=True)
class Task:
    id: str  # as written, or made from its position
    title: str
    line: int
    text: str = ""  # its details, less its subtasks
    whole: str | None = None  # its details and subtasks as written, where the file is Markdown
    heading: str = ""  # what it is listed under
    accept: list[str] = field(default_factory=list)
    finished: str | None = None  # "done" or "cancelled"
    children: list[Task] = field(default_factory=list)
    needs: list[tuple[Task, int]] = field(default_factory=list)  # written edges, with their lines
    group: int = 0  # siblings in a later group wait for those in an earlier one
    parallel: bool = False  # may run beside its parallel neighbours in the group
    free: bool = False  # `needs` is complete, so it waits for nothing else in the group
    wave: int | None = None
    # Where a format has a place for these. Otherwise they are looked for in its text.
    files: list[str] = field(default_factory=list)
    verify: list[str] | None = None
    ask: str = ""  # the kind of checkpoint, if it is for a person
    file: str = ""
    key: str = ""  # its name in that file
    done_edits: list[Edit] = field(default_factory=list)  # the edits to its file that would mark it done

    def leaves(self) -> list[Task]:
        return [task for task in walk([self]) if not task.children]


@dataclass(slots=True)
class TaskList:
    name: str
    text: str
    beside: Collection[str] = ()  # the names of the files in its folder
    format: str = ""
    title: str = ""
    context: str = ""  # all the text that belongs to no task
    tasks: list[Task] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    doubtful: bool = False  # may be a Foreplan plan with mistakes
    accept: list[str] = field(default_factory=list)  # criteria and commands for the whole list
    verify: list[str] = field(default_factory=list)
    # How it stands to the other files of its folder.
    id: str = ""
    parent: str = ""
    needs: list[str] = field(default_factory=list)
    wave: int | None = None

    def note(self, code: str, message: str, remedy: str = "", line: int | None = None) -> None:
        self.notes.append(
            Diagnostic(
                severity="warning", code=code, message=message, remedy=remedy, path=self.name, line=line
            )
        )

    def error(self, code: str, message: str, remedy: str, line: int | None = None) -> PlanError:
        return PlanError([Diagnostic(code=code, message=message, remedy=remedy, path=self.name, line=line)])

    def outside(self, written: str) -> Diagnostic:
        message = f'this depends on "{written}", which is not part of this import'
        remedy = "Finish that first, or import the folder that holds both."
        return Diagnostic(
            severity="warning", code="outside-edge", message=message, remedy=remedy, path=self.name
        )

    def dangling(self, written: str, line: int) -> None:
        self.note(
            "dangling-edge",
            f'a dependency names "{written}", which is not a task in this file; it was left out',
            'If another task was meant, correct the id or add it to the step\'s "needs".',
            line,
        )


def walk(tasks: Iterable[Task]) -> Iterator[Task]:
    for task in tasks:
        yield task
        yield from walk(task.children)


def natural(text: str) -> tuple[tuple[int, str], ...]:
    """A sort key under which 1.2 precedes 1.10, and T-01 equals T1."""
    parts = re.findall(r"(\d{1,18})|([^\W\d_]+)", text.lower())
    return tuple((int(digits) if digits else -1, word) for digits, word in parts)


def clean(text: str) -> str:
    """Text with plain line ends and spaces, no colour codes, and only what a text file can hold."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text).replace("\xa0", " ")
    return re.sub("[\0\ud800-\udfff]", "\ufffd", re.sub(r"\r+\n|\r", "\n", text))
