"""What came of approving or rejecting a plan."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Literal

from foreplan.plan.model import Json


@dataclass(frozen=True)
class RunRevised:
    """What an approval means for one unfinished run."""

    run: str
    step: str  # the planner step, if it concerns a child plan
    outcome: Literal[
        "revised",  # it goes on with the approved version
        "proposed",  # the change was carried over to the run's own version, and that awaits approval
        "unchanged",
    ]
    reason: str = ""


@dataclass(frozen=True)
class DecisionRecord:
    decision: str  # approved or rejected
    digest: str
    by: str
    at: float
    why: str
    runs: list[RunRevised] = field(default_factory=list)

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)
