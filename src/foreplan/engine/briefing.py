"""Gathers what an agent or a reviewer is told of its run. Secrets stay sealed, as a model reads this."""

from __future__ import annotations

import asyncio

from foreplan.core import events as ev
from foreplan.core.briefing import Briefing
from foreplan.core.dialogue import MOST_QUESTIONS, Dialogue
from foreplan.core.graph import lineage
from foreplan.core.jobs import Job
from foreplan.core.node import Node, Stream
from foreplan.core.protocols import Attempt
from foreplan.core.state import Run
from foreplan.engine.recorder import Recorder
from foreplan.plan import conditions, kinds, values
from foreplan.plan.model import Json, Step
from foreplan.plan.secrets import mask

LONGEST_REPLY = 8000  # characters
LONGEST_DELIVERY = 5.0  # seconds


def brief(run: Run, node: Node, attempt: Attempt) -> None:
    dialogue, members = node.dialogue or Dialogue(), list(reversed(list(lineage(node))))
    attempt.needs = _outputs(run, node, members, reviewing=attempt.phase == "review")
    attempt.feedback = node.attempts.feedback
    for member in members:
        attempt.answers |= member.stream.answers
    attempt.answers |= clarifications(run, but=node)
    last, to_all = dialogue.last, node.head.dialogue.messages if node.item and node.head.dialogue else []
    asked = last is not None and last.result in ("asked", "scope") and last.output
    attempt.briefing = Briefing(
        parents=[(member.stream.plan, as_approved(member)) for member in members[:-1]],
        approved_title=as_approved(node).title,
        messages=[_said(message) for message in (*to_all, *dialogue.messages)],
        last_reply=values.text(last.output)[-LONGEST_REPLY:] if last and asked else "",
        notes=list(dict.fromkeys(dialogue.earlier_notes)),
        passed=[(verdict.check, verdict.evidence) for verdict in node.result.verdicts if verdict.ok],
        findings=dialogue.findings,
        caveat=dialogue.caveat,
        conversation=dialogue.conversation,
        may_ask=dialogue.questions < MOST_QUESTIONS,
        shared=node.stream.merges and run.branch is not None,
    )


async def deliver(recorder: Recorder, job: Job) -> bool:
    """Give a working agent the messages that it has not heard. False if it did not take them."""
    dialogue = job.node.dialogue
    assert job.deliver is not None and dialogue is not None
    while dialogue.unheard:
        count, text = len(dialogue.messages), "\n\n".join(map(_said, dialogue.unheard))
        try:
            async with asyncio.timeout(LONGEST_DELIVERY):
                if not await job.deliver(mask(recorder.facts.secrets.redact(text))):
                    return False
        except Exception:  # whatever went wrong, the agent's next brief has the message
            return False
        recorder.record(ev.Heard(step=job.node.id, messages=count))
        await recorder.committed()
    return True


def around(stream: Stream) -> Briefing:
    """The briefing for a planner that revises a child plan: the plans around that plan."""
    members = list(lineage(stream.parent))[:0:-1] if stream.parent else []
    return Briefing(parents=[(member.stream.plan, as_approved(member)) for member in members])


def as_approved(node: Node) -> Step:
    """The step with its title as approved. A model could take an item's words in a title for its task."""
    return node.step.model_copy(update={"title": node.head.step.title}) if node.item else node.step


def clarifications(run: Run, but: Node | None = None) -> dict[str, Json]:
    """The answers that people have given to agents, by question."""
    others = (it for it in run.clarifications if but is None or it.step != but.id)
    return {f'Step "{it.step}" asked: {it.question}': it.text for it in others}


def _outputs(run: Run, node: Node, members: list[Node], reviewing: bool) -> dict[str, Json]:
    """The earlier outputs to show an agent.

    A reviewer also gets the outputs that the planner steps above were given. Where it has a diff to judge, it
    does not get the authors' own accounts of their work.
    """
    sources = list(node.before)
    if node.item is not None:  # a copy has its own item; the whole list would bloat every copy's brief
        listed = {name for root, name in conditions.mentions(node.step.for_each or "") if root == "steps"}
        sources = [it for it in sources if it.step.id not in listed or it.step.id in node.step.needs]
    if reviewing:
        sources = [*(it for member in members[:-1] for it in member.edges.needs), *sources]
        if run.branch is not None and (node.writes or node.kind is kinds.ACCEPTANCE):
            sources = [it for it in sources if not (it.step.kind.model and it.step.writes)]
    return {it.id: it.result.output for it in sources if it.state == "done" and it.result.known}


def _said(message: ev.Told) -> str:
    if message.question:
        return f"You asked: {message.question}\n{message.by} answered: {message.text}"
    return f"{message.by}: {message.text}"
