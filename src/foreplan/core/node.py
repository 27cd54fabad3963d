"""A run's steps, each a few small records, and the streams that hold them. Only the fold changes these."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from foreplan.core import events as ev
from foreplan.core.dialogue import Dialogue
from foreplan.core.lifecycle import OPEN, PASSED, Phase, StepState
from foreplan.core.record import Leaf, Record
from foreplan.plan import asks, kinds, references
from foreplan.plan.durations import seconds
from foreplan.plan.kinds import Kind
from foreplan.plan.model import DEFAULT_RETRIES, Assumption, Json, Question, Step
from foreplan.plan.plan import Plan


class Edges(Record):
    """A step's place in the graph."""

    needs: Sequence[Node] = ()
    after: Sequence[Node] = ()
    questions: Sequence[str] = ()
    dependants: list[Node] = msgspec.field(default_factory=list)
    unmet: int = 0  # how many prerequisites have not ended
    ended: bool = False  # dependants need wait no longer: the step has passed, failed or is stuck
    # The step's position in its plan, after the positions of the planner steps above it.
    order: tuple[int, ...] = ()
    rank: float = 0.0  # seconds on the longest path from this step's start to the end of the run


class Attempts(Leaf):
    """The attempts that a step has made, in any phase."""

    running: ev.AttemptStarted | None = None
    last: ev.AttemptStarted | None = None
    serial: int = 0  # counts the attempts of every phase, so that each has a token of its own
    count: int = 0  # counts only the attempts of the phase "act"
    spent: int = 0  # how many attempts count against `retries`
    limits: int = 0  # rate limits met in a row
    pause: ev.AttemptEnded | None = None  # set if the last attempt ended in a wait, for time or for money
    # The last attempt is recorded as ended, but its thread or process may still be at work.
    alive: bool = False
    process: str = ""  # the process that started the last attempt, where machines share a journal
    crashes: int = 0  # how many replicas have died during this step's attempts since one succeeded
    unseen: ev.CallUnseen | None = None  # a call that an earlier owner of the run may still be making
    feedback: str = ""  # why the last attempt was not good enough


class Action(Leaf):
    """A step's latest attempt to act, and what is known of it."""

    intent: ev.AttemptStarted
    serial: int
    index: int  # the intent's position among the run's events
    happened: bool | None = None  # None: nobody knows
    ending: str = ""  # the attempt's `Result`, once it has ended
    disproved: bool = False  # the outcome or a probe, and not just a person, says that nothing happened
    # The step as it was when an attempt may have had an undoable effect, yet left no receipt.
    unsure: Step | None = None


class Result(Leaf):
    """What came of a step."""

    output: Json = None
    known: bool = True  # False if the step acted, and nobody knows its output
    cause: str | None = None  # why the step failed, if it did
    excused: bool = False  # `optional` covers that failure
    by_hand: bool = False  # a person marked it done after it had failed
    verdicts: Sequence[ev.Checked] = ()  # the verdicts of the checks on the step's latest work
    started: float | None = None
    finished: float | None = None
    index: int = 0  # the position of the step's end among the run's events
    redone: bool = False  # the step has been reopened after it ended
    round: int = 0  # how often a clean-up has been reopened; each time is a new call, with a new key


class Item(NamedTuple):
    """The `for_each` item that one copy of a step works on."""

    head: Node  # the node of the step as it is written in the plan
    key: str
    value: Json


class Call(NamedTuple):
    """The arguments that a step acts on. The idempotency `key` is made from them as the plan gave them."""

    tool: str | None
    key: str
    args: dict[str, Json]
    form: dict[str, Json] | None = None  # set once the tool's validators and defaults have been applied


class CountedCall(Leaf):
    """A call that policies count."""

    tool: str
    intent: ev.AttemptStarted
    serial: int


class Gate(Record):
    """A step's wait for a person to confirm its call, or to answer its `ask`."""

    opened: ev.GateOpened
    due: float | None = None  # when the answer to an `ask` with a timeout must be in
    reply: ev.Answered | None = None


class Doubt(Record):
    about: ev.Doubted
    probed: bool = False  # the probe has been asked since the run was last resumed


class Candidate(Record):
    """A step's work on top of one commit, and the verdict of its checks there."""

    commit: str | None  # None if the work changes nothing on `parent`, or conflicts with it
    parent: str
    paths: frozenset[str]  # the files that the work changes
    conflicts: Sequence[str] = ()
    speculative: bool = False  # `parent` was another candidate, which had not landed
    outdated: bool = False  # the work has to be stacked again
    passed: bool = False
    failure: str | None = None
    failed_check: str = ""  # the check that failed, if it is a workspace check
    crowded: bool = False  # other checks ran at the same time
    began: float = 0.0
    ended: float = 0.0

    @property
    def judged(self) -> bool:
        return self.passed or self.failure is not None


class Work(Record):
    """The commits of a step that changes files on the run's branch."""

    since: int = 0  # how many steps had landed when this step began
    saved: str | None = None  # the commit that holds the step's work so far
    candidate: Candidate | None = None
    flagged: bool = False  # the work may weaken the tests, or changes nothing, so it needs a review
    reviewed: bool = False
    overtaker: Node | None = None  # the last step that overtook this one in the merge queue
    conflicts: int = 0
    # For each file that conflicted, the `saved` commit at the time.
    conflicted: dict[str, str] = msgspec.field(default_factory=dict)
    claim: frozenset[str] = frozenset()  # the files reserved for this step since its work conflicted
    landing: str | None = None  # the commit that the branch may have moved to
    landed: str | None = None

    def unreviewed(self, step: Step) -> bool:
        return (bool(step.accept) or self.flagged) and not self.reviewed


class ReceiptRecord(Record):
    """An effect that a step had, or may have had, on the outside world."""

    node: Node
    step: Step
    intent: ev.AttemptStarted
    approved_by: str
    confirmed_by: str | None
    settled_by: str | None  # "probe", or the person who resolved its doubt
    ok: bool
    output: Json
    at: float
    happened: bool | None = True  # None: a command failed, and nobody has said how far it got
    known: bool = True  # whether the output is known
    undone: float | None = None
    undo_failure: str | None = None

    @property
    def stands(self) -> bool:
        """Whether the effect may still be there."""
        return self.undone is None and self.happened is not False


class Node(Record):
    """One step in a run.

    Between attempts a step is "pending": `next` is the phase that it takes up, and `hold` is why it cannot
    yet.
    """

    id: str
    step: Step
    stream: Stream
    kind: Kind
    state: StepState = "pending"
    reason: str = ""
    hold: ev.Hold | None = None
    next: Phase | Literal["join"] = "act"  # "join" takes the result of a whole plan
    edges: Edges = msgspec.field(default_factory=Edges)
    attempts: Attempts = msgspec.field(default_factory=Attempts)
    result: Result = msgspec.field(default_factory=Result)
    # A step has these only once it needs them.
    call: Call | None = None
    gate: Gate | None = None
    action: Action | None = None
    receipt: ReceiptRecord | None = None
    doubt: Doubt | None = None
    work: Work | None = None  # None if the step acted before a revision gave the run a branch
    child: Stream | None = None
    wait: ev.WaitBegan | None = None
    item: Item | None = None  # set if this node is a copy
    copies: dict[str, Node] | None = None  # by item key, once the `for_each` list is known
    dialogue: Dialogue | None = None
    retired: bool = False  # a revision has removed the step

    @property
    def name(self) -> str:
        """The id without the prefix that names the planner steps above."""
        return self.id.removeprefix(self.stream.prefix)

    @property
    def head(self) -> Node:
        """The node of the step as it is written."""
        return self if self.item is None else self.item.head

    @property
    def excused(self) -> bool:
        return self.state == "failed" and self.result.excused

    @property
    def passed(self) -> bool:
        """Whether the steps that depend on this one may go on."""
        return self.state in PASSED or self.excused

    def output(self, absent: Json) -> Json:
        """The output as other steps see it, or `absent` if there is none."""
        if self.state in ("done", "undone"):
            return self.result.output
        return self.gathered() if self.copies is not None and self.state in OPEN else absent

    def gathered(self) -> list[Json]:
        return [copy.output(None) for copy in (self.copies or {}).values()]

    @property
    def before(self) -> tuple[Node, ...]:
        return (*self.edges.needs, *self.edges.after)

    @property
    def retries(self) -> int:
        return DEFAULT_RETRIES if self.step.retries is None else self.step.retries

    @property
    def effort(self) -> float:
        kind = self.step.kind if self.kind is kinds.EACH else self.kind
        return kind.effort if self.step.effort is None else seconds(self.step.effort)

    @property
    def writes(self) -> tuple[str, ...]:
        """The paths that this step may change itself, and not through a child plan or copies."""
        return self.step.writes if self.kind.locks_writes else ()

    @property
    def open_gate(self) -> Gate | None:
        return self.gate if self.state == "waiting" and self.gate and self.gate.reply is None else None

    @property
    def open_question(self) -> ev.Asked | None:
        """The question from the step's agent that awaits an answer, if any."""
        return self.dialogue.question if self.dialogue and self.hold == "answer" else None

    @property
    def acted(self) -> bool:
        """Whether its latest attempt to act left a receipt."""
        receipt, action = self.receipt, self.action
        return receipt is not None and action is not None and receipt.intent is action.intent

    @property
    def needs_probing(self) -> bool:
        """Whether a `once` command has yet to be cleared by its probe before it runs again."""
        action = self.action
        unproven = action is not None and action.intent.effect == "once" and not action.disproved
        return unproven and self.step.probe is not None

    @property
    def undo_unsettled(self) -> bool:
        """Whether its undo has failed or is in doubt."""
        failed = self.receipt is not None and self.receipt.undo_failure is not None
        return failed or (self.doubt is not None and self.doubt.about == "undo")

    @property
    def unstarted(self) -> bool:
        return self.state in OPEN and self.next == "act"

    @property
    def locked(self) -> str | None:
        """Why no revision may change this step, if none may."""
        if self.state in ("done", "in_doubt", "undone"):
            return "is " + self.state.replace("_", " ")
        if self.receipt is not None:
            return "holds a receipt"
        if self.item is not None and self.wait is not None and self.state in OPEN:
            return "is waiting"
        if self.excused:
            return "has failed, and the run has gone on without it"
        attempts, child = self.attempts, self.child
        acting = attempts.running is not None or attempts.alive or (child is not None and child.adopted)
        return "is running" if acting else None


@cache
def _no_plan() -> Plan:
    return Plan.model_construct(title="", steps=())


@cache
def _chore_step(phase: Phase, title: str, plans: bool) -> Step:
    return Step.model_construct(id=phase, title=title, role="planner" if plans else None)


@dataclass(eq=False, repr=False)
class Stream:
    """One plan in a run: its own, or the child plan of a planner step."""

    parent: Node | None
    plan: Plan = field(default_factory=_no_plan)
    digest: str | None = None
    nodes: dict[str, Node] = field(default_factory=dict)  # by their ids in the plan
    # The heads, grouped by the text of their `for_each`.
    paired: dict[str, list[Node]] = field(default_factory=dict)
    # For each such text, the items by their keys.
    lists: dict[str, dict[str, Json]] = field(default_factory=dict)
    failures: dict[str, set[Node]] = field(default_factory=dict)  # the failed copies, by the id of their step
    assumptions: dict[str, Assumption] = field(default_factory=dict)
    # For each assumption that steps are waiting to come true: when it first failed, and when it last did.
    awaited: dict[str, tuple[float, float]] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    given: dict[str, Json] = field(default_factory=dict)  # answers that people gave
    answers: dict[str, Json] = field(default_factory=dict)  # `given`, and the answers written in the plan
    blocked: dict[str, list[Node]] = field(default_factory=dict)  # the steps that wait for each question
    blockers: dict[str, list[str]] = field(default_factory=dict)  # the questions that block each step
    rollback: ev.UndoRequested | None = None  # a request to undo only this child plan
    # Versions, and the requests, proposals and approvals that lead to the next.
    source: str | None = None  # the last version that a person supplied
    own: set[str] = field(default_factory=set)  # the digests of `source` and of every version since
    approved_by: str = ""
    approved_at: float = 0.0
    record: int = 0  # the `record` of the latest `VersionApproved`
    requests: list[ev.ReplanRequested] = field(default_factory=list)
    proposals: dict[str, ev.VersionProposed] = field(default_factory=dict)  # by their `step`
    approvals: dict[str, ev.VersionApproved] = field(default_factory=dict)  # by digest, oldest first
    # How many requests a rejected revision had answered, and why it was rejected.
    rejection: tuple[int, str] | None = None
    tried: set[str] = field(default_factory=set)  # digests adopted or rejected
    held: set[Node] = field(default_factory=set)  # the steps that wait because a revision may change them

    def __post_init__(self) -> None:
        self.id = self.parent.id if self.parent else ""
        self.prefix = f"{self.id}/" if self.id else ""
        self._read: tuple[Plan | None, set[str]] = None, set()
        self.recheck = self._chore(kinds.RECHECK, "recheck", "Recheck the assumptions")
        self.replan = self._chore(kinds.REPLAN, "replan", "Revise the plan")

    def _chore(self, kind: kinds.Kind, phase: Phase, title: str) -> Node:
        node = Node(f"{self.prefix}({phase})", _chore_step(phase, title, kind.plans), self, kind, next=phase)
        node.edges.rank = float("inf")
        return node

    @property
    def proposal(self) -> ev.VersionProposed | None:
        """The open proposal that revises the whole plan, and not a single step."""
        return self.proposals.get("")

    @property
    def approval(self) -> ev.VersionApproved | None:
        """The approval of `proposal`, if it has one."""
        return self.approvals.get(self.proposal.digest) if self.proposal else None

    def proposed(self, digest: str) -> ev.VersionProposed:
        return {it.digest: it for it in self.proposals.values()}[digest]

    @property
    def read_steps(self) -> set[str]:
        """The ids of the steps whose outputs this plan reads."""
        if self._read[0] is not self.plan:
            self._read = self.plan, asks.read_steps(self.plan)
        return self._read[1]

    @property
    def adopted(self) -> bool:
        return self.digest is not None

    @property
    def on_failure(self) -> str:
        """The strictest `on_failure` of this plan and the plans around it, of which it is a part."""
        above = self.parent.stream.on_failure if self.parent else "replan"
        return max(above, self.plan.on_failure or "replan", key=("replan", "stop", "undo").index)

    @property
    def merges(self) -> bool:
        return self.plan.overlap == "merge"

    @property
    def rollback_scope(self) -> Stream:
        """The plan that a failure here rolls back: the outermost one with `on_failure: undo`."""
        above = self.parent.stream if self.parent else None
        return above.rollback_scope if above is not None and above.on_failure == "undo" else self

    def names(self, nodes: Iterable[Node], inputs: Mapping[str, Json], absent: Json) -> dict[str, Json]:
        """What references and conditions can see. `absent` stands for a step that gave no output."""
        steps = {node.step.id: node.output(absent) for node in nodes if node.stream is self}
        if self.parent is not None:
            inputs = {**{given.name: given.default for given in self.plan.inputs}, **inputs}
        return {"steps": steps, "inputs": inputs, "answers": self.answers}

    def output(
        self, inputs: Mapping[str, Json], reveal: Callable[[Json], Json] = lambda names: names
    ) -> Json:
        """The plan's result. A child plan that names none gives all its steps' outputs."""
        if self.plan.output is not None:
            names = self.names(self.nodes.values(), inputs, references.SKIPPED)
            return references.resolve(self.plan.output, reveal(names), shown=True)
        if self.parent is None:
            return None
        return {id: node.result.output for id, node in self.nodes.items() if node.kind.written}
