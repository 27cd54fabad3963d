"""The Markdown formats whose tasks are headings or items. They differ in which nodes are tasks."""

import re

from foreplan.importers.labels import PHASE_WORDS, SPEC_ID, TASK_WORDS, is_illustration, label, series
from foreplan.importers.nodes import parts, read_nodes
from foreplan.importers.outline import Node, Outline, is_box
from foreplan.importers.tasks import MAX_DEPTH, Task, TaskList

# A heading under which the work is listed, such as "Implementation steps".
_WORK = re.compile(
    r"[\W\d]*(?:(?:detailed|proposed|implementation|execution|action|work|next)\s+)*"
    r"(?:implementation|plan|steps|tasks?(?: list| breakdown)?|changes|to-?\s?dos?|items)\W*(?:\(.*)?",
    re.I,
)
_ASIDE = re.compile(
    r"criteria|acceptance|definition of done|questions|out of scope|non-goals|prerequisites", re.I
)
_STEPS = re.compile(r"\W*steps?\W*", re.I)
_STEP = re.compile(r"(?:\d+[.)]\s*)?(?:\[.?\]\s*)?[`*]*[\w-]+[`*]*:")
_FIELD = re.compile(
    r"\W*(?:tool|run|role|ask|args|needs|after|when|writes|check|accept|confirm|effort)\W*:", re.I
)


def read(outline: Outline, source: TaskList) -> bool:
    _tell_from_plan(outline, source)
    source.format, nodes = _choose(outline, source.name)
    read_nodes(outline, nodes, source, _nest if source.format == "Kiro" else list)
    return True


def _tell_from_plan(outline: Outline, source: TaskList) -> None:
    """Refuse a Foreplan plan, and mark as doubtful what may be a faulty one."""
    goal = any(line.startswith("Goal:") for line in outline.lines)
    for node in outline.nodes:
        if node.kind != "heading":
            continue
        listed = any(_STEPS.fullmatch(above.text) for above in node.above())
        named = _STEP.match(node.text)
        boxed = node.box is not None or re.match(r"\d+\. \[.\]", node.text)
        fields = any(_FIELD.match(child.text) for child in node.children[:1])
        if listed and named and (fields or boxed):
            raise source.error("already-a-plan", "this is already a Foreplan plan", "Run it as it is.")
        if listed:
            source.doubtful |= bool(named or fields or boxed or not label(node)[1])
        else:
            source.doubtful |= bool((named and (fields or boxed)) or (goal and _STEPS.fullmatch(node.text)))


def _is_aside(node: Node) -> bool:
    return any(_ASIDE.search(top.text) for top in node.above() if top.depth > 1)


def _choose(outline: Outline, name: str) -> tuple[str, list[Node]]:
    """The file's format, and the nodes that are its top-level tasks."""
    root, text = outline.root, "\n".join(outline.lines)
    boxes = root.find(is_box)
    if "superpowers:" in text[:2000] and (nodes := root.find(_is_task_heading)):
        return "Superpowers", nodes
    if nodes := _spec_kit(outline, boxes):
        return "Spec Kit", nodes
    numbers = [number for word, number, _ in map(label, boxes) if number and not word]
    # Most boxes have a number, and the numbers don't start again in each section.
    numbered = len(numbers) * 2 > len(boxes) and len(set(numbers)) * 4 > len(numbers) * 3
    kiro = "kiro" in name.lower() or re.search(r"_Requirements?:|\d\*? \(P\)", text)
    # Numbered boxes that stand apart from the tasks' headings sum them up, or are something else.
    headings = root.find(_is_task_heading)
    numbered = numbered and not (headings and not any(heading.find(is_box) for heading in headings))
    if boxes and not kiro and "openspec" in name.lower():
        return "OpenSpec", boxes
    if numbered and (kiro or any("." not in number for number in numbers)):
        return "Kiro", _kiro(root, boxes, numbers)
    if numbered:
        return "OpenSpec", boxes
    nodes = _free_form(root) or _bare_list(outline)
    return "OpenSpec" if nodes == boxes and "openspec" in text.lower() else "Markdown", nodes


def _is_task_heading(node: Node) -> bool:
    return node.kind == "heading" and label(node)[0] == "task"


def _spec_kit(outline: Outline, boxes: list[Node]) -> list[Node]:
    """The nodes that start with an id such as T001: headings, else checkboxes, else list items."""

    def with_id(*kinds: str) -> list[Node]:
        return outline.root.find(lambda node: node.kind in kinds and SPEC_ID.match(node.text))

    headings, ticks, items = with_id("heading"), with_id("box"), with_id("bullet", "numbered")
    if len(headings) >= max(len(ticks), 2):
        return headings
    nodes = ticks or (items if len(items) > 1 else [])
    return nodes if len(nodes) * 4 >= len(boxes) else []


def _kiro(root: Node, boxes: list[Node], numbers: list[str]) -> list[Node]:
    homes, parents = set(), set()
    for box in boxes:
        if box.parent and (number := label(box)[1]):
            homes.add(box.parent)
            # A heading is the parent of the tasks that carry its number, where no checkbox is.
            above = label(box.parent)[1]
            if box.parent.kind == "heading" and above not in numbers and number.startswith(f"{above}."):
                parents.add(box.parent)
    return root.find(lambda node: node in parents or (is_box(node) and node.parent in homes))


def _bare_list(outline: Outline) -> list[Node]:
    """The bullets of a file that is only a list, perhaps under a title."""
    items = outline.root.find(lambda node: node.kind != "heading" or node.depth > 1)
    if len(items) < 2 or any(item.kind != "bullet" or item.parent is not items[0].parent for item in items):
        return []
    above = [line for line in outline.lines[: items[0].start] if line.strip()]
    return items if all(line.startswith("# ") for line in above) else []


def _free_form(root: Node) -> list[Node]:
    def called(words: str, node: Node) -> bool:
        return node.kind == "heading" and bool(re.fullmatch(words, label(node)[0]))

    def unit(node: Node) -> bool:
        """A task, or a phase that is not split into tasks. A lone top heading is the file's title."""
        if node.depth == 1 and node.children and sum(top.kind == "heading" for top in root.children) == 1:
            return False
        if is_illustration(node):
            return False
        return called(TASK_WORDS, node) or (called(PHASE_WORDS, node) and not node.find(unit))

    if nodes := root.find(unit):
        return nodes
    homes = root.find(lambda node: node.kind == "heading" and node.depth > 1 and _WORK.fullmatch(node.text))
    # "## 2. Implementation" beside "## 1. Set up" is one task of several.
    homes = [
        home for home in homes if not re.fullmatch(r"\W*\d+\W*(implementation|changes)", home.text, re.I)
    ]
    for home in homes:
        nodes += parts(home) or [node for node in home.children if node.kind == "heading"] or home.children
    nodes = nodes or series(root)
    if all(map(is_box, nodes)):  # a checklist's other sections are work too
        nodes = [box for box in root.find(is_box) if not _is_aside(box)] or nodes
    if nodes:
        return nodes
    # Numbered lists elsewhere are often analysis, so one counts only if it is the only one.
    items = root.find(lambda node: node.kind == "numbered" and not is_illustration(node))
    return items if len(items) > 1 and len({item.parent for item in items}) == 1 else []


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
