"""Evidence, the outputs of the `read` steps that a `once` step needs, goes stale while a run waits.

So those steps are run again just before the `once` step, and a person is asked if the difference matters.
"""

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

FRESH_FOR = 60.0  # seconds that a read stays fresh across a wait or a resume, but not across both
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
    """The step's `needs`, and theirs in turn behind an `ask`, `value` or `wait`, which read nothing."""
    found, seen = list(node.edges.needs), set(node.edges.needs)
    for before in found:
        if before.kind.source in ("person", "expression", "clock"):
            behind: Iterable[Node] = before.edges.needs
        elif before.copies is not None and node.item is None:
            # A copy skips this branch, or each copy would repeat the reads of all the others.
            behind = before.copies.values()
        else:
            continue
        found += (new := [it for it in behind if it not in seen])
        seen.update(new)
    return found


def stale(run: Run, node: Node, now: float) -> list[Node]:
    """The step's `reads` that are too old, because the run has since waited or been resumed."""
    found = []
    for before in reads(node):
        result, history = before.result, run.history
        waited, resumed = result.index < history.waited, result.index < history.resumed
        if (waited and resumed) or ((waited or resumed) and now - (result.finished or now) > FRESH_FOR):
            found.append(before)
    return found


class SharedReads:
    """Shares repeated reads between a step's copies, or each copy would read the whole list anew."""

    def __init__(self) -> None:
        self._read: dict[Node, tuple[float, Json]] = {}
        self._worked: dict[tuple[str, Node], tuple[Sequence[Json], Json]] = {}

    def changes(self, outputs: Mapping[Node, Json]) -> dict[Node, Json]:
        """The fresh outputs that differ from the recorded ones."""
        return {
            it: output
            for it, output in outputs.items()
            if self._once("differs", it, (output, it.result.output), partial(ne, output, it.result.output))
        }

    def worked_out(self, node: Node, inputs: Sequence[Json], work: Callable[[], Json]) -> Json:
        return self._once("value", node, (node.step, *inputs), work)

    def keyed(self, head: Node, items: Json) -> dict[str, Json]:
        listed = items if isinstance(items, list) else []
        keyed: dict[str, Json] = self._once(
            "keys", head, (items,), lambda: dict(zip(keys_of(listed), listed, strict=True))
        )
        return keyed

    def _once(self, what: str, node: Node, inputs: Sequence[Json], work: Callable[[], Json]) -> Json:
        """The result of `work`, cached for as long as `inputs` are the very same objects."""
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
        """The cached reads in the form that `judge` takes, marked so that it does not check them again."""
        return {it: {"output": self._read[it][1], "sound": True} for it in stale if it in self._read}


def judge(
    node: Node,
    fresh: Mapping[Node, Json],
    facts: Facts,
    readiness: Readiness,
    shared: SharedReads,
    now: float,
) -> Rechecked:
    """Find what no longer holds. `fresh` has the `output` or else the `failure` of each repeated step."""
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
        found.concerns.update(_Afresh(changed, facts, readiness, shared, now).concerns(node))
    return found


class _Afresh:
    """The run as it would be with the new outputs: the values and lists that follow from them."""

    def __init__(
        self, changed: dict[Node, Json], facts: Facts, readiness: Readiness, shared: SharedReads, now: float
    ) -> None:
        self._changed, self._outputs = changed, dict(changed)
        self._secrets, self._readiness, self._shared, self._now = facts.secrets, readiness, shared, now

    def concerns(self, node: Node) -> Iterator[tuple[str, str]]:
        try:
            for before in sorted(_needed(node), key=lambda it: it.result.index):
                if before.state == "done" and not self._outputs.keys().isdisjoint(before.before):
                    yield from self._follow(before, gathers=node.item is None)
            yield from self._of_call(node)
        except (conditions.BadCondition, references.BadReference) as error:
            yield "its call", f"Its call {OUTDATED}: {self._secrets.redact(str(error))}: {self._because()}"

    def _follow(self, node: Node, gathers: bool) -> Iterator[tuple[str, str]]:
        outputs, value = self._outputs, node.step.value
        if node.copies is not None and gathers:
            outputs[node] = [outputs.get(it, it.output(None)) for it in node.copies.values()]
            items = self._items(node) if value is not None else None
            if items is not None and list(items) != list(node.copies):
                yield node.id, f'The list of step "{node.id}" {OUTDATED}: {self._because()}'
        elif node.copies is None and value is not None:
            outputs[node] = self._computed(node, value, self._inputs(node.before))
            if fault := _flaw(node, self._readiness.shared(outputs[node]), self._names(node), self._secrets):
                yield node.id, f'Step "{node.id}" was worked out again, and fails now: {fault}'

    def _of_call(self, node: Node) -> Iterator[tuple[str, str]]:
        step = node.step
        if node.item is not None and (items := self._items(node)) is not None and node.item.key not in items:
            yield "its item", f"Its item {OUTDATED}, since its list no longer has it: {self._because()}"
            return
        if step.when is not None and not conditions.holds(step.when, self._names(node)):
            yield step.when, f"Its condition `{step.when}` no longer holds: {self._because()}"
        was = references.resolve(step.args, self._readiness.names(node, references.SKIPPED))
        args = references.resolve(step.args, self._names(node, references.SKIPPED))
        if values.public(args) != values.public(was):
            yield "its arguments", f"Its call {OUTDATED}, and would now have {excerpt(args, self._secrets)}"

    def _names(self, reader: Node, absent: Json = None) -> dict[str, Json]:
        seen = self._readiness.names(reader, absent)
        for before in reader.before:
            if before.stream is reader.stream and before in self._outputs:
                seen["steps"][before.step.id] = self._readiness.shared(self._outputs[before])
        if reader.item is not None and reader.item.key in (items := self._items(reader) or {}):
            seen[references.ITEM] = self._secrets.reveal(items[reader.item.key])
        return seen | {conditions.NOW: datetime.fromtimestamp(self._now, UTC)}

    def _items(self, node: Node) -> dict[str, Json] | None:
        """The list of a step with `for_each` or of its copy, by key. None if nothing new bears on it."""
        # Use the node's own edges, not its head's: the head has an extra edge for every copy.
        if not (inputs := self._inputs(it for it in node.before if it.item is None)):
            return None
        return self._shared.keyed(node.head, self._computed(node.head, node.head.step.for_each or "", inputs))

    def _inputs(self, nodes: Iterable[Node]) -> list[Json]:
        return [self._outputs[it] for it in nodes if it in self._outputs]

    def _computed(self, node: Node, expression: str, inputs: Sequence[Json]) -> Json:
        return self._shared.worked_out(
            node, inputs, lambda: self._secrets.seal(compute(expression, self._names(node)))
        )

    def _because(self) -> str:
        return "; ".join(f"{it.id} gives {excerpt(new, self._secrets)}" for it, new in self._changed.items())


def _flaw(node: Node, output: Json, names: dict[str, Json], secrets: Secrets) -> str | None:
    step = node.step
    if step.returns is not None and (mismatch := schemas.mismatch(step.returns, output)):
        return f"its output does not match `returns`: {secrets.redact(mismatch)}"
    faults = (unmet(it, names, output, secrets) for it in step.expect)
    return next(filter(None, faults), None)


def question(run: Run, node: Node, resolved: ResolvedCall, findings: Rechecked) -> ev.GateOpened | None:
    """The gate that puts the concerns to a person, unless they have said yes to these very ones."""
    call = digest_of(run, node, resolved)
    # Hash the concerns' names only. Their text may hold the time of day, so a yes would never match again.
    digest = fingerprint(call, sorted(findings.concerns))
    if not findings.concerns or (node.gate is not None and node.gate.opened.digest == digest):
        return None
    return opening(node, resolved, digest, "\n".join(findings.concerns.values()), call)
