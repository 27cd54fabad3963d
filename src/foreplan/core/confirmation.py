"""The digest by which a person says which call they have judged."""

from __future__ import annotations

from foreplan.core.hashing import fingerprint
from foreplan.core.node import Gate, Node
from foreplan.plan.words import short


def digest(node: Node, gate: Gate) -> str:
    """It binds the step and its target, the arguments as the tool will get them, and the evidence."""
    evidence = [before.result.index for before in node.edges.needs]
    return fingerprint(gate.opened.digest, gate.opened.args, evidence)


def announced(node: Node, gate: Gate) -> str:
    """A prompt's digest. The gate's own, which 0.1.0 handed out too, serves until evidence is redone."""
    redone = any(before.result.redone for before in node.edges.needs)
    return digest(node, gate) if redone else gate.opened.digest


def matches(node: Node, gate: Gate, given: str) -> bool:
    own = digest(node, gate)
    return given in (own, announced(node, gate)) or (len(given) >= len(short(own)) and own.startswith(given))
