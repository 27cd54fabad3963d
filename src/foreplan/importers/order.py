"""Which step needs which: written edges first, then as much of the file's order as agrees with them."""

from collections.abc import Iterator

from foreplan.importers.tasks import Task, TaskList, walk


def order(source: TaskList, steps: list[Task]) -> list[dict[int, bool]]:
    """For each step, the positions of those that it needs, and whether the file says so."""
    # Sets of steps are bit masks. A task stands for the steps under it, or for the one that it is part of.
    masks = {task: 1 << index for index, step in enumerate(steps) for task in walk([step])}
    for task in reversed(list(walk(source.tasks))):
        for child in task.children:
            masks[task] = masks.get(task, 0) | masks[child]
    graph = _Graph(sum(1 << index for index, step in enumerate(steps) if step.finished))
    # Edges between whole tasks go first, so that a cycle costs an edge that was lifted from a subtask.
    for task in [*source.tasks, *walk(child for top in source.tasks for child in top.children)]:
        for need, line in task.needs:
            if need is not task and masks[task] & masks[need]:
                continue  # within one step, or between a task and its own subtask
            added = [
                graph.add(step, other) for step in _members(masks[task]) for other in _members(masks[need])
            ]
            if not all(added):
                message = f"{task.id} depends on {need.id}, which closes a cycle of steps; it was left out"
                remedy = 'Check their "needs". If the cycle runs through subtasks, import with --subtasks.'
                source.note("cycle", message, remedy, line)
    stated = {(step, need) for step, needs in graph.needs.items() for need in needs}
    written = len(stated)
    waved = any(task.wave is not None for task in masks)
    waits = _by_wave(steps) if waved else _by_position(source.tasks, masks, set(steps), 0)
    for index, wanted in enumerate(waits):
        while wanted := wanted & ~graph.awaited(index):
            nearest = wanted.bit_length() - 1
            graph.add(index, nearest)
            wanted ^= 1 << nearest
    if inferred := sum(map(len, graph.needs.values())) - written:
        basis = "waves" if waved else "order and parallel marks"
        message = f"edges: {written} written in the file, {inferred} inferred from its {basis}"
        source.note(
            "inferred-order", message, "With --refine, the planner reads the code and finds the real order."
        )
    return [
        {need: (at, need) in stated for need in sorted(graph.needs.get(at, ()))} for at in range(len(steps))
    ]


def _by_position(tasks: list[Task], masks: dict[Task, int], steps: set[Task], outer: int) -> Iterator[int]:
    earlier = before_group = before_run = outer
    previous = None
    for task in tasks:
        if previous and task.group != previous.group:
            before_group = before_run = earlier
        elif not (task.parallel and previous and previous.parallel):
            before_run = earlier
        waits = before_group if task.free else before_run
        if task in steps:
            yield waits
        else:
            yield from _by_position(task.children, masks, steps, waits)
        earlier |= masks[task]
        previous = task


def _by_wave(steps: list[Task]) -> Iterator[int]:
    spans: list[tuple[float, float]] = []
    latest = -1.0
    for step in steps:
        # A task in no wave, such as a checkpoint, comes just after all that is listed before it.
        waves = [float(leaf.wave) for leaf in step.leaves() if leaf.wave is not None]
        waves = waves or [latest + 0.5 / len(steps)]
        spans.append((min(waves), max(waves)))
        latest = max(latest, *waves)
    for index, (first, last) in enumerate(spans):
        # Where the waves of two steps interleave, the one listed first goes first.
        yield sum(
            1 << other
            for other, (start, end) in enumerate(spans)
            if other != index and start < last and (other < index or end <= first)
        )


class _Graph:
    """A graph that refuses any edge that would close a cycle."""

    def __init__(self, waived: int) -> None:
        self.waived = waived
        self.needs: dict[int, set[int]] = {}
        self.dependants: dict[int, list[int]] = {}
        self.ancestors: dict[int, tuple[int, int]] = {}  # all of them, and those that it truly waits for

    def awaited(self, step: int) -> int:
        everything, live = self.ancestors.get(step, (0, 0))
        return everything if self.waived >> step & 1 else live

    def add(self, step: int, need: int) -> bool:
        if step == need or self.ancestors.get(need, (0, 0))[0] >> step & 1:
            return False
        self.needs.setdefault(step, set()).add(need)
        self.dependants.setdefault(need, []).append(step)
        pending = [(step, need)]
        while pending:
            step, need = pending.pop()
            everything, live = self.ancestors.get(need, (0, 0))
            if self.waived >> need & 1:  # it satisfies `needs` at once, so no order passes through it
                live &= self.waived
            old = self.ancestors.get(step, (0, 0))
            self.ancestors[step] = (old[0] | everything | 1 << need, old[1] | live | 1 << need)
            if self.ancestors[step] != old:
                pending += [(dependant, step) for dependant in self.dependants.get(step, ())]
        return True


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest
