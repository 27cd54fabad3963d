"""All that awaits a person, with the project's plans and runs."""

from __future__ import annotations

from foreplan.plan.model import Json
from foreplan.views.listing import RunSummary
from foreplan.web.state import ServerState
from foreplan.web.watch import heading

ENDED_SHOWN = 50


class InboxFeed:
    def __init__(self, state: ServerState) -> None:
        self._state = state
        self._rows: dict[str, tuple[RunSummary, dict[str, Json]]] = {}

    def read(self) -> dict[str, Json]:
        project = self._state.latest
        overview = project.overview(ENDED_SHOWN)
        self._rows = {run.id: (run, self._row(run)) for run in overview.runs}
        runs = []
        for run, row in sorted(self._rows.values(), key=lambda pair: -pair[0].updated_at):
            fault = None if run.ended or run.state == "running" else self._state.faults.get(run.id)
            runs.append(row | {"reason": fault} if fault else row)
        plans = [vars(plan) for plan in project.plans()]
        return {"runs": runs, "older": overview.older, "plans": plans, "folder": project.config.plans_dir}

    def _row(self, run: RunSummary) -> dict[str, Json]:
        """Only a run with a step to settle is read, and only when it has changed."""
        known = self._rows.get(run.id)
        if known is not None and known[0] == run:
            return known[1]
        if any(prompt.kind in ("doubt", "output") for prompt in run.prompts):
            watch = self._state.latest.watch(run.id)
            return heading(watch.summary(watch.status()), watch) | {"live": watch.live}
        return heading(run, None)
