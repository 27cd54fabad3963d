"""The digest by which a person says which call they have judged."""

from __future__ import annotations

from foreplan.core.hashing import fingerprint
from foreplan.core.node import Gate, Node
from foreplan.plan.words import short


def digest(node: Node, gate: Gate) -> str:
    """Covers the step, its environment, the arguments as the tool gets them, and the results it needs."""
    evidence = [before.result.index for before in node.edges.needs]
    return fingerprint(gate.opened.digest, gate.opened.args, evidence)


def announced(node: Node, gate: Gate) -> str:
    """The digest to show in a prompt: the gate's own, as in 0.1.0, unless a prerequisite has been redone."""
    redone = any(before.result.redone for before in node.edges.needs)
    return digest(node, gate) if redone else gate.opened.digest


def matches(node: Node, gate: Gate, given: str) -> bool:
    own = digest(node, gate)
    return given in (own, announced(node, gate)) or (len(given) >= len(short(own)) and own.startswith(given))
