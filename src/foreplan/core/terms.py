"""The terms under which a run is scheduled: all that decisions rest on besides its events."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from foreplan.core.config import Config
from foreplan.core.events import Event, Pins
from foreplan.core.state import Run
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.durations import seconds, spell
from foreplan.plan.model import Json, Plan
from foreplan.plan.policy import Limit

Emit = Callable[[Event], None]  # records an event, which is folded into the run before it returns


@dataclass(frozen=True, kw_only=True)
class Terms:
    config: Config
    catalogue: Catalogue
    planner: bool = False  # there is one that may replan this run
    pins: Callable[[Plan], Pins] = lambda plan: {}
    counted: Callable[[Limit, Run, str], list[dict[str, Json]]] = lambda limit, run, but_key: []

    @cached_property
    def time_limit(self) -> float:
        return seconds(self.config.budget.time)

    @cached_property
    def watched(self) -> frozenset[str]:
        """The tools that some policy mentions."""
        return frozenset(filter(self.catalogue.watches, self.catalogue.tools))

    def out_of_time(self, run: Run) -> str | None:
        if run.worked < self.time_limit:
            return None
        return f"the run has used its {spell(self.time_limit)}; raise budget.time in foreplan.toml"

    def out_of_money(self, run: Run) -> str | None:
        reason = run.spending.beyond(self.config.budget)
        return reason and f"the run has {reason}"

    def cannot_replan(self, run: Run) -> str | None:
        allowed = self.config.budget.replans
        if not self.planner:
            return "no planner is configured"
        if run.replans >= allowed:
            return f"the run has used its {allowed} replans (budget.replans)"
        return self.out_of_money(run) or self.out_of_time(run)


def changed(pinned: Pins, now: Pins, names: Iterable[str]) -> list[str]:
    """Those of the named pins that differ, in words."""
    words = {"tool": 'the tool "{}"', "agent": 'the agent "{}"', "role": "the {}'s agent"}
    words |= {"sandbox": "the sandbox setting", "workspace": "the workspace's settings"}
    words["division"] = 'the meaning of "/" in its conditions (7 / 2 was 3, and is 3.5)'
    differing = (name.partition(":") for name in sorted(names) if pinned.get(name) != now.get(name))
    return [words.get(kind, kind).format(which) for kind, _, which in differing]
