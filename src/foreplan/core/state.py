"""The state of a run, and the moves that keep it consistent. Only `fold` makes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core.config import Budget
from foreplan.core.graph import PASSED, Node, Receipt, Stream, downstream, within
from foreplan.plan.model import Json, Plan

ENDED = frozenset({"done", "cancelled", "undone"})  # a failed run can be reopened, and these cannot


@dataclass(slots=True)
class Spending:
    """What a run's model calls have used. `usd` leaves out the `unpriced` calls."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0

    def add(self, usage: dict[str, Json]) -> None:
        self.calls += usage["calls"]
        self.input_tokens += usage["input_tokens"]
        self.cached_tokens += usage["cached_tokens"]
        self.output_tokens += usage["output_tokens"]
        if usage["usd"] is None:
            self.unpriced += usage["calls"]
        else:
            self.usd += usage["usd"]

    def beyond(self, budget: Budget) -> str | None:
        if self.usd >= budget.usd:
            return f"spent ${self.usd:.2f} of its ${budget.usd:.2f}; raise budget.usd in foreplan.toml"
        if self.input_tokens + self.output_tokens >= budget.tokens:
            return f"used its {budget.tokens:,} tokens; raise budget.tokens in foreplan.toml"
        return None


class Run:
    start: ev.RunStarted

    def __init__(self, id: str, plans: Callable[[str], Plan]) -> None:
        self.id = id
        self.plans = plans
        self.root = Stream(None)
        self.streams: dict[str, Stream] = {}
        self.nodes: dict[str, Node] = {}
        self.length = 0  # events folded
        self.clock = 0.0  # the time of the last one
        self.version = 1
        self.pins: ev.Pins = {}
        self.digests: set[str] = set()  # of every plan that it has had or been offered
        self.stale = ""  # why its approval no longer holds
        self.writers = False
        self.branch: ev.BranchOpened | None = None
        self.stop: ev.RunStopped | None = None  # None from when an engine takes it up until it leaves
        self.cancel: ev.CancelRequested | None = None
        self.undo: ev.UndoRequested | None = None
        self.receipts: list[Receipt] = []
        self.notes: list[ev.Noted] = []
        self.spending = Spending()
        self.replans = 0
        self.worked = 0.0  # seconds in which something ran
        self.active = 0
        self.attention: dict[Node, None] = {}  # steps that await a person
        # What has changed since the scheduler last looked.
        self.dirty: dict[Node, None] = {}
        self.dirty_streams: dict[Stream, None] = {}

    def steps(self) -> Iterator[Node]:
        """The steps of the current version in file order, each child plan after its planner step."""
        return within(self.root.nodes.values())

    @property
    def ended(self) -> bool:
        return self.stop is not None and self.stop.state in ENDED

    @property
    def stopped_by_hand(self) -> bool:
        """Whether it was cancelled or undone on request, and not rolled back by `on_failure`."""
        return self.cancel is not None or (self.undo is not None and not self.undo.automatic)

    def bars(self, node: Node) -> str | None:
        """Why the step may not go on, if the run is winding down."""
        if not (self.cancel or self.undo):
            return None
        would_land = bool(node.writes) and self.branch is not None and node.landing is None
        if node.receipt is not None and node.next == "verify" and not would_land:
            return None
        if self.undo and not self.undo.stale and node.unsure == node.step:
            return None  # it is finished first, so that there is a receipt to undo
        if self.cancel:
            return "the run was cancelled"
        tidying = self.undo and self.undo.automatic and node.step.always and node.step.role != "planner"
        return None if tidying else "the run is being undone"

    def open(self, stream: Stream) -> None:
        self.streams[stream.id] = stream
        self.nodes |= {chore.id: chore for chore in (stream.recheck, stream.replan)}

    def install(self, stream: Stream, digest: str) -> None:
        plan = self.plans(digest)
        self.digests.add(digest)
        for node in stream.install(plan, digest):
            node.kind, node.dependants = "retired", []
            self.attention.pop(node, None)
            self.dirty[node] = None
            if node.child is not None:
                del self.streams[node.id]
        self.nodes |= {node.id: node for node in stream.nodes.values()}
        self.writers = self.writers or any(step.writes for step in plan.steps)
        self.touch(within(stream.nodes.values()))
        for node in stream.nodes.values():
            if node.state == "failed" and not (node.ended or node.unmet):
                self._end(node)

    def touch(self, nodes: Iterable[Node]) -> None:
        self.dirty |= dict.fromkeys(nodes)

    def move(self, node: Node, state: ev.StepState, reason: str = "", hold: ev.Hold | None = None) -> None:
        node.state, node.reason, node.hold, node.gate = state, reason, hold, None
        self.dirty[node] = None
        if state in ("waiting", "in_doubt") or hold == "budget":
            self.attention[node] = None
        elif self.attention:
            self.attention.pop(node, None)
        # A step that a broken assumption fails ahead of its turn still stands behind its prerequisites.
        ended = state in PASSED or hold == "stuck" or (state == "failed" and (node.ended or not node.unmet))
        if ended and not node.ended:
            self._end(node)
        elif node.ended and not ended and not (self.undo and node.receipt):  # an undo reopens nothing
            self._reopen(node)

    def _end(self, node: Node) -> None:
        over = [node]
        for current in over:
            current.ended = True
            for other in current.dependants:
                other.unmet -= 1
                if not other.unmet:
                    self.dirty[other] = None
                    if other.state == "failed" and not other.ended:
                        over.append(other)

    def _reopen(self, node: Node) -> None:
        """A step is no longer over, so neither are those that were stuck behind it."""
        reopened = [node]
        node.ended = False
        for current in reopened:
            for other in current.dependants:
                other.unmet += 1
                self.dirty[other] = None
                if other.hold == "stuck":
                    other.hold, other.reason, other.ended = None, "", False
                    reopened.append(other)

    def restart(self, node: Node) -> None:
        """Make a step that has ended pending again. One that acted repeats only its checks."""
        if node.child is not None and not node.child.adopted:
            del self.streams[node.id]
            node.child = None
        if node.kind == "acceptance" or node.child is not None:
            node.next = "join"
        else:
            node.next = "verify" if node.receipt is not None and node.receipt.ok else "act"
        if node.step.ask is not None or (node.confirmed and node.confirmed.value is not True):
            node.confirmed = None
        node.pause = node.cause = node.finished = node.due = None
        node.by_hand = False
        self.move(node, "pending")

    def receive(self, node: Node, at: float, ok: bool, output: Json, settled_by: str | None) -> None:
        assert node.intent is not None
        confirmed_by = node.confirmed.by if node.confirmed else None
        node.receipt = Receipt(
            node, node.step, node.intent, node.stream.approved_by, confirmed_by, settled_by, ok, output, at
        )
        self.receipts.append(node.receipt)
        if node.unsure == node.step:
            node.unsure = None

    def review(self, stream: Stream) -> None:
        """Work out which steps hold for a revision that is being written or awaits approval."""
        roots = [
            stream.nodes[id] for request in stream.requests for id in request.steps if id in stream.nodes
        ]
        if stream.proposal is not None:
            proposed = {step.id: step for step in self.plans(stream.proposal.digest).steps}
            roots += [n for id, n in stream.nodes.items() if n.kind == "step" and proposed.get(id) != n.step]
        before, stream.held = stream.held, set(downstream(roots))
        self.touch(within(sorted(before ^ stream.held, key=lambda node: node.order)))
        self.dirty_streams[stream] = None

    def stir(self) -> None:
        """Someone has steered a run that no engine holds, so how it stopped no longer describes it."""
        if self.stop is not None:
            self.stop = ev.ready(self.clock)
