"""A run's steps as a graph: each plan in the run is a stream of nodes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from foreplan.core import events as ev
from foreplan.core.protocols import Phase
from foreplan.plan import references
from foreplan.plan.durations import seconds
from foreplan.plan.graph import links
from foreplan.plan.model import ACCEPTANCE, DEFAULT_RETRIES, Assumption, Json, Plan, Question, Step

PASSED = frozenset({"done", "skipped", "waived", "undone"})
# What a step with no `effort` is taken to cost, for ordering and predictions.
GUESSED_EFFORT = {"tool": 1.0, "run": 10.0, "role": 600.0, "ask": 0.0}


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One step of a run, or one of a stream's two chores: rechecking assumptions, and replanning.

    `running` is set from an attempt's start to its end. Between attempts a step is "pending": `next` is
    the phase that it takes up, and `hold` is why it cannot yet. A step reaches "verify" only by acting,
    so its prerequisites are not judged again there.
    """

    id: str
    step: Step
    stream: Stream
    kind: Literal["step", "acceptance", "chore", "retired"] = "step"
    # "join" takes the result of a whole plan: for the acceptance, and for a planner step with a child.
    next: Phase | Literal["join"] = "act"
    child: Stream | None = None

    needs: Sequence[Node] = ()
    after: Sequence[Node] = ()
    questions: Sequence[str] = ()
    dependants: list[Node] = field(default_factory=list)
    unmet: int = 0  # prerequisites that have not ended
    order: tuple[int, ...] = ()
    rank: float = 0.0  # seconds on the longest path from its start to the end of the run

    state: ev.StepState = "pending"
    ended: bool = False  # its dependants need wait no longer: it passed, failed or is stuck
    reason: str = ""
    cause: str | None = None
    hold: ev.Hold | None = None
    gate: ev.GateOpened | None = None
    confirmed: ev.Answered | None = None
    due: float | None = None  # when the answer to an `ask` with a timeout must be in

    running: ev.AttemptStarted | None = None
    last: ev.AttemptStarted | None = None
    intent: ev.AttemptStarted | None = None  # the latest of the phase "act"
    serial: int = 0  # counts phases, so that each has a token of its own
    intent_serial: int = 0
    attempts: int = 0
    spent: int = 0
    limits: int = 0  # rate limits met in a row
    pause: ev.AttemptEnded | None = None  # the end that set a wait
    alive: bool = False
    unsure: Step | None = None  # it has an undo and may have acted, as this step, but has no receipt
    by_hand: bool = False  # a person marked it done after it had failed
    feedback: str = ""
    output: Json = None
    receipt: Receipt | None = None
    on_branch: bool = True  # False if it acted before a revision gave the run a branch
    work: str | None = None
    landing: str | None = None
    commit: str | None = None
    started: float | None = None
    finished: float | None = None

    @property
    def retries(self) -> int:
        return DEFAULT_RETRIES if self.step.retries is None else self.step.retries

    @property
    def effort(self) -> float:
        if self.step.effort is not None:
            return seconds(self.step.effort)
        return GUESSED_EFFORT[self.step.action] if self.kind == "step" else 0.0

    @property
    def is_agent(self) -> bool:
        return self.kind == "step" and self.step.action == "role" and self.child is None

    @property
    def writes(self) -> tuple[str, ...]:
        """What it locks. A planner step's `writes` is only a ceiling for its child."""
        return () if self.step.role == "planner" else self.step.writes

    @property
    def acted(self) -> bool:
        """Whether its latest attempt left a receipt. Doubt about such a step is doubt about its undo."""
        return self.receipt is not None and self.receipt.intent is self.intent

    @property
    def undo_unsettled(self) -> bool:
        """Whether its undo has failed or is in doubt."""
        failed = self.receipt is not None and self.receipt.undo_failure is not None
        return failed or (self.state == "in_doubt" and self.acted)

    @property
    def unstarted(self) -> bool:
        return self.state in ("pending", "waiting") and self.next == "act"

    @property
    def locked(self) -> str | None:
        """Why no revision may change this step, if none may."""
        if self.state in ("done", "in_doubt", "undone"):
            return "is " + self.state.replace("_", " ")
        if self.receipt is not None:
            return "holds a receipt"
        acting = self.running is not None or self.alive or (self.child is not None and self.child.adopted)
        return "is running" if acting else None


@dataclass(slots=True, eq=False)
class Receipt:
    node: Node
    step: Step
    intent: ev.AttemptStarted
    approved_by: str
    confirmed_by: str | None
    settled_by: str | None  # "probe", or the person who resolved its doubt
    ok: bool
    output: Json
    at: float
    undone: float | None = None
    undo_failure: str | None = None


@dataclass(eq=False, repr=False)
class Stream:
    """One plan in a run: its own, or the child plan of a planner step."""

    parent: Node | None
    plan: Plan = field(default_factory=lambda: Plan.model_construct(title="", steps=()))
    digest: str | None = None
    own: set[str] = field(default_factory=set)  # the last version that a person supplied, and all since
    approved_by: str = ""
    approved_at: float = 0.0
    nodes: dict[str, Node] = field(default_factory=dict)  # by their ids in the plan
    assumptions: dict[str, Assumption] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    given: dict[str, Json] = field(default_factory=dict)  # answers that people gave
    requests: list[ev.ReplanRequested] = field(default_factory=list)
    proposal: ev.VersionProposed | None = None
    approval: ev.VersionApproved | None = None
    rejection: tuple[int, str] | None = None  # the requests that a rejected revision had answered, and why
    tried: set[str] = field(default_factory=set)  # digests adopted or rejected
    held: set[Node] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.id = self.parent.id if self.parent else ""
        self.prefix = f"{self.id}/" if self.id else ""
        self.recheck = self._chore("recheck", "Recheck the assumptions")
        self.replan = self._chore("replan", "Revise the plan")

    def _chore(self, phase: Phase, title: str) -> Node:
        step = Step.model_construct(id=phase, title=title, role="planner" if phase == "replan" else None)
        return Node(f"{self.prefix}({phase})", step, self, kind="chore", next=phase, rank=float("inf"))

    @property
    def adopted(self) -> bool:
        return self.digest is not None

    @property
    def on_failure(self) -> str:
        """A child plan is part of its parent, so a stricter word further up holds for it too."""
        above = self.parent.stream.on_failure if self.parent else "replan"
        return max(above, self.plan.on_failure or "replan", key=("replan", "stop", "undo").index)

    @property
    def answers(self) -> dict[str, Json]:
        written = {id: q.answer for id, q in self.questions.items() if q.answer is not None}
        return self.given | written

    def install(self, plan: Plan, digest: str) -> list[Node]:
        """Make the graph that of `plan`, keeping the nodes that stay. Gives the nodes that left."""
        self.plan, self.digest = plan, digest
        self.tried.add(digest)
        self.own.add(digest)
        self.assumptions = {a.id or f"#{n}": a for n, a in enumerate(plan.assumptions, 1)}
        asked, self.questions = self.questions, {question.id: question for question in plan.questions}
        same = {
            question.id
            for question in plan.questions
            if question.id in asked and asked[question.id].text == question.text
        }
        self.given = {id: answer for id, answer in self.given.items() if id in same}
        old, self.nodes = self.nodes, {}
        base = self.parent.order if self.parent else ()
        for index, step in enumerate(steps_of(plan)):
            node = old.pop(step.id, None) or Node(self.prefix + step.id, step, self)
            node.step, node.order, node.dependants = step, (*base, index), []
            self.nodes[step.id] = node
        if plan.acceptance is not None:
            node = self.nodes[ACCEPTANCE]
            node.kind, node.next = "acceptance", "join"
        for node in self.nodes.values():
            self._link(node)
        if self.parent is not None:
            self._link_child(self.parent)
        self._rank()
        return list(old.values())

    def _link(self, node: Node) -> None:
        found, nodes = links(node.step), self.nodes
        node.needs = [nodes[id] for id in found.needs] if found.needs else ()
        node.after = [nodes[id] for id in found.after] if found.after else ()
        node.questions = found.answers
        if self.questions:
            asked = [id for id, q in self.questions.items() if not q.blocks or node.step.id in q.blocks]
            node.questions = [*found.answers, *asked]
        node.unmet = 0
        for before in (*node.needs, *node.after):
            before.dependants.append(node)
            node.unmet += not before.ended
        if node.child is not None:
            node.after = [*node.after, *node.child.nodes.values()]
            node.unmet += sum(not inner.ended for inner in node.child.nodes.values())

    def _link_child(self, parent: Node) -> None:
        parent.after = [*(node for node in parent.after if node.stream is not self), *self.nodes.values()]
        for node in self.nodes.values():
            node.dependants.append(parent)
        parent.unmet = sum(not before.ended for before in (*parent.needs, *parent.after))

    def _rank(self) -> None:
        beyond = max((node.rank for node in self.parent.dependants), default=0.0) if self.parent else 0.0
        inner = self.parent is not None
        waiting = {node: len(node.dependants) - inner for node in self.nodes.values()}
        ready = [node for node, count in waiting.items() if not count]
        for node in waiting:
            node.rank = beyond
        while ready:
            node = ready.pop()
            node.rank += 0.0 if node.step.waive is not None else node.effort
            for before in (*node.needs, *node.after):
                if before.stream is self:
                    before.rank = max(before.rank, node.rank)
                    waiting[before] -= 1
                    if not waiting[before]:
                        ready.append(before)

    def names(self, nodes: Iterable[Node], inputs: dict[str, Json], absent: Json) -> dict[str, Json]:
        """What references and conditions can see. `absent` stands for a step that gave no output."""
        steps = {
            node.step.id: node.output if node.state in ("done", "undone") else absent
            for node in nodes
            if node.stream is self
        }
        if self.parent is not None:
            inputs = {given.name: given.default for given in self.plan.inputs} | inputs
        return {"steps": steps, "inputs": inputs, "answers": self.answers if self.questions else {}}

    def output(self, inputs: dict[str, Json]) -> Json:
        """The plan's result. A child plan that names none gives all its steps' outputs."""
        if self.plan.output is not None:
            names = self.names(self.nodes.values(), inputs, references.SKIPPED)
            return references.resolve(self.plan.output, names)
        if self.parent is None:
            return None
        return {id: node.output for id, node in self.nodes.items() if node.kind == "step"}


def steps_of(plan: Plan) -> Sequence[Step]:
    """The plan's steps, with its acceptance as the last."""
    if plan.acceptance is None:
        return plan.steps
    criteria = plan.acceptance
    last = Step.model_construct(
        id=ACCEPTANCE,
        title="Check the whole result",
        after=tuple(step.id for step in plan.steps),
        check=criteria.check,
        expect=criteria.expect,
        accept=criteria.accept,
    )
    return (*plan.steps, last)


def _reach(start: Iterable[Node], edges: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    queue = list(dict.fromkeys(start))
    seen = set(queue)
    for node in queue:
        yield node
        for other in edges(node):
            if other not in seen:
                seen.add(other)
                queue.append(other)


def downstream(nodes: Iterable[Node], but: Container[Node] = ()) -> Iterator[Node]:
    """These nodes and all that depends on them in their own streams, going no further than `but`."""
    return _reach(
        nodes, lambda node: [n for n in node.dependants if n.stream is node.stream and n not in but]
    )


def _before(node: Node) -> list[Node]:
    found = [*node.needs, *node.after]
    while (parent := node.stream.parent) is not None:
        found += [other for other in (*parent.needs, *parent.after) if other.stream is parent.stream]
        node = parent
    return found


def ancestors(node: Node) -> Iterator[Node]:
    """All that comes before the node, nearest first, across streams."""
    return _reach(_before(node), _before)


def lineage(node: Node) -> Iterator[Node]:
    """The node, its planner step, that one's planner step, and so on."""
    current: Node | None = node
    while current is not None:
        yield current
        current = current.stream.parent


def within(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes and the steps of their child plans, in file order."""
    for node in nodes:
        yield node
        if node.child is not None:
            yield from within(node.child.nodes.values())
