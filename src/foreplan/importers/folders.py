"""Formats that spread one list over a folder: a GSD phase, and Backlog.md's tasks."""

import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePosixPath

from foreplan.errors import PlanError
from foreplan.importers import reading
from foreplan.importers.tasks import TaskList, natural
from foreplan.plan.words import listing, paragraphs

_SPREAD = ("GSD", "Backlog.md")


def read(texts: Mapping[str, str], name: str) -> TaskList:
    whole = TaskList(name, "", title=f"Tasks in {'/'.join(PurePosixPath(name).parts[-2:]) or 'this folder'}")
    parts = _parts(texts, whole)
    by_id = {_key(part.id): part for part in reversed(parts)}
    for part in parts:
        whole.format = part.format
        whole.tasks += part.tasks
        whole.notes += part.notes
        whole.context = paragraphs(whole.context, part.context)
        if not all(task.finished for task in part.tasks):
            whole.accept += part.accept
            whole.verify += part.verify
        first = part.tasks[0]
        for task in part.tasks:
            task.free = True
            task.id = f"{part.id}-{task.id}" if part.format == "GSD" else task.id
        for earlier, later in pairwise(part.tasks):
            later.needs.append((earlier, later.line))
        for written in part.needs:
            if other := by_id.get(_key(written)) or _by_suffix(parts, written):
                first.needs.append((other.tasks[-1], first.line))
            else:
                whole.notes.append(part.outside(written))
        if part.wave is not None:
            earlier_waves = (other for other in parts if other.wave is not None and other.wave < part.wave)
            first.needs += [] if part.needs else [(other.tasks[-1], first.line) for other in earlier_waves]
        if parent := by_id.get(_key(part.parent)) if part.parent else None:
            parent.tasks[0].needs.append((first, first.line))
    return whole


def note_outside_needs(source: TaskList) -> None:
    """For one file of such a folder, imported alone."""
    if not all(task.finished for task in source.tasks):
        source.notes += map(source.outside, source.needs)


def _parts(texts: Mapping[str, str], whole: TaskList) -> list[TaskList]:
    names = {PurePosixPath(path).name for path in texts}
    parts, others = [], []
    for path in sorted(texts, key=natural):
        try:
            part = reading.read(texts[path], path, names)
        except PlanError as error:
            if error.diagnostics[0].code not in ("no-tasks", "already-a-plan"):
                raise
            part = None
        if part and part.format in _SPREAD:
            parts.append(part)
        else:
            others.append(PurePosixPath(path).name)
    if not parts:
        seen = f"only {listing(others)}" if others else "no Markdown file"
        message = f"found no GSD plan or Backlog.md task in this folder: it has {seen}"
        raise whole.error("no-tasks", message, "For any other format, name the file.")
    if others:
        whole.note("not-tasks", f"files that hold no GSD or Backlog.md task were left out: {listing(others)}")
    return parts


def _key(id: str) -> tuple[tuple[int, str], ...]:
    """The same for "task-7" and "7", and for "01-02" and "01-02-PLAN.md"."""
    return natural(re.sub(r"^\D+(?=\d)|-PLAN(?:\.md)?$", "", id))


def _by_suffix(parts: list[TaskList], written: str) -> TaskList | None:
    """A GSD plan may be named by its number within the phase alone."""
    found = [part for part in parts if part.format == "GSD" and _key(part.id)[-1:] == _key(written)]
    return found[0] if len(found) == 1 else None
