"""All that decisions rest on besides a run's events. It is gathered beforehand, so deciding needs no I/O."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from msgspec import field

from foreplan.core.config import Config
from foreplan.core.events import Event, Pins
from foreplan.core.record import Record
from foreplan.core.state import Run
from foreplan.plan.approvers import Signature
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.durations import seconds, spell
from foreplan.plan.secrets import Secrets

Emit = Callable[[Event], None]  # folds an event into the run, and keeps it for the next commit
CONFINEMENT = "confinement"  # the pin that lists what confinement leaves open
_PIN_WORDS = {
    "tool": 'the tool "{}"',
    "agent": 'the agent "{}"',
    "role": "the {}'s agent",
    "sandbox": "the sandbox setting",
    "workspace": "the workspace's settings",
    "variables": 'the variables of the environment "{}"',
    "environment": 'the environment "{}"',
    "division": 'the meaning of "/" in its conditions (7 / 2 was 3, and is 3.5)',
    CONFINEMENT: "confinement, which is weaker than was shown,",
}


class Facts(Record, kw_only=True, dict=True):
    config: Config
    catalogue: Catalogue
    planner: bool = False  # a planner is available to revise this run's plan
    secrets: Secrets = field(default_factory=Secrets)
    pins: dict[str, Pins] = field(default_factory=dict)  # by digest, for each proposal whose tools are loaded
    identity: str | None = None  # the one person whom the approver can speak for, if it is tied to one
    variables: Mapping[str, str] = field(default_factory=dict)  # of the run's environment

    def signature(self, by: str) -> Signature:
        """The signature to record for a reply that the approver gives in the name `by`."""
        return Signature(by or "approver", self.identity or by)

    @cached_property
    def time_limit(self) -> float:
        return seconds(self.config.budget.time)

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
    """Describe, for a person, each of the named pins that differs from its approved value."""
    differing = (name.partition(":") for name in sorted(names) if not _holds(name, pinned, now))
    return [_PIN_WORDS.get(kind, kind).format(which) for kind, _, which in differing]


def _holds(name: str, pinned: Pins, now: Pins) -> bool:
    if name != CONFINEMENT:
        return pinned.get(name) == now.get(name)
    # Confinement may only get stricter. An approval without this pin was promised none.
    return name not in pinned or {*json.loads(now.get(name, "[]"))} <= {*json.loads(pinned[name])}
