"""What follows when an agent ends its attempt with a question, or with a request for scope."""

from __future__ import annotations

from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core import proposals
from foreplan.core.dialogue import MOST_QUESTIONS, MOST_REQUESTS, Dialogue
from foreplan.core.facts import Emit
from foreplan.core.lifecycle import JUDGING
from foreplan.core.node import Node
from foreplan.core.protocols import Outcome
from foreplan.core.state import Run
from foreplan.plan import globs
from foreplan.plan.words import listing

MOST_FILES = 200


def vetted(node: Node, outcome: Outcome) -> Outcome:
    """The outcome to record: "stopped" if the agent missed a message, "rejected" if it asks too much."""
    if node.dialogue is None and outcome.result not in ("asked", "scope"):
        return outcome
    dialogue = node.dialogue or Dialogue()
    if superseded(node) and outcome.result != "unsent":
        acted = node.attempts.running is not None and node.attempts.running.phase == "act"
        reason = f"{dialogue.messages[-1].by} sent it a message"
        return Outcome(
            "stopped", reason=reason, commit=outcome.commit if acted else None, alive=outcome.alive
        )
    if outcome.result not in ("asked", "scope"):
        return outcome
    if not node.kind.learns or node.attempts.running is None or node.attempts.running.phase != "act":
        return Outcome("unknown", reason="only an agent's step can ask a question, or ask for scope")
    if outcome.result == "scope" and node.item is not None:  # a revision would widen every copy's scope
        files = listing([*outcome.changed, *outcome.denied], 20) or "other files"
        return replace(outcome, result="blocked", reason=f"its item also needs {files}: {outcome.reason}")
    if outcome.result == "asked" and dialogue.questions >= MOST_QUESTIONS:
        fault = f"a step may ask {MOST_QUESTIONS} questions, and this was one more: {outcome.reason}"
    elif outcome.result == "scope" and (why := _ungrantable(node, dialogue, outcome)):
        fault = f"its request for scope was refused, since {why}"
    else:
        return outcome
    return replace(outcome, result="rejected", reason=fault)


def superseded(node: Node) -> bool:
    """Whether the step's running attempt is of no use, since its agent has yet to hear a message."""
    running = node.attempts.running
    if node.dialogue is None or running is None or not node.dialogue.unheard:
        return False
    return running.phase == "act" or running.phase in JUDGING


def _ungrantable(node: Node, dialogue: Dialogue, outcome: Outcome) -> str | None:
    files, parent = [*outcome.changed, *outcome.denied], node.stream.parent
    if not files:
        return "it changed no file outside its writes, and named none that it was denied"
    if again := dialogue.refused.intersection(files):
        return f"a person has already said no to {listing(sorted(again))}"
    if dialogue.requests >= MOST_REQUESTS:
        return f"a step may make {MOST_REQUESTS}, and this was one more, for {listing(files)}"
    if len(files) > MOST_FILES:
        return f"it is for {len(files):,} files, where {MOST_FILES} is the most: {listing(files)}"
    if odd := [path for path in files if globs.exactly(path) is None]:
        return f"no step can have {listing(odd)} in its writes"
    ceiling = parent.step.writes if parent else ("**",)
    if beyond := [path for path in files if not globs.covers(ceiling, path)]:
        return f"its plan may write only {', '.join(ceiling)}, and not {listing(beyond)}"
    return None


def put(run: Run, emit: Emit, node: Node, outcome: Outcome) -> None:
    """Put a vetted question or request to people, once its attempt has ended."""
    if not run.goes_on(node.stream) and not (node.step.always and outcome.result == "asked"):
        return
    if outcome.result == "asked":
        emit(ev.Asked(step=node.id, text=outcome.reason))
        return
    request = ev.ScopeRequested(step=node.id, changed=list(outcome.changed), denied=list(outcome.denied))
    emit(request)
    # Build on the version that is approved already, or this proposal would take its changes back.
    base = run.plans[proposals.base_for(node.stream, node.step.id) or ""]
    step = next((it for it in base.steps if it.id == node.step.id), node.step)
    writes = tuple(dict.fromkeys((*step.writes, *filter(None, map(globs.exactly, request.files)))))
    cause = f'step "{node.id}" asks to change {listing(request.files, 20)}: {outcome.reason}'
    proposals.propose_step(run, emit, node, step.model_copy(update={"writes": writes}), cause)
