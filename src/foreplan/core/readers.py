"""Who reads a step's output. An unknown output, or the answer no, is handled by whether anything does."""

from __future__ import annotations

from foreplan.core import copies
from foreplan.core.node import Node
from foreplan.plan import conditions, kinds, reads, references
from foreplan.plan.model import Json


def _mentioned(value: Json) -> set[str]:
    return {name for root, name in references.mentions(value) if root == "steps"}


def sources(node: Node) -> list[Node]:
    """The steps whose outputs the step's references and conditions read."""
    step = node.step
    found = conditions.mentions(step.for_each or "") if node.kind is kinds.EACH else reads.mentions(step)
    read = sorted({name for root, name in found if root == "steps" and name in node.stream.nodes})
    partners = (copies.partner(node, id) for id in read)
    return [it for other in partners for it in (other, *(other.copies or {}).values())]


def judged(node: Node) -> bool:
    """Whether the step's own output has to meet a condition or a schema."""
    return bool(node.step.expect) or node.step.returns is not None


def in_result(node: Node) -> bool:
    """Whether its plan's own output reads the step's."""
    return node.step.id in _mentioned(node.stream.plan.output)


def leftovers(node: Node) -> list[Node]:
    """The steps that failed but may have acted, and whose outputs this clean-up takes as arguments."""
    if not (node.step.always and node.step.args):
        return []
    named = _mentioned(node.step.args)
    return [
        before
        for before in node.edges.after
        if before.stream is node.stream
        and before.step.id in named
        and before.result.cause is not None
        and before.receipt is not None
        and before.receipt.happened is not False
    ]


def is_read(node: Node) -> bool:
    """Whether a reference or a condition reads the step's output, in its plan or beyond."""
    return _read_here(node) or _passed_on(node)


def is_heeded(node: Node) -> bool:
    """Whether the plan reads a no from this step before any later step can run.

    A parent plan that reads it counts only for a last step, since it comes too late to stop any other.
    """
    last = all(other.stream is not node.stream for other in node.edges.dependants)
    return _read_here(node) or (last and _passed_on(node))


def _read_here(node: Node) -> bool:
    return bool(node.step.expect) or node.step.id in node.stream.read_steps


def _passed_on(node: Node) -> bool:
    """Whether the parent plan reads the output. A child plan with no `output` passes on all its steps'."""
    parent = node.stream.parent
    return parent is not None and node.stream.plan.output is None and is_read(parent)
