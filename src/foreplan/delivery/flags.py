"""What a reviewer should look at twice. Flags are published, so notes on the user's own files stay out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from foreplan.core.state import Run
from foreplan.executors.overlaps import DROPPED
from foreplan.journal.branches import Branch
from foreplan.plan.words import listing
from foreplan.workspace import weakening


def flags(record: Branch, runs: Sequence[Run], diff: str) -> list[str]:
    found = [f"The tests may have been weakened. {flag}" for flag in weakening.flags(diff)]
    found += (f"The check `{it.check}` did not pass; {it.excuse}." for it in record.verdicts if it.excuse)
    found += (
        " ".join([f'A model resolved the conflicts of "{it.subject}" in {listing(it.files)}.', *it.dropped])
        for it in record.resolutions
    )
    found += (flag for run in runs for flag in _of_run(run))
    return list(dict.fromkeys(found))


def _of_run(run: Run) -> Iterator[str]:
    if run.stop is not None and run.stop.state != "done":
        yield f"Run {run.id} ended as {run.stop.state}, and its checks were not run again."
    yield from (f"Step {it.step} conflicted. {it.text}" for it in run.notes if it.text.startswith(DROPPED))
    for node in run.steps():
        if node.step.waive is not None:
            yield f"Step {node.id} was waived: {node.step.waive}"
        elif node.result.by_hand:
            yield f"Step {node.id} failed, and a person marked it done."
        if node.dialogue is not None and node.dialogue.caveat:
            yield f"The agent of step {node.id} notes what it left out: {node.dialogue.caveat}"
