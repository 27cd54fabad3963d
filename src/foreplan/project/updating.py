"""Brings a run up to date with its plans' files, and with the approvals and rejections of them.

This is the only way from a plan's records to a run's events. Tools and files are loaded first. The
transaction then checks that the run and the decision have not changed meanwhile, and writes.
"""

from __future__ import annotations

from collections.abc import Mapping

from foreplan.core import approvers, proposals, revisions
from foreplan.core import events as ev
from foreplan.core.facts import Emit
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.journal import PlanRecord
from foreplan.plan.merge import merge
from foreplan.plan.plan import Plan
from foreplan.project import documents, environments, standing
from foreplan.project.components import Components
from foreplan.project.documents import Document

_KEEPS_ITS_VERSION = "The plan's file has been changed for later runs. This one keeps its version."


def bring_up_to_date(components: Components, run: Run, files: Mapping[str, Document]) -> dict[str, str]:
    """Apply `files`, the plan in each stream's file. Returns, by stream, why any kept its old version.

    Raises if an edit does not fit the run, unless the edit has been approved for later runs.
    """
    kept: dict[str, str] = {}
    for id, document in files.items():
        while id in run.streams:
            edit = _Edit(components, run, run.streams[id], document)
            with components.writing(run) as emit:
                if edit.is_current():
                    kept |= {id: why} if (why := edit.apply(emit)) else {}
                    break
    _renew(components, run)
    return kept


def changed_since_ending(run: Run) -> ForeplanError:
    return ForeplanError(
        f"the plan has changed since run {run.id}, which has ended\n"
        "  To run it as it now stands, start a new run with: foreplan run PLAN --again"
    )


def _renew(components: Components, run: Run) -> None:
    """If the run's approval has lapsed, take up a later approval of its plan."""
    record = standing.decision(components, run, run.root.digest or "")
    if record is None or record.kind != "approved" or record.number <= run.root.record or run.ended:
        return
    if any(standing.rejection(components, run, stream) for stream in run.streams.values() if stream.parent):
        return  # that approval says nothing of a child plan
    now = components.pins(run.root.plan, run.start.environment, record.pins)
    if not standing.changed(record.pins, now) and standing.lapse(components, run):
        with components.writing(run) as emit:
            emit(ev.Reapproved(by=record.by, pins=record.pins, record=record.number))


class _Edit:
    """What one file means for one stream."""

    def __init__(self, components: Components, run: Run, stream: Stream, document: Document) -> None:
        self._components, self._run, self._stream, self._document = components, run, stream, document
        self._record = standing.decision(components, run, document.digest)
        self._seen = self._state()
        self._base = proposals.base_for(stream)
        proposal = stream.proposal
        # The open proposal that already stands for the file's plan, as written or merged with a revision.
        self._open = proposal if proposal and document.digest in (proposal.digest, proposal.written) else None
        self._plan: Plan | None = None  # the plan to propose, if any
        self._invalid: list[Diagnostic] = []
        self._why_not = ""
        self._approved = False
        if self._open is not None or self._is_new():
            self._prepare()

    def _state(self) -> object:
        run, stream = self._run, self._stream
        versions = (stream.digest, list(stream.proposals.values()), list(stream.approvals))
        return run.streams.get(stream.id), versions, run.ended, run.winding_down

    def is_current(self) -> bool:
        record = standing.decision(self._components, self._run, self._document.digest)
        return (self._seen, self._record) == (self._state(), record)

    def _is_new(self) -> bool:
        run, stream, digest = self._run, self._stream, self._document.digest
        if not stream.adopted:
            earlier_draft = digest in run.digests and not (stream.proposal and stream.proposal.edited)
            if stream.proposal is None or earlier_draft:
                return False
        rejected = self._record is not None and self._record.kind == "rejected"
        return digest not in stream.own and not (rejected and not run.ended)

    def _prepare(self) -> None:
        components, run, stream, document = self._components, self._run, self._stream, self._document
        if self._open is None and (run.ended or run.winding_down):
            raise changed_since_ending(run)
        approval = self._record if self._record and self._record.kind == "approved" else None
        if approval is not None and self._open is None and self._overtaken(approval):
            self._why_not = "a revision has been approved since, and it goes on with that"
        elif approval is not None and self._holds(approval):
            now = components.pins(document.plan, run.start.environment, approval.pins)
            self._approved = not standing.changed(approval.pins, now)
            as_written = self._open is not None and self._open.digest == document.digest
            self._plan = None if as_written or (self._open and not self._approved) else document.plan
        elif self._open is None:
            self._plan = document.plan if approval is None else self._carried_over(approval)
        if self._plan is not None:
            documents.require_sound_policy(components, self._plan)
            self._invalid = revisions.invalid(stream, self._plan, components.catalogue_of(run))
            if stream.parent is None:
                self._invalid += environments.unrehearsed(components, document, run.start.environment)

    def _overtaken(self, approval: PlanRecord) -> bool:
        """Whether a planner's revision was approved later, and has yet to be adopted."""
        proposal, given = self._stream.proposal, self._stream.approval
        return bool(proposal and not proposal.edited and given and given.record >= approval.number)

    def _holds(self, approval: PlanRecord) -> bool:
        """Whether the approval was given for a change to the version that the stream now has."""
        stream, file = self._stream, self._document.file
        if stream.parent is not None and approval.path != (file and self._components.relative(file)):
            return False  # two planner steps may write the same plan, and each would have its effects
        if approval.bases is not None:
            return self._base is None or self._base in approval.bases
        # An approval with no bases is for the version that the stream had at the time. Only `auto_approve`
        # changes that version without leaving a record.
        unrecorded = stream.approved_by == ev.AUTOMATIC and stream.digest != stream.source
        return approval.number > standing.last_record(stream) and not unrecorded

    def _carried_over(self, void: PlanRecord) -> Plan | None:
        """Merge the edit into the stream's version, so that it undoes none of the run's revisions."""
        stream, journal, edited = self._stream, self._components.journal, self._document.plan
        source = next((it for it in void.bases or () if it in stream.own), stream.source)
        if source is None or self._base is None:
            return edited
        plan = merge(journal.plan(source), edited, journal.plan(self._base))
        if plan is None and not self._for_later_runs():
            return edited
        if plan is None:
            self._why_not = "it has a revision of its own, which changes the same part of the plan"
        elif plan.digest == self._base or plan.digest in stream.tried:
            self._why_not = "it has had this change, or a person has rejected it there"
        return None if self._why_not else plan

    def _for_later_runs(self) -> bool:
        return self._record is not None and self._stream.parent is None and bool(self._stream.plan.inputs)

    def apply(self, emit: Emit) -> str:
        """Propose, approve or reject the edit. Returns why the stream keeps its version, or else ""."""
        run, stream, record, proposal = self._run, self._stream, self._record, self._open
        if self._plan is not None:
            proposal = self._propose(emit, self._plan)
        elif proposal is None and stream.adopted and stream.proposal and stream.proposal.edited:
            proposals.withdraw(run, emit, stream.proposal, "the edit was taken back")
        if self._why_not and all(note.text != _KEEPS_ITS_VERSION for note in run.notes):
            emit(ev.Noted(step="", text=_KEEPS_ITS_VERSION))
        if proposal is not None and record is not None:
            given = stream.approvals.get(proposal.digest)
            if record.kind == "rejected" and (given is None or record.number > given.record):
                proposals.reject(run, emit, proposal, record.by, record.why)
            elif self._approved and given is None:
                allowed = approvers.of_version(run, proposal, self._components.config)
                if not standing.counts(record, allowed):
                    return f"the edit touches a gate or what waits for it, and is for {allowed.who}"
                proposals.approve(run, emit, proposal, record.by, record.pins, record.number)
        return self._why_not

    def _propose(self, emit: Emit, plan: Plan) -> ev.VersionProposed | None:
        components, run, stream, document = self._components, self._run, self._stream, self._document
        problems = self._invalid + revisions.conflicts(run, stream, plan)
        if problems and self._for_later_runs():
            self._why_not = "; ".join(problem.message for problem in problems)
            return None
        documents.refuse_errors(components, document, problems)
        digest = components.journal.save_plan(document.plan, document.text)
        if plan is not document.plan:
            digest = components.journal.save_plan(plan)
        run.plans[digest] = components.journal.plan(digest)
        carried = digest != document.digest
        proposal = ev.VersionProposed(
            stream=stream.id,
            digest=digest,
            base=self._base,
            cause="the plan was edited" + ", and the run has been revised since" * carried,
            edited=True,
            origin=document.digest if carried else None,
        )
        proposals.propose(run, emit, proposal)
        return stream.proposal
