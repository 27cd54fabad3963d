"""The order among a plan's steps. Nothing here recurses, since a chain may be 100,000 steps long."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from foreplan.plan import reads
from foreplan.plan.model import Step

Edges = Mapping[str, Sequence[str]]


class Links(NamedTuple):
    needs: tuple[str, ...]
    after: tuple[str, ...]
    answers: tuple[str, ...]


def links(step: Step) -> Links:
    """What a step waits for: its written edges, and those that its references imply."""
    found = reads.mentions(step)
    follows = (*step.after, *reads.failures(step))
    if not found and not follows and len(step.needs) < 2:
        return Links(step.needs, (), ())
    needs = dict.fromkeys(step.needs)
    after = dict.fromkeys(name for name in follows if name not in needs)
    needs.update((name, None) for root, name in found if root == "steps" and name not in after)
    answers = dict.fromkeys(name for root, name in found if root == "answers")
    return Links(tuple(needs), tuple(after), tuple(answers))


def edges(steps: Iterable[Step]) -> dict[str, tuple[str, ...]]:
    """The steps that come directly before each step."""
    return {step.id: (found := links(step)).needs + found.after for step in steps}


def reverse(before: Edges) -> dict[str, list[str]]:
    following: dict[str, list[str]] = {name: [] for name in before}
    for name, earlier in before.items():
        for other in earlier:
            if other in following:
                following[other].append(name)
    return following


def reach(edges: Edges, starts: Iterable[str]) -> set[str]:
    """The given steps, and all to which the edges lead from them."""
    seen = set(starts)
    stack = list(seen)
    while stack:
        for other in edges.get(stack.pop(), ()):
            if other not in seen:
                seen.add(other)
                stack.append(other)
    return seen


def skippable(steps: Sequence[Step]) -> set[str]:
    """The steps that a finished run may lack: those with `when` or `optional`, and all that need them."""
    conditional = [step.id for step in steps if step.when is not None or step.optional]
    if not conditional:
        return set()
    return reach(reverse({step.id: links(step).needs for step in steps}), conditional)


def order(before: Edges) -> list[str]:
    """The steps with prerequisites first, leaving out those that a cycle holds up."""
    sorter = TopologicalSorter(before)
    with suppress(CycleError):  # the sorter still yields every step that no cycle blocks
        sorter.prepare()
    result = []
    while ready := sorter.get_ready():
        result += [name for name in ready if name in before]
        sorter.done(*ready)
    return result


def cycles(before: Edges) -> list[list[str]]:
    """Cycles that share no step, each as a path that ends where it starts."""
    found = []
    finished: set[str] = set()
    for start, earlier in before.items():
        if start in finished or finished.issuperset(earlier):
            finished.add(start)
            continue
        path = {start: iter(earlier)}
        while path:
            name = next(reversed(path))
            other = next(path[name], None)
            if other is None:
                finished.add(path.popitem()[0])
            elif other in path:
                loop = [other]
                while other in path:
                    loop.append(path.popitem()[0])
                finished.update(loop)
                found.append(loop[::-1])
            elif other in before and other not in finished:
                path[other] = iter(before[other])
    return found
