"""The versions that have been proposed for a run, and the decisions on them.

A stream has at most one proposal for its whole plan, from the planner or from an edit, and one for each
of its steps. Each names the version that it changes, its base, and its approval is void on any other.
Approved proposals are adopted in order, so each is the base of the next, and the last of them is the base
of all that await approval. `carry_over` keeps that so.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from foreplan.core import approvers
from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.node import Node, Stream
from foreplan.core.people import Decision, Prompt
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan.merge import merge
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan


def awaiting(run: Run) -> Iterator[ev.VersionProposed]:
    """The proposals that await a decision."""
    for stream in run.streams.values():
        if stream.proposals:
            yield from awaiting_in(run, stream)


def awaiting_in(run: Run, stream: Stream) -> Iterator[ev.VersionProposed]:
    if run.goes_on(stream):
        yield from (it for it in stream.proposals.values() if it.digest not in stream.approvals)


def subject(proposal: ev.VersionProposed) -> str:
    """What follows the run's id in RUN/STEP. It is empty for the whole of the run's own plan."""
    return "/".join(filter(None, (proposal.stream, proposal.step)))


def find(run: Run, step: str | None = None, digest: str | None = None) -> ev.VersionProposed:
    """The one undecided proposal whose `subject` is `step`, and whose digest starts with `digest`."""
    if step is None:
        found = list(awaiting(run))
    else:  # the subject is a stream, or a step of one
        streams = filter(None, map(run.streams.get, dict.fromkeys((step.rpartition("/")[0], step))))
        found = [it for stream in streams for it in awaiting_in(run, stream) if subject(it) == step]
    if not found:
        raise ForeplanError(f"run {run.id} has no revision or child plan that awaits approval")
    if digest is not None:
        found = [it for it in found if it.digest.startswith(digest)]
        if not found:
            raise ForeplanError(f"what awaits approval in run {run.id} is not {digest}\n  Look at it again.")
    elif len(found) > 1:
        names = ", ".join(f"{run.id}/{subject(it)}" for it in found)
        raise ForeplanError(f"several plans of run {run.id} await approval\n  Name one of them: {names}")
    return found[0]


def base_for(stream: Stream, step: str = "") -> str | None:
    """The version that a new proposal for the step, or for the whole plan, changes."""
    approved = [digest for digest in stream.approvals if stream.proposed(digest).step != step]
    return approved[-1] if approved else stream.digest


def propose_step(run: Run, emit: Emit, node: Node, revised: Step, cause: str) -> None:
    """Propose that one step becomes `revised`. The step waits for a person: `auto_approve` never decides.

    This takes the place of an earlier proposal for the same step, and of no other.
    """
    stream, id = node.stream, node.step.id
    base = base_for(stream, id)
    assert base is not None and revised.id == id
    plan = run.plans[base]
    plan = plan.model_copy(update={"steps": tuple(revised if it.id == id else it for it in plan.steps)})
    proposal = ev.VersionProposed(stream=stream.id, step=id, digest=keep(run, plan), base=base, cause=cause)
    propose(run, emit, proposal)


def keep(run: Run, plan: Plan) -> str:
    """Add the plan to `run.plans`, and give its digest. The journal stores it with its proposal."""
    run.plans.setdefault(digest := plan.digest, plan)
    return digest


def propose(run: Run, emit: Emit, proposal: ev.VersionProposed) -> None:
    emit(proposal)
    carry_over(run, emit, run.streams[proposal.stream])


def approve(run: Run, emit: Emit, proposal: ev.VersionProposed, by: str, pins: ev.Pins, record: int) -> None:
    emit(ev.VersionApproved(stream=proposal.stream, digest=proposal.digest, by=by, pins=pins, record=record))
    carry_over(run, emit, run.streams[proposal.stream])


def reject(run: Run, emit: Emit, proposal: ev.VersionProposed, by: str, why: str) -> None:
    emit(ev.VersionRejected(stream=proposal.stream, digest=proposal.digest, by=by, why=why))
    carry_over(run, emit, run.streams[proposal.stream])


def withdraw(run: Run, emit: Emit, proposal: ev.VersionProposed, why: str) -> None:
    emit(_withdrawal(proposal, why))
    carry_over(run, emit, run.streams[proposal.stream])


def decide(run: Run, emit: Emit, facts: Facts, prompt: Prompt, decision: Decision, record: int) -> None:
    """Record an approver's reply to a revision or a child plan, whose pins must be among the facts."""
    proposal, value = find(run, prompt.id, prompt.digest), decision.value
    allowed = approvers.of_version(run, proposal, facts.config)
    by = allowed.judge(facts.signature(decision.by), value is True, f"this version of run {run.id}")
    if value is True:
        approve(run, emit, proposal, by, facts.pins[proposal.digest], record)
    else:
        reject(
            run, emit, proposal, by, decision.why or (value if isinstance(value, str) else "no reason given")
        )


def _withdrawal(proposal: ev.VersionProposed, why: str) -> ev.VersionRejected:
    return ev.VersionRejected(
        stream=proposal.stream, digest=proposal.digest, by="Foreplan", why=why, withdrawn=True
    )


def carry_over(run: Run, emit: Emit, stream: Stream) -> None:
    """Propose again, on the version that now comes before it, each change whose base has moved."""
    tip = stream.digest
    for digest in stream.approvals:
        if stream.proposed(digest).base != tip:
            break
        tip = digest
    standing = list(stream.approvals)
    standing = standing[: standing.index(tip) + 1] if tip in standing else []
    for proposal in list(stream.proposals.values()):
        if proposal.digest in standing or proposal.base == tip or tip is None or proposal.base is None:
            continue
        if stream.proposals.get(proposal.step) is not proposal:
            continue  # an earlier turn of this loop made the same version, and replaced this proposal
        plan = merge(run.plans[proposal.base], run.plans[proposal.digest], run.plans[tip])
        if plan is None:
            emit(_withdrawal(proposal, "another revision changes the same part of the plan"))
        elif plan.digest == tip:
            emit(_withdrawal(proposal, "another revision has made the same change"))
        else:
            emit(replace(proposal, digest=keep(run, plan), base=tip, origin=proposal.written))
