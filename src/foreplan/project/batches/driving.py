"""Giving each row of a batch its turn, and going on with all that is unfinished."""

from __future__ import annotations

import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

from msgspec import structs

from foreplan.core import views
from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.journal.starts import Batch, Row
from foreplan.plan import values
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.plan.words import clip, listing
from foreplan.project import (
    admission,
    clearance,
    documents,
    edits,
    environments,
    naming,
    runs,
    targets,
    tasks,
)
from foreplan.project.batches.recording import BatchDraft
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.project.naming import Request
from foreplan.project.repeats import RepeatGuard, WouldRepeat
from foreplan.project.rows import given_rows, read_rows
from foreplan.views.batches import BatchResult, RowResult
from foreplan.views.wording import as_text, command

# Called with the result so far, before anything starts and after each row. The result stays accurate even if
# the batch is interrupted.
Watch: TypeAlias = Callable[[BatchResult], None]
GivenRows: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, Json]]

SPARE_RUNS = 64  # how many more runs than lanes may be open, so that waiting runs leave no lane idle


async def run_batch(
    components: Components, request: Request, rows: GivenRows, watch: Watch | None
) -> BatchResult:
    document, plan = request.document, request.document.plan
    read = read_rows(Path(rows), plan) if isinstance(rows, str | os.PathLike) else given_rows(rows, plan)
    documents.require_valid(components, document)
    environment = request.scope.environment
    environments.require_ready(components, document, environment)
    draft = BatchDraft(components, request, read)
    entries = [
        RowResult(line=r.line, inputs=values.public(components.secrets.seal(it.inputs)))
        for r, it in zip(read.rows, draft.identities, strict=True)
    ]
    result = BatchResult(rows=entries, notices=read.notices)
    if watch is None:
        for notice in read.notices:
            logging.getLogger("foreplan").warning("%s", notice)
    else:
        watch(result)
    if not entries:
        return result
    if overdue := draft.overdue():
        _hold_back(components, request, draft, result, lambda id: runs.behind(id, document, overdue))
        return result
    draft.check()
    with components.journal.glance(()):
        inputs = _first_unapproved(components, request, draft)
    starter = request.by or components.identity
    if prompt := await admission.unapproved(
        components, document, "batch/new", True, environment, inputs, starter=starter
    ):
        _hold_back(
            components, request, draft, result, lambda id: views.unstarted(id, plan, replace(prompt, run=id))
        )
        return result
    admission.require_agents(components, plan)
    batch = draft.record()
    edits.remember_read(components, document)
    result.batch = batch.id
    if (ownership := components.journal.own(batch.id)) is None:
        raise ForeplanError(
            f"these rows are already running, as {batch.id}\n  Follow it with: foreplan status"
        )
    try:
        await _Pass(components, batch, document, result, watch).drive(entries)
    finally:
        ownership.release()
    return result


def _first_unapproved(components: Components, request: Request, draft: BatchDraft) -> dict[str, Json]:
    """The inputs of the first row that no approval covers, or of the last row if all are covered."""
    inputs: dict[str, Json] = {}
    for identity in draft.identities:
        inputs = components.secrets.seal(identity.inputs)
        record = components.journal.decision(request.document.digest, request.scope.environment, inputs)
        if record is None or record.kind != "approved":
            break
    return inputs


def _hold_back(
    components: Components,
    request: Request,
    draft: BatchDraft,
    result: BatchResult,
    why: Callable[[str], RunResult],
) -> None:
    """Fill in the result of a batch that cannot start. Rows that already have a run show its state."""
    for entry, identity in zip(result.rows, draft.identities, strict=True):
        if not request.again and (id := naming.latest(components.journal, identity)):
            run = components.find(id)
            entry.run = id
            entry.result = replace(components.result(run), joined="ended" if run.ended else "unfinished")
        else:
            entry.result = why(naming.fresh(components.journal, identity.family))


async def resume_all(
    components: Components, ids: Sequence[str] | None, watch: Watch | None, only: str | None = None
) -> BatchResult:
    """Resume the runs `ids`, or else the batch `only`, or else all that no other process is running."""
    journal, result = components.journal, BatchResult()
    passes: list[tuple[_Pass, list[RowResult]]] = []
    owned = []
    try:
        for found in journal.open_batches() if ids is None else ():
            if only in (None, found.id) and (ownership := journal.own(found.id)):
                owned.append(ownership)
                if (batch := journal.batch(found.id)) and batch.open:  # it may have been finished meanwhile
                    one = _Pass(components, batch, None, result, watch)
                    passes.append((one, [RowResult(line=row.line, run=row.run) for row in one.rows]))
        in_batches = {entry.run for _, entries in passes for entry in entries}
        if ids is None:
            unfinished = [] if only else journal.runs(unfinished=True)
            loose = [RowResult(run=id) for id in unfinished if id not in in_batches and not journal.live(id)]
        else:
            loose = [RowResult(run=components.find(id).id) for id in dict.fromkeys(ids)]
        result.rows = [*loose, *(entry for _, entries in passes for entry in entries)]
        if watch is not None:
            watch(result)
        stale: set[str | None] = set()

        async def go_on(entry: RowResult) -> RunResult:
            """Resume a run. An earlier failure is left out of the result, unless an edit reopens the run."""
            run = components.find(entry.run or "")
            failed, length = ids is None and run.stop is not None and run.stop.state == "failed", run.length
            outcome = await runs.resume(components, run)
            if failed and run.length == length:
                stale.add(run.id)
            return outcome

        await _in_turn(components, result, watch, [(entry, partial(go_on, entry)) for entry in loose])
        result.rows = [entry for entry in result.rows if entry.run not in stale]
        for one, entries in passes:
            await one.drive(entries)
    finally:
        for ownership in owned:
            ownership.release()
    return result


async def _in_turn(
    components: Components,
    result: BatchResult,
    watch: Watch | None,
    turns: Sequence[tuple[RowResult, Callable[[], Awaitable[RunResult]]]],
) -> None:
    taken: set[int] = set()

    async def take(entry: RowResult, turn: Callable[[], Awaitable[RunResult]]) -> None:
        taken.add(id(entry))
        try:
            entry.result = await turn()
        except runs.AlreadyRunning:
            pass  # another process is running this row
        except ForeplanError as error:
            label = ", ".join(f"{name}={clip(as_text(v), 40)}" for name, v in (entry.inputs or {}).items())
            entry.error = f"{label or entry.run}: {error}"
        result.finished += 1
        if watch is not None:
            watch(result)

    try:
        await tasks.together((partial(take, *turn) for turn in turns), components.config.lanes + SPARE_RUNS)
    finally:
        for entry, _ in turns:
            if entry.run and not (entry.result or entry.error):  # cut off, elsewhere, or never reached
                with suppress(ForeplanError):
                    entry.result = components.result(run := components.find(entry.run))
                    if id(entry) not in taken:
                        entry.result.joined = "ended" if run.ended else "unfinished"


class _Pass:
    """One pass over a batch's rows, by the process that owns the batch.

    Rows that have yet to start pick up an edit of the plan's file once the edit is approved. Until then, a
    batch that is under way keeps its version, and a resumed batch waits.
    """

    def __init__(
        self,
        components: Components,
        batch: Batch,
        document: Document | None,
        result: BatchResult,
        watch: Watch | None,
    ) -> None:
        self._components, self._batch, self._result, self._watch = components, batch, result, watch
        self.rows = components.journal.batch_rows(batch.id)
        self._resumed = document is None
        self._file = components.root / batch.path if batch.path else None
        self._document = document or Document.of(components.journal.plan(batch.digest), self._file)
        self._guard = RepeatGuard(components, self._document)
        self._stamp = self._document.stamp
        self._edit: Document | ForeplanError | None = None
        self._moved: list[str] | None = None  # how this process's variables differ from the batch's
        self._repeats: set[int] = set()  # rows that the guard refused, and would refuse again

    async def drive(self, entries: Sequence[RowResult]) -> None:
        journal, pairs, through = self._components.journal, list(zip(self.rows, entries, strict=True)), False
        for row, entry in pairs:
            entry.batch, entry.run, entry.inputs = (
                self._batch.id,
                row.run,
                entry.inputs or values.public(row.given),
            )
        try:
            if self._resumed and (first := next((row for row in self.rows if row.run is None), None)):
                with suppress(ForeplanError):  # each row will say why
                    components, batch, document = self._components, self._batch, self._current()
                    inputs = self._inputs(document, first)
                    await admission.unapproved(
                        components,
                        document,
                        batch.id,
                        True,
                        batch.scope.environment,
                        inputs,
                        starter=batch.by,
                    )
            turns = [(entry, partial(self._turn, row, entry)) for row, entry in pairs]
            await _in_turn(self._components, self._result, self._watch, turns)
            through = all(entry.run or entry.line in self._repeats for entry in entries)
        finally:
            with journal.transaction():
                bare = {row.line for row in journal.batch_rows(self._batch.id) if row.run is None}
                for row, entry in pairs:
                    if row.line in bare and entry.run is not None:  # the row joined an earlier run
                        journal.assign_row(self._batch.id, row.line, entry.run)
                if through:
                    journal.close_batch(self._batch.id)

    async def _turn(self, row: Row, entry: RowResult) -> RunResult:
        components, batch = self._components, self._batch
        if row.run is not None:
            return await runs.resume(components, components.find(row.run))

        def assign(id: str) -> None:
            if components.journal.assign_row(batch.id, row.line, id):
                return
            theirs = next(it.run for it in components.journal.batch_rows(batch.id) if it.line == row.line)
            if theirs is None:
                raise ForeplanError(
                    f"it was dropped: {(components.journal.batch(batch.id) or batch).dropped}"
                )
            entry.run = theirs  # another process took the batch over, and started this row first
            raise runs.AlreadyRunning(theirs)

        def named(id: str) -> None:
            entry.run = id

        self._require_target()
        request = Request(
            self._current(), components.secrets.reveal(row.given), None, batch.again, batch.scope
        )
        entry.inputs = values.public(components.secrets.seal(bind(request.document.plan, request.inputs)))
        try:
            return await runs.start(components, request, row=runs.AsRow(self._guard, batch.by, assign, named))
        except WouldRepeat:
            self._repeats.add(row.line)
            raise

    def _require_target(self) -> None:
        """Refuse to start a row if the variables that select a target have changed since the batch began."""
        hasher, batch = self._components.hasher, self._batch
        if self._moved is None:
            environment = batch.scope.environment
            now = targets.observe(hasher, [self._document.plan], environment, batch.key, batch.variables)
            self._moved = targets.differing(batch.variables, now)
        if self._moved:
            raise ForeplanError(
                f"since {batch.id} began, {listing(self._moved)}, so this row might act on another target\n"
                "  It was not started. Repeat this with the variables as they were.\n"
                f"  Or drop the rows that are left, and give them anew: {command('cancel', batch.id)}"
            )

    def _inputs(self, document: Document, row: Row) -> dict[str, Json]:
        secrets = self._components.secrets
        return dict(secrets.seal(bind(document.plan, secrets.reveal(row.given))))

    def _current(self) -> Document:
        """The plan for the next row that starts."""
        components = self._components
        if self._file is not None and (stamp := documents.stamp(self._file)) != self._stamp:
            self._stamp = stamp
            try:
                self._edit = documents.load(components, self._file) if stamp else None
            except ForeplanError as error:
                self._edit = error
        edit = self._edit
        if isinstance(edit, ForeplanError) and self._resumed:
            raise ForeplanError(str(edit))
        if not isinstance(edit, Document) or edit.digest == self._document.digest:
            return self._document
        environment = self._batch.scope.environment
        if edits.superseded(components, edit, environment, {}):  # this replica's copy is the older one
            return self._document
        if clearance.of(components, edit, environment).objection is None:
            with components.journal.transaction():
                components.journal.update_batch(batch := structs.replace(self._batch, digest=edit.digest))
            self._batch, self._document, self._guard = batch, edit, RepeatGuard(components, edit)
            return edit
        verdict = components.journal.decision(edit.digest, environment)
        return edit if self._resumed and not (verdict and verdict.kind == "rejected") else self._document
