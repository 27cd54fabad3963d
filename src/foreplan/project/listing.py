"""Listings of many runs. Their cost grows with what is shown, and not with the size of the journal."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from foreplan.core.people import Prompt
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.project.components import Components
from foreplan.views.listing import OpenBatch, Overview, as_typed, is_short_for


def ids(components: Components, file: Path | None, family: str | None, last: int | None) -> list[str]:
    _require_count(last)
    return components.journal.runs(family=family, path=components.relative(file) if file else None, last=last)


def named(components: Components, name: str) -> list[str]:
    """Only dated ids may be shortened, and by whole words: "job-1" must never stand for "job-12"."""
    journal = components.journal
    if name in (family := journal.runs(family=name)):
        return [name]
    if family or journal.latest(name, name):  # it was a run's, which has been forgotten
        return []
    return [id for id in journal.runs() if is_short_for(name, id)]


def overview(components: Components, last: int | None) -> Overview:
    _require_count(last)
    journal = components.journal
    # Read open runs first, so that a run which ends between the two reads is found twice, and not missed.
    open, ended = journal.summaries(ended=False), journal.summaries(ended=True, last=last)
    runs = sorted({run.id: run for run in (*open, *ended)}.values(), key=lambda run: run.started_at)
    older = max(journal.count(ended=True) - len(ended), 0)

    def results() -> Iterable[dict[str, Json]]:
        return (
            (components.result(components.find(run.id)).to_dict() for run in runs)
            if older
            else components.journal.results()
        )

    def waiting_batches() -> dict[str, set[str]]:
        """The runs of each batch in which someone is asked something."""
        found: dict[str, set[str]] = {}
        for run in (it for it in open if it.prompts and not any(it.id in ids for ids in found.values())):
            for batch in journal.batches_of(run.id)[-1:]:
                found[batch] = {row.run for row in journal.batch_rows(batch) if row.run}
        return found

    return Overview(runs, older, _drafts(components), open_batches(components), results, waiting_batches)


def inbox(components: Components) -> list[Prompt]:
    return [prompt for run in components.journal.summaries(ended=False) for prompt in run.prompts]


def _drafts(components: Components) -> list[Path]:
    """The files that a planner wrote, and that nobody has decided on since. Newest first."""
    journal, found = components.journal, []
    for path in journal.drafted_files():
        if (file := components.root / path).is_file():
            (latest,) = journal.plan_records(path=path, last=1)
            if latest.kind == "drafted" and journal.decision(latest.digest) is None:
                found.append(as_typed(file))
    return found


def _require_count(last: int | None) -> None:
    if last is not None and last < 0:
        raise ForeplanError(f"`last` must be 0 or more, not {last}")


def open_batches(components: Components) -> list[OpenBatch]:
    journal, found = components.journal, []
    for it in journal.open_batches():
        (rows, left), live = journal.count_rows(it.id), journal.live(it.id)
        found.append(
            OpenBatch(batch=it.id, plan=it.path, source=it.source, rows=rows, unstarted=left, live=live)
        )
    return found
