"""What the coordinator and a worker tell each other: an order one way, and reports the other."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Protocol

from foreplan.core.briefing import Briefing
from foreplan.core.protocols import Attempt, Code, Outcome, Place, Trace, lane_code
from foreplan.executors.brief import outline
from foreplan.executors.placing import PlacingExecutor
from foreplan.plan.model import Acceptance, Json, Step
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import Secrets
from foreplan.settings import Settings
from foreplan.tools.counting import counter
from foreplan.workspace.workspace import Workspace

WITHDRAWN = "withdrawn"  # as the reason for a cancellation: do not begin, but finish if you have
# The fields of an attempt that are values already.
_PLAIN = "run id phase number version token key effect args form output timeout needs answers feedback"


class Host(Protocol):
    """The project, as this machine has it."""

    settings: Settings

    @property
    def placing_executor(self) -> PlacingExecutor: ...
    @property
    def workspace(self) -> Workspace: ...
    @property
    def secrets(self) -> Secrets: ...
    def pins(self, plan: Plan, *, approved: dict[str, str] | None = None) -> dict[str, str]: ...
    def place(self, folder: Path, marker: str, /, **variables: str) -> Place: ...


@dataclass(kw_only=True)
class Report:
    """What a worker says of an attempt. Each replaces the last, so each accounts for the whole trace."""

    pages: int = 0  # of earlier trace entries, which are on the shelf
    shelved: int = 0  # how many entries those pages hold
    entries: list[tuple[str, Json]] = field(default_factory=list)  # a method of `Trace`, and its argument
    hold: str = ""
    outcome: Json = None  # packed; in a heartbeat, that of an attempt that is over but still alive


def unsent(reason: str = "it was withdrawn") -> Outcome:
    return Outcome("unsent", reason=reason)


def needs_commits(attempt: Attempt) -> bool:
    return lane_code(attempt) is not None


def pins(host: Host, attempt: Attempt, approved: dict[str, str] | None = None) -> dict[str, str]:
    """The digests of the tools and settings that a worker uses, which must match the coordinator's."""
    update = {"check": (), "accept": (), "writes": ("**",) if needs_commits(attempt) else ()}
    return host.pins(Plan(title="", steps=(attempt.step.model_copy(update=update),)), approved=approved)


def write_order(attempt: Attempt) -> dict[str, Json]:
    plan, code = attempt.plan, attempt.code
    if attempt.step.action != "role":
        # How an MCP tool's reply is read depends on whether a condition takes it for a list.
        counts = counter(attempt) if "." in (attempt.step.tool or "") else None
        plan = Plan(title=plan.title, steps=(), acceptance=Acceptance(expect=(counts,)) if counts else None)
    else:  # an agent is told of the plan, but only the names of its steps
        plan = plan.model_copy(update={"steps": tuple(Step(id=s.id, title=s.title) for s in outline(plan))})
    return {
        "attempt": {name: getattr(attempt, name) for name in _PLAIN.split()},
        "step": attempt.step.to_data(),
        "plan": plan.to_data(),
        "briefing": _write_briefing(attempt.briefing),
        "env": dict(attempt.place.env),
        "agent_work": attempt.place.agent_work,
        "code": {"work": code.work, "base": code.base, "redone": code.redone}
        if code and needs_commits(attempt)
        else None,
    }


def _write_briefing(briefing: Briefing) -> dict[str, Json]:
    bare = ((plan.model_copy(update={"steps": ()}), step) for plan, step in briefing.parents)
    parents = [[plan.to_data(), step.to_data()] for plan, step in bare]
    return asdict(replace(briefing, parents=(), passed=())) | {"parents": parents}


def _read_briefing(data: dict[str, Json]) -> Briefing:
    parents = [(Plan.model_validate(plan), Step.model_validate(step)) for plan, step in data["parents"]]
    return replace(Briefing(**data), parents=parents)


def read_order(order: dict[str, Json], host: Host, trace: Trace) -> Attempt:
    """Raises SecretUnavailable if it holds a secret that this machine does not have."""
    order = host.secrets.reveal(order)
    place = host.place(host.settings.root, order["attempt"]["token"], **order["env"])
    return Attempt(
        **order["attempt"],
        step=Step.model_validate(order["step"]),
        plan=Plan.model_validate(order["plan"]),
        briefing=_read_briefing(order["briefing"]),
        code=order["code"] and Code(branch="", **order["code"]),
        place=replace(place, agent_work=order["agent_work"]),
        trace=trace,
    )
