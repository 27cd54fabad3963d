"""Plan files and their runs: a person's edit goes into the run, and the run's progress into the file."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core import revisions, steering
from foreplan.core.graph import Stream
from foreplan.core.state import Run
from foreplan.core.terms import Emit
from foreplan.errors import ForeplanError
from foreplan.plan.files import read_file, tick_offsets
from foreplan.project import documents
from foreplan.project.documents import Document
from foreplan.project.parts import Parts


def file_of(parts: Parts, run: Run, stream: Stream) -> Path | None:
    if run.start.path is None:
        return None
    if stream.parent is None:
        return parts.root / run.start.path
    return parts.root / parts.config.plans_dir / run.id / f"{stream.id}.md"


def on_disk(parts: Parts, run: Run, offered: Document | None) -> dict[str, Document]:
    """Each stream's plan as it now stands in its file. `offered` is the run's own, already read."""
    found = {} if offered is None else {"": offered}
    for stream in run.streams.values():
        file = file_of(parts, run, stream)
        finished = stream.parent is not None and stream.parent.state in ("done", "undone")
        if stream.id not in found and file is not None and file.is_file() and not finished:
            found[stream.id] = documents.load(parts, _near(file))
    return found


def _near(file: Path) -> Path:
    return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file


def take(parts: Parts, run: Run, emit: Emit, stream: Stream, document: Document) -> None:
    """Propose an edited plan as a revision, and pass on any verdict that a person has given on it."""
    digest, proposal = document.digest, stream.proposal
    if not stream.adopted and proposal is None:
        return
    verdict = parts.journal.decision(digest)
    rejected = verdict is not None and verdict.kind == "rejected"
    if proposal is None or proposal.digest != digest:
        earlier_draft = not stream.adopted and digest in run.digests and not (proposal and proposal.edited)
        if digest in stream.own or earlier_draft or (rejected and not run.ended):
            if proposal is not None and proposal.edited and stream.adopted:
                why = "the edit was taken back"
                emit(
                    ev.VersionRejected(
                        stream=stream.id, digest=proposal.digest, by="Foreplan", why=why, withdrawn=True
                    )
                )
            return
        if run.ended or run.cancel or run.undo:
            raise ForeplanError(
                f"the plan has changed since run {run.id}, which has ended\n"
                "  To run it as it now stands, start a new run with: run --again"
            )
        documents.refuse(parts, document, revisions.problems(run, stream, document.plan, parts.catalogue))
        parts.journal.save_plan(document.plan, document.text)
        cause = "the plan was edited"
        emit(
            ev.VersionProposed(stream=stream.id, digest=digest, base=stream.digest, cause=cause, edited=True)
        )
    if verdict is not None and stream.approval is None:
        if rejected:
            steering.reject(emit, stream, verdict.by, verdict.why)
        elif verdict.pins == parts.pins(document.plan):
            steering.approve(run, emit, stream, parts.terms(run), verdict.by)


class Scribe:
    """Writes adopted revisions and child plans to their files and ticks boxes, but never over an edit."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._due: dict[Run, asyncio.TimerHandle] = {}
        self._pause = 0.2

    def __call__(self, run: Run, events: Sequence[ev.Event]) -> None:
        if run.start.path is None:
            return
        if run.stop is not None or any(isinstance(e, ev.VersionProposed | ev.VersionAdopted) for e in events):
            self._write(run)
        elif run not in self._due and any(type(event) is ev.StepEnded for event in events):
            self._due[run] = asyncio.get_running_loop().call_later(self._pause, self._write, run)

    def _write(self, run: Run) -> None:
        if timer := self._due.pop(run, None):
            timer.cancel()
        began = time.monotonic()
        for stream in run.streams.values():
            file = file_of(self._parts, run, stream)
            if file is not None and (stream.parent is not None or not stream.plan.inputs):
                with suppress(OSError, ForeplanError):  # the file is only a view, and may be read-only
                    _update(run, stream, file)
        self._pause = max(0.2, 20 * (time.monotonic() - began))  # a huge file must not slow the run


def _update(run: Run, stream: Stream, file: Path) -> None:
    wanted = stream.digest or (stream.proposal.digest if stream.proposal else None)
    if wanted is None:
        return
    if stream.parent is not None and not file.exists():
        run.plans(wanted).save(file)
    before = file.stat()
    data = file.read_bytes()
    if b"[ ]" not in data and stream.own == {wanted}:
        return
    digest = read_file(file).require().digest
    ours = stream.own if stream.adopted else run.digests
    if digest not in ours or not _same(before, file.stat()):
        return
    if digest != wanted:
        run.plans(wanted).save(file)
        before, data = file.stat(), file.read_bytes()
    done = [id for id, node in stream.nodes.items() if node.state == "done"]
    if offsets := tick_offsets(data, done):
        # In place, a byte for a box: if an editor replaces the file meanwhile, its version stands.
        with file.open("r+b", buffering=0) as opened:
            if _same(before, os.fstat(opened.fileno())):
                for offset in offsets:
                    os.pwrite(opened.fileno(), b"x", offset)


def _same(one: os.stat_result, other: os.stat_result) -> bool:
    return (one.st_ino, one.st_size, one.st_mtime_ns) == (other.st_ino, other.st_size, other.st_mtime_ns)
