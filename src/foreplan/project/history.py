"""Reading what runs have done: one run's log, and the report on one run or all."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING

from foreplan.core import fold, steering
from foreplan.core.state import Run
from foreplan.plan.bulk import in_bulk
from foreplan.plan.secrets import mask
from foreplan.project.components import Components
from foreplan.views import story
from foreplan.views.log import Log, entries_of

if TYPE_CHECKING:
    from foreplan.views.report import Report


def log(components: Components, id: str, step: str | None) -> Log:
    with in_bulk():
        run, events = components.take(id)
        if step is not None:
            if step not in run.nodes:
                steering.step_of(run, step)  # raises, with the nearest name
            events = [event for event in events if story.step_of(event) == step]
        entries = entries_of(events)
    return Log(id, entries, None if step is None else mask(components.journal.read_log(id, step)))


def report(components: Components, run: str | None) -> Report:
    from foreplan.views.report import PlanningCosts, Report, RunTally

    journal, made = components.journal, Report()
    planning = PlanningCosts(journal.plan_records())
    if run is not None:
        start = components.find(run).start
        for earlier in takewhile(run.__ne__, journal.runs(path=start.path)):
            if any(planning.concerns(draft, start) for draft in planning.left):
                planning.take(journal.events(earlier))
    for id in journal.runs() if run is None else [run]:
        live, events = components.live(id), journal.events(id)
        plans = {digest: journal.plan(digest) for digest in map(fold.plan_named, events) if digest}
        tally = RunTally(made, Run(id, plans))
        for event in events:
            tally.add(event)
        tally.close(planning.take(events), live or components.live(id))
    for draft in planning.left if run is None else ():  # of plans that have not run
        for usage in draft.usage:
            made.usage["planner"].add(usage)
    return made
