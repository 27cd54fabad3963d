"""What the scheduler hands to the engine: attempts to carry out, and questions for the store."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec import Struct

from foreplan.core import events as ev
from foreplan.core.assumptions import Named
from foreplan.core.node import Node
from foreplan.core.record import Record
from foreplan.plan.policy import Limit


class Job(Record):
    """An attempt for the engine to carry out, once its intent is on disk."""

    node: Node
    intent: ev.AttemptStarted
    recover: bool = False  # the attempt was begun earlier, so only wait for its end
    assumptions: Sequence[Named] = ()  # for a recheck to try
    evidence: Sequence[Node] = ()  # finished steps for a recheck to try again
    requests: Sequence[ev.ReplanRequested] = ()  # for the planner to answer
    deliver: Callable[[str], Awaitable[bool]] | None = None  # see `Trace.listen`

    @property
    def must_finish(self) -> bool:
        """Whether stopping the job would leave the outside world in an unknown state."""
        running = self.node.attempts.running
        return self.intent.effect == "once" and not (running is not None and running.staged)


class Reservation(Struct, frozen=True):
    """What an intent needs that only the store can grant, since other runs and processes have a say."""

    run: str
    key: str  # the call's key, so that a repeat of the call does not count against itself
    limits: Sequence[Limit]
    resources: Mapping[str, int]  # for each, the capacity that this engine's other steps leave free


class Denial(Struct, frozen=True):
    """Why the store did not grant a reservation: a policy's refusal, or a resource and its holders."""

    refusal: str = ""
    resource: str = ""
    holders: Sequence[str] = ()
