"""Markdown as a tree of headings and list items over its lines.

Task lists are read as they look, not as CommonMark reads them: people indent freely, leave details
unindented, and nest fences of equal length.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from foreplan.importers.tasks import MAX_DEPTH
from foreplan.plan.format.syntax import indent

_FENCE = re.compile(r"\s*(?:[-*+]\s+)?(`{3,}+|~{3,}+)([^`]*)")
_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+|(?<=##)(?=\w))(\S.*)")
_ITEM = re.compile(r"\s*(?:[-*+•–](?:\s+|(?=\[.?\]))|(\d{1,9})[.)]\s+)(\S.*)")
_BOX = re.compile(r"\[\s*([^\]\s]?)\ufe0f?\s*\](?![(\[]\w*[:/.])(\\?\*(?!\*))?\s*")
_RULE = re.compile(r"\s*([-*_=])(?:\s*\1){2,}\s*")


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    kind: Literal["heading", "box", "numbered", "bullet"]
    depth: int  # a heading's level, or an item's indent
    text: str
    start: int
    end: int
    number: str = ""  # a numbered item's
    mark: str | None = None  # what is in its box
    optional: bool = False
    parent: Node | None = None
    children: list[Node] = field(default_factory=list)

    def find(self, wanted: Callable[[Node], object]) -> list[Node]:
        """The outermost wanted nodes under this one."""
        return [
            node for child in self.children for node in ([child] if wanted(child) else child.find(wanted))
        ]

    def above(self) -> Iterator[Node]:
        node = self.parent
        while node:
            yield node
            node = node.parent


class Outline:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.literal = literal_lines(self.lines)
        self.root = Node(kind="heading", depth=0, text="", start=-1, end=len(self.lines))
        self.nodes: list[Node] = []
        stack = [self.root]
        for index, line in enumerate(self.lines):
            if index in self.literal or not line.strip():
                continue
            node = self._node(index)
            while self._ends(stack[-1], index, node):
                stack.pop().end = index
            if node and len(stack) < MAX_DEPTH:
                node.parent = stack[-1]
                stack[-1].children.append(node)
                stack.append(node)
                self.nodes.append(node)

    def _node(self, index: int) -> Node | None:
        line = self.lines[index].rstrip()
        before, after = self.lines[index - 1] if index else "", "".join(self.lines[index + 1 : index + 2])
        node = Node(kind="heading", depth=0, text=line, start=index, end=len(self.lines))
        if match := _HEADING.fullmatch(line):
            node.depth, node.text = len(match[1]), re.sub(r"\s#+$", "", match[2])
        elif (
            not before.strip()
            and re.fullmatch(r"\w.*[^.]", line)
            and re.fullmatch(r"(={3,}|-{3,})\s*", after)
        ):
            node.depth = 1 if "=" in after else 2
        elif not _RULE.fullmatch(line) and (match := _ITEM.fullmatch(line)):
            node.kind = "numbered" if match[1] else "bullet"
            node.depth, node.number, node.text = indent(line), match[1] or "", match[2]
        else:
            return None
        if (box := _BOX.match(node.text)) and box[1] != "P" and not box[1].isdigit():
            node.mark, node.optional, node.text = box[1], bool(box[2]), node.text[box.end() :]
            node.kind = "heading" if node.kind == "heading" else "box"
        return node

    def _ends(self, open: Node, index: int, node: Node | None) -> bool:
        if node and node.kind == "heading":
            return open.kind != "heading" or open.depth >= node.depth
        line = self.lines[index]
        if open.kind == "heading" or indent(line) > open.depth:
            return False
        if indent(line) < open.depth:
            return True
        if node:
            return not (open.kind == "box" and node.kind == "bullet")
        # Unindented text stays with the item, unless it sets itself apart as "**Checkpoint**" does.
        apart = line.lstrip().startswith("**") and not self.lines[index - 1].strip()
        return apart or bool(_RULE.fullmatch(line))


def literal_lines(lines: list[str]) -> set[int]:
    """The lines in code fences, comments and front matter. One that is never closed hides nothing."""
    literal: set[int] = set()
    start, fences, closer = 0, list[str](), ""
    for index, line in enumerate(lines):
        fence = _FENCE.fullmatch(line)
        if closer:
            if line.strip() == closer or (closer == "-->" and closer in line):
                closer = ""
                literal.update(range(start, index + 1))
        elif fence and not fences:
            start, fences = index, [fence[1]]
        elif fence and fence[2].strip():
            if fence[1] == fences[-1]:
                fences.append(fence[1])
        elif fence and fence[1].startswith(fences[-1]):
            fences.pop()
            literal.update(range(start, index + 1))
            start = index
        elif not fences and line.lstrip().startswith("<!--") and "-->" not in line:
            start, closer = index, "-->"
        elif index == 0 and line.strip() == "---" and re.match(r"[\w-]+:", "".join(lines[1:2])):
            closer = "---"
    return literal
