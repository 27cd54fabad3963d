"""BMAD stories: the tasks stand under one heading, and the story's criteria are judged at the end."""

import re

from foreplan.importers import criteria, status
from foreplan.importers.nodes import read_nodes
from foreplan.importers.outline import Node, Outline
from foreplan.importers.tasks import TaskList, walk

_TASKS = re.compile(r"[\W\d]*tasks(\s*(?:/|&|and)\s*sub-?tasks)?\W*", re.I)
_STATUS = re.compile(r"(?im)^[\W_]*status[\W_]+?(done|completed?)\b[^\w\n]*(?:\(.*)?$")


def read(outline: Outline, source: TaskList) -> bool:
    headings = [node for node in outline.nodes if node.kind == "heading"]
    home = next((node for node in headings if _TASKS.fullmatch(node.text)), None)
    story = any(re.match(r"\W*(?:user )?story\b", node.text, re.I) for node in headings[:3])
    if home is None or not (story or "sub" in home.text.lower()):
        return False
    nodes = home.find(lambda node: node.kind == "box" or _is_task_heading(node))
    if not nodes:
        return False
    source.format = "BMAD"
    read_nodes(outline, nodes, source)
    if stated := next((node for node in headings if criteria.LABEL.fullmatch(node.text)), None):
        source.accept = _criteria(outline, stated)
    source.verify = []  # its notes on testing are advice
    if said := _STATUS.search("\n".join(outline.lines[: home.start])):
        status.overrule(list(walk(source.tasks)), source, source.text.count("\n", 0, said.start(1)) + 1)
    return True


def _is_task_heading(node: Node) -> bool:
    return node.kind == "heading" and bool(re.match(r"\W*(?:task\s*|T)?\d", node.text, re.I))


def _criteria(outline: Outline, section: Node) -> list[str]:
    """Each with all its lines, so that "Given", "When" and "Then" stay together."""
    body = range(section.start + 1, section.end)
    plain = [index for index in body if index not in outline.literal]
    choices = (
        [index for index in plain if re.match(r"[\W_]*AC[\s#-]*\d", outline.lines[index])],
        [node.start for node in section.find(lambda node: node.kind == "numbered")],
        [index for index in plain if re.match(r"[*_]*Given\b", outline.lines[index])],
        [node.start for node in section.find(lambda node: node.kind != "heading")],
    )
    starts = next(filter(None, choices), [body.start])
    texts = (
        outline.text(range(start, end)) for start, end in zip(starts, [*starts[1:], body.stop], strict=True)
    )
    return [re.sub(r"^(?:#+|[-*+]|\d+[.)])\s+(?:\[.\]\s+)?", "", text) for text in texts if text]
