"""Who reads a step's output. An output that nobody knows, or a no, matters only if something does."""

from __future__ import annotations

from collections.abc import Iterable

from foreplan.core.node import Node
from foreplan.plan import conditions, reads, references
from foreplan.plan.model import Json


def _mentioned(args: Json, expressions: Iterable[str | None]) -> set[str]:
    found = references.mentions(args)
    for expression in filter(None, expressions):
        found += conditions.mentions(expression)
    return {name for root, name in found if root == "steps"}


def sources(node: Node) -> list[Node]:
    """The steps whose outputs the step's references and conditions read."""
    nodes, read = node.stream.nodes, {name for root, name in reads.mentions(node.step) if root == "steps"}
    return [nodes[id] for id in sorted(read) if id in nodes]


def judged(node: Node) -> bool:
    """Whether the step's own output has to meet a condition or a schema."""
    return bool(node.step.expect) or node.step.returns is not None


def in_result(node: Node) -> bool:
    """Whether its plan's own output, or one of that plan's assumptions, reads the step's."""
    plan = node.stream.plan
    given = [plan.output, *(assumption.args for assumption in plan.assumptions)]
    expected = (condition for assumption in plan.assumptions for condition in assumption.expect)
    return node.step.id in _mentioned(given, expected)


def is_read(node: Node) -> bool:
    """Whether a reference or a condition anywhere in its plan reads the step's output."""
    if node.step.expect or in_result(node):
        return True
    if any(node in sources(other) for other in node.edges.dependants if other.stream is node.stream):
        return True
    parent = node.stream.parent  # with no `output` of its own, a child plan passes on all its steps'
    return parent is not None and node.stream.plan.output is None and is_read(parent)
