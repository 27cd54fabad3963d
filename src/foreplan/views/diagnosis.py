"""Whether a run would work here."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Literal

from foreplan.plan.model import Json

State = Literal["ok", "warning", "fault"]  # with a warning, a run works all the same


@dataclass(frozen=True)
class Finding:
    subject: str  # a role, or: git, configuration, tools, workspace, journal, sandbox, forge, temporal
    state: State
    summary: str
    remedy: str = ""

    @classmethod
    def of(cls, subject: str, error: Exception | str, state: State = "fault") -> Finding:
        """An error's indented lines are its remedy."""
        lines = str(error).splitlines()
        summary = "\n".join(line for line in lines if not line.startswith("  "))
        remedy = "\n".join(line.strip() for line in lines if line.startswith("  "))
        return cls(subject, state, summary, remedy or "Put that right, and try again.")


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.state != "fault" for finding in self.findings)

    def to_dict(self) -> dict[str, Json]:
        return {"ok": self.ok, "findings": [asdict(finding) for finding in self.findings]}
