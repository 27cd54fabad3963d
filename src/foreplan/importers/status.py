"""Whether a task in Markdown is finished, and the edits that would say so."""

import re

from foreplan.importers.labels import label
from foreplan.importers.outline import Node, Outline, is_box
from foreplan.importers.tasks import Edit, Task, TaskList

_TICKS = ("x", "X", "✓", "✔", "✅")
# "Status: done", perhaps with a date or a remark, but not "Status: completed orders are hidden".
_STATUS = re.compile(
    r"[\W_]*status[\W_]+(?:done|completed?|x(?!-))(?![^\W_]| +(?!on |in |by )[^\W\d_])", re.I
)
_STRUCK = re.compile(r"(?:[^~]{0,15}[\d:.*] )?~~[^~]+~~\W*(?:\(.*\))?")  # the whole title, after any id
_DONE = re.compile(
    r"^\W*✅|✅\W*$|[\[(✅—–-]\s?(?:DONE|COMPLETED?)\W*$|\[DONE\]|[(✅]\s?(?i:done|completed?)\W*$"
)
_OPEN_WORDS = (
    r"(?:[⬜⏳🔲🚧]\ufe0f?\s*)?(?:not started|pending|to.?do|open|planned|in.progress|\[ \])|[⬜⏳🔲🚧]"
)
_OPEN_STATUS = re.compile(rf"[\W_]*?status[*_\s]*[:：][*_\s]*({_OPEN_WORDS})", re.I)
_OPEN_CELL = re.compile(rf"\|\s*({_OPEN_WORDS})\s*(?=\|)", re.I)
_DONE_CELL = re.compile(r"\|[\s*]*(?:✅[^|]*|\[x\]|done|completed?)[\s*]*\|", re.I)


def is_open(node: Node) -> bool:
    return node.box is not None and node.box not in _TICKS


def tick(outline: Outline, node: Node) -> Edit:
    line, start = outline.lines[node.start], outline.offsets[node.start]
    return Edit(start + line.index("[") + 1, start + line.index("]"), "x")


def overrule(tasks: list[Task], source: TaskList, line: int) -> None:
    """Take every task as done, because the file gives its own status as done."""
    if not all(task.finished for task in tasks):
        message = "the file's status is done, so its tasks are waived, though not all are ticked"
        source.note("mixed-marks", message, 'Remove a "waive" if that is wrong.', line)
    for task in tasks:
        task.finished = task.finished or "done"


class Progress:
    """The marks that stand apart from their tasks, in a checklist or a table that sums up the headings."""

    def __init__(self, outline: Outline, nodes: list[Node]) -> None:
        self.outline = outline
        inside = {index for node in nodes for index in range(node.start, node.end)}
        self.boxes = {_name(box): box for box in outline.root.find(is_box) if box.start not in inside}
        self.rows: dict[tuple[str, str], int] = {}
        self.used: set[int] = set()
        tracks = False
        for index, line in enumerate(outline.lines):
            if index in inside or index in outline.literal or not line.startswith("|"):
                tracks = False
            elif tracks:
                cell = Node(kind="heading", depth=0, text=line.split("|")[1].strip(), start=index, end=index)
                self.rows[_name(cell)] = index
            else:
                tracks = bool(re.search(r"\|\W*(?:status|progress|done)\W*\|", line, re.I))

    def read(self, task: Task, node: Node) -> None:
        word, number = name = _name(node)
        if node.kind != "heading" or not number:
            return
        title = task.title.casefold()
        if box := self.boxes.get(name) or self._titled(number, title):
            self.used.add(box.start)
            task.done_edits += [tick(self.outline, box)] if is_open(box) else []
            task.finished = task.finished or (None if is_open(box) else "done")
        row = self.rows.get(name)
        if (
            row is None
            and word
            and title in self.outline.lines[self.rows.get(("", number), node.start)].casefold()
        ):
            row = self.rows.get(("", number))
        if row is not None:
            line, start = self.outline.lines[row], self.outline.offsets[row]
            if cell := _OPEN_CELL.search(line):
                task.done_edits.append(Edit(start + cell.start(1), start + cell.end(1), _done_for(cell[1])))
            elif _DONE_CELL.search(line):
                task.finished = task.finished or "done"

    def _titled(self, number: str, title: str) -> Node | None:
        """A bare number is too common to go by alone."""
        box = self.boxes.get(("", number)) or self.boxes.get(("", title))
        return box if box and title in box.text.casefold() else None


def _name(node: Node) -> tuple[str, str]:
    word, number, rest = label(node)
    return word, number or rest.casefold()


def _done_for(written: str) -> str:
    """The mark for done, in the style of the open one that it replaces."""
    if written == "[ ]":
        return "[x]"
    if not written.isascii():
        return "✅"
    return "done" if written.islower() else "Done"


def read(task: Task, node: Node, outline: Outline, head: range, inherited: str | None) -> None:
    """Read whether a task is done from its box, title or status line. `head` is its lines before subtasks."""
    if node.box is not None:
        task.finished = None if is_open(node) else "done"
        task.done_edits += [] if task.finished else [tick(outline, node)]
    else:
        lines = {index: outline.lines[index] for index in head if index not in outline.literal}
        said = any(map(_STATUS.match, lines.values())) or _DONE.search(node.text)
        task.finished = "done" if said else inherited
        for index, line in lines.items():
            if found := _OPEN_STATUS.match(line):
                start = outline.offsets[index]
                word = _done_for(found[1]).replace("✅", "✅ Done")
                task.done_edits.append(Edit(start + found.start(1), start + found.end(1), word))
    if not task.finished and _STRUCK.fullmatch(node.text):
        task.finished = "cancelled"


def tick_title(outline: Outline, node: Node) -> Edit:
    """The edit that marks a task with no box and no status line as done: a tick after its title."""
    end = outline.offsets[node.start] + outline.lines[node.start].rindex(node.text) + len(node.text)
    return Edit(end, end, " ✅")
