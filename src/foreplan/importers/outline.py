"""Markdown as a tree of headings and list items over its lines.

markdown-it finds the blocks. Task lists nest as they look, though, and not as CommonMark has it: people
indent freely, leave details unindented, and put a fence inside one of the same length.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from textwrap import dedent
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from foreplan.importers.tasks import MAX_DEPTH
from foreplan.plan.format.syntax import indent

_FENCE = re.compile(r"\s*(?:[-*+]\s+)?(`{3,}+|~{3,}+)([^`]*)")
_ITEM = re.compile(r"(?:[-*+•–]|(\d{1,9})[.)])\s*(\S.*)")
_BOX = re.compile(r"\[\s*([^\]\s]?)\ufe0f?\s*\](?![(\[]\w*[:/.])(\\?\*(?!\*))?\s*")
_UNDERLINE = re.compile(r"-+|=+")
# What people type for a heading or an item, and CommonMark's spelling. Only "1." may break into a paragraph.
_SPELLINGS = (
    (re.compile(r"^(#{2,6})(?=\w)|^(#{1,6})\s+"), r"\1\2 "),
    (re.compile(r"^[-*+•–](?:\s+(?=[^-*\s]|\*\*?[^*\s])|(?=\[.?\])).*"), "- item"),
    (re.compile(r"^\d{1,9}[.)]\s+\S.*"), "1. item"),
)
_PARSER = MarkdownIt("zero").enable(["heading", "lheading", "list", "hr"]).disable("inline")


@dataclass(eq=False, slots=True, kw_only=True)
class Node:
    kind: Literal["heading", "box", "numbered", "bullet"]
    depth: int  # a heading's level, or an item's indent
    text: str
    start: int
    end: int
    number: str = ""  # a numbered item's
    box: str | None = None  # the character in its checkbox, or "" if that is empty. None if it has no box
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


def is_box(node: Node) -> bool:
    return node.kind == "box"


class Outline:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.front = _front_matter(self.lines)
        self.literal = {*self.front, *literal_lines([""] * self.front.stop + self.lines[self.front.stop :])}
        self._blocks = _blocks(self.lines, self.literal)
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

    def text(self, indexes: Iterable[int]) -> str:
        text = dedent("\n".join(self.lines[index].rstrip() for index in indexes))
        return text.strip("\n").rstrip().removesuffix("\n---").rstrip()

    def line_at(self, offset: int) -> int:
        return bisect_right(self.offsets, offset) - 1

    def _node(self, index: int) -> Node | None:
        token, line = self._blocks.get(index), self.lines[index].strip()
        if token is None or token.type == "hr":
            return None
        node = Node(kind="heading", depth=0, text=line, start=index, end=len(self.lines))
        if token.type == "heading_open":
            node.depth, node.text = int(token.tag[1]), re.sub(r"^#+\s*|\s#+$", "", line)
        elif item := _ITEM.fullmatch(line):
            node.kind = "numbered" if item[1] else "bullet"
            node.depth, node.number, node.text = indent(self.lines[index]), item[1] or "", item[2]
        if not (node.text and (node.depth or node.kind != "heading")):
            return None
        if (box := _BOX.match(node.text)) and box[1] != "P" and not box[1].isdigit():
            node.box, node.optional, node.text = box[1], bool(box[2]), node.text[box.end() :]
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
        return apart or index in self._blocks


def _blocks(lines: list[str], literal: set[int]) -> dict[int, Token]:
    """The token that opens a heading, an item or a rule, for each line that does."""

    def plain(index: int, line: str) -> str:
        if index in literal or (indent(line) > 3 and line.lstrip().startswith("#")):
            return ""
        line = line.strip()
        for pattern, spelling in _SPELLINGS:
            line = pattern.sub(spelling, line)
        if _UNDERLINE.fullmatch(line):  # under a sentence or a whole paragraph, it is meant as a rule
            before, title = ["", "", *lines[max(0, index - 2) : index]][-2:]
            return line if not before.strip() and re.fullmatch(r"\w.*[^.]", title.rstrip()) else "***"
        return line

    found: dict[int, Token] = {}
    for token in _PARSER.parse("\n".join(plain(index, line) for index, line in enumerate(lines))):
        if token.map and token.type in ("heading_open", "list_item_open", "hr"):
            found.setdefault(token.map[0], token)
    return found


def _front_matter(lines: list[str]) -> range:
    first = next((index for index, line in enumerate(lines) if line.strip() and line[:4] != "<!--"), 0)
    if lines[first].strip() == "---" and re.match(r"\s*(?:#|[\w-]+:)", "".join(lines[first + 1 : first + 3])):
        for index in range(first + 1, len(lines)):
            if lines[index].rstrip() == "---":
                keyed = next(
                    (line for line in lines[first + 1 : index] if line.strip() and line[:2] != "# "), ""
                )
                return range(first, index + 1) if re.match(r"[\w-]+:", keyed) else range(0)
    return range(0)


def literal_spans(lines: list[str]) -> Iterator[range]:
    """The code fences and comments. Fences nest, and one that is never closed hides nothing."""
    start, fences, comment = 0, list[str](), False
    for index, line in enumerate(lines):
        fence = _FENCE.fullmatch(line)
        if comment:
            if "-->" in line:
                comment = False
                yield range(start, index + 1)
        elif fence and not fences:
            start, fences = index, [fence[1]]
        elif fence and fence[2].strip():
            if fence[1] == fences[-1]:
                fences.append(fence[1])
        elif fence and fence[1].startswith(fences[-1]):
            fences.pop()
            yield range(start, index + 1)
            start = index
        elif not fences and line.lstrip().startswith("<!--") and "-->" not in line:
            start, comment = index, True


def literal_lines(lines: list[str]) -> set[int]:
    return {index for span in literal_spans(lines) for index in span}
