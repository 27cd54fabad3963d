"""A changelog as a tree: sections hold entries and subsections, and an entry holds its further lines."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["heading", "bullet", "text", "link"]
# Levels 1 to 6 are for "#" and "=" headings. A plain version line comes next, then a label such as "Fixes:".
_VERSION_LEVEL, _LABEL_LEVEL, _ENTRY_LEVEL = 20, 21, 100

_PREFIXED_HEADING = re.compile(r"(#{1,6}|={1,6})\s+\S")
_RULE = re.compile(r"""([-=~^+*#"'_.])\1{2,}\s*$""")
_VERSION = re.compile(r"(?i)((version|release) |v)?\d+\.\d+\S*(\s+[-/(\[\d].{0,40})?:?\s*$|\W?unreleased\W*$")
_LABEL = re.compile(r"(\*\*|__)[^*_]+\1:?\s*$|\w[\w/&-]*( [\w/&-]+){0,2}:\s*$")
_BULLET = re.compile(r"\s*([-*+•]|\d+[.)])\s")
_LINK = re.compile(r"\[[^\]]+\]:\s|\.\. _[^:]+:\s+\S")
_FENCE = re.compile(r"\s*(```|~~~(?=\w))")


@dataclass(frozen=True)
class Node:
    kind: Kind
    level: int  # the nodes that follow with a higher level are its children
    head: str  # its own line or lines
    gap: str = ""  # the blank lines before it
    after: Kind | None = None  # the kind of the sibling that it follows
    children: tuple[Node, ...] = ()

    @cached_property
    def text(self) -> str:
        return self.head + "".join(child.gap + child.text for child in self.children)

    @cached_property
    def name(self) -> str:
        """Its head, less what may vary between two spellings of one heading."""
        if self.kind != "heading":
            return self.head.strip()
        title = "".join(line for line in self.head.splitlines() if not _RULE.match(line))
        return " ".join(re.sub(r"[][#=*_:]", " ", title).casefold().split())


def lines_of(text: str) -> list[str]:
    """Split at line feeds only: old changelogs have form feeds too."""
    return re.findall(r".*\n", text)


def parse(text: str, *, markdown: bool) -> Node:
    """The tree of a text that ends with a line feed, less its last blank lines."""
    flat = _scan(lines_of(text), markdown)
    at = 0

    def within(level: int) -> tuple[Node, ...]:
        nonlocal at
        found: list[Node] = []
        while at < len(flat) and (node := flat[at]).level > level:
            at += 1
            after = found[-1].kind if found else None
            children = () if node.kind == "link" else within(node.level)
            found.append(Node(node.kind, node.level, node.head, node.gap, after, children))
        return tuple(found)

    return Node("heading", -1, "", children=within(-1))


def flat(text: str) -> Node:
    """A text as lines with no structure."""
    pairs = re.findall(r"((?:[^\S\n]*\n)*)(.*\S.*\n)", text)
    nodes = (Node("text", _ENTRY_LEVEL, line, gap, "text") for gap, line in pairs)
    return Node("heading", -1, "", children=tuple(nodes))


def _scan(lines: list[str], markdown: bool) -> list[Node]:
    footer = len(lines)  # link definitions at the end belong to the file, not to its last section
    while footer and (not lines[footer - 1].strip() or _LINK.match(lines[footer - 1])):
        footer -= 1
    styles = ["=", "-"] if markdown else []
    nodes: list[Node] = []
    at, gap, bullet = 0, "", 0  # `bullet` is the level of the last one, until a blank line
    while at < len(lines):
        line, size = lines[at], 1
        if not line.strip():
            at, gap, bullet = at + 1, gap + line, 0
            continue
        kind: Kind
        apart = bool(gap) or not nodes or nodes[-1].kind == "heading"
        level = _ENTRY_LEVEL + len(line.expandtabs()) - len(line.expandtabs().lstrip())
        if at >= footer:
            kind, level = "link", 0
        elif apart and (style := _adornment(lines[at : at + 3])):
            styles += [style] * (style not in styles)
            kind, level, size = "heading", styles.index(style) + 1, len(style) + 1
        elif prefixed := _PREFIXED_HEADING.match(line):
            kind, level = "heading", len(prefixed[1])
        elif fence := _FENCE.match(line):
            ends = (end for end in range(at + 1, len(lines)) if lines[end].lstrip().startswith(fence[1]))
            kind, level, size = "text", max(level, bullet + 1), next(ends, at) - at + 1
        elif _BULLET.match(line):
            kind, bullet = "bullet", level
        elif apart and _VERSION.match(line) and not (nodes and _is_release_heading(nodes[-1])):
            kind, level = "heading", _VERSION_LEVEL
        elif apart and _LABEL.match(line):
            kind, level = "heading", _LABEL_LEVEL
        else:
            kind, level = "text", max(level, bullet + 1)  # an entry may wrap with no indent
        bullet = 0 if kind == "heading" else bullet
        nodes.append(Node(kind, level, "".join(lines[at : at + size]), gap))
        at, gap = at + size, ""
    return nodes


def _is_release_heading(node: Node) -> bool:
    """Whether the heading names a version. An "Unreleased" line under such a heading is only its date."""
    return node.kind == "heading" and bool(re.search(r"\d\.\d", node.head))


def _adornment(lines: list[str]) -> str:
    """The character that underlines a heading which starts here, twice if it is overlined too."""
    first, second, third = (*lines, "", "")[:3]
    if _RULE.match(first):
        return first[0] * 2 if second.strip() and third.strip() == first.strip() else ""
    plain = not (first[0].isspace() or _BULLET.match(first) or _PREFIXED_HEADING.match(first))
    return second[0] if plain and _RULE.match(second) else ""
