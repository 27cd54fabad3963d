"""Gathers what a review shows: a plan's approval, problems and changes, and its tried checks."""

from __future__ import annotations

import json
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from foreplan.core import proposals, revisions
from foreplan.core.node import Stream
from foreplan.core.simulation import predict
from foreplan.core.state import Run
from foreplan.errors import Diagnostic, ForeplanError, errors_in
from foreplan.journal.starts import Scope
from foreplan.plan.bulk import in_bulk
from foreplan.plan.diff import Diff, compare
from foreplan.plan.inputs import bind_some
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask, shown
from foreplan.plan.validate import validate
from foreplan.project import (
    approvals,
    branches,
    clearance,
    confinement,
    decisions,
    documents,
    environments,
    missing_programs,
    sent_back,
    standing,
)
from foreplan.project.components import Components
from foreplan.project.documents import Document, Given
from foreplan.views import guards
from foreplan.views.checks import CheckResult, with_trials
from foreplan.views.listing import as_typed
from foreplan.views.review import (
    Approval,
    Review,
    collisions,
    filled,
    proposal_in_review,
    shared,
    step_review,
)

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial


def review(
    components: Components,
    target: approvals.Target,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
) -> Review:
    """Review a plan or a run. A run shows its pending revision or child plan, or else its current version."""
    environment, limits = decisions.reach(components, target, environment, inputs)
    if isinstance(target, Document):
        found = _of_document(components, target, environment, limits)
    else:
        found = _of_run(components, *target)
    return replace(found, snapshot=decisions.snapshot(components, target, found.plan, environment))


def approval_of(
    components: Components, document: Document, environment: str | None, inputs: Mapping[str, Json]
) -> Approval:
    """How the approval stands for a run with these inputs, and the defaults of the rest."""
    with suppress(ForeplanError):  # a default of the wrong type, which the plan's diagnostics report
        inputs = {**bind_some(document.plan, {}, defaults=True), **inputs}
    verdict, objection, _ = clearance.of(components, document, environment, inputs)
    file = document.file or _saved_at(components, document.digest)
    if verdict is None:
        return Approval("awaited", reason=objection or "", file=file)
    if verdict.kind == "rejected":
        return Approval("rejected", verdict.by, verdict.at, objection or "", file)
    return Approval("stale" if objection else "approved", verdict.by, verdict.at, objection or "", file)


def _saved_at(components: Components, digest: str) -> Path | None:
    verdicts = components.journal.plan_records(digest=digest)
    return next((as_typed(components.root / verdict.path) for verdict in verdicts if verdict.path), None)


def _of_document(
    components: Components, document: Document, environment: str | None, inputs: Mapping[str, Json]
) -> Review:
    approval = approval_of(components, document, environment, inputs)
    base = approvals.last_approved(components, document, environment)
    if base is not None and approval.state == "awaited" and base.digest == document.digest:
        # A revision, approved in its run and written back. That approval starts no other run.
        approval = replace(approval, reason="approved as a revision of its run; a new run needs approval")
    diagnostics = documents.policy_errors(components, document.plan)  # or the plan would look unguarded
    diagnostics += validate(document.plan, components.catalogue, document.source)
    diagnostics += environments.misfits(components, document, environment) if environment else []
    diff = compare(base, document.plan, components.catalogue) if base else None
    found = _describe(
        components, document, str(document.file or ""), approval, diagnostics, diff, environment, inputs
    )
    return replace(
        found,
        environments=tuple(components.config.environments),
        needs_environment=bool(
            components.config.environments and components.catalogue.effects(document.plan)
        ),
        limited_to=shown(inputs),
        since_seen=sent_back.of_file(components, document),
        trials_outdated=any(it.commit != _start(components, document) for it in (found.trials or ())[:1]),
    )


def _in_run(
    components: Components,
    run: Run,
    stream: Stream,
    plan: Plan,
    approval: Approval,
    diagnostics: list[Diagnostic],
    diff: Diff | None,
) -> Review:
    target, inputs = f"{run.id}/{stream.id}" if stream.id else run.id, revisions.inputs_of(run, plan)
    done = {id for id, node in stream.nodes.items() if node.state == "done"}
    found = _describe(
        components,
        Document.of(plan),
        target,
        approval,
        diagnostics,
        diff,
        run.start.environment,
        inputs,
        done,
    )
    calls = [replace(call, args=shown(call.args)) for call in revisions.calls_made(run)]
    on_failure = replace(stream, plan=plan).on_failure
    # A copy of the plan, since the caller could otherwise change the arguments in the one that will run.
    return replace(
        found, plan=plan.model_copy(deep=True), run=run.id, calls_made=calls, on_failure=on_failure
    )


def _of_run(components: Components, run: Run, step: str | None) -> Review:
    if (proposal := proposal_in_review(run, step)) is None:
        stream = run.streams[step or ""]
        lapse = None if run.ended else standing.lapse(components, run)
        approval = Approval(
            "stale" if lapse else "approved", stream.approved_by, stream.approved_at, lapse or ""
        )
        return _in_run(components, run, stream, stream.plan, approval, [], None)
    stream, plan = run.streams[proposal.stream], run.plans[proposal.digest]
    given = stream.approvals.get(proposal.digest)
    approval = (
        Approval("approved", given.by, given.at)
        if given
        else Approval("awaited", reason="it awaits approval")
    )
    problems = revisions.problems(run, stream, plan, components.catalogue_of(run))
    diff = revisions.difference(run, proposal, components.catalogue)
    return replace(
        _in_run(components, run, stream, plan, approval, problems, diff),
        kind="revision" if stream.adopted else "child",
        target=f"{run.id}/{proposals.subject(proposal)}".rstrip("/"),
        cause=mask(proposal.cause),
        since_seen=sent_back.of_proposal(components, run, proposal),
    )


def _describe(
    components: Components,
    document: Document,
    target: str,
    approval: Approval,
    diagnostics: list[Diagnostic],
    diff: Diff | None,
    environment: str | None,
    inputs: Mapping[str, Json],
    done: Collection[str] = (),
) -> Review:
    plan, valid, catalogue = document.plan, not errors_in(diagnostics), components.catalogue_for(environment)
    inputs = dict(shown(components.secrets.seal(dict(inputs))))
    steps = [step_review(step, catalogue, inputs, step.id in done) for step in plan.steps]
    writers = any(step.writes for step in plan.steps)
    with in_bulk():
        prediction = predict(plan, components.config, done, in_git=catalogue.in_git) if valid else None
    return Review(
        kind="plan",
        target=target,
        plan=plan,
        digest=document.digest,
        approval=approval,
        diagnostics=diagnostics + missing_programs.for_plan(components, plan),
        inputs=inputs,
        steps=[
            replace(it, defaults=shown(components.secrets.seal(it.defaults))) if it.defaults else it
            for it in steps
        ],
        assumptions=[filled(assumption, inputs) for assumption in plan.assumptions],
        acceptance=plan.acceptance and filled(plan.acceptance, inputs),
        policies=guards.policies(plan, catalogue),
        on_failure=plan.on_failure or "replan",
        kept=guards.kept(plan, catalogue) if valid else [],
        collisions=collisions(plan, components.config.resources, done, catalogue.in_git) if valid else [],
        shared=shared(plan, done, catalogue.in_git) if valid else [],
        prediction=prediction,
        lanes=components.config.lanes,
        setup=components.config.workspace.setup if writers else None,
        landing_checks=(*plan.check, *components.config.workspace.check) if writers else (),
        confinement=confinement.of_plan(components, plan),
        diff=diff,
        trials=_tried(components, document.digest, environment),
        environment=environments.describe(components, document, environment),
    )


def check(components: Components, given: Given, environment: str | None) -> CheckResult:
    environments.require_known(components, environment)
    checked = documents.check(components, given)
    if environment is None or not checked.ok:
        return checked
    document = documents.load(components, given)
    errors = environments.misfits(components, document, environment)
    found = [*errors, *checked.diagnostics, *environments.warnings(components, document, environment)]
    return replace(checked, ok=not errors, diagnostics=found)


def preflight(components: Components, document: Document, environment: str | None) -> None:
    documents.require_valid(components, document)
    environments.require_ready(components, document, environment)
    if components.needs_branch(document.plan):
        components.workspace.base()  # raises if the run's branch has no commit to start from


async def try_checks(
    components: Components, document: Document, inputs: Mapping[str, Json] | None, environment: str | None
) -> CheckResult:
    """Run a valid plan's checks on a throwaway copy, and keep the results for later reviews."""
    from foreplan.executors import trial

    documents.require_valid(components, document)
    environments.require_fit(components, document, environment)
    components.journal.create()  # makes the state folder, private to the user
    following = branches.follow_up(components, document)
    inherited = following is not None and components.agent_work_on(following.branch)
    at, commit = time.time(), _start(components, document)
    found = await trial.try_checks(
        document.plan,
        components.workspace,
        components.config,
        inputs,
        environment,
        branches.start_of(components, document),
        inherited or components.agent_work([document.plan]),
    )
    found = [
        replace(tried, evidence=components.scrub(tried.evidence), at=at, commit=commit) for tried in found
    ]
    file = _record(components, document.digest, environment)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(json.dumps({"workspace": _workspace(components), "rows": [*map(asdict, found)]}))
    return with_trials(
        check(components, document, environment), found, str(document.file) if document.file else None
    )


def _start(components: Components, document: Document) -> str | None:
    """The commit that a run of the plan would begin from."""
    if not components.settings.in_git:
        return None
    return branches.start_of(components, document) or components.workspace.head()


def _record(components: Components, digest: str, environment: str | None) -> Path:
    name = digest.partition(":")[2] + Scope(environment).suffix
    return components.settings.project_state / "trials" / f"{name}.json"


def _workspace(components: Components) -> str:
    return components.config.workspace.model_dump_json()


def forget_trials(components: Components, digest: str) -> None:
    """Delete the stored results of `check --try`, whose output may show the inputs that were used."""
    record = _record(components, digest, None)
    for file in record.parent.glob(f"{record.stem}*"):
        file.unlink(missing_ok=True)


def _tried(components: Components, digest: str, environment: str | None) -> list[Trial] | None:
    try:
        record = json.loads(_record(components, digest, environment).read_text())
        if record["workspace"] != _workspace(components):  # tried under other settings, so no longer valid
            return None
        from foreplan.executors.trial import Trial

        return [Trial(**row) for row in record["rows"]]
    except (OSError, ValueError, TypeError):  # never tried, or cut off as it was written
        return None
