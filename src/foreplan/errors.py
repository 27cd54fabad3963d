"""Errors, split by whose fault they are."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnostic:
    """One problem in a file: what, where, and what to do next."""

    severity: Literal["error", "warning"] = "error"
    code: str
    message: str
    remedy: str = ""
    path: str | None = None
    line: int | None = None
    step: str | None = None

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.line) if part is not None)
        if self.path is None and self.line is not None:
            place = f"line {place}"
        head = f"{place} {self.severity}: {self.message}".lstrip()
        return f"{head}\n  {self.remedy}" if self.remedy else head


def errors_in(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Those that keep a plan from running, as warnings do not."""
    return [problem for problem in diagnostics if problem.severity == "error"]


class ForeplanError(Exception):
    """Invalid input or a refused request. The message names the place and the remedy."""


class PlanError(ForeplanError):
    """A plan that cannot run, with every problem found in it."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = list(diagnostics)
        super().__init__("\n".join(map(str, self.diagnostics)))

    def __reduce__(self) -> tuple[type, tuple[list[Diagnostic]]]:
        return type(self), (self.diagnostics,)


class JournalError(ForeplanError):
    """The journal cannot be read or written."""


class JournalLost(JournalError):
    """A journal on the network is out of reach, or this process's lease on its runs has been taken."""


class Retry(Exception):
    """Raised by a tool: nothing happened, and a later attempt may work."""

    def __init__(self, message: str = "", *, after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


class Failed(Exception):
    """Raised by a tool: nothing happened, and another attempt would fail too."""


class Blocked(Exception):
    """Raised by a tool: nothing happened, because reality differs from the plan."""


class RateLimited(Exception):
    """A provider's rate or usage limit. `after` is the seconds until it lifts, if known."""

    def __init__(self, message: str, *, after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


class Overloaded(RateLimited):
    """A provider has no capacity just now. It is waited out like a limit, but not for ever."""


class OverBudget(ForeplanError):
    """The run has spent its budget, so no further model call may start."""
