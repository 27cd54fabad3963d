"""Recording a batch in the journal, unless rows would be repeated or skipped, and cancelling a batch."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Literal

from msgspec import structs

from foreplan.core.hashing import fingerprint
from foreplan.core.state import ENDED
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.journal.starts import Batch, Row
from foreplan.plan import values
from foreplan.plan.words import clip
from foreplan.project import naming, steering, targets
from foreplan.project.components import Components
from foreplan.project.naming import Identity, Request
from foreplan.project.rows import Rows
from foreplan.project.rows.table import TITLE
from foreplan.views.batches import BatchResult, RowResult
from foreplan.views.wording import command, count


class BatchDraft:
    """A requested batch that is not yet recorded. `request` serves every row, with that row's inputs."""

    def __init__(self, components: Components, request: Request, read: Rows) -> None:
        self._components, self._request, self._read = components, request, read
        self.identities: list[Identity] = []
        self._stored: list[Row] = []
        for row in read.rows:
            try:
                self.identities.append(naming.identify(components, replace(request, inputs=row.given)))
                unused = {column: fingerprint(cell)[:12] for column, cell in row.unused.items()}
                self._stored.append(Row(row.line, components.secrets.seal(row.given), unused))
            except ForeplanError as error:
                raise ForeplanError(f"{read.file or 'rows'}:{row.line}: error: {error}") from None
        document, scope = request.document, request.scope
        path = document.path_in(components)
        content = [(row.given, row.unused) for row in self._stored]
        self._batch = Batch(
            key=fingerprint(path or document.digest, scope.suffix, content),
            digest=document.digest,
            path=path,
            source=components.relative(read.file) if read.file else None,
            again=request.again,
            scope=scope,
        )

    def record(self) -> Batch:
        """Reopen the earlier batch that this request continues, or else record a new batch."""
        journal, batch, plan = self._components.journal, self._batch, self._request.document.plan
        marks = targets.observe(self._components.hasher, [plan], batch.scope.environment, batch.key)
        batch = structs.replace(batch, by=self._request.by or self._components.identity, variables=marks)
        with journal.transaction():
            if (earlier := self.check()) is not None:
                journal.update_batch(
                    earlier := structs.replace(earlier, digest=self._batch.digest, open=True)
                )
                return earlier
            journal.save_plan(plan, self._request.document.text)  # `forget` may have erased the plan
            families = (identity.family for identity in self.identities)
            return journal.add_batch(batch, zip(families, self._stored, strict=True))

    def check(self) -> Batch | None:
        """Raise if the batch may not start. Return the earlier batch that it would continue, if any."""
        earlier = self._components.journal.last_batch(self._batch.key)
        # Repeating a command that was cut off must finish its work, even if the command says --again.
        if earlier and not earlier.dropped and (not self._batch.again or (earlier.again and earlier.open)):
            return earlier
        for other in self._open():
            if other.scope.suffix == self._batch.scope.suffix:
                self._refuse_overlap(other)
        if not self._batch.again:
            self._refuse_lookalikes()
        return None

    def overdue(self) -> str | None:
        """The id of an earlier period's unfinished batch or run, which must end before this batch starts."""
        if (period := self._batch.scope.period) is None:
            return None
        for other in self._open():
            theirs, same = other.scope.period, other.scope.environment == self._batch.scope.environment
            if same and theirs and theirs.end <= period.at:
                return other.id
        return next(
            filter(None, (naming.overdue(self._components.journal, it) for it in self.identities)), None
        )

    def _open(self) -> list[Batch]:
        """The open batches of the same plan."""
        ours, others = self._batch, self._components.journal.open_batches()
        return [it for it in others if it.digest == ours.digest or (it.path and it.path == ours.path)]

    def _refuse_overlap(self, other: Batch) -> None:
        """Refuse rows that clash with an open batch, which would still run a corrected row as it was."""
        ours = {fingerprint(row.given) for row in self._stored}
        left = {fingerprint(r.given) for r in self._components.journal.batch_rows(other.id) if r.run is None}
        same_file = other.source is not None and other.source == self._batch.source
        if (same_file and left - ours) or (other.again and left & ours):
            raise ForeplanError(
                f"{other.id} of this plan has yet to start {count(len(left), 'row')}"
                f"{f' that it read from {other.source}' if other.source else ''}, and these rows differ\n"
                f"  Nothing was started. Finish it as it was read: {command('resume', '--all')}\n"
                f"  Or drop what is left of it: {command('cancel', other.id)}"
            )

    def _differing(self, row: Row, earlier: dict[str, str]) -> list[str]:
        hide = self._components.journal.hide  # a forgotten row keeps only hashes of its cells
        return [name for name, cell in row.unused.items() if earlier.get(name) not in (cell, hide(cell))]

    def _refuse_lookalikes(self) -> None:
        """Refuse a row that differs from an earlier row only in unused columns: both would name one run."""
        found: list[tuple[Row, str, str | None]] = []
        for row, stored, identity in zip(self._read.rows, self._stored, self.identities, strict=True):
            earlier = self._components.journal.rows_like(identity.family) if row.unused else []
            differences = [self._differing(stored, unused) for _, unused in earlier]
            if earlier and all(differences):
                found.append((row, differences[-1][0], earlier[-1][0]))
        if not found:
            return
        row, column, source = found[0]
        what = "the title" if column == TITLE else f'the column "{clip(column)}"'
        more = f" (as do {count(len(found) - 1, 'more row')})" if len(found) > 1 else ""
        problem = Diagnostic(
            code="same-inputs",
            message=f"this row has the inputs of an earlier one{f' in {source}' if source else ''}{more}, "
            f'and differs only in {what}, "{clip(row.unused[column])}", which the plan does not use',
            remedy="Equal inputs name the same run, so nothing was started. Choose one:\n"
            "  - They are new work: make that value an input of the plan, or add --again to run every row.\n"
            "  - They recur: add --every month (or week, day, hour), for a run in each period.\n"
            f"  - They are the same work: remove those rows, or {what}.",
            path=str(self._read.file or "rows"),
            line=row.line,
        )
        raise ForeplanError(str(problem))


async def cancel(components: Components, id: str, why: str, by: str | None) -> BatchResult:
    """Drop the batch's unstarted rows, whichever process runs the batch, and cancel its unfinished runs."""
    journal, said = (
        components.journal,
        components.scrub(f"{components.person(by)} cancelled {id}{f': {why}' if why else ''}"),
    )
    if (batch := journal.batch(id)) is None:
        raise ForeplanError(f'there is no batch "{clip(id)}"\n  To list those that are open: foreplan status')
    result = BatchResult(batch=id)
    with journal.transaction():
        journal.update_batch(structs.replace(batch, open=False, dropped=said))
        rows = journal.batch_rows(id)
        going = [row for row in rows if row.run and journal.stopped_as(row.run) not in ENDED]
        for row in going:
            journal.withdraw_row(id, row.line)
    unfinished = {row.run for row in going if row.run}
    for wait in (False, True):  # cancel every run before waiting, since each can take long to stop
        for run in unfinished:
            with suppress(ForeplanError):  # it has ended meanwhile, and its result will say how
                await steering.cancel(components, run, why, by, wait)
    for row in rows:
        entry = RowResult(batch=id, line=row.line, inputs=values.public(row.given), run=row.run)
        if row.run is None:
            entry.error = f"it was dropped: {said}"
        else:
            joined: Literal["unfinished", "ended"] = "unfinished" if row.run in unfinished else "ended"
            entry.result = replace(components.result(components.find(row.run)), joined=joined)
        result.rows.append(entry)
    return result
