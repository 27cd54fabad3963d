"""Writing "done" into a task list, in its own format and with nothing else changed."""

import re
from bisect import bisect_right
from itertools import accumulate

from foreplan.errors import ForeplanError
from foreplan.importers.reading import read
from foreplan.importers.tasks import Edit, Task, TaskList, clean, walk


def mark_done(text: str, name: str, key: str) -> str:
    """The text with a task marked done, and with it its subtasks and any parent that it completes."""
    source = read(text, name)
    task = _find(source, key)
    if task.finished:
        return text
    done = [part for part in walk([task]) if not part.finished]
    parents = {child: parent for parent in walk(source.tasks) for child in parent.children}
    while (parent := parents.get(task)) and all(it.finished or it is task for it in parent.children):
        done += [] if parent.finished else [parent]
        task = parent
    marked = _apply(text, source.text, {edit for part in done for edit in part.done_edits})
    if not _find(read(marked, name), key).finished:
        raise ForeplanError(f'{name} has no place for a mark on "{key}"')
    return marked


def _find(source: TaskList, key: str) -> Task:
    for task in walk(source.tasks):
        if task.key == key:
            return task
    raise ForeplanError(f'{source.name}, as committed, has no task "{key}"')


def _apply(raw: str, cleaned: str, edits: set[Edit]) -> str:
    """Edits are places in the cleaned text, which has the same lines. Each line keeps its own ending."""
    parts = re.split(r"(\r+\n|\r|\n)", raw)
    newline = parts[1] if len(parts) > 1 else "\n"
    lines = cleaned.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    for edit in sorted(edits, reverse=True):
        at = bisect_right(starts, edit.start) - 1
        line = parts[2 * at]
        if "\x1b" in line:  # colour codes have moved its columns
            line = clean(line)
        shift = len(line) - len(line.lstrip("\ufeff")) if at == 0 else 0
        start, end = (place - starts[at] + shift for place in (edit.start, edit.end))
        parts[2 * at] = line[:start] + edit.text.replace("\n", newline) + line[end:]
    return "".join(parts)
