"""Merging changelogs, where git's merge by lines conflicts for no reason, or misplaces an entry.

"Ours" is what has landed, and "theirs" is the work that goes on top. Both are compared with their base as
outlines, so an entry is kept whole and stays under its heading.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import TypeAlias, TypeVar

from foreplan.workspace import outline
from foreplan.workspace.outline import Node

T = TypeVar("T")
Nodes: TypeAlias = Sequence[Node]

_NAMES = r"change[-_ ]?logs?|changes|release[-_ ]?notes|relnotes|releases|what[-_]?s[-_]?new"
_PROSE = r"\.(md|mdx|markdown|rst|txt|adoc|asciidoc|rdoc|org)"
_PATH = re.compile(
    rf"(?i)(^|/)(({_NAMES}|news|history)([-_.](v?\d[\d.x]*|unreleased|next))?({_PROSE})?"
    rf"|([^/]+[-_.])?change[-_]?log([-_.][^/]+)?{_PROSE}|({_NAMES})/[^/]+{_PROSE})$"
)
_PENDING = re.compile(
    r"(?i)\b(unreleased|upcoming|not yet released|(in|under) development|development version|tbd)\b"
    r"|^(next|next (release|version)|latest changes|main|master|head|dev)$"
)
_BOM = "\ufeff"


class Conflict(Exception):
    """A person or an agent must decide."""


class _Misplaced(Conflict):
    """New entries are in a section that has since been released, and have nowhere else to go."""


def is_changelog(path: str) -> bool:
    return bool(_PATH.search(path))


def merge(path: str, base: str, ours: str, theirs: str, by_git: str | None) -> str:
    """The merged text. `by_git` is git's result, or None if git found a conflict. Raises Conflict."""
    merger, texts = _Merger(), (base, ours, theirs)
    markdown = path.lower().endswith((".md", ".mdx", ".markdown"))
    try:
        merged = _as_saved(texts, lambda text: outline.parse(text, markdown=markdown), merger)
    except _Misplaced:
        raise
    except Conflict:
        if by_git is not None:
            return by_git
        if merger.regrouped:
            raise
        # A new heading can take in lines that were there, which looks like a move in the outline.
        return _as_saved(texts, outline.flat, merger)
    return by_git if by_git is not None and by_git.split() == merged.split() else merged


def _as_saved(texts: Sequence[str], parse: Callable[[str], Node], merger: _Merger) -> str:
    """Merge, keeping the file's byte order mark, its line ends and the way that it ends."""
    if any("\0" in text for text in texts):
        raise Conflict
    bom = _pick(*(_BOM * text.startswith(_BOM) for text in texts))
    crlf = _pick(*(text.count("\r\n") * 2 > text.count("\n") for text in texts))
    mixed = 0 < texts[1].count("\r\n") < texts[1].count("\n")
    texts = [(text if mixed else text.replace("\r\n", "\n")).removeprefix(_BOM) for text in texts]
    trees = [parse(text if text.endswith("\n") else f"{text}\n") for text in texts]
    ending = _pick(*(text[len(text.rstrip()) :] for text in texts))
    merged = merger.node(*trees).text.rstrip() + ending
    return bom + (merged.replace("\n", "\r\n") if crlf and not mixed else merged)


class _Merger:
    def __init__(self) -> None:
        self.regrouped = False  # whether a merge by lines would repeat a heading, or use the wrong one

    def node(self, base: Node, ours: Node, theirs: Node) -> Node:
        if base.text in (ours.text, theirs.text) or ours.text == theirs.text:
            return theirs if ours.text == base.text else ours
        if len({base.head, ours.head, theirs.head}) == 3:
            raise Conflict
        children = self._children(base.children, list(ours.children), list(theirs.children))
        return replace(ours, head=_pick(base.head, ours.head, theirs.head), children=children)

    def _children(self, base: Nodes, ours: list[Node], theirs: list[Node]) -> tuple[Node, ...]:
        examples = [*ours, *theirs]
        self._keep_unreleased(base, ours, theirs)
        self._join_headings(base, ours, theirs)
        in_ours, in_theirs = _match(base, ours), _match(base, theirs)
        merged: list[Node] = []
        b = o = t = 0
        for at in sorted(in_ours.keys() & in_theirs.keys()):
            old, mine, other = base[at], ours[in_ours[at]], theirs[in_theirs[at]]
            # Where entries go on top of their list, the later comes first, as if they had taken turns.
            on_top = not at or base[at - 1].kind != old.kind
            between = base[b:at], ours[o : in_ours[at]], theirs[t : in_theirs[at]]
            merged += _between(*between, above=old if on_top else None)
            spacing = _pick(*((node.gap, node.after) for node in (old, mine, other)))
            merged.append(replace(self.node(old, mine, other), gap=spacing[0], after=spacing[1]))
            b, o, t = at + 1, in_ours[at] + 1, in_theirs[at] + 1
        merged += _between(base[b:], ours[o:], theirs[t:], above=None)
        return tuple(_spaced(merged, examples))

    def _join_headings(self, base: Nodes, ours: list[Node], theirs: list[Node]) -> None:
        """If both sides added the same heading, move their entries under our copy of it."""
        old = _headings(base)
        new = {name: at for name, at in _headings(ours).items() if name not in old}
        for node in [node for node in theirs if node.kind == "heading" and node.name in new]:
            theirs.remove(node)
            ours[new[node.name]] = self._add(ours[new[node.name]], node)

    def _add(self, section: Node, more: Node) -> Node:
        self.regrouped = True
        return replace(section, children=self._children((), list(section.children), list(more.children)))

    def _keep_unreleased(self, base: Nodes, ours: list[Node], theirs: list[Node]) -> None:
        """If we released a section that they add to, move their additions to the unreleased section."""
        in_base, in_ours, in_theirs = _headings(base), _headings(ours), _headings(theirs)
        cut = any(name not in in_base and not _is_pending(ours[at]) for name, at in in_ours.items())
        for old in [node for node in base if _is_pending(node) and node.name in in_theirs]:
            other = theirs[in_theirs[old.name]]
            mine = ours[in_ours[old.name]] if old.name in in_ours else None
            if other.text == old.text or (mine is None and not cut):
                continue
            if mine and _is_pending(mine) and not (cut and _added(old, mine) is None):
                continue
            if (added := _added(old, other)) is None:
                if other.text.count("\n") > old.text.count("\n") and not (mine and _is_pending(mine)):
                    raise _Misplaced
                continue
            theirs[in_theirs[old.name]] = replace(other, children=old.children)
            if (at := next((at for at, node in enumerate(ours) if _is_pending(node)), None)) is not None:
                ours[at] = self._add(ours[at], added)
            elif re.search(r"\d", old.name):  # we cannot know the next version's number
                raise _Misplaced
            else:
                self.regrouped = True
                ours.insert(min(in_ours.values()), added)
            return


def _between(base: Nodes, ours: Nodes, theirs: Nodes, above: Node | None) -> Nodes:
    """Merge the nodes that lie between two nodes which both sides have kept.

    `above` is the second of those two, if it is the first entry of a list.
    """
    old, mine, other = ([node.text for node in nodes] for nodes in (base, ours, theirs))
    if old in (mine, other) or mine == other:
        return theirs if mine == old else ours
    if base:
        raise Conflict
    later_first = above is not None and any(node.kind == above.kind for node in theirs)
    first, second = (theirs, ours) if later_first else (ours, theirs)
    entries = [[node.text for node in nodes if node.kind != "heading"] for nodes in (first, second)]
    if _within(entries[0], entries[1]):
        first = [node for node in first if node.kind == "heading"]
    elif _within(entries[1], entries[0]):
        second = [node for node in second if node.kind == "heading"]
    else:
        links = {node.text for node in first if node.kind == "link"}
        second = [node for node in second[_shared_preface(first, second) :] if node.text not in links]
    # An entry that followed the other side's heading would come to be under it.
    return sorted([*first, *second], key=_rank)


def _rank(node: Node) -> tuple[bool, int, bool]:
    return node.kind == "link", -node.level if node.kind == "heading" else -1000, not _is_pending(node)


def _within(part: Sequence[str], whole: Sequence[str]) -> bool:
    return f"\0{chr(0).join(part)}\0" in f"\0{chr(0).join(whole)}\0"


def _shared_preface(first: Nodes, second: Nodes) -> int:
    """How many lines of prose both sides put before their list, as when both create the file."""
    prose = [
        [node.text for node in nodes[: next((at for at, n in enumerate(nodes) if n.kind != "text"), 0)]]
        for nodes in (first, second)
    ]
    return len(prose[0]) if prose[0] == prose[1] else 0


def _match(base: Nodes, side: Nodes) -> dict[int, int]:
    """Map each base node's index to its index in `side`. Match whole entries first, then first lines."""

    def whole(node: Node) -> str:
        return f"\0{node.name}" if node.kind == "heading" else node.text

    pairs = _pairs([whole(node) for node in base], [whole(node) for node in side])
    b = s = 0
    for end, side_end in [*sorted(pairs.items()), (len(base), len(side))]:
        if b < end and s < side_end:
            heads = _pairs([node.head for node in base[b:end]], [node.head for node in side[s:side_end]])
            pairs |= {b + i: s + j for i, j in heads.items()}
        b, s = end + 1, side_end + 1
    return pairs


def _pairs(old: list[str], new: list[str]) -> dict[int, int]:
    # Most of a changelog is its unchanged past, on which difflib could take quadratic time.
    ends = zip(reversed(old), reversed(new), strict=False)
    tail = next((count for count, (a, b) in enumerate(ends) if a != b), min(len(old), len(new)))
    matcher = SequenceMatcher(None, old[: len(old) - tail], new[: len(new) - tail])
    blocks = [*matcher.get_matching_blocks(), (len(old) - tail, len(new) - tail, tail)]
    return {i + step: j + step for i, j, size in blocks for step in range(size)}


def _added(base: Node, side: Node) -> Node | None:
    """A section with only the entries that a side has added to it. None if it has done more than that."""
    origins = {at: base.children[old] for old, at in _match(base.children, side.children).items()}
    if len(origins) < len(base.children):
        return None
    children = []
    for at, node in enumerate(side.children):
        if at not in origins:
            children.append(node)
        elif node.text != origins[at].text:
            if node.kind != "heading" or (part := _added(origins[at], node)) is None:
                return None
            children.append(part)
    return replace(side, children=tuple(_spaced(children, side.children)))


def _spaced(nodes: Nodes, examples: Nodes) -> Iterator[Node]:
    """Give a node that now follows another kind of node the blank lines that such pairs have elsewhere."""
    gaps = {(node.after, node.kind): node.gap for node in reversed(examples)}
    after = None
    for node in nodes:
        if node.after != after:
            usual = node.gap if after is None else "" if after == node.kind != "heading" else "\n"
            node = replace(node, gap=gaps.get((after, node.kind), usual), after=after)
        yield node
        after = node.kind


def _headings(nodes: Nodes) -> dict[str, int]:
    return {node.name: at for at, node in reversed(list(enumerate(nodes))) if node.kind == "heading"}


def _is_pending(node: Node) -> bool:
    """Whether it is a section for changes that are not released yet, by its heading or its date line."""
    dates = [child.name for child in node.children[:1] if child.kind == "text" and len(child.name) < 30]
    return node.kind == "heading" and any(map(_PENDING.search, [node.name, *dates]))


def _pick(base: T, ours: T, theirs: T) -> T:
    return theirs if ours == base else ours
