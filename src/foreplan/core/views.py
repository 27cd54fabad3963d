"""A run as people see it: its state, each step's reason, all that awaits them, and its receipts."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from foreplan.core import events as ev
from foreplan.core.graph import PASSED, Node
from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Prompt
from foreplan.core.state import Run, Spending
from foreplan.plan.model import Json, Plan, canonical
from foreplan.plan.references import BadReference


@dataclass(slots=True)
class StepResult:
    id: str
    title: str = ""
    state: ev.StepState = "pending"
    attempts: int = 0
    output: Json = None
    reason: str = ""
    commit: str | None = None


@dataclass(kw_only=True)
class RunResult:
    run: str
    state: ev.RunState
    reason: str = ""
    version: int = 1
    digest: str
    branch: str | None = None
    output: Json = None
    steps: dict[str, StepResult]
    usage: Spending = field(default_factory=Spending)
    prompts: list[Prompt] = field(default_factory=list)  # all that awaits a person
    notes: list[str] = field(default_factory=list)
    # These two are about the call that gave the result, and not about the run.
    joined: Literal["unfinished", "ended"] | None = field(default=None, compare=False)  # an earlier run
    waits_for: str | None = field(default=None, compare=False)  # an earlier period's unfinished run

    def to_dict(self) -> dict[str, Json]:
        fields = StepResult.__slots__
        return vars(self) | {
            "steps": [{name: getattr(step, name) for name in fields} for step in self.steps.values()],
            "usage": asdict(self.usage),
            "prompts": [
                {"kind": p.kind, "id": p.id, "text": p.text, "args": p.args, "digest": p.digest}
                for p in self.prompts
            ],
        }


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """An effect on the outside world, with all that led to it."""

    run: str
    step: str
    tool: str | None
    command: str | None
    args: dict[str, Json]
    key: str
    version: int
    approved_by: str
    confirmed_by: str | None
    settled_by: str | None  # after doubt: "probe", or the person who resolved it
    ok: bool
    output: Json
    at: float
    reversible: bool
    undone_at: float | None


def result(run: Run, live: bool) -> RunResult:
    """`live` is whether an engine holds the run."""
    open, stop = prompts(run), run.stop
    if stop is not None:
        state, reason = stop.state, stop.reason
        if stop.ready and open and not (run.cancel or run.undo):
            state, reason = "waiting", _awaiting(open)
    elif not live:
        state, reason = "interrupted", "its process was killed or crashed"
    elif open and not run.active:
        state, reason = "waiting", _awaiting(open)
    else:
        state, reason = "running", ""
    return RunResult(
        run=run.id,
        state=state,
        reason=reason,
        version=run.version,
        digest=run.root.digest or "",
        branch=run.branch.branch if run.branch else None,
        output=stop.output if stop else None,
        steps={node.id: step_result(node, live and stop is None) for node in run.steps()},
        usage=replace(run.spending),
        prompts=open,
        notes=list(dict.fromkeys(f"{n.step}: {n.text}" if n.step else n.text for n in run.notes)),
    )


def unstarted(id: str, plan: Plan, prompt: Prompt) -> RunResult:
    """The result for a run that has not begun, because its plan awaits approval."""
    steps = {step.id: StepResult(step.id, step.title, reason=prompt.text) for step in plan.steps}
    digest = prompt.digest or plan.digest
    return RunResult(
        run=id, state="waiting", reason=prompt.text, digest=digest, steps=steps, prompts=[prompt]
    )


def step_result(node: Node, live: bool) -> StepResult:
    state, reason = node.state, node.reason
    if state == "running" and not live:
        assert node.running is not None
        once = node.running.effect == "once"
        state = "in_doubt" if once else "pending"
        reason = "it was cut off, and " + ("may or may not have acted" if once else "will be repeated")
    elif state == "pending" and node.hold is None:
        if node.child is not None and node.child.adopted and live:
            state, reason = "running", "its plan is under way"
        else:
            reason = _why_pending(node, live)
    return StepResult(node.id, node.step.title, state, node.attempts, node.output, reason, node.commit)


def _why_pending(node: Node, live: bool) -> str:
    if not node.unmet:
        return "waits for a free lane" if live else "waits for the run to be resumed"
    names = []
    for before in (*node.needs, *node.after):
        if before.state == "failed" and not node.step.always:
            return f'its prerequisite "{before.id}" failed'
        if not before.ended:
            names.append(before.id)
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"waits for {', '.join(names[:3])}{more}"


def prompts(run: Run) -> list[Prompt]:
    found: list[Prompt] = []
    if run.stale:
        found.append(Prompt(kind="plan", run=run.id, id="", text=run.stale, digest=run.root.digest))
    for stream in () if run.cancel else run.streams.values():
        if stream.proposal is not None and stream.approval is None and not run.undo:
            found.append(
                Prompt(
                    kind="revision" if stream.adopted else "child",
                    run=run.id,
                    id=stream.id,
                    text=stream.proposal.cause,
                    digest=stream.proposal.digest,
                    plan=run.plans(stream.proposal.digest),
                    base=stream.plan if stream.adopted else None,
                )
            )
        answers = stream.answers
        for id, question in stream.questions.items():
            if id not in answers and any(id in n.questions and not n.ended for n in stream.nodes.values()):
                found.append(
                    Prompt(
                        kind="question",
                        run=run.id,
                        id=stream.prefix + id,
                        text=question.text,
                        digest=fingerprint(question.text),
                    )
                )
    for node in run.attention:
        step = node.step
        if node.gate is not None:
            what = step.tool or step.run or f"the {step.agent_role}"
            form = f"\nThe answer must fit: {canonical(step.returns)}" if step.returns else ""
            found.append(
                Prompt(
                    kind="confirm" if step.ask is None else "ask",
                    run=run.id,
                    id=node.id,
                    text=step.ask + form if step.ask else f"{step.title} ({what})" if step.title else what,
                    args=node.gate.args,
                    digest=node.gate.digest,
                )
            )
        elif node.state == "in_doubt" and node.running is None:
            args = node.intent.args if node.intent else None
            found.append(Prompt(kind="doubt", run=run.id, id=node.id, text=node.reason, args=args))
        elif node.hold == "budget" and not any(prompt.kind == "budget" for prompt in found):
            found.append(Prompt(kind="budget", run=run.id, id=node.id, text=node.reason))
    return found


def _awaiting(open: list[Prompt]) -> str:
    first = open[0]
    what = {
        "plan": first.text,
        "budget": first.text,
        "revision": "a revision awaits approval",
        "child": f'the plan of step "{first.id}" awaits approval',
        "confirm": f'step "{first.id}" awaits confirmation',
        "ask": f'step "{first.id}" awaits an answer',
        "question": f'the question "{first.id}" awaits an answer',
        "doubt": f'step "{first.id}" is in doubt',
    }[first.kind]
    return what + (f" (and {len(open) - 1} more)" if len(open) > 1 else "")


def conclusion(run: Run, interrupted: bool) -> ev.RunStopped:
    """How a run stands when its engine has nothing more to do for it."""
    open = prompts(run)
    unfinished = [node for node in run.steps() if node.state not in PASSED]
    failed = next((node for node in unfinished if node.state == "failed"), None)
    if run.cancel and not run.undo:
        why = f": {run.cancel.why}" if run.cancel.why else ""
        doubt = f"\n{_awaiting(open)}" if open else ""
        return ev.RunStopped(state="cancelled", reason=f"{run.cancel.by} cancelled it{why}{doubt}")
    if interrupted and (unfinished or run.undo):
        return ev.RunStopped(state="interrupted", reason="it was interrupted")
    if open:
        return ev.RunStopped(state="waiting", reason=_awaiting(open))
    if undying := next((n for n in run.nodes.values() if n.alive and (run.undo or not n.ended)), None):
        return ev.RunStopped(
            state="waiting",
            reason=f'an attempt of step "{undying.id}" has not ended, or its work is not saved',
        )
    if any(not node.ended for node in unfinished):
        return ev.ready()
    if run.undo:
        return _rolled_back(run)
    if failed is not None:
        summary = failed.reason.partition("\n")[0]
        return ev.RunStopped(state="failed", reason=f'step "{failed.id}" failed: {summary}')
    try:
        return ev.RunStopped(state="done", output=run.root.output(run.start.inputs))
    except BadReference as error:
        return ev.RunStopped(state="failed", reason=f"the plan's output: {error}")


def _rolled_back(run: Run) -> ev.RunStopped:
    assert run.undo is not None
    standing = [receipt for receipt in run.receipts if receipt.undone is None]
    if left := [
        receipt for receipt in standing if receipt.intent.undoable and receipt is receipt.node.receipt
    ]:
        names = ", ".join(dict.fromkeys(receipt.node.id for receipt in left))
        if failure := next((receipt for receipt in left if receipt.undo_failure), None):
            why = f'the undo of step "{failure.node.id}" failed: {failure.undo_failure}'
            return ev.RunStopped(state="failed", reason=f"{why}\nNot undone: {names}")
        return ev.RunStopped(state="interrupted", reason=f"still to undo: {names}")
    reason = f"rolled back because {run.undo.why}" if run.undo.automatic else f"{run.undo.by} undid it"
    if standing:
        final = (r.node.id + f" (attempt {r.intent.number})" * (r is not r.node.receipt) for r in standing)
        reason += f"\nCannot be undone: {', '.join(final)}"
    if unsure := [node.id for node in run.nodes.values() if node.unsure is not None]:
        reason += f"\nMay have acted, and not undone: {', '.join(unsure)}"
    return ev.RunStopped(state="undone", reason=reason)


def receipts(run: Run) -> list[Receipt]:
    return [
        Receipt(
            run=run.id,
            step=receipt.node.id,
            tool=receipt.step.tool,
            command=receipt.step.run,
            args=receipt.intent.args or {},
            key=receipt.intent.key,
            version=receipt.intent.version,
            approved_by=receipt.approved_by,
            confirmed_by=receipt.confirmed_by,
            settled_by=receipt.settled_by,
            ok=receipt.ok,
            output=receipt.output,
            at=receipt.at,
            reversible=receipt.intent.undoable,
            undone_at=receipt.undone,
        )
        for receipt in run.receipts
    ]
