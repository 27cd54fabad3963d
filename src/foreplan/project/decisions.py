"""A person's yes or no to a plan. It is recorded only if what they were shown still stands."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from foreplan.core import revisions
from foreplan.core.hashing import fingerprint
from foreplan.core.node import Stream
from foreplan.core.protocols import Decision
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.journal import PlanRecord
from foreplan.plan.model import Json, Plan
from foreplan.project import approvals, documents, edits, environments
from foreplan.project.components import Components
from foreplan.project.documents import Document, Given
from foreplan.views.listing import as_typed
from foreplan.views.review import DecisionRecord, stream_in_review
from foreplan.views.wording import command

_LOOK_AGAIN = "Nothing was recorded. Look at it again."


def identify(components: Components, target: Given | tuple[str, str | None]) -> approvals.Target:
    if isinstance(target, tuple):
        return components.find(target[0]), target[1]
    return approvals.identify(components, target)


def snapshot(components: Components, plan: Plan, digests: Iterable[str], environment: str | None) -> str:
    """What a review rests on besides the plan: its tools and settings, and the latest rejection."""
    rejection = _latest_rejection(components, digests, environment)
    return f"{fingerprint(components.pins(plan, environment))}/{rejection.at if rejection else ''}"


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
    if digest == "":  # which would match any
        raise ForeplanError("the digest is empty\n  Give that of the version which you have reviewed.")
    environment, inputs = reach(components, target, environment, inputs)
    if isinstance(target, Document):
        if decision.value and seen is not None and target.digest.startswith(digest or ""):
            _require_as_seen(components, target.plan, [target.digest], seen, environment)
    elif decision.value:
        _require_current(components, *target, digest, seen)
    elif (run := target[0]).stale and digest is not None and (run.root.digest or "").startswith(digest):
        target = Document.of(run.root.plan)  # a no to renewing its approval is a no to its plan
    verdict = approvals.judge(components, target, decision, digest, environment=environment, inputs=inputs)
    return DecisionRecord(verdict.kind, verdict.digest, verdict.by, verdict.at, verdict.why)


def reach(
    components: Components,
    target: approvals.Target,
    environment: str | None,
    inputs: Mapping[str, Json] | None,
) -> tuple[str | None, dict[str, Json]]:
    """The environment and the inputs that a review or a decision is for. A run has its own."""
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
    waiting = [stream for stream in run.streams.values() if stream.proposal and not stream.approval]
    if digest is None:
        meant = [stream_in_review(run, step)] if waiting else []
    else:
        meant = [
            stream for stream in waiting if stream.proposal and stream.proposal.digest.startswith(digest)
        ]
    for stream in meant:
        _require_file_unchanged(components, run, stream)
    if seen is not None:
        stream = meant[0] if meant else run.root
        plan = run.plans[stream.proposal.digest] if meant and stream.proposal else stream.plan
        _require_as_seen(components, plan, run.digests, seen, run.start.environment)


def _require_as_seen(
    components: Components, plan: Plan, digests: Iterable[str], seen: str, environment: str | None
) -> None:
    pins, _, rejected_at = seen.partition("/")
    if (rejection := _latest_rejection(components, digests, environment)) and str(
        rejection.at
    ) != rejected_at:
        raise ForeplanError(
            f"{rejection.by} has rejected the plan since it was shown: {rejection.why}\n  {_LOOK_AGAIN}"
        )
    if pins != fingerprint(components.pins(plan, environment)):
        raise ForeplanError(
            f"a tool, an agent or a setting of this plan has changed since it was shown\n  {_LOOK_AGAIN}"
        )


def _latest_rejection(
    components: Components, digests: Iterable[str], environment: str | None
) -> PlanRecord | None:
    standing = (
        v
        for v in (components.journal.decision(it, environment) for it in digests)
        if v is not None and v.kind == "rejected"
    )
    return max(standing, key=lambda verdict: verdict.at, default=None)


def _require_file_unchanged(components: Components, run: Run, stream: Stream) -> None:
    """The run would drop this proposal for what the file now says, as soon as it read the file."""
    proposal, file = stream.proposal, edits.file_of(components, run, stream)
    if proposal is None or file is None or not file.is_file():
        return
    document = documents.load(components, as_typed(file))
    if document.digest == proposal.digest:
        return
    verdict = components.journal.decision(document.digest, run.start.environment)
    no_new_edit = document.digest in run.digests or (verdict is not None and verdict.kind == "rejected")
    if no_new_edit and not proposal.edited:
        return
    may_be_for_later_runs = verdict is not None and stream.parent is None and stream.plan.inputs
    if may_be_for_later_runs and revisions.problems(run, stream, document.plan, components.catalogue):
        return
    raise ForeplanError(
        f"{document.file} has changed since this version was proposed\n"
        f"  Nothing was recorded. Have the run take up the file, with: {command('resume', run.id)}\n"
        f"  Or review and approve the file itself: {command('diff', document.file)}"
    )
