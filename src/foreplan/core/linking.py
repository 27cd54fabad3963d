"""Builds a stream's graph from its plan: the nodes, their edges, and their ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from foreplan.core import copies
from foreplan.core.node import Node, Stream
from foreplan.plan import kinds, reads
from foreplan.plan.graph import Links, links
from foreplan.plan.model import ACCEPTANCE, Step
from foreplan.plan.plan import Plan


def install(stream: Stream, plan: Plan, digest: str, known: Mapping[str, Node]) -> list[Node]:
    """Make the graph that of `plan`, keeping the nodes that stay. Gives the nodes that left."""
    stream.plan, stream.digest = plan, digest
    stream.tried.add(digest)
    stream.own.add(digest)
    stream.assumptions = {a.id or f"#{n}": a for n, a in enumerate(plan.assumptions, 1)}
    stream.awaited = {}
    asked, stream.questions = stream.questions, {question.id: question for question in plan.questions}
    same = {
        question.id
        for question in plan.questions
        if question.id in asked and asked[question.id].text == question.text
    }
    stream.given = {id: answer for id, answer in stream.given.items() if id in same}
    stream.answers = stream.given | {q.id: q.answer for q in plan.questions if q.answer is not None}
    stream.blocked, stream.blockers = {}, {}
    for question in plan.questions:
        for id in question.blocks or (step.id for step in steps_of(plan)):
            stream.blockers.setdefault(id, []).append(question.id)
    old, stream.nodes, stream.paired, heads = stream.nodes, {}, {}, []
    base = stream.parent.edges.order if stream.parent else ()
    for index, step in enumerate(steps_of(plan)):
        kind = step.kind if index < len(plan.steps) else kinds.ACCEPTANCE
        kind = kind if step.for_each is None else kinds.EACH
        node = old.pop(step.id) if step.id in old else Node(stream.prefix + step.id, step, stream, kind)
        stream.nodes[step.id] = node
        node.step, node.kind = step, kind
        node.edges.order, node.edges.dependants = (*base, index), []
        if kind.source == "plan":
            node.next = "join"
        if kind is kinds.EACH:
            stream.paired.setdefault(reads.list_of(step) or "", []).append(node)
        if kind is kinds.EACH or node.copies is not None:
            heads.append(node)
    for node in stream.nodes.values():
        _link(stream, node, links(node.step))
        for id in node.edges.questions:
            stream.blocked.setdefault(id, []).append(node)
    if stream.parent is not None:
        _link_child(stream, stream.parent)
    _rank(stream)
    stream.lists = {name: items for name, items in stream.lists.items() if name in stream.paired}
    left = [it for node in old.values() for it in (node, *(node.copies or {}).values())]
    return left + repeat(stream, heads, known)


def repeat(stream: Stream, heads: Sequence[Node], known: Mapping[str, Node]) -> list[Node]:
    """Make and link the copies of these heads, which have none linked yet. Gives the copies that left."""
    left = [copy for head in heads for copy in copies.renew(head, known)]
    for head in heads:
        if not head.copies:
            continue
        found = links(head.step)
        for copy in head.copies.values():
            _link(stream, copy, found if copy.step is head.step else _remaining(stream, links(copy.step)))
            copy.edges.rank = head.edges.rank
            copy.edges.dependants.append(head)
            head.edges.unmet += not copy.edges.ended
        head.edges.after = [*head.edges.after, *head.copies.values()]
    return left


def _remaining(stream: Stream, found: Links) -> Links:
    """Drop links to removed steps: a copy that has started keeps its old step, which may name them."""
    needs, after = (tuple(id for id in ids if id in stream.nodes) for ids in (found.needs, found.after))
    return Links(needs, after, found.answers)


def _link(stream: Stream, node: Node, found: Links) -> None:
    edges = node.edges
    edges.needs = [copies.partner(node, id) for id in found.needs] if found.needs else ()
    edges.after = [copies.partner(node, id) for id in found.after] if found.after else ()
    edges.questions = found.answers
    if stream.questions:
        edges.questions = [*found.answers, *stream.blockers.get(node.step.id, ())]
    edges.unmet = 0
    for before in node.before:
        before.edges.dependants.append(node)
        edges.unmet += not before.edges.ended
    if node.child is not None:
        edges.after = [*edges.after, *node.child.nodes.values()]
        edges.unmet += sum(not inner.edges.ended for inner in node.child.nodes.values())


def _link_child(stream: Stream, parent: Node) -> None:
    edges = parent.edges
    edges.after = [*(node for node in edges.after if node.stream is not stream), *stream.nodes.values()]
    for node in stream.nodes.values():
        node.edges.dependants.append(parent)
    edges.unmet = sum(not before.edges.ended for before in parent.before)


def _rank(stream: Stream) -> None:
    """Set each step's rank, the length of the longest path from it to the end, working backwards."""
    beyond = (
        max((n.edges.rank for n in stream.parent.edges.dependants), default=0.0) if stream.parent else 0.0
    )
    inner = stream.parent is not None
    waiting = {node: len(node.edges.dependants) - inner for node in stream.nodes.values()}
    ready = [node for node, count in waiting.items() if not count]
    for node in waiting:
        node.edges.rank = beyond
    while ready:
        node = ready.pop()
        node.edges.rank += 0.0 if node.step.waive is not None else node.effort
        for before in node.before:
            if before.stream is stream:
                before.edges.rank = max(before.edges.rank, node.edges.rank)
                waiting[before] -= 1
                if not waiting[before]:
                    ready.append(before)


def steps_of(plan: Plan) -> Sequence[Step]:
    """The plan's steps, with its acceptance as the last."""
    if plan.acceptance is None:
        return plan.steps
    last = Step.model_construct(
        id=ACCEPTANCE,
        title="Check the whole result",
        after=tuple(step.id for step in plan.steps),
        **dict(plan.acceptance),
    )
    return (*plan.steps, last)
