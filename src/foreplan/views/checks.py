"""What checking a plan found, and what trying its checks means for it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from foreplan.errors import Diagnostic, errors_in
from foreplan.plan.model import Json

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial as Trial


@dataclass(frozen=True)
class CheckResult:
    ok: bool
    digest: str | None  # None if the plan could not be read in full
    diagnostics: list[Diagnostic]
    trials: list[Trial] | None = None  # None unless its checks were tried

    def to_dict(self) -> dict[str, Json]:
        return {name: value for name, value in asdict(self).items() if name != "trials" or value is not None}


def with_trials(checked: CheckResult, trials: list[Trial], path: str | None) -> CheckResult:
    """Add a problem to the result for each tried check that cannot run, or that proves nothing."""
    found = list(checked.diagnostics)
    for trial in trials:
        words, severity = meaning(trial)
        if severity is not None:
            code, message = f"check-{trial.verdict}", f"the check `{trial.command}` {words}"
            found.append(
                Diagnostic(severity=severity, code=code, message=message, path=path, step=trial.step)
            )
    return CheckResult(not errors_in(found), checked.digest, found, trials)


def meaning(trial: Trial) -> tuple[str, Literal["error", "warning"] | None]:
    """What a tried check means for the plan, and how much that matters."""
    if trial.verdict == "unrunnable":
        return "cannot run", "error"
    if trial.verdict == "untried":
        return "was not tried", "warning"
    if trial.verdict == "green":
        return (
            ("passes, as it should", None)
            if trial.ok
            else ("passes already, so it proves nothing", "warning")
        )
    return ("fails for now, as expected", None) if trial.ok else ("fails before any work is done", "error")
