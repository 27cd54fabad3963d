"""A person's edit of a plan file becomes a proposed revision of its run."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import revisions, steering
from foreplan.core.facts import Emit
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.project import documents
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.settings.location import slug
from foreplan.views.listing import as_typed


def file_of(components: Components, run: Run, stream: Stream) -> Path | None:
    if run.start.path is None:
        return None
    if stream.parent is None:
        return components.root / run.start.path
    return components.root / components.config.plans_dir / run.id / f"{stream.id}.md"


def on_disk(components: Components, run: Run, offered: Document | None) -> dict[str, Document]:
    """Each stream's plan as it now stands in its file. `offered` is the run's own, already read."""
    found = {} if offered is None else {"": offered}
    for stream in run.streams.values():
        file = file_of(components, run, stream)
        finished = stream.parent is not None and stream.parent.state in ("done", "undone")
        if stream.id not in found and file is not None and file.is_file() and not finished:
            unedited = stream.proposal is None and last_seen(components, file) in stream.own
            found |= {} if unedited else {stream.id: documents.load(components, as_typed(file))}
    return found


def last_seen(components: Components, file: Path, data: bytes | None = None) -> str | None:
    """The file's digest, if `remember` was told of these very bytes. A large plan is slow to parse."""
    with suppress(OSError, ValueError):
        hashed, digest = _memo(components, file).read_text().split()
        if hashed == hashlib.sha256(file.read_bytes() if data is None else data).hexdigest():
            return digest
    return None


def remember(components: Components, file: Path, data: bytes, digest: str) -> None:
    memo = _memo(components, file)
    memo.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    memo.touch(mode=0o600)
    memo.write_text(f"{hashlib.sha256(data).hexdigest()} {digest}")


def remember_read(components: Components, document: Document) -> None:
    if document.file is not None and document.file.is_file():
        with suppress(OSError):
            data = document.file.read_bytes()
            if documents.stamp(document.file) == document.stamp:
                remember(components, document.file, data, document.digest)


def _memo(components: Components, file: Path) -> Path:
    return components.settings.project_state / "seen" / slug(components.relative(file))


def take(components: Components, run: Run, emit: Emit, stream: Stream, document: Document) -> None:
    """Propose an edited plan as a revision, and pass on any verdict that a person has given on it."""
    digest, proposal = document.digest, stream.proposal
    if not stream.adopted and proposal is None:
        return
    verdict = components.journal.decision(digest, run.start.environment, run.start.inputs)
    rejected = verdict is not None and verdict.kind == "rejected"
    if proposal is None or proposal.digest != digest:
        earlier_draft = not stream.adopted and digest in run.digests and not (proposal and proposal.edited)
        if digest in stream.own or earlier_draft or (rejected and not run.ended):
            if proposal is not None and proposal.edited and stream.adopted:
                steering.withdraw(emit, stream, "the edit was taken back")
            return
        if run.ended or run.cancel or run.undo:
            raise ForeplanError(
                f"the plan has changed since run {run.id}, which has ended\n"
                "  To run it as it now stands, start a new run with: foreplan run PLAN --again"
            )
        problems = revisions.problems(run, stream, document.plan, components.catalogue_of(run))
        if problems and verdict is not None and stream.parent is None and stream.plan.inputs:
            note = "The plan's file has been changed for later runs. This one keeps its version."
            if all(earlier.text != note for earlier in run.notes):
                emit(ev.Noted(step="", text=note))
            return
        documents.refuse(components, document, problems)
        run.plans[digest] = components.journal.plan(
            components.journal.save_plan(document.plan, document.text)
        )
        cause = "the plan was edited"
        emit(
            ev.VersionProposed(stream=stream.id, digest=digest, base=stream.digest, cause=cause, edited=True)
        )
    if verdict is not None and (stream.approval is None or verdict.at > stream.approval.at):
        if rejected:
            steering.reject(emit, stream, verdict.by, verdict.why)
        elif stream.approval is None and verdict.pins == components.pins(
            document.plan, run.start.environment
        ):
            steering.approve(emit, stream, verdict.by, verdict.pins)
