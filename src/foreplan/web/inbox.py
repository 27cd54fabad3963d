"""All that awaits a person, with the project's plans and runs."""

from __future__ import annotations

from dataclasses import asdict

from foreplan.plan.model import Json
from foreplan.views.listing import RunSummary
from foreplan.web.heading import heading, onward
from foreplan.web.state import ServerState

ENDED_SHOWN = 50


class InboxFeed:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._rows: dict[str, tuple[RunSummary, dict[str, Json]]] = {}

    def read(self) -> dict[str, Json]:
        """Runs are oldest first, which for a batch is the order of its rows."""
        project = self._state.latest
        overview = project.overview(ENDED_SHOWN)
        self._rows = {run.id: (run, self._row(run)) for run in overview.runs}
        return {
            "runs": [row | self._standstill(run) for run, row in self._rows.values()],
            "older": overview.older,
            "batches": [asdict(batch) for batch in overview.batches if not batch.live],
            "plans": [vars(plan) for plan in project.plans()],
            "folder": project.config.plans_dir,
        }

    def _standstill(self, run: RunSummary) -> dict[str, Json]:
        """How a stopped run can go on. It is `stuck` if it needs a person, though it has no prompt."""
        fault = self._state.fault(run)
        action = onward(run, fault is not None)
        stuck = fault is not None or (not run.prompts and (action is not None or run.state == "failed"))
        return {"stuck": stuck, "onward": action} | ({"reason": fault, "fault": True} if fault else {})

    def _row(self, run: RunSummary) -> dict[str, Json]:
        """A run's heading. Its events are read only if it has a step to settle, and has changed."""
        known = self._rows.get(run.id)
        if known is not None and known[0] == run:
            return known[1]
        user = self._state.latest.identity()
        if any(prompt.kind in ("doubt", "output") for prompt in run.prompts):
            watch = self._state.latest.watch(run.id)
            return heading(watch.summary(watch.status()), watch, user) | {"live": watch.live}
        return heading(run, None, user)
