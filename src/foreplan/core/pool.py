"""Lanes, `writes` and resources, shared by the runs of one engine.

A ready step queues a ticket. One that is blocked moves to the queue of whatever blocks it, and that
queue is closed until the blocker lets go. So a release looks at one ticket, not at all that wait.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from foreplan.core.events import Hold
from foreplan.core.graph import Node
from foreplan.core.protocols import Phase
from foreplan.plan import globs


class Blocker(NamedTuple):
    key: Hashable
    hold: Hold
    reason: str


class Owner(Protocol):
    def advance(self, now: float) -> None: ...
    def barrier(self, ticket: Ticket) -> Blocker | None: ...
    def blocked(self, ticket: Ticket, blocker: Blocker) -> None: ...
    def granted(self, ticket: Ticket) -> None: ...


@dataclass(slots=True, eq=False)
class Ticket:
    owner: Owner
    node: Node
    phase: Phase
    writes: Sequence[str]
    uses: Sequence[str]
    lane: bool = True
    held: bool = False
    withdrawn: bool = False


class Pool:
    def __init__(
        self,
        lanes: int,
        capacities: Mapping[str, int],
        elsewhere: Callable[[str], Sequence[str]] = lambda resource: (),
    ) -> None:
        """`elsewhere` names the steps of other engines that hold a resource."""
        self.lanes = self.free = lanes
        self._capacities = capacities
        self._elsewhere = elsewhere
        self._used: Counter[str] = Counter()
        self._writers: dict[str, int] = {}
        self._queues: dict[Hashable, list[tuple[object, int, Ticket]]] = {}
        self._open: set[Hashable] = set()
        self._count = itertools.count()

    def offer(self, ticket: Ticket, priority: object) -> None:
        heapq.heappush(self._queues.setdefault(None, []), (priority, next(self._count), ticket))
        self._open.add(None)

    def grant(self) -> Ticket | None:
        """Give the best ticket that can have it all that it needs."""
        while self.free > 0 and self._open:
            keys = self._open
            key = next(iter(keys)) if len(keys) == 1 else min(keys, key=lambda k: self._queues[k][0])
            queue = self._queues[key]
            ticket = queue[0][2]
            blocker = None if ticket.withdrawn else self._blocker(ticket)
            if blocker is not None and blocker.key == key:
                keys.discard(key)
                continue
            entry = heapq.heappop(queue)
            if not queue:
                del self._queues[key]
                keys.discard(key)
            if blocker is not None:
                heapq.heappush(self._queues.setdefault(blocker.key, []), entry)
                ticket.owner.blocked(ticket, blocker)
            elif not ticket.withdrawn:
                self.take(ticket)
                ticket.owner.granted(ticket)
                return ticket
        return None

    def take(self, ticket: Ticket) -> None:
        """Hold what the ticket needs, free or not: an attempt found running already has it."""
        ticket.held = True
        self.free -= ticket.lane
        for pattern in ticket.writes:
            self._writers[pattern] = self._writers.get(pattern, 0) + 1
        for resource in ticket.uses:
            self._used[resource] += 1

    def free_lane(self, ticket: Ticket) -> None:
        self.free += ticket.lane
        ticket.lane = False

    def release(self, ticket: Ticket) -> None:
        ticket.withdrawn = True
        if not ticket.held:
            return
        self.free_lane(ticket)
        for pattern in ticket.writes:
            self._writers[pattern] -= 1
            if not self._writers[pattern]:
                del self._writers[pattern]
                self.wake(("writes", pattern))
        for resource in ticket.uses:
            self._used[resource] -= 1
            self.wake(("resource", resource))

    def wake(self, key: Hashable) -> None:
        if key in self._queues:
            self._open.add(key)

    def wake_resources(self) -> bool:
        """Another engine may have let go of one. Whether any step waits for one."""
        keys = [key for key in self._queues if isinstance(key, tuple) and key[0] == "resource"]
        self._open.update(keys)
        return bool(keys)

    def _blocker(self, ticket: Ticket) -> Blocker | None:
        if barrier := ticket.owner.barrier(ticket):
            return barrier
        for mine in ticket.writes:
            for theirs in self._writers:
                if globs.overlap(mine, theirs):
                    return Blocker(("writes", theirs), "writes", f"another step is writing {theirs}")
        for name in ticket.uses:
            room = self._capacities.get(name, 1) - self._used[name]
            others = self._elsewhere(name) if room > 0 else ()
            if room <= len(others):
                by = f" by {', '.join(others)}" if others else ""
                return Blocker(("resource", name), "resource", f'the resource "{name}" is in use{by}')
        return None
