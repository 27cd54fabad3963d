"""What `forget` and `backup` have done."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from foreplan.plan.model import Json


@dataclass
class Forgetting:
    runs: dict[str, str] = field(default_factory=dict)  # each forgotten run's id, to its stub's id
    kept: dict[str, str] = field(default_factory=dict)  # runs that are old enough, and why they have to stay
    remains: list[str] = field(default_factory=list)  # where their data may still be, beyond the journal
    plans: list[str] = field(default_factory=list)  # digests of erased plans that no run used

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


@dataclass(frozen=True)
class Backup:
    path: str
    runs: int

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)
