"""Makes tasks and subtasks of the headings or items that a format has picked as its tasks."""

import re
from collections.abc import Callable

from foreplan.importers import checks, criteria, status
from foreplan.importers.edges import read_edges
from foreplan.importers.labels import SPEC_ID, label, series
from foreplan.importers.outline import Node, Outline, is_box
from foreplan.importers.tasks import Task, TaskList

# What stands between an id and its title: closing emphasis, punctuation, and the star of an optional task.
_AFTER_ID = re.compile(r"^(?:[*_`\]]+(?=[\s:.]|$))?[\s:：.)–—-]*?(?:\*+\s)?(?=[^\s:：.)–—-]|\.\w)")
_PARALLEL = re.compile(r"\[P\]|\(P\)")
_FILE_ENTRY = re.compile(r"\W*(?:create|modify|test|delete|files?)\b[^:]{0,20}:|`[^`]+`\W*$", re.I)


def read_nodes(
    outline: Outline, nodes: list[Node], source: TaskList, nest: Callable[[list[Task]], list[Task]] = list
) -> None:
    first = next((node for node in outline.nodes if node.kind == "heading"), None)
    titled = first if first and first.depth == 1 and first not in nodes else None
    source.title = titled.text if titled else ""
    reader = _Reader(outline, titled, status.Progress(outline, nodes))
    source.tasks = nest(reader.tasks(nodes, "", None))
    rest = [index for index in range(len(outline.lines)) if index not in reader.owners]
    source.context = outline.text(index for index in rest if not titled or index != titled.start)
    source.accept = [reader.criteria[index] for index in rest if reader.criteria.get(index)]
    source.verify = checks.closing_sections(outline, rest)
    read_edges(outline, reader.owners, source)
    used = {*reader.owners, *reader.criteria, *reader.progress.used}
    if boxes := [node for node in outline.root.find(is_box) if node.start not in used]:
        source.note(
            "not-tasks",
            f"checkboxes that are not tasks were kept under Context ({len(boxes)}, from this line on)",
            "If one is work to do, give it a step.",
            boxes[0].start + 1,
        )


def parts(node: Node) -> list[Node]:
    """Its subtasks: numbered headings, else checkboxes, else the numbered list right under a heading."""
    found = node.find(lambda part: is_box(part) or criteria.LABEL.fullmatch(part.text))
    boxes = [part for part in found if not criteria.LABEL.fullmatch(part.text)]
    if node.kind != "heading":
        return boxes
    numbered = [part for part in node.children if part.kind == "numbered"]
    return series(node) or (numbered if _are_side_notes(boxes, node) else boxes) or numbered


def _are_side_notes(boxes: list[Node], heading: Node) -> bool:
    """Whether the heading's work is in its plain items, so that ticking these boxes does not finish it."""
    plain = [it for it in heading.children if it.kind in ("numbered", "bullet") and not it.find(is_box)]
    work = [it for it in plain if not _FILE_ENTRY.match(it.text)]
    return sum(it.kind == "numbered" for it in work) > len(boxes) or (len(boxes) == 1 and bool(work))


class _Reader:
    """Makes tasks of nodes, and records which task each line belongs to."""

    def __init__(self, outline: Outline, title: Node | None, progress: status.Progress) -> None:
        self.outline, self.title, self.progress = outline, title, progress
        self.owners: dict[int, Task] = {}
        self.criteria = criteria.by_line(outline)
        self.unmet = {
            it.start: it for it in outline.nodes if it.start in self.criteria and status.is_open(it)
        }

    def tasks(self, nodes: list[Node], prefix: str, inherited: str | None) -> list[Task]:
        tasks, group, end = [], 0, 0
        for position, node in enumerate(nodes, 1):
            group += any(re.search(r"\w", line) for line in self.outline.lines[end : node.start])
            end = node.end
            word, number, rest = label(node)
            number = number or str(position)
            if prefix and not SPEC_ID.match(number) and "." not in number:
                id = f"{prefix}.{number}"
            else:
                id = f"{word} {number}".strip()
            tasks.append(self._task(node, id, rest, inherited, top=not prefix))
            tasks[-1].group = group
        return tasks

    def _task(self, node: Node, id: str, title: str, inherited: str | None, top: bool) -> Task:
        optional = node.optional or re.match(r"\.?\\?\*\s", title)
        if title != node.text:
            title = _AFTER_ID.sub("", title)
        if title.count("**") % 2:  # the bold began before the id
            title = title.replace("**", "", 1)
        headings = [above.text for above in node.above() if above.text and above is not self.title]
        task = Task(
            id=id,
            title=" ".join(_PARALLEL.sub("", title).split()) + (" (optional)" if optional else ""),
            line=node.start + 1,
            heading=" > ".join(reversed(headings)),
            parallel=bool(_PARALLEL.search(node.text)),
        )
        outline, body = self.outline, range(node.start + 1, node.end)
        below = [part for part in parts(node) if part.start not in self.criteria]
        status.read(task, node, outline, range(body.start, below[0].start if below else body.stop), inherited)
        if top:
            self.progress.read(task, node)
        task.children = self.tasks(below, id, task.finished)
        if node.box is None and task.children and all(child.finished for child in task.children):
            task.finished = task.finished or "done"
        if not (task.done_edits or task.finished or (below and all(part.box is not None for part in below))):
            task.done_edits.append(status.tick_title(outline, node))
        own = [index for index in body if index not in self.owners]
        self.owners.update(dict.fromkeys([node.start, *own], task))
        task.text, task.whole = outline.text(own), outline.text(body)
        task.accept = [self.criteria[index] for index in own if self.criteria.get(index)]
        task.done_edits += [status.tick(outline, self.unmet[index]) for index in own if index in self.unmet]
        return task
