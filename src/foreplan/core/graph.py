"""Walks over a run's steps. None recurses along an edge, since a chain may be 100,000 steps long."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator

from foreplan.core.node import Node


def _reach(start: Iterable[Node], edges: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    queue = list(dict.fromkeys(start))
    seen = set(queue)
    for node in queue:
        yield node
        for other in edges(node):
            if other not in seen:
                seen.add(other)
                queue.append(other)


def downstream(nodes: Iterable[Node], but: Container[Node] = ()) -> Iterator[Node]:
    """These nodes and all that depends on them in their own streams, never entering a node of `but`."""
    return _reach(
        nodes, lambda node: [n for n in node.edges.dependants if n.stream is node.stream and n not in but]
    )


def dependants(node: Node) -> Iterator[Node]:
    """The node and all that comes after it, across streams."""
    # A walk that reaches a planner step from its child plan must not go back down into that plan.
    start = [node, *(node.copies or {}).values()]
    return _reach(start, lambda it: [n for other in it.edges.dependants for n in _entered(other, it)])


def _entered(node: Node, origin: Node) -> Iterable[Node]:
    """The nodes that a walk enters at `node`. Copies have edges of their own, which keep items apart."""
    return [node] if origin.stream is node.child or node.copies is not None else within([node])


def _before(node: Node) -> list[Node]:
    found = list(node.before)
    while (parent := node.stream.parent) is not None:
        found += [other for other in parent.before if other.stream is parent.stream]
        node = parent
    return found


def ancestors(*nodes: Node) -> Iterator[Node]:
    """All that comes before any of the nodes, nearest first, across streams."""
    return _reach((other for node in nodes for other in _before(node)), _before)


def ancestors_short_of(node: Node, stops: Callable[[Node], bool]) -> Iterator[Node]:
    """The node's ancestors that can be reached without passing a node for which `stops` is true."""

    def before(it: Node) -> list[Node]:
        return [other for other in _before(it) if not stops(other)]

    return _reach(before(node), before)


class Nearest:
    """Finds the `ancestors` that are `wanted`. Its answers are valid only until the graph changes.

    Each step remembers its nearest few, so the steps of a long chain do not each walk back to its start.
    """

    FEW = 8

    def __init__(self, wanted: Callable[[Node], bool]) -> None:
        self._wanted = wanted
        self._known: dict[Node, dict[Node, int]] = {}  # each node's nearest few, with their distances

    def of(self, node: Node) -> Iterator[Node]:
        pending = [node]
        while pending:
            if (current := pending.pop()) in self._known:
                continue
            before = _before(current)
            if unknown := [it for it in before if it not in self._known]:
                pending += [current, *unknown]
            else:
                self._known[current] = self._merged(before)
        yield from (few := self._known[node])
        if len(few) == self.FEW:
            yield from (it for it in ancestors(node) if it not in few and self._wanted(it))

    def _merged(self, before: list[Node]) -> dict[Node, int]:
        found = [(it, 1) for it in before if self._wanted(it)]
        found += [(other, far + 1) for it in before for other, far in self._known[it].items()]
        few: dict[Node, int] = {}
        for other, far in sorted(found, key=lambda pair: pair[1]):
            if len(few) < self.FEW:
                few.setdefault(other, far)
        return few


def reliant(nodes: Collection[Node], on: Iterable[Node]) -> list[Node]:
    """The `nodes` that have any node of `on` among their ancestors."""
    later: dict[Node, list[Node]] = {}
    for node in _reach(nodes, _before):
        for other in _before(node):
            later.setdefault(other, []).append(node)
    found = set(_reach((node for it in on for node in later.get(it, ())), lambda it: later.get(it, ())))
    return [node for node in nodes if node in found]


def lineage(node: Node) -> Iterator[Node]:
    """The node, its planner step, that one's planner step, and so on."""
    current: Node | None = node
    while current is not None:
        yield current
        current = current.stream.parent


def within(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes, their copies and the steps of their child plans, in file order."""
    for node in nodes:
        yield node
        if node.child is not None:
            yield from within(node.child.nodes.values())
        elif node.copies:
            yield from within(node.copies.values())
