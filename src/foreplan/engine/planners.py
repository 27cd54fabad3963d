"""Asking the planner for a child plan or a revision, within a run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from foreplan.core import revisions
from foreplan.core.jobs import Job
from foreplan.core.node import Node, Stream
from foreplan.core.protocols import Attempt, Outcome, PlanRequest
from foreplan.engine import briefing
from foreplan.engine.outputs import secrets_in
from foreplan.engine.recorder import Recorder
from foreplan.errors import Diagnostic, ForeplanError, PlanError, errors_in
from foreplan.plan.plan import Plan


async def plan(recorder: Recorder, job: Job, attempt: Attempt) -> Outcome:
    """Have the planner write a child plan or a revision. The outcome's output is the new plan's digest."""
    run, services, node = recorder.run, recorder.services, job.node
    request = _revision(recorder, job) if attempt.phase == "replan" else _child(recorder, node, attempt)
    trusted = services.trusted("planner", attempt.step.owner)
    try:
        async with services.workspace.view(
            attempt.place, attempt.code, attempt.trace, trusted=trusted
        ) as place:
            request = replace(request, place=place, trace=attempt.trace, inputs=run.start.inputs)
            request = replace(request, calls_made=revisions.calls_made(run))
            written = await services.planner.plan(request)
        if errors := errors_in(request.check(written)):
            raise PlanError(errors)
    except PlanError as error:
        return Outcome("failed", reason=str(error))
    digest = services.journal.save_plan(written)
    run.plans[digest] = services.journal.plan(digest)
    # Load the tools now, or a plan that `auto_approve` covers would seem to await a person meanwhile. A
    # failure to load is reported later, when the plan is to be adopted.
    with suppress(ForeplanError):
        await recorder.load(digest)
    return Outcome(output=digest)


def _revision(recorder: Recorder, job: Job) -> PlanRequest:
    stream, parent = job.node.stream, job.node.stream.parent
    affected = revisions.affected(stream, list(job.requests))
    return PlanRequest(
        goal=stream.plan.goal or stream.plan.title,
        catalogue=revisions.seen_from(parent, recorder.services.catalogue_of(recorder.run)),
        base=stream.plan,
        feedback="\n\n".join(map(revisions.describe, job.requests)),
        affected=affected,
        outputs={id: node.result.output for id, node in stream.nodes.items() if node.state == "done"},
        answers=stream.answers | briefing.clarifications(recorder.run),
        briefing=briefing.around(stream),
        parent=parent.stream.plan if parent else None,
        step=parent.step if parent else None,
        check=_checker(recorder, stream, affected),
    )


def _child(recorder: Recorder, node: Node, attempt: Attempt) -> PlanRequest:
    args = node.action.intent.args if node.action else None  # with secrets still sealed
    step = briefing.as_approved(node).model_copy(update={"args": args})
    return PlanRequest(
        goal="\n\n".join(filter(None, (step.title, step.instructions))) or step.id,
        catalogue=revisions.seen_from(node, recorder.services.catalogue_of(recorder.run)),
        feedback=node.attempts.feedback,
        outputs=attempt.needs,
        answers=attempt.answers,
        briefing=attempt.briefing,
        parent=node.stream.plan,
        step=step,
        check=_checker(recorder, Stream(node), None),
    )


def _checker(
    recorder: Recorder, stream: Stream, only: list[str] | None
) -> Callable[[Plan], list[Diagnostic]]:
    def check(plan: Plan) -> list[Diagnostic]:
        found = revisions.problems(
            recorder.run, stream, plan, recorder.services.catalogue_of(recorder.run), only
        )
        return found + secrets_in(plan.text, recorder.facts.secrets)

    return check
