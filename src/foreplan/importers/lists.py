"""The Markdown formats: Spec Kit, Kiro, OpenSpec and free-form. They differ in which nodes are tasks."""

import re
from collections import Counter
from textwrap import dedent

from foreplan.importers import criteria
from foreplan.importers.edges import read_edges
from foreplan.importers.outline import Node, Outline
from foreplan.importers.tasks import MAX_DEPTH, Task, TaskList

_TASK_WORDS = (
    "task|subtask|step|story|ticket|tarefa|passo|tarea|paso|tâche|étape|aufgabe|schritt|stap|taak"
    "|krok|zadanie|задача|шаг|タスク|ステップ|任务|任務|步骤|步驟|작업"
)
_PHASE_WORDS = (
    "phase|stage|milestone|sprint|part|chunk|wave|slice|epic|iteration|week|day|pr|commit|etapa|fase|etap"
    "|этап|фаза|フェーズ|阶段|階段|단계"
)
_NOT_WORK = re.compile(
    r"option|alternative|approach|risk|question|example|appendix|decision|scenario|case|requirement|finding|v"
)
# T001, T-12a or T1.2, but not the range T001-T005.
_SPEC_ID = re.compile(r"[\W_]*(T-?\d+(?:\.\d+)*[a-z]?)(?![a-zA-Z\d]|\s?(?:[-–]|\.\.)\s?T-?\d)")
# An optional word, then a number that is not a year, a letter or a Roman numeral: "Task 2", "Step B:".
_LABEL = re.compile(
    r"[\W_]*(?:(?:(?i:implementation|user)\s+)?([^\W\d_]+)[\s#-]*)?"
    r"((?!20\d\d\s)\d{1,6}(?:\.\d+)*[a-z]?|(?<=\s)(?:[A-Z]|[IVX]+)(?=\s*[-–—:.)]))(?![a-zA-Z\d]|-\w)"
)
# A heading under which the work is listed, such as "Implementation steps".
_WORK = re.compile(
    r"[\W\d]*(?:(?:detailed|proposed|implementation|execution|action|work|next)\s+)*"
    r"(?:implementation|plan|steps|tasks?(?: list| breakdown)?|changes|to-?\s?dos?|items)\W*(?:\(.*)?",
    re.I,
)
_ASIDE = re.compile(
    r"criteria|acceptance|definition of done|questions|out of scope|non-goals|prerequisites", re.I
)
# What stands between an id and its title: closing emphasis, punctuation, and the star of an optional task.
_AFTER_ID = re.compile(r"^(?:[*_`\]]+(?=[\s:.]|$))?[\s:：.)–—-]*?(?:\*+\s)?(?=[^\s:：.)–—-]|\.\w)")
_PARALLEL = re.compile(r"\[P\]|\(P\)")
# "Status: done", perhaps with a date or a remark, but not "Status: completed orders are hidden".
_STATUS = re.compile(
    r"[\W_]*status[\W_]+(?:done|completed?|x(?!-))(?![^\W_]| +(?!on |in |by )[^\W\d_])", re.I
)
_STRUCK = re.compile(r"(?:[^~]{0,15}[\d:.*] )?~~[^~]+~~\W*(?:\(.*\))?")  # the whole title, after any id
_DONE = re.compile(
    r"^\W*✅|✅\W*$|[\[(✅—–-]\s?(?:DONE|COMPLETED?)\W*$|\[DONE\]|[(✅]\s?(?i:done|completed?)\W*$"
)
_STEPS = re.compile(r"\W*steps?\W*", re.I)
_STEP = re.compile(r"(?:\d+[.)]\s*)?(?:\[.?\]\s*)?[`*]*[\w-]+[`*]*:")
_FIELD = re.compile(
    r"\W*(?:tool|run|role|ask|args|needs|after|when|writes|check|accept|confirm|effort)\W*:", re.I
)


def read(outline: Outline, source: TaskList) -> None:
    _tell_from_plan(outline, source)
    source.format, nodes = _choose(outline, source.name)
    first = next((node for node in outline.nodes if node.kind == "heading"), None)
    titled = first if first and first.depth == 1 and first not in nodes else None
    source.title = titled.text if titled else ""
    reader = _Reader(outline, titled)
    source.tasks = reader.tasks(nodes, "", None)
    if source.format == "Kiro":
        source.tasks = _nest(source.tasks)
    rest = [index for index in range(len(outline.lines)) if index not in reader.owners]
    source.context = reader.text([index for index in rest if not titled or index != titled.start])
    read_edges(outline, reader.owners, source)
    if boxes := [node for node in outline.root.find(_is_box) if node.start not in reader.owners]:
        source.note(
            "not-tasks",
            f"checkboxes that are not tasks were kept under Context ({len(boxes)}, from this line on)",
            "If one is work to do, give it a step.",
            boxes[0].start + 1,
        )


def _tell_from_plan(outline: Outline, source: TaskList) -> None:
    """Refuse a Foreplan plan, and mark as doubtful what may be a faulty one."""
    goal = any(line.startswith("Goal:") for line in outline.lines)
    for node in outline.nodes:
        if node.kind != "heading":
            continue
        listed = any(_STEPS.fullmatch(above.text) for above in node.above())
        named = _STEP.match(node.text)
        boxed = node.mark is not None or re.match(r"\d+\. \[.\]", node.text)
        fields = any(_FIELD.match(child.text) for child in node.children[:1])
        if listed and named and (fields or boxed):
            raise source.error("already-a-plan", "this is already a Foreplan plan", "Run it as it is.")
        if listed:
            source.doubtful |= bool(named or fields or boxed or not _label(node)[1])
        else:
            source.doubtful |= bool((named and (fields or boxed)) or (goal and _STEPS.fullmatch(node.text)))


def _is_box(node: Node) -> bool:
    return node.kind == "box"


def _is_aside(node: Node) -> bool:
    return any(_ASIDE.search(top.text) for top in node.above() if top.depth > 1)


def _label(node: Node) -> tuple[str, str, str]:
    """The word, the number and the rest of "Task 2: Add the model", "T002 Add..." or "2. Add..."."""
    if match := _SPEC_ID.match(node.text):
        return "", match[1], node.text[match.end() :]
    if match := _LABEL.match(node.text):
        word, rest = (match[1] or "").lower(), node.text[match.end() :]
        marked = re.match(r"[*_]*\s*[-–—:：.)]", rest)
        heading = node.kind == "heading"
        if word:
            is_label = bool(re.fullmatch(f"{_TASK_WORDS}|{_PHASE_WORDS}", word) or (marked and heading))
        else:
            is_label = bool(marked) or heading or "." in match[2]
        if is_label:
            return word, match[2], rest
    return "", node.number, node.text


def _choose(outline: Outline, name: str) -> tuple[str, list[Node]]:
    """The file's format, and the nodes that are its top-level tasks."""
    root, text = outline.root, "\n".join(outline.lines)
    boxes = root.find(_is_box)
    if nodes := _spec_kit(outline, boxes):
        return "Spec Kit", nodes
    numbers = [number for word, number, _ in map(_label, boxes) if number and not word]
    # Most boxes have a number, and the numbers don't start again in each section.
    numbered = len(numbers) * 2 > len(boxes) and len(set(numbers)) * 4 > len(numbers) * 3
    kiro = "kiro" in name.lower() or re.search(r"_Requirements?:|\d\*? \(P\)", text)
    if boxes and not kiro and "openspec" in name.lower():
        return "OpenSpec", boxes
    if numbered and (kiro or any("." not in number for number in numbers)):
        return "Kiro", _kiro(root, boxes, numbers)
    if numbered:
        return "OpenSpec", boxes
    nodes = _free_form(root) or _bare_list(outline)
    return "OpenSpec" if nodes == boxes and "openspec" in text.lower() else "Markdown", nodes


def _spec_kit(outline: Outline, boxes: list[Node]) -> list[Node]:
    """The nodes that start with an id such as T001: headings, else checkboxes, else list items."""

    def marked(*kinds: str) -> list[Node]:
        return outline.root.find(lambda node: node.kind in kinds and _SPEC_ID.match(node.text))

    headings, ticks, items = marked("heading"), marked("box"), marked("bullet", "numbered")
    if len(headings) >= max(len(ticks), 2):
        marks = {_label(box)[1]: box.mark for box in ticks}  # a checklist that sums up the headings
        for heading in headings:
            heading.mark = marks.get(_label(heading)[1], heading.mark)
        return headings
    nodes = ticks or (items if len(items) > 1 else [])
    return nodes if len(nodes) * 4 >= len(boxes) else []


def _kiro(root: Node, boxes: list[Node], numbers: list[str]) -> list[Node]:
    homes, parents = set(), set()
    for box in boxes:
        if box.parent and (number := _label(box)[1]):
            homes.add(box.parent)
            # A heading is the parent of the tasks that carry its number, where no checkbox is.
            above = _label(box.parent)[1]
            if box.parent.kind == "heading" and above not in numbers and number.startswith(f"{above}."):
                parents.add(box.parent)
    return root.find(lambda node: node in parents or (_is_box(node) and node.parent in homes))


def _bare_list(outline: Outline) -> list[Node]:
    """The bullets of a file that is only a list, perhaps under a title."""
    items = outline.root.find(lambda node: node.kind != "heading" or node.depth > 1)
    if len(items) < 2 or any(item.kind != "bullet" or item.parent is not items[0].parent for item in items):
        return []
    above = [line for line in outline.lines[: items[0].start] if line.strip()]
    return items if all(line.startswith("# ") for line in above) else []


def _free_form(root: Node) -> list[Node]:
    def called(words: str, node: Node) -> bool:
        return node.kind == "heading" and bool(re.fullmatch(words, _label(node)[0]))

    def unit(node: Node) -> bool:
        """A task, or a phase that is not split into tasks. A lone top heading is the file's title."""
        if node.depth == 1 and node.children and sum(top.kind == "heading" for top in root.children) == 1:
            return False
        return called(_TASK_WORDS, node) or (called(_PHASE_WORDS, node) and not node.find(unit))

    if nodes := root.find(unit):
        return nodes
    homes = root.find(lambda node: node.kind == "heading" and node.depth > 1 and _WORK.fullmatch(node.text))
    # "## 2. Implementation" beside "## 1. Set up" is one task of several.
    homes = [
        home for home in homes if not re.fullmatch(r"\W*\d+\W*(implementation|changes)", home.text, re.I)
    ]
    for home in homes:
        nodes += _parts(home) or [node for node in home.children if node.kind == "heading"] or home.children
    nodes = nodes or _series(root)
    if all(map(_is_box, nodes)):  # a checklist's other sections are work too
        nodes = [box for box in root.find(_is_box) if not _is_aside(box)] or nodes
    if nodes:
        return nodes
    # Numbered lists elsewhere are often analysis, so one counts only if it is the only one.
    items = root.find(lambda node: node.kind == "numbered")
    return items if len(items) > 1 and len({item.parent for item in items}) == 1 else []


def _series(home: Node) -> list[Node]:
    """The outermost numbered headings that share a word, in any language, or have none."""
    headings = home.find(
        lambda node: node.kind == "heading" and _label(node)[1] and not _NOT_WORK.fullmatch(_label(node)[0])
    )
    for word, count in Counter(_label(node)[0] for node in headings).most_common(1):
        if count > 1 or not word:
            return [node for node in headings if _label(node)[0] == word]
    return []


def _parts(node: Node) -> list[Node]:
    """Its subtasks: numbered headings, else checkboxes, else the numbered list right under a heading."""
    found = node.find(lambda part: _is_box(part) or criteria.LABEL.fullmatch(part.text))
    boxes = [part for part in found if not criteria.LABEL.fullmatch(part.text)]
    if node.kind != "heading":
        return boxes
    return _series(node) or boxes or [part for part in node.children if part.kind == "numbered"]


class _Reader:
    """Makes tasks of nodes, and records which task each line belongs to."""

    def __init__(self, outline: Outline, title: Node | None) -> None:
        self.outline, self.title = outline, title
        self.owners: dict[int, Task] = {}
        self.criteria = criteria.by_line(outline)

    def tasks(self, nodes: list[Node], prefix: str, inherited: str | None) -> list[Task]:
        tasks, group, end = [], 0, 0
        for position, node in enumerate(nodes, 1):
            group += any(re.search(r"\w", line) for line in self.outline.lines[end : node.start])
            end = node.end
            word, number, rest = _label(node)
            number = number or str(position)
            if prefix and not _SPEC_ID.match(number) and "." not in number:
                id = f"{prefix}.{number}"
            else:
                id = f"{word} {number}".strip()
            tasks.append(self._task(node, id, rest, inherited))
            tasks[-1].group = group
        return tasks

    def _task(self, node: Node, id: str, title: str, inherited: str | None) -> Task:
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
        lines, body = self.outline.lines, range(node.start + 1, node.end)
        parts = [part for part in _parts(node) if part.start not in self.criteria]
        if node.mark is not None:
            task.finished = "done" if node.mark in ("x", "X", "✓", "✔", "✅") else None
        else:
            head = range(node.start + 1, parts[0].start if parts else node.end)
            said = any(_STATUS.match(lines[index]) for index in head if index not in self.outline.literal)
            task.finished = "done" if said or _DONE.search(node.text) else inherited
        if not task.finished and _STRUCK.fullmatch(node.text):
            task.finished = "cancelled"
        task.children = self.tasks(parts, id, task.finished)
        if node.mark is None and task.children and all(child.finished for child in task.children):
            task.finished = task.finished or "done"
        own = [index for index in body if index not in self.owners]
        self.owners.update(dict.fromkeys([node.start, *own], task))
        task.text, task.whole = self.text(own), self.text(list(body))
        task.accept = [self.criteria[index] for index in own if self.criteria.get(index)]
        return task

    def text(self, indexes: list[int]) -> str:
        text = dedent("\n".join(self.outline.lines[index].rstrip() for index in indexes))
        return text.strip("\n").rstrip().removesuffix("\n---").rstrip()


def _nest(tasks: list[Task]) -> list[Task]:
    """Put 1.1 under 1, however it was indented."""
    top: list[Task] = []
    by_id: dict[str, Task] = {}
    for task in tasks:
        number = task.id.split(" ")[-1]
        parent = by_id.get(number.rpartition(".")[0]) if number.count(".") < MAX_DEPTH else None
        (parent.children if parent else top).append(task)
        by_id[number] = task
        while parent:  # its lines no longer hold all of its subtasks
            parent.whole, number = None, number.rpartition(".")[0]
            parent = by_id.get(number.rpartition(".")[0])
    return top
