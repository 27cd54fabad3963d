"""Evidence goes stale while a run waits, so what a `once` step rests on is read again just before it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from operator import ne
from typing import NamedTuple

from foreplan.core import events as ev
from foreplan.core.calls import LOST, ResolvedCall, digest_of, opening
from foreplan.core.facts import Facts
from foreplan.core.hashing import fingerprint
from foreplan.core.laneless import compute
from foreplan.core.node import Node
from foreplan.core.readiness import Readiness, excerpt, unmet
from foreplan.core.repeating import keys_of
from foreplan.core.state import Run
from foreplan.plan import conditions, references, schemas, values
from foreplan.plan.model import Json
from foreplan.plan.secrets import Secrets

FRESH_FOR = 60.0  # seconds, within one process
OUTDATED = "is out of date"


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
        self._worked: dict[tuple[str, Node], tuple[Sequence[Json], Json]] = {}

    def changes(self, outputs: Mapping[Node, Json]) -> dict[Node, Json]:
        """Those of the fresh outputs that differ from the recorded ones."""
        return {
            it: output
            for it, output in outputs.items()
            if self._once("differs", it, (output, it.result.output), partial(ne, output, it.result.output))
        }

    def worked_out(self, node: Node, inputs: Sequence[Json], work: Callable[[], Json]) -> Json:
        return self._once("value", node, (node.step, *inputs), work)

    def keyed(self, head: Node, items: Json) -> Json:
        listed = items if isinstance(items, list) else []
        return self._once("keys", head, (items,), lambda: dict(zip(keys_of(listed), listed, strict=True)))

    def _once(self, what: str, node: Node, inputs: Sequence[Json], work: Callable[[], Json]) -> Json:
        known = self._worked.get((what, node))
        if known is None or list(map(id, known[0])) != list(map(id, inputs)):
            known = self._worked[what, node] = inputs, work()
        return known[1]

    def keep(self, fresh: Iterable[Node], found: Rechecked, now: float) -> None:
        for before in fresh:
            if before.item is None and before.id not in found.concerns:
                self._read[before] = now, found.outputs[before]

    def has(self, before: Node, now: float) -> bool:
        return before in self._read and now - self._read[before][0] <= FRESH_FOR

    def results(self, stale: Iterable[Node]) -> dict[Node, Json]:
        """For `judge`, which has found them sound once."""
        return {it: {"output": self._read[it][1], "sound": True} for it in stale if it in self._read}


def judge(
    node: Node,
    fresh: Mapping[Node, Json],
    facts: Facts,
    readiness: Readiness,
    shared: SharedReads,
    now: float,
) -> Rechecked:
    """`fresh` has, for each step that was tried again, its `output` or else its `failure`."""
    secrets, found = facts.secrets, Rechecked({}, {})
    for before, result in fresh.items():
        found.outputs[before] = result.get("output", LOST)
        if result.get("sound"):
            continue
        fault = result.get("failure") or _flaw(
            before, secrets.reveal(result["output"]), readiness.names(before, None), secrets
        )
        readiness.record(node, f"{before.id}, tried again", fault)
        if fault:
            found.concerns[before.id] = f'Step "{before.id}" was tried again, and fails now: {fault}'
    if LOST not in found.outputs.values() and (changed := shared.changes(found.outputs)):
        found.concerns.update(_consequences(node, changed, facts, readiness, shared, now))
    return found


def _consequences(
    node: Node, changed: dict[Node, Json], facts: Facts, readiness: Readiness, shared: SharedReads, now: float
) -> Iterator[tuple[str, str]]:
    """What the new outputs do to the values that follow from them, and to the step's own call."""
    secrets, step, current = facts.secrets, node.step, dict(changed)

    def names(reader: Node, absent: Json = None) -> dict[str, Json]:
        seen = readiness.names(reader, absent)
        for before in (it for it in reader.before if it.stream is reader.stream):
            if before in current:
                seen["steps"][before.step.id] = readiness.shared(current[before])
        return seen | {conditions.NOW: datetime.fromtimestamp(now, UTC)}

    def because() -> str:
        return "; ".join(f"{it.id} gives {excerpt(output, secrets)}" for it, output in changed.items())

    def again(reader: Node, expression: str) -> Json:
        inputs = [current[it] for it in reader.before if it in current]
        return shared.worked_out(reader, inputs, lambda: secrets.seal(compute(expression, names(reader))))

    try:
        for before in sorted(_needed(node), key=lambda it: it.result.index):
            if before.state != "done" or current.keys().isdisjoint(before.before):
                continue
            if before.copies is not None and node.item is None:
                current[before] = [current.get(it, it.output(None)) for it in before.copies.values()]
            elif before.copies is None and before.step.value is not None:
                current[before] = again(before, before.step.value)
                if fault := _flaw(before, readiness.shared(current[before]), names(before), secrets):
                    yield before.id, f'Step "{before.id}" was worked out again, and fails now: {fault}'
        if step.when is not None and not conditions.holds(step.when, names(node)):
            yield step.when, f"Its condition `{step.when}` no longer holds: {because()}"
        seen = names(node, references.SKIPPED)
        was = references.resolve(step.args, readiness.names(node, references.SKIPPED))
        if node.item is not None and not current.keys().isdisjoint(node.head.before):
            items = shared.keyed(node.head, again(node.head, node.head.step.for_each or ""))
            if node.item.key not in items:
                yield "its item", f"Its item {OUTDATED}, since its list no longer has it: {because()}"
                return
            seen[references.ITEM] = secrets.reveal(items[node.item.key])
        if values.public(args := references.resolve(step.args, seen)) != values.public(was):
            yield "its arguments", f"Its call {OUTDATED}, and would now have {excerpt(args, secrets)}"
    except (conditions.BadCondition, references.BadReference) as error:
        yield "its call", f"Its call {OUTDATED}: {secrets.redact(str(error))}: {because()}"


def _flaw(node: Node, output: Json, names: dict[str, Json], secrets: Secrets) -> str | None:
    step = node.step
    if step.returns is not None and (mismatch := schemas.mismatch(step.returns, output)):
        return f"its output does not match `returns`: {secrets.redact(mismatch)}"
    faults = (unmet(it, names, output, secrets) for it in step.expect)
    return next(filter(None, faults), None)


def question(run: Run, node: Node, resolved: ResolvedCall, findings: Rechecked) -> ev.GateOpened | None:
    """The gate that puts the concerns to a person, unless they have said yes to these very ones."""
    call = digest_of(run, node, resolved)
    # Not of the evidence's words, which may hold the time of day, and would then be asked about for ever.
    digest = fingerprint(call, sorted(findings.concerns))
    if not findings.concerns or (node.gate is not None and node.gate.opened.digest == digest):
        return None
    return opening(node, resolved, digest, "\n".join(findings.concerns.values()), call)
