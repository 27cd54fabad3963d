"""Tells a file's format, and hands it to that format's reader."""

import re
from collections import Counter
from collections.abc import Collection
from unicodedata import normalize

from foreplan.errors import PlanError
from foreplan.importers import backlog, bmad, cursor, gsd, lists, records
from foreplan.importers.outline import Outline
from foreplan.importers.tasks import TaskList, clean, walk
from foreplan.plan.words import clip, count, listing


def read(text: str, name: str, beside: Collection[str] = ()) -> TaskList:
    text = clean(text).lstrip("\ufeff")
    if fenced := re.fullmatch(r"```(?:json\w?|markdown|md)?[ \t]*(\n.*)\n```", text.rstrip(), re.S):
        text = fenced[1]  # saved from a chat, with its fence
    source = TaskList(name, text, beside)
    if re.match(r'\s*(//|/\*|\{\s*["\'}/\w]|\[\s*[{\]/])', text):
        records.read(source)
        seen = "JSON with no list of tasks, stories or issues"
    else:
        outline = Outline(text)
        any(reader.read(outline, source) for reader in (gsd, cursor, backlog, bmad, lists))
        seen = _seen(outline)
    if not any(task.title or task.children or task.whole for task in source.tasks):
        raise _no_tasks(source, seen)
    _name_tasks(source)
    return source


def _name_tasks(source: TaskList) -> None:
    """Give each task a key made from its title. Its number could be another task's after an edit."""
    taken: Counter[str] = Counter()
    for task in walk(source.tasks):
        name = (
            "-".join(re.findall(r"[^\W_]+", normalize("NFC", task.title.lower()))[:8])[:60].rstrip("-")
            or "task"
        )
        taken[name] += 1
        task.file, task.key = source.name, name if taken[name] == 1 else f"{name}.{taken[name]}"


def _seen(outline: Outline) -> str:
    headings = [f'"{clip(node.text, 30)}"' for node in outline.nodes if node.kind == "heading"]
    lists = len({node.parent for node in outline.nodes if node.kind != "heading" and node.depth == 0})
    seen = [f"the headings {listing(headings, 5)}"] if headings else []
    seen += [count(lists, "list")] if lists else []
    return (
        f"{', and '.join(seen)}, but nothing that tells which are work to do"
        if seen
        else "no heading or list"
    )


def _no_tasks(source: TaskList, seen: str) -> PlanError:
    return source.error(
        "no-tasks",
        f"found no tasks in this file: it has {seen}",
        'Give each task a checkbox, or a heading such as "## Task 1: Add the model". Import also reads Spec '
        "Kit, Task Master, Ralph, Kiro, OpenSpec, beads, GSD, Cursor, Backlog.md, BMAD and Superpowers.",
    )
