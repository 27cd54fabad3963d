"""The digest by which a person says which call they have judged."""

from __future__ import annotations

from foreplan.core.hashing import fingerprint
from foreplan.core.node import Gate, Node
from foreplan.plan.words import short


def digest(node: Node, gate: Gate) -> str:
    """It binds the step and its target, the arguments as the tool will get them, and the evidence."""
    evidence = [before.result.index for before in node.edges.needs]
    return fingerprint(gate.opened.digest, gate.opened.args, evidence)


def matches(node: Node, gate: Gate, given: str) -> bool:
    """The gate's own digest is the one that 0.1.0 handed out, and its holders may answer at any time."""
    own = digest(node, gate)
    return given in (own, gate.opened.digest) or (len(given) >= len(short(own)) and own.startswith(given))
