"""Who approved what, and whether that still holds."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from foreplan.core import events as ev
from foreplan.core import facts, revisions, steering
from foreplan.core.lifecycle import PASSED
from foreplan.core.node import Stream
from foreplan.core.protocols import Decision
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import PlanRecord
from foreplan.plan.model import Json, Plan
from foreplan.plan.words import listing
from foreplan.project import documents, edits, environments
from foreplan.project.components import Components
from foreplan.project.documents import Document, Given
from foreplan.views.wording import SHORTEST_DIGEST

Target: TypeAlias = Document | tuple[Run, str | None]  # a plan; or a run, and perhaps its planner step


def identify(components: Components, target: Given) -> Target:
    """What a plan, a path, RUN or RUN/STEP stands for."""
    if isinstance(target, str) and not Path(target).is_file():
        id, _, step = target.partition("/")
        if run := components.journal.load(id):
            return run, step or None
        if not Path(target).suffix and not step:
            components.find(id)  # raises, with the nearest name
    return documents.load(components, target)


def objection(
    components: Components,
    document: Document,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
    naming: Collection[str] = (),
) -> str | None:
    """Why the plan may not start a run there with those inputs, or None if it is approved."""
    verdict = components.journal.decision(document.digest, environment, inputs, naming)
    if verdict is None:
        where = f" for {environment}" * bool(environment)
        chosen = f", with the {listing(list(naming))} that an agent chose" if naming else ""
        return f"the plan awaits approval{where}{chosen}"
    if verdict.kind == "rejected":
        return f"{verdict.by} rejected the plan: {verdict.why}"
    if changed := _changed(verdict.pins, components.pins(document.plan, environment)):
        return changed
    writes = {pattern for step in document.plan.steps for pattern in step.writes}
    if verdict.head is not None and writes:
        own = (verdict.path, components.relative(document.file) if document.file else None)
        if files := [
            file for file in components.workspace.changed_since(verdict.head, writes) if file not in own
        ]:
            return f"the approval is stale: commits since then have changed {listing(files)}"
    return None


def lapse(components: Components, run: Run) -> str | None:
    """Why a run's approval no longer holds, if it does not."""
    for stream in run.streams.values():
        if rejection := _rejection(components, run, stream):
            return rejection
    pinned = dict(run.pins)
    for stream in run.streams.values():
        pinned |= stream.approval.pins if stream.approval else {}
    return _changed(pinned, _pins(components, run))


def _rejection(components: Components, run: Run, stream: Stream) -> str | None:
    """One that came after the approval that the stream would go on with."""
    if stream.parent is not None and stream.parent.state in PASSED:
        return None
    digests, since = stream.own, stream.approved_at
    if stream.proposal is not None and stream.approval is not None:
        digests, since = (
            {stream.approval.digest, *(() if stream.proposal.edited else digests)},
            stream.approval.at,
        )
    for verdict in (
        components.journal.decision(it, run.start.environment, run.start.inputs) for it in digests
    ):
        if verdict is not None and verdict.kind == "rejected" and verdict.at > since:
            which = f' of step "{stream.id}"' if stream.id else ""
            return f"{verdict.by} rejected the plan{which}: {verdict.why}"
    return None


def _pins(components: Components, run: Run) -> ev.Pins:
    """Those of the versions that the run will go on with."""
    plans = (run.plans[s.approval.digest] if s.approval else s.plan for s in run.streams.values())
    return {name: pin for plan in plans for name, pin in components.pins(plan, run.start.environment).items()}


def _changed(pinned: ev.Pins, now: ev.Pins) -> str | None:
    names = facts.changed(pinned, now, now)
    return f"the approval is stale: {listing(names)} changed since" if names else None


def renew(components: Components, run: Run) -> None:
    """If the run's approval has lapsed, take up a later approval of its plan."""
    verdict = components.journal.decision(run.root.digest or "", run.start.environment, run.start.inputs)
    if verdict is None or verdict.kind != "approved" or verdict.at <= run.root.approved_at:
        return
    if any(_rejection(components, run, stream) for stream in run.streams.values() if stream.parent):
        return  # that approval says nothing of a child plan
    if verdict.pins == components.pins(run.root.plan, run.start.environment) and lapse(components, run):
        with components.writing(run) as emit:
            emit(ev.Reapproved(by=verdict.by, pins=verdict.pins))


def judge(
    components: Components,
    target: Target,
    decision: Decision,
    digest: str | None = None,
    *,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
) -> PlanRecord:
    """Approve or reject a plan, or what awaits approval in a run. With `digest`, nothing else.

    `environment` and `inputs` limit a decision on a plan. A run has its own.
    """
    approved = decision.value is True
    said = PlanRecord(
        kind="approved" if approved else "rejected",
        digest="",
        environment=environment if isinstance(target, Document) else target[0].start.environment,
        inputs=dict(inputs or {}),
        by=components.person(decision.by),
        why="" if approved else components.scrub(decision.why or "no reason given"),
    )
    if isinstance(target, Document):
        return _judge_plan(components, target, said, digest)
    return _judge_run(components, *target, said, digest)


def _judge_run(
    components: Components, run: Run, step: str | None, said: PlanRecord, digest: str | None
) -> PlanRecord:
    """Judge only what the run has been offered, which is what `show` and `diff` give for it."""
    with components.writing(run) as emit:
        waiting = [s for s in run.streams.values() if s.proposal and not s.approval]
        offered = run.root.proposal if run.root in waiting else None
        meant = offered is not None and (_matches(offered.digest, digest) if digest else offered.edited)
        renewing = said.kind == "approved" and (run.stale or not waiting) and not (step or meant or run.ended)
        if renewing and lapse(components, run):
            _expect(run.root.digest or "", digest)
            emit(ev.Reapproved(by=said.by, pins=_pins(components, run)))
            return replace(said, digest=run.root.digest or "")
        full = next(
            (s.proposal.digest for s in waiting if s.proposal and _matches(s.proposal.digest, digest)), digest
        )
        stream = steering.proposing(run, step, full if digest else None)
        assert stream.proposal is not None
        proposal, plan = stream.proposal, run.plans[stream.proposal.digest]
        verdict = _about(components, Document.of(plan, edits.file_of(components, run, stream)), said)
        if said.kind == "approved":
            documents.refuse(
                components,
                Document.of(plan),
                revisions.problems(run, stream, plan, components.catalogue_of(run)),
            )
            steering.approve(emit, stream, said.by, verdict.pins)
        else:
            steering.reject(emit, stream, said.by, said.why)
        if proposal.edited:
            components.journal.add_record(verdict)
    return verdict


def _judge_plan(
    components: Components, document: Document, said: PlanRecord, digest: str | None
) -> PlanRecord:
    _expect(document.digest, digest)
    users = _users(components, document)
    children = [(run, stream) for run, stream in users if stream.parent is not None]
    if said.kind == "approved":
        for run, stream in children:
            documents.refuse(
                components,
                document,
                revisions.problems(run, stream, document.plan, components.catalogue_of(run)),
            )
            said = replace(said, environment=said.environment or run.start.environment)
        if not children:
            documents.require_valid(components, document)
            environments.require_fit(components, document, said.environment)
    verdict = _about(components, document, said)
    with components.journal.transaction():
        if said.kind == "approved":
            components.journal.save_plan(document.plan, document.text)
        components.journal.add_record(verdict)
    for run, stream in users:
        # A run that cannot take the plan says why when it is next resumed. The plan may be for a new run.
        with suppress(ForeplanError), components.writing(run) as emit:
            edits.take(components, run, emit, stream, document)
    return verdict


def _users(components: Components, document: Document) -> list[tuple[Run, Stream]]:
    """The streams that should hear of a verdict on this file now. The rest hear when they are resumed."""
    if document.file is None:
        return []
    journal, file, found = components.journal, document.file.resolve(), []
    ids = journal.runs(path=components.relative(file), unfinished=True)
    folder = (components.root / components.config.plans_dir).resolve()
    if file.is_relative_to(folder) and file.parent != folder:
        ids.append(file.relative_to(folder).parts[0])
    for run in filter(None, map(journal.load, ids)):
        for stream in run.streams.values():
            theirs = edits.file_of(components, run, stream)
            proposed = stream.proposal is not None and stream.proposal.digest == document.digest
            following = stream.parent is not None or (components.live(run.id) and not stream.plan.inputs)
            if theirs is not None and theirs.resolve() == file and (proposed or following):
                found.append((run, stream))
    return found


def _about(components: Components, document: Document, said: PlanRecord) -> PlanRecord:
    """What was said, with the plan that it was said of, and all that an approval of it rests on."""
    path = components.relative(document.file) if document.file else None
    verdict = replace(said, digest=document.digest, path=path, at=time.time())
    if said.kind == "rejected":
        return verdict
    writes = components.settings.in_git and any(step.writes for step in document.plan.steps)
    return replace(
        verdict,
        pins=components.pins(document.plan, said.environment),
        head=components.workspace.head() if writes else None,
    )


def _matches(digest: str, given: str | None) -> bool:
    return given is not None and len(given) >= SHORTEST_DIGEST and digest.startswith(given)


def _expect(digest: str, given: str | None) -> None:
    if given is not None and len(given) < SHORTEST_DIGEST:
        raise ForeplanError(
            f'"{given}" is too short for a digest\n  Give at least its first {SHORTEST_DIGEST} characters.'
        )
    if given is not None and not _matches(digest, given):
        raise ForeplanError(
            f"the plan's digest is {digest}, not {given}\n  It has changed. Look at it again."
        )


def last_approved(components: Components, document: Document, environment: str | None = None) -> Plan | None:
    """The version to compare a plan's file with: its run's, else the one last approved."""
    if document.file is None:
        return None
    journal, path = components.journal, components.relative(document.file)
    verdict = next(
        (v for v in journal.plan_records(path=path, kind="approved") if environment in (None, v.environment)),
        None,
    )
    ids = [] if document.plan.inputs else journal.runs(path=path)
    runs = map(components.find, reversed(ids))
    root = next((run.root for run in runs if environment in (None, run.start.environment)), None)
    if root is not None and (verdict is None or root.approved_at >= verdict.at):
        return root.plan
    return journal.plan(verdict.digest) if verdict else None
