"""What people can do to a run. Each function checks the request against the state, then records it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from foreplan.core import events as ev
from foreplan.core.graph import Node, Stream
from foreplan.core.outcomes import rollback, voiding
from foreplan.core.protocols import Decision, Prompt
from foreplan.core.state import Run
from foreplan.core.terms import Emit, Terms
from foreplan.core.views import prompts
from foreplan.errors import ForeplanError
from foreplan.plan import schemas
from foreplan.plan.model import Json
from foreplan.plan.words import suggest

VERDICTS: tuple[Literal["done", "retry", "failed"], ...] = ("done", "retry", "failed")


def answer(run: Run, emit: Emit, id: str, value: bool | str, by: str, digest: str | None = None) -> None:
    """Reply to a gate or a question. `digest` is that of the call which the person saw."""
    open = [prompt for prompt in prompts(run) if prompt.kind in ("confirm", "ask", "question")]
    prompt = next((prompt for prompt in open if prompt.id == id), None)
    if prompt is None:
        node = run.nodes.get(id)
        if node is not None and node.confirmed is not None:
            raise ForeplanError(
                f'step "{id}" of run {run.id} was already answered, by {node.confirmed.by}\n'
                "  An answer is final. To keep it from taking effect, cancel the run."
            )
        raise ForeplanError(f'nothing called "{id}" awaits an answer in run {run.id}\n  {_choices(id, open)}')
    if prompt.kind == "confirm" and not isinstance(value, bool):
        raise ForeplanError(f'step "{id}" awaits a confirmation, not text\n  Answer yes or no.')
    if prompt.kind == "ask" and (fault := misfit(run.nodes[id], value)):
        raise ForeplanError(f"{fault}\n  Answer again.")
    if digest is not None and digest != prompt.digest:
        raise ForeplanError(f'the details of "{id}" have changed since you saw them\n  Look again.')
    emit(
        ev.Answered(step=id, value=value, by=by, digest=None if prompt.kind == "question" else prompt.digest)
    )


def misfit(node: Node, answer: bool | str) -> str | None:
    """Why an `ask` cannot take this answer, if it cannot."""
    schema = node.step.returns
    fault = schema is not None and schemas.mismatch(schema, schemas.reading(schema, answer))
    return f'the answer does not fit the `returns` of step "{node.id}": {fault}' if fault else None


def _choices(id: str, open: Collection[Prompt]) -> str:
    return (
        suggest(id, [prompt.id for prompt in open], "open prompts") if open else "Nothing else does either."
    )


def resolve(
    run: Run, emit: Emit, id: str, verdict: Literal["done", "retry", "failed"], by: str, output: Json = None
) -> None:
    node = step_of(run, id)
    undoing = node.undo_unsettled
    doubted = undoing or node.state == "in_doubt"
    if not doubted and node.state != "failed":
        state = node.state.replace("_", " ")
        raise ForeplanError(
            f'step "{id}" is {state}\n  Only a step that is in doubt or failed can be resolved.'
        )
    if node.running is not None:
        raise ForeplanError(f'step "{id}" is being probed\n  Wait a moment, and look at its status.')
    if not doubted and (run.cancel or run.undo):
        raise ForeplanError(
            f"run {run.id} was cancelled or undone\n  Start a new one with: foreplan run PLAN --again"
        )
    if not doubted and verdict == "failed":
        raise ForeplanError(f'step "{id}" has already failed\n  Resolve it as done, or retry it.')
    if output is not None and node.receipt is not None and node.receipt.ok and node.acted:
        raise ForeplanError(f'step "{id}" holds a receipt, and its output is final\n  Leave out the output.')
    stream, proposal = node.stream, node.stream.proposal
    answered = stream.requests[: proposal.requests] if proposal else ()
    if any((request.cause, request.subject) == ("failure", node.step.id) for request in answered):
        withdraw(emit, stream, f'step "{id}" was resolved')
    voided = voiding(node) if doubted and not undoing and verdict != "done" else None
    emit(ev.Resolved(step=id, verdict=verdict, by=by, output=output))
    if voided is not None:
        emit(voided)
    if undoing and verdict == "done":
        emit(ev.StepEnded(step=id, state="undone"))
    elif undoing and verdict == "failed":
        emit(ev.UndoFailed(step=id, reason=f"{by} said so"))
    elif verdict == "failed":
        emit(ev.StepEnded(step=id, state="failed", reason=f"{by} resolved it as failed", cause="person"))
        if node.stream.on_failure == "undo" and not (run.cancel or run.undo):
            emit(rollback(node))


def outdate(run: Run, emit: Emit, node: Node, output: Json) -> None:
    """A `once` call that outlived its timeout has succeeded after all, whatever was said meanwhile."""
    undoing = node.last is not node.intent
    if node.state != "undone" if undoing else not node.acted:
        emit(ev.StepInDoubt(step=node.id, reason="it ended after its timeout"))
        resolve(run, emit, node.id, "done", "its late result", None if undoing else output)


def step_of(run: Run, id: str) -> Node:
    node = run.nodes.get(id)
    gone = node and node.kind == "retired" and node.state != "in_doubt" and not node.undo_unsettled
    if node is None or node.kind == "chore" or gone:
        known = suggest(id, [node.id for node in run.steps()], "steps")
        raise ForeplanError(f'run {run.id} has no step "{id}"\n  {known}')
    return node


def proposing(run: Run, step: str | None = None, digest: str | None = None) -> Stream:
    """The stream whose revision or child plan awaits a decision."""
    streams = [s for s in run.streams.values() if s.proposal and not s.approval and step in (None, s.id)]
    if not streams or run.cancel or run.undo:
        raise ForeplanError(f"run {run.id} has no revision or child plan that awaits approval")
    if digest is not None:
        streams = [s for s in streams if s.proposal and s.proposal.digest == digest]
        if not streams:
            raise ForeplanError(f"what awaits approval in run {run.id} is not {digest}\n  Look at it again.")
    elif len(streams) > 1:
        names = ", ".join(f"{run.id}/{stream.id}" for stream in streams)
        raise ForeplanError(f"several plans of run {run.id} await approval\n  Name one of them: {names}")
    return streams[0]


def approve(run: Run, emit: Emit, stream: Stream, terms: Terms, by: str) -> None:
    assert stream.proposal is not None
    digest = stream.proposal.digest
    emit(ev.VersionApproved(stream=stream.id, digest=digest, by=by, pins=terms.pins(run.plans(digest))))


def reject(emit: Emit, stream: Stream, by: str, why: str) -> None:
    assert stream.proposal is not None
    emit(ev.VersionRejected(stream=stream.id, digest=stream.proposal.digest, by=by, why=why))


def withdraw(emit: Emit, stream: Stream, why: str) -> None:
    assert stream.proposal is not None
    digest = stream.proposal.digest
    emit(ev.VersionRejected(stream=stream.id, digest=digest, by="Foreplan", why=why, withdrawn=True))


def replan(run: Run, emit: Emit, terms: Terms, by: str, why: str) -> None:
    refuse_if_over(run)
    if reason := terms.cannot_replan(run):
        raise ForeplanError(
            f"cannot replan run {run.id}: {reason}\n  Change that, or edit the plan yourself."
        )
    if run.root.proposal is not None:
        reject(emit, run.root, by, why)
    steps = [id for id, node in run.root.nodes.items() if not node.locked or node.state == "failed"]
    emit(ev.ReplanRequested(cause="person", subject=by, evidence=why, steps=steps))


def cancel(run: Run, emit: Emit, by: str, why: str) -> None:
    if run.cancel is None:
        refuse_if_over(run)
        emit(ev.CancelRequested(by=by, why=why))


def undo(run: Run, emit: Emit, by: str, stale: bool = False) -> None:
    for node in run.nodes.values():
        if node.running is not None or node.state == "in_doubt":
            running = node.running is not None
            remedy = (
                "Wait for it, or cancel the run."
                if running
                else f"Settle it first: resolve {run.id} {node.id}"
            )
            state = "running" if running else "in doubt"
            raise ForeplanError(f'cannot undo run {run.id}: step "{node.id}" is {state}\n  {remedy}')
    if not (run.stop and run.stop.state == "undone"):
        emit(ev.UndoRequested(by=by, stale=stale))


def refuse_if_over(run: Run) -> None:
    if run.ended or run.cancel or run.undo:
        how = "was undone" if run.undo else "was cancelled" if run.cancel else "is done"
        raise ForeplanError(f"run {run.id} {how}\n  Start a new one with: foreplan run PLAN --again")


def decide(run: Run, emit: Emit, terms: Terms, prompt: Prompt, decision: Decision) -> None:
    """Record an approver's reply to a prompt."""
    value, by = decision.value, decision.by or "approver"
    if prompt.kind in ("revision", "child"):
        stream = proposing(run, prompt.id, prompt.digest)
        if value is True:
            approve(run, emit, stream, terms, by)
        else:
            reject(emit, stream, by, decision.why or (value if isinstance(value, str) else "no reason given"))
    elif prompt.kind != "doubt":
        answer(run, emit, prompt.id, value, by, prompt.digest)
    else:
        for verdict in VERDICTS:  # a bare yes settles no doubt
            if value == verdict:
                resolve(run, emit, prompt.id, verdict, by)
