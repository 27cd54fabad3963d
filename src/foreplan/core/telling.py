"""What people say to a step's agent: a message, or the answer to its question."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core.facts import Emit
from foreplan.core.lifecycle import PASSED
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.words import command, listing

LONGEST = 50_000  # characters


def tell(run: Run, emit: Emit, node: Node, text: str, by: str) -> None:
    """Send a message to a step's agent. For a `for_each` step, it goes to each copy that has work left."""
    hearers = list(node.copies.values()) if node.copies else [node]
    if all(deaf(run, it) for it in hearers):
        raise ForeplanError(f'step "{hearers[0].id}" {deaf(run, hearers[0])}')
    text = _checked(text, "message")
    for hearer in hearers:
        if not deaf(run, hearer):
            emit(ev.Told(step=hearer.id, text=text, by=by))


def answer(emit: Emit, node: Node, value: Json, by: str) -> None:
    assert node.dialogue is not None and node.dialogue.question is not None
    text = ("yes" if value else "no") if isinstance(value, bool) else str(values.public(value))
    emit(ev.Told(step=node.id, text=_checked(text, "answer"), by=by, question=node.dialogue.question.text))


def deaf(run: Run, node: Node) -> str | None:
    """Why no message can reach the step, and what to do instead."""
    if node.step.agent_role is None or not node.kind.written:
        return "is not an agent's, so there is nobody to tell\n  To change what it does, edit the plan."
    if node.child is not None and node.child.adopted:
        inner = [it.id for it in node.child.nodes.values() if not deaf(run, it)]
        return f"has written its plan\n  Tell one of its agents: {listing(inner) or 'none has work left'}."
    if node.child is not None and node.state != "failed":
        reject = command("reject", f"{run.id}/{node.id}", "--why", "TEXT")
        return f"has written its plan, which awaits a decision\n  To refuse it: {reject}"
    if node.state in PASSED or (node.work is not None and node.work.landing is not None):
        state = node.state if node.state in PASSED else "landing"
        return f"is {state}, so it is too late\n  Reopen it first, with: {command('redo', run.id, node.id)}"
    if not (run.goes_on(node.stream) or node.step.always):
        return "will not run, since its plan was cancelled or undone"
    return None


def _checked(text: str, what: str) -> str:
    if not text.strip():
        raise ForeplanError(f"the {what} is empty\n  Say what the agent should know.")
    if len(text) > LONGEST:
        raise ForeplanError(f"the {what} has {len(text):,} characters\n  Keep to {LONGEST:,}.")
    try:
        return str(values.checked(text)).strip()
    except ValueError as error:
        raise ForeplanError(f"the {what} cannot be used: {error}") from None
