"""The decisions about `for_each`: what its list is, and what a copy may not do. See `copies.py`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from foreplan.core import copies
from foreplan.core import events as ev
from foreplan.core.graph import lineage
from foreplan.core.hashing import fingerprint
from foreplan.core.node import Call, Node, Stream
from foreplan.core.state import Run
from foreplan.plan import conditions, globs, reads, values
from foreplan.plan.identity import folded
from foreplan.plan.model import MAX_STEPS, Json
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask
from foreplan.plan.words import clip, listing

_NAMING = ("id", "key", "name", "path", "file")  # the keys of an object that may name it, best first
_LONGEST_LABEL = 40
SAME_CALL = "has made the same call, for another item."
TOO_MANY = "Narrow the list, or raise that."


def unfit(run: Run, head: Node, items: Json) -> str | None:
    """Why no copies may be made for what the step's `for_each` gave."""
    if not isinstance(items, list):
        return f"`{head.step.for_each}` gives {clip(values.dumps(items))}, and for_each needs a list"
    paired = head.stream.paired[reads.list_of(head.step) or ""]
    # Apply the lowest limit of all the paired steps, or each item's work would stop halfway.
    for step in (node.step for node in (head, *paired) if node.step.waive is None):
        if len(items) > step.times:
            limit = f'the max_items of step "{step.id}" is {step.times:,}'
            return f"for_each gives {len(items):,} items, and {limit}\n{TOO_MANY}"
    made = sum(len(it) * len(s.paired[name]) for s in run.streams.values() for name, it in s.lists.items())
    if made + len(items) * len(paired) > MAX_STEPS:
        return (
            f"for_each gives {len(items):,} items, and a run may have at most {MAX_STEPS:,} copies of steps"
        )
    return None


def keys_of(items: Sequence[Json]) -> list[str]:
    """A key for each item, made from its value so that reordering the list changes no key."""
    labels = [_label(item) for item in items]
    shared = Counter(label.casefold() for label in labels)
    keys, seen = [], Counter[str]()
    for label, item in zip(labels, items, strict=True):
        if shared[label.casefold()] > 1 or not re.fullmatch(rf"[\w-]{{1,{_LONGEST_LABEL}}}", label):
            words = re.sub(r"[^\w-]+", "_", label[:_LONGEST_LABEL]).strip("_")
            label = "-".join(filter(None, (words, fingerprint(item)[:6])))
        seen[folding := label.casefold()] += 1
        keys.append(label if seen[folding] == 1 else f"{label}.{seen[folding]}")
    return keys


def _label(item: Json) -> str:
    if isinstance(item, dict):
        names = (*_NAMING, *(name for name in item if isinstance(name, str) and name.endswith("_id")))
        words = (it for it in item.values() if isinstance(it, str))
        item = next((item[name] for name in names if item.get(name) is not None), next(words, None))
    return "" if item is None or isinstance(item, dict | list) else mask(values.text(item))


def out_of_scope(node: Node) -> str | None:
    """Why a copy may not have the `writes` that its item asks for."""
    item = node.item
    if item is None or not (ceiling := item.head.step.writes):
        return None
    if not isinstance(item.value, dict) or "writes" not in item.value:
        return None
    if (paths := copies.scope(item.value)) is None:
        return 'the "writes" of its item is neither a path nor a list of paths'
    for path in paths:
        if not path or not path.isprintable() or globs.flaw(path) or not globs.within(path, ceiling):
            return f'its item asks to write "{clip(path)}", and the step may write only {listing(ceiling)}'
    return None


def for_other_item(earlier: Node, node: Node) -> bool:
    """Whether `earlier` is a copy, or part of one, for an item that `node` is not working on."""
    return not _items(earlier) <= _items(node)


def _items(node: Node) -> set[tuple[Stream, str | None, str]]:
    return {(it.stream, reads.list_of(it.step), it.item.key) for it in lineage(node) if it.item}


class Twins:
    """Finds a copy's twin: another copy that has already made the `once` call that it is about to make."""

    def __init__(self) -> None:
        self._calls: dict[Node, dict[str, list[Node]]] = {}  # for each head, its copies by their calls

    def of(self, node: Node, call: Call) -> Node | None:
        assert node.item is not None
        if (calls := self._calls.get(head := node.item.head)) is None:
            calls = self._calls[head] = {}
            for copy in (head.copies or {}).values():
                if copy.action is not None:
                    calls.setdefault(_spelt(copy.action.intent.args or {}), []).append(copy)
        same = calls.setdefault(_spelt(call.args), [])
        acted = (it for it in same if it is not node and it.action and it.action.happened is not False)
        twin = next(acted, None)
        same.append(node)
        return twin


def _spelt(args: dict[str, Json]) -> str:
    return values.canonical({name: folded(value) for name, value in args.items()})


def outdated(reopened: Collection[Node]) -> Iterator[ev.Unlisted]:
    """An `Unlisted` event for each `for_each` list that was made from one of the reopened steps."""
    for head in reopened:
        if head.copies is not None:
            read = (name for root, name in conditions.mentions(head.step.for_each or "") if root == "steps")
            asked = conditions.failures(head.step.for_each or "")
            if any(head.stream.nodes[id] in reopened for id in (*read, *asked)):
                yield ev.Unlisted(step=head.id)


def has_started(head: Node) -> bool:
    return any(copy.action is not None or copy.locked for copy in (head.copies or {}).values())


def conflicts(stream: Stream, plan: Plan) -> Iterator[tuple[str, str, str]]:
    """How a revision would change a list that is in use: each step, with the problem and its remedy."""
    if not stream.lists:
        return
    proposed = {step.id: step for step in plan.steps}
    for id, head in stream.nodes.items():
        step, made = proposed.get(id), (head.copies or {}).values()
        if step is None and any(
            copy.locked and (copy.state != "failed" or copy.attempts.alive) for copy in made
        ):
            remedy = 'Keep it. With "waive", it starts for no more of them.'
            yield id, f'step "{id}" has started for some of its items, so it cannot be removed', remedy
        elif step is not None and reads.list_of(step) != reads.list_of(head.step) and has_started(head):
            remedy = 'Leave it as it is. To pass over some items, add a "when"; for others, add a step.'
            yield id, f'step "{id}" has started for some of its items, so its for_each cannot change', remedy
    answers = stream.given | {it.id: it.answer for it in plan.questions if it.answer is not None}
    for step in plan.steps:
        if (items := stream.lists.get(reads.list_of(step) or "")) is None or step.waive is not None:
            continue
        if len(items) > step.times:
            yield step.id, f'step "{step.id}" has {len(items):,} items, beyond its limit', "Raise max_items."
        for root, name in conditions.mentions(step.for_each or ""):
            if root == "answers" and answers.get(name) != stream.answers.get(name):
                message = f'the items of step "{step.id}" were made from the answer to "{name}"'
                yield step.id, message, "Keep that answer, and add a step for any other items."
