"""The copies of a step with `for_each`, as part of a run's graph. This decides nothing.

The step's own node, called the head, never acts. When the head is first ready, its list is journalled. From
then on, every step with the same `for_each` (these steps are "paired") has a copy for each item, called
STEP.KEY. A copy is a node like any other, with its own gate, attempts and receipt. It has its step's edges,
except that an edge to a paired step leads to that step's copy for the same item. The head comes after its
copies, so a step that waits for the head waits for them all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from foreplan.core.node import Item, Node, Stream
from foreplan.plan import reads, references, values
from foreplan.plan.model import Json, Step
from foreplan.plan.secrets import mask
from foreplan.plan.words import clip

LONGEST_TITLE = 200  # characters; an item can be of any size


def renew(head: Node, known: Mapping[str, Node]) -> list[Node]:
    """Give a head the copies that its step and its list now call for. Gives the copies that were dropped.

    `known` has all the nodes that the run has had, since an item may leave a list and come back.
    """
    old, name, stream = head.copies or {}, reads.list_of(head.step), head.stream
    if name is None or name not in stream.lists:
        head.copies = None
        if head.next == "join" and head.child is None:
            head.next = "act"
        return list(old.values())
    head.copies, head.next, kind = {}, "join", head.step.kind
    for index, (key, value) in enumerate(stream.lists[name].items()):
        id = f"{head.id}.{key}"
        if (copy := old.pop(key, None) or known.get(id)) is None or copy.stream is not stream:
            copy = Node(id, head.step, stream, kind)
        if copy.retired or not copy.locked:  # a copy that has started stays as it was approved
            copy.step, copy.kind = _step_for(head.step, key, value), kind
        head.copies[key], copy.item = copy, Item(head, key, value)
        copy.edges.order, copy.edges.dependants = (*head.edges.order, index), []
    return list(old.values())


def _step_for(step: Step, key: str, item: Json) -> Step:
    changes: dict[str, Json] = {}
    if step.writes and (narrower := scope(item)) is not None:
        changes["writes"] = narrower
    if "{{" in step.title:
        with suppress(references.BadReference):
            title = references.resolve(step.title, {references.ITEM: item}, shown=True)
            changes["title"] = clip(" ".join(mask(values.text(title)).split()), LONGEST_TITLE)
    if step.writes and step.title and "title" not in changes:  # it is the subject of the copy's commit
        changes["title"] = f"{step.title} ({key})"
    return step.model_copy(update=changes) if changes else step


def scope(item: Json) -> tuple[str, ...] | None:
    """The paths under an item's key "writes". `repeating.out_of_scope` checks them against the step's."""
    given = item.get("writes") if isinstance(item, dict) else None
    paths = [given] if isinstance(given, str) else given
    return tuple(paths) if isinstance(paths, list) and all(isinstance(it, str) for it in paths) else None


def partner(node: Node, id: str) -> Node:
    """The node that the step id `id` means to `node`: the copy for the same item, if they are paired."""
    other, item = node.stream.nodes[id], node.item
    if item is None or not other.copies or reads.list_of(other.step) != reads.list_of(node.step):
        return other
    return other.copies[item.key]


def with_copies(stream: Stream) -> Iterator[Node]:
    for node in stream.nodes.values():
        yield node
        yield from (node.copies or {}).values()


def has_failed(reader: Node, id: str) -> bool:
    """What `failed('ID')` gives. Of a whole step with `for_each`, it asks about any copy."""
    node = partner(reader, id)
    listed, failures = node.copies or {}, node.stream.failures.get(id, ())
    if node.state == "failed" or not listed:
        return node.state == "failed"
    return any(copy.item and listed.get(copy.item.key) is copy for copy in failures)  # its item may have left
