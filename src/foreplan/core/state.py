"""The state of a run, and the methods that keep it consistent. Only the fold calls those that change it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Struct

from foreplan.core import copies, lifecycle, linking
from foreplan.core import events as ev
from foreplan.core.config import Budget, Price, resource_in
from foreplan.core.graph import Nearest, downstream, lineage, within
from foreplan.core.lifecycle import PASSED, IllegalMove, Move
from foreplan.core.merge_queue import BRIEF_HOLDS, MergeQueue, candidate_of
from foreplan.core.node import CountedCall, Node, ReceiptRecord, Stream
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan

ENDED = frozenset({"done", "cancelled", "undone"})  # nothing is left to resume, unlike in a failed run


Mode: TypeAlias = Literal[
    "working",
    "cancelling",
    "rolling_back",  # because a step failed, under `on_failure: undo`
    "undoing",  # because a person asked
]

# A large model's, to bound one whose price is unknown. It builds no validator on import.
ASSUMED_PRICE = Price.model_construct(input=5.0, cached=0.5, output=25.0)


@dataclass(slots=True)
class Spending:
    """What a run's model calls have used. `usd` leaves out the `unpriced` calls."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0
    estimated_usd: float = 0.0  # the part of `usd` that a subscription covers
    assumed_usd: float = 0.0  # what the unpriced calls would cost at `ASSUMED_PRICE`

    def to_dict(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in self.__slots__}

    def add(self, usage: dict[str, Json]) -> None:
        self.calls += usage["calls"]
        self.input_tokens += usage["input_tokens"]
        self.cached_tokens += usage["cached_tokens"]
        self.output_tokens += usage["output_tokens"]
        covered = bool(usage.get("subscription"))
        if usage["usd"] is None:
            self.unpriced += usage["calls"]
            tokens = usage["input_tokens"], usage["cached_tokens"], usage["output_tokens"]
            self.assumed_usd += 0 if covered else ASSUMED_PRICE.of(*tokens)
        else:
            self.usd += usage["usd"]
            self.estimated_usd += usage["usd"] if covered else 0

    def counted(self, budget: Budget) -> float:
        """The dollars that count toward `budget.usd`."""
        return self.usd if budget.counts_estimates else self.usd - self.estimated_usd

    def beyond(self, budget: Budget) -> str | None:
        if (usd := self.counted(budget)) >= budget.usd:
            return f"spent ${usd:.2f} of its ${budget.usd:.2f}; raise budget.usd in foreplan.toml"
        if usd + self.assumed_usd >= budget.usd and "tokens" not in budget.model_fields_set:
            return (
                f"used tokens of unknown price that may have cost its ${budget.usd:.2f}; "
                "in foreplan.toml, give the agent its price, or set budget.tokens"
            )
        if self.input_tokens + self.output_tokens >= budget.tokens:
            return f"used its {budget.tokens:,} tokens; raise budget.tokens in foreplan.toml"
        return None


class History(Struct):
    """Where some things last happened among a run's events, by index."""

    resumed: int = 0  # an engine took the run up
    waited: int = 0  # a wait for a person, or for an assumption, ended
    settled: int = 0  # a person or a probe said what a step had done
    restarted: int = 0  # a step that had ended was made pending again, or a plan was adopted
    calls: int = 0  # the length of `Run.calls` when the run last stopped
    crashes: int = 0  # how often the process has died in mid-attempt since the run last made progress


class Run:
    start: ev.RunStarted
    engine = ev.EngineStarted(lanes=0)  # the latest such event

    def __init__(self, id: str, plans: dict[str, Plan] | None = None) -> None:
        self.id = id
        self.plans = {} if plans is None else plans  # by digest: see `fold.plan_named`
        self.root = Stream(None)
        self.streams: dict[str, Stream] = {}
        self.nodes: dict[str, Node] = {}
        self.length = 0  # events folded
        self.clock = 0.0  # the time of the last one
        self.history = History()
        self.version = 1
        self.pins: ev.Pins = {}
        self.variables: ev.Marks | None = None
        self.retargets = 0  # how often a person has let the run go on with changed variables
        self.digests: set[str] = set()  # of every plan that the run has had or been offered
        self.stale = ""  # why the run's approval no longer holds
        self.stale_here = False  # the approval is stale only by one process's tools or settings
        self.writers = False  # some step has `writes`
        self.cleanups = False  # some step has `always`
        self.has_read = False  # some step has made a call with the effect `read`
        self.users = False  # some step has `uses`
        self.branch: ev.BranchOpened | None = None
        self.queue = MergeQueue()
        self.stop: ev.RunStopped | None = None  # None while an engine works on the run, and after a crash
        self.mode: Mode = "working"
        self.cancel: ev.CancelRequested | None = None
        self.undo: ev.UndoRequested | None = None
        self.forgotten: ev.Forgotten | None = None
        self.receipts: list[ReceiptRecord] = []
        # Every event that changes a policy's count of calls.
        self.calls: list[CountedCall | ev.CallVoided] = []
        self.signals: dict[str, ev.Signalled] = {}  # by name
        self.listeners: dict[str, list[Node]] = {}  # the waits that have begun, by their signals
        self.notes: list[ev.Noted] = []
        self.clarifications: list[ev.Told] = []  # answers to agents' questions
        self.latest: dict[str, str] = {}  # each agent's last line of log, in this process only
        self.spending = Spending()
        self.callers: dict[str, Nearest] = {}  # by a policy's tool, until the graph next changes
        self.replans = 0
        self.worked = 0.0  # seconds in which something ran
        self.active = 0  # how many attempts are running
        self.attention: dict[Node, None] = {}  # steps that await a person
        self.unknown: dict[Node, bool] = {}  # steps of unknown output; True if something needs that output
        # What has changed since the scheduler last looked.
        self.dirty: dict[Node, None] = {}
        self.dirty_streams: dict[Stream, None] = {}
        # The scheduler adds each step that it examines to all of these.
        self.watchers: list[dict[Node, None]] = []

    def steps(self) -> Iterator[Node]:
        """The steps of the current version in file order, each child plan after its planner step."""
        return within(self.root.nodes.values())

    @property
    def ended(self) -> bool:
        return self.stop is not None and self.stop.state in ENDED

    @property
    def winding_down(self) -> bool:
        return self.mode != "working"

    @property
    def stopped_by_hand(self) -> bool:
        """Whether the run was cancelled or undone on request, and not only rolled back by `on_failure`."""
        return self.mode in ("cancelling", "undoing") or self.cancel is not None

    @property
    def target(self) -> list[Json]:
        """The environment and variables that the run acts on. A confirmation is void once they change."""
        pin = self.start.environment and self.pins.get(f"variables:{self.start.environment}")
        return [self.start.environment, pin, self.retargets] if pin or self.retargets else []

    def resources(self, node: Node) -> tuple[str, ...]:
        """The step's `uses` as the pool and the journal name them: qualified by the run's environment."""
        uses, environment = node.step.uses, self.start.environment
        return tuple(resource_in(environment, name) for name in uses) if environment else uses

    def undoing(self, stream: Stream) -> ev.UndoRequested | None:
        """The request under which a stream is being undone: the run's, or that of a child plan around it."""
        if self.undo is not None or stream.parent is None:
            return self.undo
        around = (stream, *(node.stream for node in lineage(stream.parent)))
        return next((it.rollback for it in around if it.rollback is not None), None)

    def goes_on(self, stream: Stream) -> bool:
        """Whether the stream's steps may go on: nothing around them is being cancelled or undone."""
        return self.mode == "working" and (stream.parent is None or self.undoing(stream) is None)

    def open(self, stream: Stream) -> None:
        self.streams[stream.id] = stream
        self.nodes |= {chore.id: chore for chore in (stream.recheck, stream.replan)}

    def install(self, stream: Stream, digest: str) -> None:
        """Make the plan with this digest the stream's current version."""
        plan = self.plans[digest]
        self.digests.add(digest)
        self.history.restarted = self.length
        for node in linking.install(stream, plan, digest, self.nodes):
            node.retired, node.edges.dependants = True, []
            self.attention.pop(node, None)
            self.dirty[node] = None
            self._requeue(node)
            if node.child is not None:
                del self.streams[node.id]
        self.nodes |= {node.id: node for node in stream.nodes.values()}
        self.take_in(node for paired in stream.paired.values() for node in paired)
        for step in plan.steps:
            if step.writes:
                self.writers = True
            if step.always:
                self.cleanups = True
            if step.uses:
                self.users = True
        self.touch(within(stream.nodes.values()))
        for node in copies.with_copies(stream):
            if node.state == "failed" and not (node.edges.ended or node.edges.unmet):
                self._end(node)

    def take_in(self, heads: Iterable[Node]) -> None:
        """Make these steps' copies, which have just been linked, part of the run."""
        self.callers.clear()
        for head in heads:
            for copy in (head.copies or {}).values():
                self.nodes[copy.id], self.dirty[copy] = copy, None
                if copy.retired:  # its item had left the list
                    copy.retired = False
                    if copy.state == "pending":
                        self.move(copy, lifecycle.HOLD)
                    else:
                        self.restart(copy)

    def touch(self, nodes: Iterable[Node]) -> None:
        """Mark these steps for the scheduler to examine again."""
        self.dirty |= dict.fromkeys(nodes)

    def move(self, node: Node, move: Move, reason: str = "", hold: ev.Hold | None = None) -> None:
        if node.state not in move.sources:
            raise IllegalMove(node.id, node.state, move)
        state, edges = move.target, node.edges
        if node.item is not None and "failed" in (state, node.state):
            failures = node.stream.failures.setdefault(node.step.id, set())
            (failures.add if state == "failed" else failures.discard)(node)
        node.state, node.reason, node.hold = state, reason, hold
        self.dirty[node] = None
        if state != "in_doubt":
            node.doubt = None
        if state in ("waiting", "in_doubt") or hold in ("budget", "secret", "base"):
            self.attention[node] = None
        elif self.attention:
            self.attention.pop(node, None)
        if node.work is not None:
            self._requeue(node)
        # A step that a broken assumption fails ahead of its turn still stands behind its prerequisites.
        ended = state in PASSED or hold == "stuck" or (state == "failed" and (edges.ended or not edges.unmet))
        if ended and not edges.ended:
            self._end(node)
        elif edges.ended and not ended:
            undoing = move is not lifecycle.RESTART and node.receipt and self.undoing(node.stream)
            if not undoing:  # undoing a step does not make its dependants wait for it again
                self._reopen(node)

    def _requeue(self, node: Node) -> None:
        """Update the merge queue after a step's move. A step stays in only while it needs nobody's help."""
        queue, work = self.queue, node.work
        at_work = node.state in ("pending", "running") and node.hold != "stuck" and not node.retired
        member = at_work and bool(node.writes) and (node.next in lifecycle.JUDGING or node in queue.claims)
        if node in queue.chain and not (
            member and node.next in lifecycle.JUDGING and node.hold in BRIEF_HOLDS and work and work.candidate
        ):
            queue.evict(node)
            self.touch(queue.members)
            if node.hold == "base":  # the failed check stands until the branch's tip changes
                candidate_of(node).outdated = False
        if member:
            queue.members[node] = None
        elif node in queue.members:
            del queue.members[node]
            queue.claims = [other for other in queue.claims if other is not node]
            self.touch(queue.members)
        if node in queue.claims:  # other steps wait for its claimed files only while it can go on
            self.touch(other for other in queue.members if other.hold == "writes")

    def stay(self, node: Node, reason: str = "") -> None:
        """Put a step back as it had ended, after an attempt or a doubt on the way to undoing it."""
        self.move(node, lifecycle.STAY_DONE if node.result.cause is None else lifecycle.STAY_FAILED, reason)

    def _end(self, node: Node) -> None:
        over = [node]
        for current in over:
            current.edges.ended = True
            for other in current.edges.dependants:
                other.edges.unmet -= 1
                if not other.edges.unmet:
                    self.dirty[other] = None
                    if other.state == "failed" and not other.edges.ended:
                        over.append(other)

    def _reopen(self, node: Node) -> None:
        """A step is no longer over, so neither are those that were stuck behind it."""
        reopened = [node]
        node.edges.ended = False
        for current in reopened:
            for other in current.edges.dependants:
                other.edges.unmet += 1
                self.dirty[other] = None
                if other.hold == "stuck":
                    other.hold, other.reason, other.edges.ended = None, "", False
                    reopened.append(other)

    def restart(self, node: Node) -> None:
        """Make a step that has ended pending again. A step with a good receipt repeats only its checks."""
        self.history.restarted = self.length
        if node.child is not None and not node.child.adopted:
            del self.streams[node.id]
            node.child = None
        if node.kind.source == "plan" or node.child is not None or node.copies is not None:
            node.next = "join"
        elif node.receipt is not None and node.receipt.ok:
            node.next = "verify"
        else:
            node.next = "probe" if node.needs_probing else "act"
        if node.state not in lifecycle.OPEN:
            node.wait = None
        gate, result = node.gate, node.result
        if gate is not None and (node.step.ask is not None or not gate.reply or gate.reply.value is not True):
            node.gate = None
        if node.work is not None:
            self.queue.evict(node)
            node.work.reviewed, node.work.candidate = False, None
        node.attempts.pause = result.cause = result.finished = None
        result.by_hand, result.verdicts = False, ()
        self.move(node, lifecycle.RESTART)
        for copy in (node.copies or {}).values():
            if copy.hold == "stuck" and copy.state == "pending":  # perhaps because their head had failed
                self.move(copy, lifecycle.HOLD)

    def learn(self, node: Node, output: Json, known: bool) -> None:
        """Set a step's output, or record that nobody knows it."""
        node.result.output, node.result.known = output, known
        if node.item is not None and node.head.state == "done":
            node.head.result.output = node.head.gathered()
        if not known:
            self.unknown.setdefault(node, False)
        elif self.unknown and self.unknown.pop(node, False):
            self.touch(other for other in self.nodes.values() if other.hold == "output")

    def hold_for_revision(self, stream: Stream) -> None:
        """Work out which steps hold for a revision that is being written or awaits approval."""
        roots = [
            stream.nodes[id] for request in stream.requests for id in request.steps if id in stream.nodes
        ]
        for proposal in stream.proposals.values():
            proposed = {step.id: step for step in self.plans[proposal.digest].steps}
            roots += [n for id, n in stream.nodes.items() if n.kind.written and proposed.get(id) != n.step]
        before, stream.held = stream.held, set(downstream(roots))
        self.touch(within(sorted(before ^ stream.held, key=lambda node: node.edges.order)))
        self.dirty_streams[stream] = None

    def mark_resumable(self) -> None:
        """A person has decided something, so a run that had stopped can go on."""
        self.history.waited = self.length
        if self.stop is not None:
            self.stop = ev.ready(self.clock)
