"""A run as people see it: its state, each step's reason, all that awaits them, and its receipts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from foreplan.core import events as ev
from foreplan.core import prompts, remedies, waiting
from foreplan.core.lifecycle import StepState
from foreplan.core.node import Node, ReceiptRecord
from foreplan.core.people import Prompt, detached
from foreplan.core.remedies import Remedy
from foreplan.core.results import UNSAVED
from foreplan.core.state import Run, Spending
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing


@dataclass(slots=True)
class StepResult:
    """How one step of a run stands."""

    id: str
    title: str = ""
    state: StepState = "pending"
    attempts: int = 0
    output: Json = None
    reason: str = ""
    commit: str | None = None


@dataclass(kw_only=True)
class RunResult:
    """How a run stands: its state, its steps and output, and what a person can do next."""

    run: str
    state: ev.RunState
    reason: str = ""
    version: int = 1
    digest: str
    environment: str | None = None
    branch: str | None = None
    output: Json = None
    steps: dict[str, StepResult]
    usage: Spending = field(default_factory=Spending)
    prompts: list[Prompt] = field(default_factory=list)  # all that awaits a person
    remedies: list[Remedy] = field(default_factory=list)  # what they can do about it
    notes: list[str] = field(default_factory=list)
    wake_at: float | None = None  # when it is next worth resuming, in seconds since 1970
    forgotten: bool = False  # only a stub is left, with no steps and no output
    # These two are about the call that gave the result, and not about the run.
    joined: Literal["unfinished", "ended"] | None = field(default=None, compare=False)  # an earlier run
    waits_for: str | None = field(default=None, compare=False)  # an earlier period's unfinished run

    def to_dict(self) -> dict[str, Json]:
        """The JSON that `foreplan status --json` prints."""
        fields = StepResult.__slots__
        return vars(self) | {
            "steps": [{name: getattr(step, name) for name in fields} for step in self.steps.values()],
            "usage": self.usage.to_dict(),
            "remedies": [dict(vars(remedy)) for remedy in self.remedies],
            "prompts": [
                {
                    "kind": p.kind,
                    "id": p.id,
                    "text": p.text,
                    "args": p.args,
                    "digest": p.digest,
                    "expires": p.expires,
                    "approvers": p.approvers,
                    "barred": p.barred,
                }
                for p in self.prompts
            ],
        }


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """The record of an effect on the outside world: the call, its result, and who approved it."""

    run: str
    step: str
    tool: str | None
    command: str | None
    args: dict[str, Json]
    key: str
    version: int
    approved_by: str
    environment: str | None = None
    inputs_by: str | None = None  # who chose the run's inputs, unless all have their defaults
    confirmed_by: str | None
    settled_by: str | None  # after doubt: "probe", or the person who resolved it
    ok: bool
    output: Json
    acted: bool | None  # None: a command failed, and nobody has said whether it had acted first
    at: float
    reversible: bool
    undone_at: float | None


def result(run: Run, live: bool, now: float | None = None) -> RunResult:
    """`live` is whether an engine holds the run. Given `now`, an `ask` past its timeout shows as expired."""
    open, stop = prompts.open(run, now), run.stop
    lapsed = [node for node in run.attention if now is not None and prompts.expired(node, now)]
    if stop is not None:
        state, reason = stop.state, stop.reason
        if open and (lapsed or (stop.ready and not run.winding_down)):
            state, reason = "waiting", prompts.summary(open)
        elif lapsed and state == "waiting":
            state, reason = (
                "interrupted",
                f'step "{lapsed[0].id}" has expired: {prompts.unanswered(lapsed[0])}',
            )
    elif not live:
        state, reason = "interrupted", "its process was killed or crashed"
    elif open and not run.active:
        state, reason = "waiting", prompts.summary(open)
    else:
        state, reason = "running", ""
    steps = {node.id: step_result(node, live and stop is None) for node in run.steps()}
    for node in lapsed:
        steps[node.id].state, steps[node.id].reason = "failed", prompts.unanswered(node)
    return RunResult(
        run=run.id,
        state=state,
        reason=reason,
        version=run.version,
        digest=run.forgotten.digest if run.forgotten else run.root.digest or "",
        forgotten=run.forgotten is not None,
        environment=run.start.environment,
        branch=run.branch.branch if run.branch else None,
        output=values.public(stop.output) if stop else None,
        steps=steps,
        usage=replace(run.spending),
        prompts=[detached(prompt) for prompt in open],
        remedies=remedies.of(run, state, live and stop is None, open, lapsed),
        notes=_notes(run),
        wake_at=waiting.wake_at(run),
    )


def _notes(run: Run) -> list[str]:
    """The run's notes. What agents have left undone comes first, since a long list is cut short."""
    left = (
        (node.id, node.dialogue.caveat) for node in run.nodes.values() if node.dialogue and not node.retired
    )
    caveats = [f"{id}: not done, its agent says: {caveat}" for id, caveat in left if caveat]
    steps: dict[str, dict[str, None]] = {}  # the steps that have each note's text
    for note in run.notes:
        if not (note.text.startswith(UNSAVED) and _is_saved(run.nodes.get(note.step))):
            steps.setdefault(note.text, {}).update({note.step: None} if note.step else {})
    return caveats + [f"{listing(list(ids), 5)}: {text}" if ids else text for text, ids in steps.items()]


def _is_saved(node: Node | None) -> bool:
    return bool(node and node.work and node.work.saved and not node.attempts.alive)


def unstarted(id: str, plan: Plan, prompt: Prompt) -> RunResult:
    """The result for a run that has not begun, because its plan awaits approval."""
    steps = {step.id: StepResult(step.id, step.title, reason=prompt.text) for step in plan.steps}
    digest = prompt.digest or plan.digest
    return RunResult(
        run=id,
        state="waiting",
        reason=prompt.text,
        digest=digest,
        steps=steps,
        prompts=[prompt],
        environment=prompt.environment,
    )


def step_result(node: Node, live: bool) -> StepResult:
    state, reason, running = node.state, node.reason, node.attempts.running
    if running is not None and state == "running" and not live:
        once = running.effect == "once" and not running.staged
        state = "in_doubt" if once else "pending"
        reason = "it was cut off, and " + ("may or may not have acted" if once else "will be repeated")
    elif state == "pending" and node.hold is None:
        if node.child is not None and node.child.adopted and live:
            state, reason = "running", "its plan is under way"
        elif node.copies and node.edges.unmet:
            reason = f"{sum(it.passed for it in node.copies.values()):,} of {len(node.copies):,} have ended"
        else:
            reason = _why_pending(node, live)
    elif node.hold == "wait":
        state = "waiting"
    elif state == "done" and not node.result.known:
        reason = reason or "nobody knows its output"
    output, commit = values.public(node.result.output), node.work.landed if node.work else None
    return StepResult(node.id, node.step.title, state, node.attempts.count, output, reason, commit)


def _why_pending(node: Node, live: bool) -> str:
    if not node.edges.unmet:
        return "waits for a free lane" if live else "waits for the run to be resumed"
    names = []
    for before in node.before:
        if before.state == "failed" and not (node.step.always or before.excused):
            return f'its prerequisite "{before.id}" failed'
        if not before.edges.ended:
            names.append(before.id)
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"waits for {', '.join(names[:3])}{more}"


def receipts(run: Run) -> list[Receipt]:
    return [receipt(run, record) for record in run.receipts]


def receipt(run: Run, record: ReceiptRecord) -> Receipt:
    return Receipt(
        run=run.id,
        step=record.node.id,
        tool=record.step.tool,
        command=record.step.run,
        args=values.public(record.intent.args or {}),
        key=record.intent.key,
        version=record.intent.version,
        approved_by=record.approved_by,
        environment=run.start.environment,
        inputs_by=run.start.inputs_by,
        confirmed_by=record.confirmed_by,
        settled_by=record.settled_by,
        ok=record.ok,
        output=values.public(record.output),
        acted=record.happened,
        at=record.at,
        reversible=record.intent.undoable,
        undone_at=record.undone,
    )
