"""Events between a step's agent and people, and what its attempts and revisions do to that record."""

from __future__ import annotations

from foreplan.core import events as ev
from foreplan.core import lifecycle
from foreplan.core.dialogue import Dialogue, judges_alike
from foreplan.core.fold.table import Folds
from foreplan.core.node import Node
from foreplan.core.results import POSTPONED
from foreplan.core.state import Run
from foreplan.plan.model import Step
from foreplan.plan.words import listing

FOLDS = Folds()


def _of(node: Node) -> Dialogue:
    node.dialogue = node.dialogue or Dialogue()
    return node.dialogue


def acting(node: Node) -> None:
    """An agent is about to get its brief."""
    dialogue = _of(node)
    dialogue.heard, dialogue.request = len(dialogue.messages), None
    if dialogue.last is None or dialogue.last.result not in POSTPONED:
        dialogue.earlier_notes, dialogue.notes = dialogue.notes, []


def ended(node: Node, event: ev.AttemptEnded, phase: lifecycle.Phase) -> None:
    if phase == "review" and event.result in ("ok", "rejected"):
        _of(node).findings = event.reason
    elif phase == "act" and node.kind.learns:
        _of(node).last = event
        if event.result in ("ok", "scope"):  # the evidence was against work that has now been done again
            node.attempts.feedback = ""
    _take_back(node)


def called(node: Node, event: ev.ModelCalled) -> None:
    if (conversation := event.usage.get("conversation")) is not None:
        _of(node).conversation = conversation


def _take_back(node: Node) -> None:
    """Send work that is in its checks back to the agent, if the agent has a message yet to hear."""
    if node.dialogue is not None and node.dialogue.unheard and node.next in lifecycle.JUDGING:
        node.next = "act"


@FOLDS.of(ev.Asked)
def _asked(run: Run, event: ev.Asked) -> None:
    node = run.nodes[event.step]
    dialogue = _of(node)
    dialogue.question = event
    dialogue.questions += 1
    run.move(node, lifecycle.ASK, lifecycle.AWAITS_ANSWER, "answer")


@FOLDS.of(ev.Told)
def _told(run: Run, event: ev.Told) -> None:
    node = run.nodes[event.step]
    dialogue = _of(node)
    dialogue.messages.append(event)
    run.dirty[node] = None
    if not node.kind.model:  # a `for_each` head, which keeps the message for copies yet to be made
        dialogue.heard = len(dialogue.messages)
    elif event.question:
        dialogue.question = None
        run.clarifications.append(event)
        run.move(node, lifecycle.ANSWER)
        run.mark_resumable()
    elif node.state == "pending" and node.next in lifecycle.JUDGING:
        _take_back(node)
        run.move(node, lifecycle.HOLD)  # this takes the step out of the merge queue
        run.mark_resumable()
    elif node.state == "running":
        run.queue.evict(node)
        run.touch(run.queue.members)


@FOLDS.of(ev.Heard)
def _heard(run: Run, event: ev.Heard) -> None:
    dialogue = _of(run.nodes[event.step])
    dialogue.heard = max(dialogue.heard, event.messages)


def revised(node: Node, old: Step) -> None:
    """A revision has changed the step, and so perhaps what its evidence and its question were about."""
    if not judges_alike(old, node.step):
        node.attempts.feedback = ""
        if node.dialogue is not None:
            node.dialogue.findings = ""
    if node.dialogue is not None and (old.instructions != node.step.instructions or not node.kind.learns):
        node.dialogue.question = None


@FOLDS.of(ev.ScopeRequested)
def _scope_requested(run: Run, event: ev.ScopeRequested) -> None:
    node = run.nodes[event.step]
    dialogue = _of(node)
    dialogue.request, dialogue.requested_as = event, node.step
    dialogue.requests += 1


def scope_granted(run: Run, node: Node) -> None:
    """The revision has been adopted, and the step restarted. Work that was finished needs only its checks."""
    dialogue = _of(node)
    request, before, last = dialogue.request, dialogue.requested_as, dialogue.last
    if request is None or before is None or last is None:
        return
    dialogue.request = None
    same_task = before.model_copy(update={"writes": node.step.writes}) == node.step
    if same_task and not (request.denied or dialogue.unheard):
        node.next = "verify"
        run.learn(node, last.output, True)
        run.move(node, lifecycle.HOLD)
    else:
        dialogue.notes.append(f"Your request was approved: the scope now has {listing(request.files, 100)}.")


def scope_refused(node: Node, event: ev.VersionRejected) -> None:
    dialogue = _of(node)
    if (request := dialogue.request) is None:
        return
    dialogue.request, files = None, listing(request.files, 100)
    if event.withdrawn:
        dialogue.notes.append(f"Your request for {files} has lapsed, since {event.why}.")
        return
    dialogue.refused.update(request.files)
    why = event.why or "no reason was given"
    text = f"You may not change {files}: {why}\nDo the step within its scope, or say that you are blocked."
    dialogue.messages.append(ev.Told(step=node.id, text=text, by=event.by))
