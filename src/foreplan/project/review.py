"""The one-minute view of a plan, as data: all that a person should know before they approve it."""

from __future__ import annotations

import itertools
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from foreplan.core import revisions, steering
from foreplan.core.simulation import Prediction, predict
from foreplan.core.state import Run
from foreplan.errors import Diagnostic, errors_in
from foreplan.plan import globs, graph
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import Diff, compare
from foreplan.plan.model import Action, Effect, Json, Plan, Step
from foreplan.plan.validate import validate
from foreplan.project import approvals, documents
from foreplan.project.documents import Document, Given
from foreplan.project.parts import Parts

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial

MOST_COMPARED = 300  # steps; finding collisions is quadratic, and nobody reads those of a longer plan


@dataclass(frozen=True)
class Approval:
    state: Literal["approved", "rejected", "stale", "awaited"]
    by: str | None = None
    at: float | None = None
    reason: str = ""  # why it may not run


@dataclass(frozen=True, kw_only=True)
class StepReview:
    step: Step
    action: Action
    effect: Effect
    irreversible: bool  # `once`, with no undo
    gate: bool  # a person confirms it, by the plan or by a policy
    needs: tuple[str, ...]  # with those that references imply
    after: tuple[str, ...]

    def to_dict(self) -> dict[str, Json]:
        derived = {name: value for name, value in vars(self).items() if name != "step"}
        return self.step.model_dump(mode="json") | derived


@dataclass(frozen=True)
class Collision:
    """Two steps that no edge orders, but which cannot run at the same time."""

    steps: tuple[str, str]
    over: str  # a pattern of `writes`, or a resource


@dataclass(frozen=True, kw_only=True)
class Review:
    kind: Literal["plan", "revision", "child"]
    target: str  # what `approve` and `reject` take for it: a file, RUN or RUN/STEP
    run: str | None = None
    cause: str = ""  # of a revision
    plan: Plan
    digest: str
    approval: Approval
    diagnostics: list[Diagnostic]
    steps: list[StepReview]
    collisions: list[Collision]
    prediction: Prediction | None  # None if the plan has errors
    lanes: int
    setup: str | None  # the workspace's commands, if this plan will run them
    landing_checks: tuple[str, ...]
    diff: Diff | None  # against the approved version, if there is one
    trials: list[Trial] | None  # None if its checks have not been tried

    @property
    def ok(self) -> bool:
        return not errors_in(self.diagnostics)

    def to_dict(self) -> dict[str, Json]:
        return vars(self) | {
            "ok": self.ok,
            "plan": self.plan.to_dict(),
            "approval": asdict(self.approval),
            "diagnostics": [asdict(problem) for problem in self.diagnostics],
            "steps": [step.to_dict() for step in self.steps],
            "collisions": [asdict(collision) for collision in self.collisions],
            "prediction": self.prediction and asdict(self.prediction),
            "diff": self.diff and self.diff.to_dict() | {"lines": self.diff.lines()},
            "trials": None if self.trials is None else [asdict(trial) for trial in self.trials],
        }


def review(parts: Parts, target: Given | Document | tuple[Run, str | None]) -> Review:
    """For a run: its pending revision or child plan, or with neither, the version that it has."""
    found = target if isinstance(target, Document | tuple) else approvals.identify(parts, target)
    return _of_document(parts, found) if isinstance(found, Document) else _of_run(parts, *found)


def _of_document(parts: Parts, document: Document) -> Review:
    verdict, objection = parts.journal.decision(document.digest), approvals.objection(parts, document)
    if verdict is None:
        approval = Approval("awaited", reason=objection or "")
    elif verdict.kind == "rejected":
        approval = Approval("rejected", verdict.by, verdict.at, objection or "")
    else:
        approval = Approval("stale" if objection else "approved", verdict.by, verdict.at, objection or "")
    base = approvals.last_approved(parts, document)
    if base is not None and verdict is None and base.digest == document.digest:
        # A revision, approved in its run and written back. That approval starts no other run.
        approval = replace(approval, reason="approved as a revision of its run; a new run needs approval")
    diagnostics = validate(document.plan, parts.catalogue, document.source)
    diff = compare(base, document.plan, parts.catalogue) if base else None
    return _describe(parts, document, str(document.file or ""), approval, diagnostics, diff)


def _of_run(parts: Parts, run: Run, step: str | None) -> Review:
    waiting = (
        [] if run.cancel or run.undo else [s for s in run.streams.values() if s.proposal and not s.approval]
    )
    if step is None and run.root in waiting:
        stream = run.root
    elif (step is None and waiting and not run.stale) or (step is not None and step not in run.streams):
        stream = steering.proposing(run, step)
    else:
        stream = run.streams[step or ""]
    target = f"{run.id}/{stream.id}" if stream.id else run.id
    if stream.proposal is None:
        lapse = None if run.ended else approvals.lapse(parts, run)
        approval = Approval(
            "stale" if lapse else "approved", stream.approved_by, stream.approved_at, lapse or ""
        )
        return replace(_describe(parts, Document.of(stream.plan), target, approval, [], None), run=run.id)
    plan, given = run.plans(stream.proposal.digest), stream.approval
    approval = (
        Approval("approved", given.by, given.at)
        if given
        else Approval("awaited", reason="it awaits approval")
    )
    problems = revisions.problems(run, stream, plan, parts.catalogue)
    diff = revisions.difference(stream, plan, parts.catalogue)
    return replace(
        _describe(parts, Document.of(plan), target, approval, problems, diff),
        kind="revision" if stream.adopted else "child",
        run=run.id,
        cause=stream.proposal.cause,
    )


def _describe(
    parts: Parts,
    document: Document,
    target: str,
    approval: Approval,
    diagnostics: list[Diagnostic],
    diff: Diff | None,
) -> Review:
    plan, valid = document.plan, not errors_in(diagnostics)
    writers = any(step.writes for step in plan.steps)
    return Review(
        kind="plan",
        target=target,
        plan=plan,
        digest=document.digest,
        approval=approval,
        diagnostics=diagnostics,
        steps=[_step(step, parts.catalogue) for step in plan.steps],
        collisions=_collisions(plan, parts.config.resources) if valid else [],
        prediction=predict(plan, parts.config) if valid else None,
        lanes=parts.config.lanes,
        setup=parts.config.workspace.setup if writers else None,
        landing_checks=parts.config.workspace.check if writers else (),
        diff=diff,
        trials=_tried(parts, document.digest),
    )


def _step(step: Step, catalogue: Catalogue) -> StepReview:
    effect, links = catalogue.effect(step), graph.links(step)
    return StepReview(
        step=step,
        action=step.action,
        effect=effect,
        irreversible=effect == "once" and step.waive is None and not catalogue.can_undo(step),
        gate=catalogue.confirms(step),
        needs=links.needs,
        after=links.after,
    )


def _collisions(plan: Plan, capacities: dict[str, int]) -> list[Collision]:
    if len(plan.steps) > MOST_COMPARED:
        return []
    claiming = [step for step in plan.steps if (step.writes or step.uses) and step.waive is None]
    edges, found = graph.edges(plan.steps), []
    before = {step.id: graph.reach(edges, [step.id]) for step in claiming}
    for one, other in itertools.combinations(claiming, 2):
        if one.id in before[other.id] or other.id in before[one.id]:
            continue
        shared = itertools.chain(
            (name for name in one.uses if name in other.uses and capacities.get(name, 1) == 1),
            (a for a in one.writes for b in other.writes if globs.overlap(a, b)),
        )
        if (over := next(shared, None)) is not None:
            found.append(Collision((one.id, other.id), over))
    return found


async def try_checks(parts: Parts, document: Document) -> list[Trial]:
    """Run a valid plan's checks on a throwaway copy, and keep the results for later reviews."""
    from foreplan.executors import trial

    documents.require_valid(parts, document)
    parts.journal.create()  # makes the state folder, private to the user
    found = await trial.try_checks(document.plan, parts.workspace, parts.config)
    found = [replace(tried, evidence=parts.scrub(tried.evidence)) for tried in found]
    file = _record(parts, document.digest)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(json.dumps([asdict(tried) for tried in found]))
    return found


def _record(parts: Parts, digest: str) -> Path:
    return parts.settings.project_state / "trials" / f"{digest.partition(':')[2]}.json"


def _tried(parts: Parts, digest: str) -> list[Trial] | None:
    try:
        rows = json.loads(_record(parts, digest).read_text())
        from foreplan.executors.trial import Trial

        return [Trial(**row) for row in rows]
    except (OSError, ValueError, TypeError):  # never tried, or cut off as it was written
        return None
