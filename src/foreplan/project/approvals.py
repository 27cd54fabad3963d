"""Approving and rejecting.

A decision on a plan is one `PlanRecord`, and `updating` brings runs up to date with it. A version that
exists only within a run, such as a planner's revision, is decided by one event of that run.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from foreplan.core import approvers, proposals, revisions
from foreplan.core import events as ev
from foreplan.core.node import Stream
from foreplan.core.people import Decision
from foreplan.core.state import Run
from foreplan.errors import ForeplanError, PlanError
from foreplan.journal import PlanRecord
from foreplan.plan import values
from foreplan.plan.approvers import Restriction, Signature
from foreplan.plan.inputs import run_flags
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.words import command
from foreplan.project import branches, documents, edits, environments, standing, updating
from foreplan.project.components import Components
from foreplan.project.documents import Document, Given
from foreplan.views.decisions import DecisionRecord, RunRevised
from foreplan.views.wording import SHORTEST_DIGEST

Target: TypeAlias = Document | tuple[Run, str | None]  # a plan; or a run, and perhaps its planner step


def identify(components: Components, target: Given | tuple[str, str | None]) -> Target:
    """What a plan, a path, RUN, RUN/STEP or (run, step) stands for."""
    if isinstance(target, tuple):
        return components.find(target[0]), target[1]
    if isinstance(target, str) and not Path(target).is_file():
        id, _, step = target.partition("/")
        if run := components.journal.load(id):
            return run, step or None
        if not Path(target).suffix and not step:
            components.find(id)  # raises, with the nearest name
    return documents.load(components, target)


def judge(
    components: Components,
    target: Target,
    decision: Decision,
    digest: str | None = None,
    *,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
    starter: str | None = None,
    by: Signature | None = None,
) -> DecisionRecord:
    """Approve or reject a plan, or what awaits approval in a run. `digest` refuses any other version.

    `environment` and `inputs` limit a decision on a plan. A run keeps those that it started with.
    """
    approved, by = decision.value is True, by or components.signature(decision.by)
    said = PlanRecord(
        kind="approved" if approved else "rejected",
        digest="",
        environment=environment if isinstance(target, Document) else target[0].start.environment,
        inputs=dict(inputs or {}),
        by=by.name,
        why="" if approved else components.scrub(decision.why or "no reason given"),
    )
    _expect_length(digest)
    if isinstance(target, Document):
        said = _signed(said, by, approvers.of_plans(components.config, starter), "this plan")
        return _judge_plan(components, target, said, digest)
    return _judge_run(components, *target, said, by, digest)


def _signed(said: PlanRecord, by: Signature, allowed: Restriction, what: str) -> PlanRecord:
    name = allowed.judge(by, said.kind == "approved", what)
    return replace(said, by=name, proven=name == by.proven)


def _judge_run(
    components: Components, run: Run, step: str | None, said: PlanRecord, by: Signature, digest: str | None
) -> DecisionRecord:
    """Decide on a version proposed in the run, as `show` and `diff` give it, or renew a lapsed approval."""
    components.journal.catch_up(run)
    waiting = list(proposals.awaiting(run))
    meant = any(it.digest.startswith(digest) if digest else it.edited and not it.stream for it in waiting)
    renewing = said.kind == "approved" and (run.stale or not waiting) and not (step or meant or run.ended)
    if renewing and standing.lapse(components, run):
        allowed = approvers.of_plans(components.config, approvers.starter(run))
        return _renew(components, run, _signed(said, by, allowed, f"run {run.id}"), digest)
    proposal = proposals.find(run, step, digest)
    allowed = approvers.of_version(run, proposal, components.config)
    said = _signed(said, by, allowed, f"this version of run {run.id}")
    stream, plan = run.streams[proposal.stream], run.plans[proposal.digest]
    document = Document.of(plan, edits.file_of(components, run, stream))
    if said.kind == "approved":
        problems = revisions.problems(run, stream, plan, components.catalogue_of(run))
        documents.refuse(components, Document.of(plan), problems)
    record = _about(components, document, replace(said, bases=[proposal.base] if proposal.base else []))
    journal = components.journal
    with components.writing(run) as emit:
        if proposal not in proposals.awaiting(run):
            raise ForeplanError(f"what awaits approval in run {run.id} has just changed\n  Look at it again.")
        if proposal.edited and proposal.origin is None:  # the file's own plan: record it for later runs
            first = standing.decision(components, run, run.start.digest)
            limits = first.inputs if first else {}
            journal.add_record(replace(record, inputs=limits, run=run.id if stream.parent else None))
        if said.kind == "approved":
            proposals.approve(run, emit, proposal, said.by, record.pins, journal.last_record())
        else:
            proposals.reject(run, emit, proposal, said.by, said.why)
    return _outcome(record, [RunRevised(run.id, stream.id, "revised")] if said.kind == "approved" else [])


def _renew(components: Components, run: Run, said: PlanRecord, digest: str | None) -> DecisionRecord:
    version, pins = run.root.digest or "", standing.pins(components, run)
    _expect(version, digest)
    last = components.journal.last_record()  # read first, so that any later rejection still counts
    with components.writing(run) as emit:
        emit(ev.Reapproved(by=said.by, pins=pins, record=last))
    return _outcome(replace(said, digest=version), [])


def _judge_plan(
    components: Components, document: Document, said: PlanRecord, digest: str | None
) -> DecisionRecord:
    _expect(document.digest, digest)
    if parent := edits.parent_of(components, document.file):
        run, step = parent
        if (stream := run.streams.get(step)) is None:
            raise ForeplanError(
                f'step "{step}" of run {run.id} has no plan now\n  See: {command("status", run.id)}'
            )
        if said.kind == "approved":
            problems = revisions.problems(run, stream, document.plan, components.catalogue_of(run))
            documents.refuse(components, document, problems)
        said, users = replace(said, run=run.id, environment=run.start.environment), [(run, stream)]
    else:
        if said.kind == "approved":
            documents.require_valid(components, document)
            environments.require_fit(components, document, said.environment)
            if digest is None and edits.superseded(components, document, said.environment, said.inputs):
                return _restate(components, document, said)
        users = [(run, run.root) for run in _runs_to_revise(components, document, said)]
    bases = _bases(components, document, users, said.environment) if document.file else None
    record = _about(components, document, replace(said, bases=bases))
    with components.journal.transaction():
        if said.kind == "approved" or not components.secrets.found_in(document.text):
            components.journal.save_plan(document.plan, document.text)
        components.journal.add_record(record)
    told = [_tell(components, run, stream, document) for run, stream in users]
    return _outcome(record, told if said.kind == "approved" else [])


def _restate(components: Components, document: Document, said: PlanRecord) -> DecisionRecord:
    """Record the approval of a superseded version for new runs only.

    An outdated replica may approve its file each time it starts, which must not move runs back a version.
    """
    record = replace(_about(components, document, said), path=None, bases=[])
    with components.journal.transaction():
        components.journal.add_record(record)
    flags = run_flags(said.environment, values.public(said.inputs))
    again = command("approve", document.file, *flags, "--digest", document.digest)
    why = f"a later version of the file has been approved\n  To take runs back to this one: {again}"
    runs = _runs_to_revise(components, document, said)
    return _outcome(record, [RunRevised(run.id, "", "unchanged", why) for run in runs])


def _runs_to_revise(components: Components, document: Document, said: PlanRecord) -> list[Run]:
    """The file's unfinished runs that the decision covers and that are on another version."""
    if document.file is None:
        return []
    journal, path = components.journal, components.relative(document.file)
    ids = journal.other_versions(path, document.digest)
    return [
        run
        for run in filter(None, map(journal.load, ids))
        if said.covers(run.start) and not run.winding_down and document.digest not in run.root.own
    ]


def _bases(
    components: Components, document: Document, users: list[tuple[Run, Stream]], environment: str | None
) -> list[str]:
    """The versions that an edit of the file may replace: those that the file itself has held.

    Whoever edited the file never saw a run's other revisions, so the approval must not override them.
    """
    shown = _latest_run(components, document, environment) if users else None
    held = (
        stream.digest
        for run, stream in users
        if stream.digest == stream.source or stream.parent is not None or (shown and run.id == shown.id)
    )
    return sorted(set(filter(None, held)))


def _tell(components: Components, run: Run, stream: Stream, document: Document) -> RunRevised:
    """Apply the decision to one run.

    If the run cannot take the plan, that is only reported: the decision may be meant for a new run.
    """
    if run.active and not components.live(run.id):  # its process died, so its steps only seem to be running
        return RunRevised(
            run.id, stream.id, "unchanged", "it was cut off, and looks at the edit when resumed"
        )
    try:
        why = updating.bring_up_to_date(components, run, {stream.id: document}).get(stream.id)
    except PlanError as error:
        why = "; ".join(it.message for it in error.diagnostics) + f"\n  {error.diagnostics[0].remedy}"
    except ForeplanError as error:
        why = str(error)
    if why:
        return RunRevised(run.id, stream.id, "unchanged", why)
    if stream.proposal is not None and stream.proposal.edited and stream.approval is None:
        return RunRevised(run.id, stream.id, "proposed", "it has been revised since the file was written")
    if document.digest in stream.approvals or document.digest in stream.own:
        return RunRevised(run.id, stream.id, "revised")
    return RunRevised(run.id, stream.id, "unchanged", "another version awaits approval in it")


def _about(components: Components, document: Document, said: PlanRecord) -> PlanRecord:
    """Complete a decision's record with the plan and, for an approval, its pins and starting commit."""
    path = document.path_in(components)
    record = replace(said, digest=document.digest, path=path, at=components.journal.now())
    if said.kind == "rejected":
        return record
    writes = components.needs_branch(document.plan)
    return replace(
        record,
        pins=components.pins(document.plan, said.environment),
        head=(branches.start_of(components, document) or components.workspace.head()) if writes else None,
    )


def _outcome(record: PlanRecord, runs: list[RunRevised]) -> DecisionRecord:
    return DecisionRecord(record.kind, record.digest, record.by, record.at, record.why, runs)


def _expect_length(given: str | None) -> None:
    if given is not None and len(given) < SHORTEST_DIGEST:
        raise ForeplanError(
            f'"{given}" is too short for a digest\n  Give at least its first {SHORTEST_DIGEST} characters.'
        )


def _expect(digest: str, given: str | None) -> None:
    if given is not None and not digest.startswith(given):
        raise ForeplanError(
            f"the plan's digest is {digest}, not {given}\n  It has changed. Look at it again."
        )


def _latest_run(components: Components, document: Document, environment: str | None) -> Run | None:
    """The file's latest run, whose revisions are written back to the file. None if the plan has inputs."""
    if document.file is None or document.plan.inputs:
        return None
    runs = map(components.find, reversed(components.journal.runs(path=components.relative(document.file))))
    return next((run for run in runs if environment in (None, run.start.environment)), None)


def last_approved(components: Components, document: Document, environment: str | None = None) -> Plan | None:
    """The version to compare a plan's file with: the one its run is on, or else the one last approved."""
    if document.file is None:
        return None
    journal, path = components.journal, components.relative(document.file)
    records = journal.plan_records(path=path, kind="approved", last=None if environment else 1)
    record = next((it for it in records if environment in (None, it.environment)), None)
    if record is not None and record.plan_erased and not journal.has_plan(record.digest):
        record = None
    parent = edits.parent_of(components, document.file)
    run, id = parent or (_latest_run(components, document, environment), "")
    stream = run.streams.get(id) if run else None
    if run is None or stream is None or not stream.adopted or run.forgotten:
        return journal.plan(record.digest) if record else None
    if record is None or record.number <= stream.record:
        return stream.plan
    taken_up = record.digest == document.digest and record.digest in stream.approvals
    return journal.plan(record.digest) if run.ended or taken_up else stream.plan
