"""What people can do to a run. Each function checks the request against the state, then records it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Final, Literal, TypeAlias

from foreplan.core import (
    approvers,
    cleanup,
    optional,
    prompts,
    proposals,
    readers,
    repeating,
    telling,
    waiting,
)
from foreplan.core import events as ev
from foreplan.core import undo as rollbacks
from foreplan.core.config import Config
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import dependants, within
from foreplan.core.lifecycle import JUDGING, PASSED
from foreplan.core.node import Node
from foreplan.core.people import Decision, Prompt
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import kinds, schemas
from foreplan.plan.approvers import Restriction, Signature
from foreplan.plan.model import Json
from foreplan.plan.words import command, listing, suggest

Verdict: TypeAlias = Literal["done", "retry", "failed"]
VERDICTS: tuple[Verdict, ...] = ("done", "retry", "failed")


class _Unknown:
    def __repr__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Final = _Unknown()  # no output was given, which is not the same as null


def answer(
    run: Run, emit: Emit, id: str, value: Json, by: Signature | str, now: float, digest: str | None = None
) -> None:
    """Reply to a gate or a question. `digest` is that of the call which the person saw."""
    node = run.nodes.get(id)
    if node is not None and prompts.expired(node, now):
        raise ForeplanError(
            f'step "{id}" of run {run.id} takes no more answers: {prompts.unanswered(node)}\n'
            f"  Go on with: foreplan resume {run.id}"
        )
    prompt = prompts.answerable(run, id)
    if prompt is None:
        if answered := [it for it in run.clarifications if it.step == id]:
            raise ForeplanError(
                f'step "{id}" of run {run.id} was already answered, by {answered[-1].by}\n'
                f"  To say more: {command('tell', run.id, id, 'TEXT')}"
            )
        if node is not None and node.gate is not None and node.gate.reply is not None:
            raise ForeplanError(
                f'step "{id}" of run {run.id} was already answered, by {node.gate.reply.by}\n'
                "  An answer is final. To keep it from taking effect, cancel the run."
            )
        open = [it for it in prompts.open(run, now) if it.kind in ("confirm", "ask", "question")]
        raise ForeplanError(f'nothing called "{id}" awaits an answer in run {run.id}\n  {_choices(id, open)}')
    by = Restriction(prompt.approvers, prompt.barred).signer(by, f'answer "{id}" of run {run.id}')
    if prompt.kind == "confirm" and not isinstance(value, bool):
        raise ForeplanError(f'step "{id}" awaits a confirmation, not text\n  Answer yes or no.')
    if prompt.kind == "ask" and isinstance(value, bool | str) and (fault := misfit(run.nodes[id], value)):
        raise ForeplanError(f"{fault}\n  Answer again.")
    if digest is not None and digest != prompt.digest:
        raise ForeplanError(f'the details of "{id}" have changed since you saw them\n  Look again.')
    if prompt.kind == "base":
        _rule_on_base(run, emit, value, by)
        return
    if prompt.kind == "ask" and node is not None and node.open_question is not None:
        telling.answer(emit, node, value, by)
        return
    gate = node.gate if node is not None and prompt.kind != "question" else None
    digest = gate.opened.digest if gate else None
    emit(ev.Answered(step=id, value=value, by=by, digest=digest))


def _rule_on_base(run: Run, emit: Emit, value: Json, by: str) -> None:
    word, checks = value.strip().lower() if isinstance(value, str) else None, list(run.queue.awaited())
    if word not in ("waive", "retry"):
        raise ForeplanError(
            'the prompt "base" takes "waive" or "retry"\n'
            "  --text waive goes on without the check, and --text retry holds the steps to it."
        )
    emit(ev.BaseAnswered(checks=checks, waive=word == "waive", by=by))
    for check in checks if word == "waive" else ():
        emit(ev.Noted(step="", text=f"{by} waived the workspace check `{check}`, which failed on the tip."))


def misfit(node: Node, answer: bool | str) -> str | None:
    """Why an `ask` cannot take this answer, if it cannot."""
    schema = node.step.returns if node.step.ask is not None else None
    fault = schema is not None and schemas.mismatch(schema, schemas.reading(schema, answer))
    return f'the answer does not fit the `returns` of step "{node.id}": {fault}' if fault else None


def _choices(id: str, open: Collection[Prompt]) -> str:
    return (
        suggest(id, [prompt.id for prompt in open], "open prompts") if open else "Nothing else does either."
    )


def settler(run: Run, id: str, verdict: Verdict, by: Signature, config: Config) -> str:
    """Check that `by` may resolve the step, and give the name to record. Anyone may retry a plain failure."""
    node = step_of(run, id)
    if verdict != "done" and node.state != "in_doubt" and not node.undo_unsettled:
        return by.name
    return approvers.to_settle(run, node, config).signer(by, f'resolve "{id}" of run {run.id}')


def resolve(run: Run, emit: Emit, id: str, verdict: Verdict, by: str, output: Json = UNKNOWN) -> None:
    """Settle a step that is in doubt or has failed, or give an output that nobody knew."""
    from foreplan.core.outcomes import rollback, voiding

    node = step_of(run, id)
    if _lacks_only_output(run, node, verdict):
        if verdict != "done" or output is UNKNOWN:
            raise ForeplanError(f'step "{id}" has acted, and nobody knows its output\n  {_give(run, node)}')
        emit(ev.OutputGiven(step=id, output=output, by=by))
        return
    _require_resolvable(run, node, verdict, output)
    if node.kind is kinds.EACH and verdict == "done":
        raise ForeplanError(f'step "{id}" has no list of items\n  Retry it, or change it in the plan.')
    if node.excused:  # what has followed from its failure must be decided again
        _reopen(
            emit,
            node,
            list(dependants(node))[1:],
            f'the run has gone on without "{id}"',
            f'{by} resolved "{id}"',
        )
    stream, proposal = node.stream, node.stream.proposal
    answered = stream.requests[: proposal.requests] if proposal else ()
    if proposal and any((request.cause, request.subject) == ("failure", node.name) for request in answered):
        proposals.withdraw(run, emit, proposal, f'step "{id}" was resolved')
    undoing, failed = node.undo_unsettled, node.result.cause is not None
    voided = voiding(node) if node.doubt and node.doubt.about == "act" and verdict != "done" else None
    for event in waiting.voiding(run, [node]) if verdict == "retry" and node.wait else ():
        emit(event)
    # A null output gets its own `OutputGiven`: in `Resolved`, null means that the step keeps its output.
    known = _has_output(node) if output is UNKNOWN else output is not None
    emit(
        ev.Resolved(
            step=id, verdict=verdict, by=by, output=None if output is UNKNOWN else output, known=known
        )
    )
    if output is None and verdict == "done" and not undoing:
        emit(ev.OutputGiven(step=id, by=by))
    if voided is not None:
        emit(voided)
    if undoing and verdict == "done":
        emit(ev.StepEnded(step=id, state="undone"))
    elif undoing and verdict == "failed":
        emit(ev.UndoFailed(step=id, reason=f"{by} said so"))
    elif verdict == "failed" and not failed:
        reason, excused = f"{by} resolved it as failed", optional.covers(node, "person")
        emit(ev.StepEnded(step=id, state="failed", reason=reason, cause="person", excused=excused))
        if stream.on_failure == "undo" and run.goes_on(stream) and not excused:
            emit(rollback(node))


def _lacks_only_output(run: Run, node: Node, verdict: Verdict) -> bool:
    """Whether the step is known to have acted, so that there is nothing to say of it but its output."""
    if node.result.known or node.doubt is not None or node.undo_unsettled:
        return False
    if node.state == "failed":  # it can still be tried again
        return verdict == "done" and run.unknown.get(node, False)
    return node.state == "done" or node.next in JUDGING or run.unknown.get(node, False)


def _has_output(node: Node) -> bool:
    """Whether the step got as far as an output of its own, and failed only its checks."""
    return node.result.known and node.next in JUDGING


def needs_output(run: Run, node: Node) -> bool:
    """Whether a person who marks the step as done must also say what it gave."""
    goes_on = run.goes_on(node.stream) and not node.undo_unsettled
    return goes_on and not _has_output(node) and (readers.judged(node) or readers.is_read(node))


def _give(run: Run, node: Node) -> str:
    return f"Give it with: foreplan resolve {run.id} {node.id} --done --output JSON"


def _require_resolvable(run: Run, node: Node, verdict: Verdict, output: Json) -> None:
    id, doubted = node.id, node.undo_unsettled or node.state == "in_doubt"
    if not doubted and node.state != "failed":
        state = node.state.replace("_", " ")
        raise ForeplanError(
            f'step "{id}" is {state}\n  Only a step that is in doubt or failed can be resolved.'
        )
    if node.attempts.running is not None:
        raise ForeplanError(f'step "{id}" is being probed\n  Wait a moment, and look at its status.')
    rolled_back = node.child is not None and node.child.rollback is not None
    if not doubted and (rolled_back or not (run.goes_on(node.stream) or node.step.always)):
        if not run.winding_down:
            raise ForeplanError(
                f'step "{id}" belongs to a plan that was rolled back\n'
                "  Revise the run's plan, with a new step in its place."
            )
        raise ForeplanError(
            f"run {run.id} was cancelled or undone\n  Start a new one with: foreplan run PLAN --again"
        )
    if not doubted and verdict == "failed":
        raise ForeplanError(f'step "{id}" has already failed\n  Resolve it as done, or retry it.')
    receipt = node.receipt if node.acted else None
    if output is not UNKNOWN and receipt is not None and receipt.ok and receipt.known:
        raise ForeplanError(f'step "{id}" holds a receipt, and its output is final\n  Leave out the output.')
    if verdict == "done" and output is UNKNOWN and needs_output(run, node):
        raise ForeplanError(f'the plan reads the output of step "{id}"\n  {_give(run, node)}')
    if not doubted and run.cleanups:
        for other in dependants(node):
            if other.step.always and other.attempts.running is not None:
                raise ForeplanError(
                    f'step "{other.id}" is cleaning up after "{id}"\n  Wait for it to end, then try again.'
                )


def succeeded_late(run: Run, emit: Emit, node: Node, output: Json) -> None:
    """A `once` call that outlived its timeout has succeeded after all, whatever was said meanwhile."""
    undoing = node.attempts.last is not None and node.attempts.last.phase == "undo"
    if node.state != "undone" if undoing else not node.acted:
        about: ev.Doubted = "undo" if undoing else "act"
        emit(ev.StepInDoubt(step=node.id, reason="it ended after its timeout", about=about))
        resolve(run, emit, node.id, "done", "its late result", UNKNOWN if undoing else output)
    elif not undoing and not node.result.known:
        emit(ev.OutputGiven(step=node.id, output=output, by="its late result"))


def redo(run: Run, emit: Emit, id: str, by: str) -> None:
    """Reopen a finished step that is safe to repeat, and all that depends on it."""
    first = step_of(run, id)
    if not run.goes_on(first.stream):
        refuse_if_over(run)
        raise ForeplanError(f'step "{id}" belongs to a plan that was rolled back\n  Revise the plan instead.')
    if first.state not in ("done", "skipped"):
        remedy = f"Try it again with: {command('retry', run.id, id)}"
        raise ForeplanError(
            f'step "{id}" is {first.state.replace("_", " ")}, and only a finished step can be redone\n'
            f"  {remedy if first.state == 'failed' else 'Wait for it to end.'}"
        )
    nodes = list(dict.fromkeys((*within([first]), *dependants(first))))
    signals = waiting.voiding(run, nodes)
    _reopen(emit, first, nodes, f'cannot redo "{id}"', f'{by} asked to redo "{id}"')
    for event in signals:
        emit(event)


def _reopen(emit: Emit, first: Node, nodes: Sequence[Node], refusal: str, reason: str) -> None:
    for node in nodes:
        if node.attempts.running is not None or node.attempts.alive:
            raise ForeplanError(f'{refusal}: step "{node.id}" is running\n  Wait for it to end.')
    if acted := [node.id for node in nodes if cleanup.has_acted_once(node)]:
        raise ForeplanError(
            f"{refusal}: {listing(acted)} may not happen twice, and may have acted already\n"
            "  Add steps to the plan for what is still to do."
        )
    for node in nodes:
        if node.state in PASSED or node.state == "failed" or node.gate or node.action or node.wait:
            emit(ev.StepReopened(step=node.id, reason=reason))
    for event in repeating.outdated(dict.fromkeys((first, *nodes))):
        emit(event)


def step_of(run: Run, id: str) -> Node:
    refuse_if_forgotten(run)
    node = run.nodes.get(id)
    unsettled = node and (node.state == "in_doubt" or node.undo_unsettled or node.hold == "output")
    if node is None or node.kind.chore or (node.retired and not unsettled):
        known = suggest(id, [node.id for node in run.steps()], "steps")
        raise ForeplanError(f'run {run.id} has no step "{id}"\n  {known}')
    return node


def replan(run: Run, emit: Emit, facts: Facts, by: str, why: str) -> None:
    refuse_if_over(run)
    if reason := facts.cannot_replan(run):
        raise ForeplanError(
            f"cannot replan run {run.id}: {reason}\n  Change that, or edit the plan yourself."
        )
    if run.root.proposal is not None:
        proposals.reject(run, emit, run.root.proposal, by, why)
    steps = [id for id, node in run.root.nodes.items() if not node.locked or node.state == "failed"]
    emit(ev.ReplanRequested(cause="person", subject=by, evidence=why, steps=steps))


def cancel(run: Run, emit: Emit, by: str, why: str, now: bool = False) -> None:
    """Cancel the run. With `now`, skip the clean-ups too, even if the run is already winding down."""
    if now and run.winding_down and not run.ended:
        emit(ev.CancelRequested(by=by, why=why or (run.cancel.why if run.cancel else ""), now=True))
    elif run.cancel is None:
        refuse_if_over(run)
        emit(ev.CancelRequested(by=by, why=why, now=now))


def undo(run: Run, emit: Emit, by: str, stale: bool = False, force: bool = False) -> None:
    for node in run.nodes.values():
        running = node.attempts.running is not None
        if running or node.state == "in_doubt":
            remedy = (
                "Wait for it, or cancel the run."
                if running
                else f"Settle it first: resolve {run.id} {node.id}"
            )
            state = "running" if running else "in doubt"
            raise ForeplanError(f'cannot undo run {run.id}: step "{node.id}" is {state}\n  {remedy}')
    force = force or (run.undo is not None and run.undo.force)
    if not (run.stop and run.stop.state == "undone") or rollbacks.plan(run, run.root, force).undone:
        emit(ev.UndoRequested(by=by, stale=stale, force=force))


def refuse_if_forgotten(run: Run) -> None:
    if run.forgotten is not None:
        raise ForeplanError(
            f"{run.forgotten.by} had run {run.id} forgotten, so its arguments and outputs are gone\n"
            f"  It can no longer be undone, shipped or changed. What is left: {command('log', run.id)}"
        )


def refuse_if_over(run: Run) -> None:
    if run.ended or run.winding_down:
        how = "was undone" if run.undo else "was cancelled" if run.cancel else "is done"
        raise ForeplanError(f"run {run.id} {how}\n  Start a new one with: foreplan run PLAN --again")


def decide(run: Run, emit: Emit, facts: Facts, prompt: Prompt, decision: Decision, now: float) -> None:
    """Record an approver's reply about a step or a question. For a plan there is `proposals.decide`."""
    value, by = decision.value, facts.signature(decision.by)
    if prompt.kind == "output":
        if decision.output is not None:
            name = settler(run, prompt.id, "done", by, facts.config)
            resolve(run, emit, prompt.id, "done", name, decision.output)
    elif prompt.kind != "doubt":
        answer(run, emit, prompt.id, value, by, now, prompt.digest)
    else:
        for verdict in VERDICTS:  # a bare yes settles no doubt
            if value == verdict:
                given = verdict == "done" and decision.output is not None
                name = settler(run, prompt.id, verdict, by, facts.config)
                resolve(run, emit, prompt.id, verdict, name, decision.output if given else UNKNOWN)
