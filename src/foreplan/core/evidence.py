"""Evidence goes stale while a run waits, so what a `once` step rests on is read again just before it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from foreplan.core import events as ev
from foreplan.core.calls import LOST, ResolvedCall, digest_of, opening
from foreplan.core.facts import Facts
from foreplan.core.hashing import fingerprint
from foreplan.core.node import Node
from foreplan.core.readiness import Readiness, excerpt, unmet
from foreplan.core.state import Run
from foreplan.plan import conditions, schemas
from foreplan.plan.model import Json

FRESH_FOR = 60.0  # seconds, within one process


class Rechecked(NamedTuple):
    outputs: dict[Node, Json]
    concerns: dict[str, str]  # what no longer holds, by the step or the condition that it is about


def reads(node: Node) -> list[Node]:
    """The tools and commands with the effect `read` that a step needs, with no other call in between."""
    return [
        before
        for before in _needed(node)
        if before.state == "done"
        and before.action is not None
        and before.action.intent.effect == "read"
        and not (before.result.by_hand or before.step.writes)
    ]


def _needed(node: Node) -> list[Node]:
    """An `ask`, a `value` and a `wait` look at nothing themselves, so they stand for what they need."""
    found, seen = list(node.edges.needs), set(node.edges.needs)
    for before in found:
        if before.kind.source in ("person", "expression", "clock"):
            behind: Iterable[Node] = before.edges.needs
        elif before.copies is not None and node.item is None:  # or each copy would read all the others'
            behind = before.copies.values()
        else:
            continue
        found += (new := [it for it in behind if it not in seen])
        seen.update(new)
    return found


def stale(run: Run, node: Node, now: float) -> list[Node]:
    """Those of its `reads` since which the run has stood still: for a person, or for want of a process."""
    found = []
    for before in reads(node):
        result, history = before.result, run.history
        waited, resumed = result.index < history.waited, result.index < history.resumed
        if (waited and resumed) or ((waited or resumed) and now - (result.finished or now) > FRESH_FOR):
            found.append(before)
    return found


class SharedReads:
    """What one copy has just read again serves the others, or each would read the whole list anew."""

    def __init__(self) -> None:
        self._read: dict[Node, tuple[float, Json]] = {}

    def keep(self, fresh: Iterable[Node], found: Rechecked, now: float) -> None:
        for before in fresh:
            if before.item is None and before.id not in found.concerns:
                self._read[before] = now, found.outputs[before]

    def has(self, before: Node, now: float) -> bool:
        return before in self._read and now - self._read[before][0] <= FRESH_FOR

    def results(self, stale: Iterable[Node]) -> dict[Node, Json]:
        """For `judge`, which has found them sound once."""
        return {it: {"output": self._read[it][1], "sound": True} for it in stale if it in self._read}


def judge(node: Node, fresh: Mapping[Node, Json], facts: Facts, readiness: Readiness) -> Rechecked:
    """`fresh` has, for each step that was tried again, its `output` or else its `failure`."""
    secrets, found = facts.secrets, Rechecked({}, {})
    for before, result in fresh.items():
        found.outputs[before] = result.get("output", LOST)
        if result.get("sound"):
            continue
        fault = result.get("failure") or _flaw(before, secrets.reveal(result["output"]), facts, readiness)
        readiness.record(node, f"{before.id}, tried again", fault)
        if fault:
            found.concerns[before.id] = f'Step "{before.id}" was tried again, and fails now: {fault}'
    if (when := node.step.when) is not None and LOST not in found.outputs.values():
        names, reveal = readiness.names(node, None), readiness.shared if node.item else secrets.reveal
        named = (before for before in node.edges.needs if before in found.outputs)
        names["steps"] |= {before.step.id: reveal(found.outputs[before]) for before in named}
        try:
            fault = None if conditions.holds(when, names) else f"`{when}` no longer holds"
        except conditions.BadCondition as error:
            fault = secrets.redact(str(error))
        if fault:
            now = "; ".join(
                f"{it.id} gives {excerpt(output, secrets)}" for it, output in found.outputs.items()
            )
            found.concerns[when] = f"Its condition {fault}: {now}"
    return found


def _flaw(node: Node, output: Json, facts: Facts, readiness: Readiness) -> str | None:
    step = node.step
    if step.returns is not None and (mismatch := schemas.mismatch(step.returns, output)):
        return f"its output does not match `returns`: {facts.secrets.redact(mismatch)}"
    faults = (unmet(it, readiness.names(node, None), output, facts.secrets) for it in step.expect)
    return next(filter(None, faults), None)


def question(run: Run, node: Node, resolved: ResolvedCall, findings: Rechecked) -> ev.GateOpened | None:
    """The gate that puts the concerns to a person, unless they have said yes to these very ones."""
    call = digest_of(run, node, resolved)
    # Not of the evidence's words, which may hold the time of day, and would then be asked about for ever.
    digest = fingerprint(call, sorted(findings.concerns))
    if not findings.concerns or (node.gate is not None and node.gate.opened.digest == digest):
        return None
    return opening(node, resolved, digest, "\n".join(findings.concerns.values()), call)
