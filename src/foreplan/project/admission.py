"""What must hold before a run starts or goes on: an approval that stands, its agents, a sound plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from foreplan.core import approvers, prompts, proposals, revisions
from foreplan.core import events as ev
from foreplan.core.people import Decision, Prompt, detached
from foreplan.core.state import Run
from foreplan.engine.outputs import vetted
from foreplan.errors import ForeplanError, PlanError, errors_in
from foreplan.plan import misleading, values
from foreplan.plan.approvers import NotAllowed, Signature
from foreplan.plan.catalogue import agents_of
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.plan.words import command
from foreplan.processes.loops import on_host
from foreplan.project import approvals, clearance, documents, edits, standing, tasks, updating
from foreplan.project.components import Components
from foreplan.project.documents import Document


async def unapproved(
    components: Components,
    document: Document,
    id: str,
    ask: bool = True,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
    vouched: Mapping[str, Json] | None = None,
    starter: str | None = None,
) -> Prompt | None:
    """The prompt that still keeps a plan from starting, after asking the approver. None if it may start.

    `vouched` holds the inputs that an agent chose. The approval must name those inputs to count.
    """
    if parent := edits.parent_of(components, document.file):
        raise ForeplanError(
            f'{document.file} is the plan of step "{parent[1]}" of run {parent[0].id}, and runs only there\n'
            f"  Go on with: {command('resume', parent[0].id)}"
        )
    object_to = partial(clearance.of, components, document, environment, inputs, vouched or (), starter)
    if (objection := object_to().objection) is None:
        return None
    allowed = approvers.of_plans(components.config, starter)
    limits = vouched or _limited_as_before(components, document, inputs or {})
    prompt = Prompt(
        kind="plan",
        run=id,
        id="",
        text=objection,
        digest=document.digest,
        plan=document.plan,
        args=values.public(limits) if limits else None,
        environment=environment,
        approvers=allowed.approvers,
        barred=allowed.barred,
    )
    if not ask:
        return prompt
    last_word = partial(components.journal.decision, document.digest, environment, inputs, vouched or ())
    before = last_word()
    decision = await _ask(components, prompt, lambda: last_word() != before)
    if decision is not None:
        with suppress(NotAllowed):  # the objection below says who may approve
            _judge(
                components,
                document,
                decision,
                environment=environment,
                inputs=limits or None,
                starter=starter,
            )
    objection = object_to().objection
    return None if objection is None else replace(prompt, text=objection)


def _limited_as_before(
    components: Components, document: Document, inputs: Mapping[str, Json]
) -> dict[str, Json]:
    """This run's values of the inputs that limited the last approval, so the next is limited too."""
    records = (
        components.journal.plan_records(digest=document.digest, last=clearance.LOOKS_BACK) if inputs else ()
    )
    names = next((it.inputs for it in records if it.kind == "approved"), {})
    return {name: inputs[name] for name in names if name in inputs}


async def cleared(components: Components, run: Run) -> bool:
    """Whether the run may go on, after asking the approver. If it may not, the run is left waiting."""
    while prompt := _obstacle(components, run):
        if not await _settled(components, run, prompt):
            return False
    if not run.stopped_by_hand:
        _require_sound(components, run)
    return True


def require_agents(components: Components, plan: Plan) -> None:
    """Raises now if some step would later find that it has no model."""
    elsewhere = components.remote or components.own_executor
    judged = any(part and part.accept for part in (*plan.steps, plan.acceptance))  # reviews always run here
    for role, owner in agents_of(plan):
        stand_in = components.own_planner if role == "planner" else elsewhere
        if stand_in is None or (judged and (role, owner) == ("reviewer", None)):
            components.roster.agent(role, owner)


async def _ask(components: Components, prompt: Prompt, overtaken: Callable[[], bool]) -> Decision | None:
    if components.approver is None:
        return None
    return vetted(await tasks.unless(overtaken, on_host(components.approver.decide(detached(prompt)))))


def _judge(components: Components, target: approvals.Target, reply: Decision, **about: Any) -> None:
    """Record the approver's reply. A reply with no name must not count as proven to be this user's."""
    nameless = components.trust_by and not reply.by
    by = Signature(components.person(None), "") if nameless else None
    approvals.judge(components, target, reply, by=by, **about)


def _obstacle(components: Components, run: Run) -> Prompt | None:
    """What keeps the whole run waiting for a person: an edit of theirs, or an approval that has lapsed."""
    components.journal.catch_up(run)
    if run.stopped_by_hand:
        return None
    for proposal in proposals.awaiting(run):
        edit = proposal.edited and proposal.base is not None
        if edit and not revisions.passes_unseen(run, proposal, components.facts(run)):
            return next(
                it for it in prompts.open(run) if (it.id, it.digest) == (proposal.stream, proposal.digest)
            )
    updating.bring_up_to_date(components, run, {})
    if (lapse := standing.lapse(components, run)) is None:
        return None
    if run.stale != lapse:
        here = lapse == standing.misfit(components, run)
        with components.writing(run) as emit:
            emit(ev.WentStale(reason=lapse, here=here))
    return Prompt(kind="plan", run=run.id, id="", text=lapse, digest=run.root.digest, plan=run.root.plan)


async def _settled(components: Components, run: Run, prompt: Prompt) -> bool:
    """Whether someone has decided on the obstacle. If not, the run is left waiting for them."""
    decision = await _ask(components, prompt, lambda: _obstacle(components, run) != prompt)
    if _obstacle(components, run) != prompt:
        return True
    refusal = ""
    if decision is not None and (decision.value is True or prompt.kind == "revision"):
        try:
            _judge(components, (run, prompt.id), decision, digest=prompt.digest)
            return True
        except NotAllowed as error:
            refusal = f"The approver's reply was refused: {error}"
    with components.writing(run) as emit:
        if refusal and all(note.text != refusal for note in run.notes):
            emit(ev.Noted(step="", text=refusal))
        reason = prompt.text if prompt.kind == "plan" else "the plan was edited, and the edit awaits approval"
        if run.stop is None or (run.stop.state, run.stop.reason) != ("waiting", reason):
            emit(ev.RunStopped(state="waiting", reason=reason))
    return False


def _require_sound(components: Components, run: Run) -> None:
    """Validate the run's plans again: the policy, `allow` and the tools may have changed since it began."""
    catalogue = replace(components.catalogue_of(run), has_program=lambda name: True)
    for stream in run.streams.values():
        edit = stream.proposal.digest if stream.proposal and stream.proposal.edited else None
        if digest := edit or next(reversed(stream.approvals), stream.digest):
            plan = run.plans[digest]
            documents.require_sound_policy(components, plan)
            over = {id for id, node in stream.nodes.items() if node.edges.ended}
            found = validate(plan, revisions.seen_from(stream.parent, catalogue), warnings=False)
            if errors := [error for error in errors_in(found) if not misleading.tolerable(error, over)]:
                raise PlanError(errors)
