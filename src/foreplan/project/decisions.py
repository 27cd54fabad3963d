"""A person's yes or no to a plan. A yes is recorded only if what the person was shown still stands."""

from __future__ import annotations

from collections.abc import Mapping

from foreplan.core import events as ev
from foreplan.core import proposals, revisions
from foreplan.core.hashing import fingerprint
from foreplan.core.people import Decision
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import PlanRecord
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.project import approvals, documents, edits, environments, standing
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.decisions import DecisionRecord
from foreplan.views.listing import as_typed
from foreplan.views.review import proposal_in_review
from foreplan.views.wording import command

_LOOK_AGAIN = "Nothing was recorded. Look at it again."


def snapshot(components: Components, target: approvals.Target, plan: Plan, environment: str | None) -> str:
    """What a review rests on besides the plan: its tools and settings, its base, and the latest rejection."""
    rejection = _latest_rejection(components, target, environment)
    if isinstance(target, Document):
        base = approvals.last_approved(components, target, environment)
        bases = [base.digest] if base and base.digest != target.digest else []
    else:
        bases = [it.base or "" for it in proposals.awaiting(target[0]) if it.digest == plan.digest]
    pins = components.pins(plan, environment)
    return f"{fingerprint(pins)}/{fingerprint(bases)}/{rejection.number if rejection else ''}"


def decide(
    components: Components,
    target: approvals.Target,
    decision: Decision,
    digest: str | None,
    seen: str | None,
    environment: str | None = None,
    inputs: Mapping[str, Json] | None = None,
) -> DecisionRecord:
    if not isinstance(decision.value, bool):
        raise ForeplanError(f"a plan is approved with True or rejected with False, not {decision.value!r}")
    if digest == "":  # an empty prefix would match any digest
        raise ForeplanError("the digest is empty\n  Give that of the version which you have reviewed.")
    environment, inputs = reach(components, target, environment, inputs)
    if isinstance(target, Document):
        if decision.value and seen is not None and target.digest.startswith(digest or ""):
            _require_as_seen(components, target, target.plan, seen, environment)
    elif decision.value:
        _require_current(components, *target, digest, seen)
    elif (run := target[0]).stale and digest is not None and (run.root.digest or "").startswith(digest):
        target = Document.of(run.root.plan)  # refusing to renew the approval rejects the plan itself
    return approvals.judge(components, target, decision, digest, environment=environment, inputs=inputs)


def reach(
    components: Components,
    target: approvals.Target,
    environment: str | None,
    inputs: Mapping[str, Json] | None,
) -> tuple[str | None, dict[str, Json]]:
    """The environment and inputs that a review or decision applies to. A run keeps those it started with."""
    if isinstance(target, Document):
        environments.require_known(components, environment)
        return environment, environments.limits(components, target.plan, inputs)
    run = target[0]
    if inputs or environment not in (None, run.start.environment):
        what = "inputs" if inputs else "environment"
        raise ForeplanError(
            f"run {run.id} keeps the {what} that it began with\n  For a new run, give the plan's file."
        )
    return run.start.environment, {}


def _require_current(
    components: Components, run: Run, step: str | None, digest: str | None, seen: str | None
) -> None:
    waiting = list(proposals.awaiting(run))
    if digest is None:
        meant = [it] if waiting and (it := proposal_in_review(run, step)) else []
    else:
        meant = [it for it in waiting if it.digest.startswith(digest)]
    for proposal in meant:
        _require_file_unchanged(components, run, proposal)
    if seen is not None:
        plan = run.plans[meant[0].digest] if meant else run.root.plan
        _require_as_seen(components, (run, step), plan, seen, run.start.environment)


def _require_as_seen(
    components: Components, target: approvals.Target, plan: Plan, seen: str, environment: str | None
) -> None:
    pins, base, rejected = (*seen.split("/"), "", "")[:3]
    rejection = _latest_rejection(components, target, environment)
    if rejection and str(rejection.number) != rejected:
        raise ForeplanError(
            f"{rejection.by} has rejected the plan since it was shown: {rejection.why}\n  {_LOOK_AGAIN}"
        )
    pins_now, base_now, _ = snapshot(components, target, plan, environment).split("/")
    if pins != pins_now:
        raise ForeplanError(
            f"a tool, an agent or a setting of this plan has changed since it was shown\n  {_LOOK_AGAIN}"
        )
    if base != base_now:
        raise ForeplanError(f"the version that this replaces has changed since it was shown\n  {_LOOK_AGAIN}")


def _latest_rejection(
    components: Components, target: approvals.Target, environment: str | None
) -> PlanRecord | None:
    if isinstance(target, Document):
        records = [components.journal.decision(target.digest, environment)]
    else:
        records = [standing.decision(components, target[0], digest) for digest in target[0].digests]
    rejections = (record for record in records if record is not None and record.kind == "rejected")
    return max(rejections, key=lambda record: record.number, default=None)


def _require_file_unchanged(components: Components, run: Run, proposal: ev.VersionProposed) -> None:
    """Refuse if the plan's file has changed, since the run would drop this proposal on reading the file."""
    stream = run.streams[proposal.stream]
    file = edits.file_of(components, run, stream)
    if proposal.step or file is None or not file.is_file():  # a step's own proposal survives an edit
        return
    document = documents.load(components, as_typed(file))
    if document.digest in (proposal.digest, proposal.written):
        return
    if edits.predates(components, run, stream, document):
        return
    record = standing.decision(components, run, document.digest)
    # A decision on the file that the run has not taken up is older than this one, and gives way to it.
    if not proposal.edited and (record is not None or document.digest in run.digests | stream.own):
        return
    may_be_for_later_runs = record is not None and stream.parent is None and stream.plan.inputs
    if may_be_for_later_runs and revisions.problems(run, stream, document.plan, components.catalogue_of(run)):
        return
    raise ForeplanError(
        f"{document.file} has changed since this version was proposed\n"
        f"  Nothing was recorded. Have the run take up the file, with: {command('resume', run.id)}\n"
        f"  Or review and approve the file itself: {command('diff', document.file)}"
    )
