"""All that awaits a person in a run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from foreplan.core import confirmation, proposals
from foreplan.core import events as ev
from foreplan.core.hashing import fingerprint
from foreplan.core.node import Gate, Node, Stream
from foreplan.core.people import Prompt
from foreplan.core.state import Run
from foreplan.plan import values
from foreplan.plan.durations import seconds, spell
from foreplan.plan.words import listing

BASE = "base"  # the id of the prompt about checks that fail on the branch's tip


def open(run: Run, now: float | None = None) -> list[Prompt]:
    """The run's open prompts. Given `now`, an `ask` whose timeout has passed is left out."""
    found = [of_stale(run), *(of_proposal(run, proposal) for proposal in proposals.awaiting(run))]
    found += (_question(run, stream, id) for stream in run.streams.values() for id in stream.questions)
    found += (of_step(run, node) for node in run.attention if now is None or not expired(node, now))
    found += [red_base(run), *(of_output(run, node) for node in run.unknown)]
    # One budget prompt stands for all.
    budget = next((it for it in found if it and it.kind == "budget"), None)
    return placed(run, (it for it in found if it and (it.kind != "budget" or it is budget)))


def placed(run: Run, found: Iterable[Prompt | None]) -> list[Prompt]:
    """The prompts, each marked with the run's environment."""
    environment = run.start.environment
    return [replace(it, environment=environment) if environment else it for it in found if it]


def of_stale(run: Run) -> Prompt | None:
    return (
        Prompt(kind="plan", run=run.id, id="", text=run.stale, digest=run.root.digest) if run.stale else None
    )


def of_step(run: Run, node: Node) -> Prompt | None:
    if gate := node.open_gate:
        return _gate(run, node, gate)
    if node.open_question:
        return _asked(run, node, node.open_question)
    if node.state == "in_doubt" and node.attempts.running is None:
        return Prompt(kind="doubt", run=run.id, id=node.id, text=node.reason, args=_args(node))
    return Prompt(kind="budget", run=run.id, id=node.id, text=node.reason) if node.hold == "budget" else None


def of_output(run: Run, node: Node) -> Prompt | None:
    if not run.unknown.get(node):
        return None
    text = "it has acted, and nobody knows its output"
    return Prompt(kind="output", run=run.id, id=node.id, text=text, args=_args(node))


def of_question(run: Run, id: str) -> Prompt | None:
    stream_id, _, name = id.rpartition("/")
    stream = run.streams.get(stream_id)
    return _question(run, stream, name) if stream is not None and name in stream.questions else None


def answerable(run: Run, id: str) -> Prompt | None:
    """The open gate or question of this id. It looks at no other, since a run may have thousands."""
    if question := of_question(run, id):
        return question
    node = run.nodes.get(id)
    if node is not None and node.open_gate is not None and not node.retired:
        return _gate(run, node, node.open_gate)
    if node is not None and node.open_question is not None and not node.retired:
        return _asked(run, node, node.open_question)
    return red_base(run) if id == BASE else None


def red_base(run: Run) -> Prompt | None:
    """The prompt for steps that fail workspace checks which the branch's tip fails too."""
    if not (red := run.queue.awaited()):
        return None
    evidence = "\n".join(tried.evidence for tried in red.values())
    text = f"{listing([f'`{check}`' for check in red])} fails on the branch's tip, without any step's work"
    return Prompt(kind="base", run=run.id, id=BASE, text=f"{text}\n{evidence}", digest=fingerprint(*red))


def expired(node: Node, now: float) -> bool:
    gate = node.open_gate
    return gate is not None and gate.due is not None and now >= gate.due


def unanswered(node: Node) -> str:
    return f"nobody answered within {spell(seconds(node.step.timeout or 0))}"


def of_proposal(run: Run, proposal: ev.VersionProposed) -> Prompt:
    return Prompt(
        kind="revision" if proposal.base else "child",
        run=run.id,
        id=proposals.subject(proposal),
        text=proposal.cause,
        digest=proposal.digest,
        plan=run.plans[proposal.digest],
        base=run.plans[proposal.base] if proposal.base else None,
    )


def _question(run: Run, stream: Stream, id: str) -> Prompt | None:
    question = stream.questions[id]
    if id in stream.answers:
        return None
    held = (node for node in stream.blocked.get(id, ()) if not node.edges.ended)
    if not any(run.goes_on(stream) or node.hold == "question" for node in held):
        return None
    text = question.text
    return Prompt(kind="question", run=run.id, id=stream.prefix + id, text=text, digest=fingerprint(text))


def _asked(run: Run, node: Node, question: ev.Asked) -> Prompt:
    digest = fingerprint(question.text, question.at)
    return Prompt(kind="ask", run=run.id, id=node.id, text=question.text, digest=digest)


def _gate(run: Run, node: Node, gate: Gate) -> Prompt:
    step, opened = node.step, gate.opened
    if step.ask is not None:
        text = step.ask + (f"\nThe answer must fit: {values.canonical(step.returns)}" if step.returns else "")
    else:
        what = step.tool or step.run or f"the {step.agent_role}"
        text = "\n".join(filter(None, (f"{step.title} ({what})" if step.title else what, opened.concern)))
    return Prompt(
        kind="confirm" if step.ask is None else "ask",
        run=run.id,
        id=node.id,
        text=text,
        args=values.public_copy(opened.args),
        digest=confirmation.announced(node, gate),
        expires=gate.due,
        approvers=opened.approvers,
        barred=opened.barred,
    )


def _args(node: Node) -> dict[str, object] | None:
    return values.public_copy(node.action.intent.args) if node.action else None


def summary(prompts: Sequence[Prompt]) -> str:
    """One line that says why a run with these open prompts waits."""
    first = prompts[0]
    what = {
        "plan": first.text,
        "budget": first.text,
        "revision": "a revision awaits approval",
        "child": f'the plan of step "{first.id}" awaits approval',
        "confirm": f'step "{first.id}" awaits confirmation',
        "ask": f'step "{first.id}" awaits an answer',
        "question": f'the question "{first.id}" awaits an answer',
        "doubt": f'step "{first.id}" is in doubt',
        "base": first.text.partition("\n")[0],
        "output": f'nobody knows the output of step "{first.id}"',
    }[first.kind]
    return what + (f" (and {len(prompts) - 1} more)" if len(prompts) > 1 else "")
