"""Lanes, `writes` and resources, shared by the runs of one engine.

A ready step queues its ticket. One that is blocked moves to the queue of whatever blocks it, and that
queue is closed until the blocker lets go. So a release looks at one ticket, not at all that wait.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from foreplan.core.events import Hold
from foreplan.core.record import Record
from foreplan.plan import globs


class Blocker(NamedTuple):
    """Why a ticket must wait. `key` names the queue in which it does."""

    key: Hashable
    hold: Hold
    reason: str


class Needs(NamedTuple):
    """What a phase of a step must have, all at once."""

    lane: bool = True
    writes: Sequence[str] = ()
    uses: Sequence[str] = ()


NOTHING, A_LANE = Needs(lane=False), Needs()


class Ticket(Record):
    """A step's claim on the pool. From one phase to the next it keeps whatever both phases need."""

    run: str
    step: str
    needs: Needs = NOTHING
    holds: Needs = NOTHING
    entry: _Entry | None = None  # its place in a queue, if it waits


_Entry: TypeAlias = tuple[object, int, Ticket]  # priority, order of arrival, ticket


class Pool:
    def __init__(self, lanes: int, capacities: Mapping[str, int]) -> None:
        self.lanes = self.free = lanes
        self._capacities = capacities
        self._used: Counter[str] = Counter()
        self._writers: dict[str, int] = {}
        self._queues: dict[Hashable, list[_Entry]] = {}
        self._open: set[Hashable] = set()  # the queues worth a look; the key None is the queue for a lane
        self._express: deque[_Entry] = deque()  # tickets that have a lane already, or need none
        self._source: Hashable = None  # the queue that the ticket from `best` was in
        self._count = itertools.count()

    def offer(self, ticket: Ticket, needs: Needs, priority: object) -> None:
        """Queue a ticket. It keeps what it holds and still needs, and lets go of the rest."""
        self.keep(ticket, needs)
        ticket.needs, ticket.entry = needs, (priority, next(self._count), ticket)
        if ticket.holds.lane or not needs.lane:
            self._express.append(ticket.entry)
        else:
            heapq.heappush(self._queues.setdefault(None, []), ticket.entry)
            self._open.add(None)

    def keep(self, ticket: Ticket, needs: Needs) -> None:
        """Take the ticket out of any queue, and have it let go of all that is not among these needs."""
        held, ticket.entry = ticket.holds, None
        if held is not NOTHING and held != needs:
            writes = held.writes if held.writes == needs.writes else ()
            uses = tuple(name for name in held.uses if name in needs.uses)
            self._hold(ticket, Needs(held.lane and needs.lane, writes, uses))

    def best(self) -> Ticket | None:
        """Take the next ticket out of the queues. The caller must `take`, `park` or `release` it."""
        while self._express:
            entry = self._express.popleft()
            if entry[2].entry is entry:
                self._source = None
                return entry[2]
        while self.free > 0 and self._open:
            keys = self._open
            key = next(iter(keys)) if len(keys) == 1 else min(keys, key=lambda k: self._queues[k][0])
            queue = self._queues[key]
            entry = heapq.heappop(queue)
            if not queue:
                del self._queues[key]
                keys.discard(key)
            if entry[2].entry is entry:
                self._source = key
                return entry[2]
        return None

    def blocker(self, ticket: Ticket) -> Blocker | None:
        """What another step of this engine has that the ticket needs."""
        needs, held = ticket.needs, ticket.holds
        for mine in () if held.writes else needs.writes:
            for theirs in self._writers:
                if globs.overlap(mine, theirs):
                    return Blocker(("writes", theirs), "writes", f"another step is writing {theirs}")
        for name, room in self.room(ticket).items() if needs.uses else ():
            if room <= 0:
                return in_use(name)
        return None

    def room(self, ticket: Ticket) -> dict[str, int]:
        """For each resource that the ticket needs, the capacity that this engine's other steps leave free."""
        held, capacity = ticket.holds.uses, self._capacities.get
        return {name: capacity(name, 1) - self._used[name] + (name in held) for name in ticket.needs.uses}

    def park(self, ticket: Ticket, blocker: Blocker) -> None:
        """Have the ticket wait, with no lane, until the blocker lets go."""
        assert ticket.entry is not None
        self.free_lane(ticket)
        heapq.heappush(self._queues.setdefault(blocker.key, []), ticket.entry)
        # The ticket came from that queue, so the rest of it is still blocked too.
        if blocker.key == self._source:
            self._open.discard(blocker.key)

    def take(self, ticket: Ticket) -> None:
        """Hold what the ticket needs, free or not: an attempt found running already has it."""
        ticket.entry = None
        self._hold(ticket, ticket.needs)

    def free_lane(self, ticket: Ticket) -> None:
        if ticket.holds.lane:
            self._hold(ticket, ticket.holds._replace(lane=False))

    def release(self, ticket: Ticket) -> None:
        ticket.entry = None
        self._hold(ticket, NOTHING)

    def _hold(self, ticket: Ticket, new: Needs) -> None:
        old, ticket.holds = ticket.holds, new
        self.free += old.lane - new.lane
        if old.writes != new.writes:
            for pattern in new.writes:
                self._writers[pattern] = self._writers.get(pattern, 0) + 1
            for pattern in old.writes:
                self._writers[pattern] -= 1
                if not self._writers[pattern]:
                    del self._writers[pattern]
                    self.wake(("writes", pattern))
        if old.uses != new.uses:
            self._used.update(new.uses)
            for resource in old.uses:
                self._used[resource] -= 1
                self.wake(("resource", resource))

    def wake(self, key: Hashable) -> None:
        if key in self._queues:
            self._open.add(key)

    def wake_resources(self) -> bool:
        """Reopen the queues for resources, which another engine may have freed. True if there are any."""
        keys = [key for key in self._queues if isinstance(key, tuple) and key[0] == "resource"]
        self._open.update(keys)
        return bool(keys)


def in_use(resource: str, holders: Sequence[str] = ()) -> Blocker:
    by = f" by {', '.join(holders)}" if holders else ""
    return Blocker(("resource", resource), "resource", f'the resource "{resource}" is in use{by}')
