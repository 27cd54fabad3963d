"""Gathers the problems found in one plan, each with its place."""

from collections import Counter
from dataclasses import replace

from msgspec import Struct

from foreplan.errors import Diagnostic
from foreplan.plan.format.source import Location, Source
from foreplan.plan.model import Assumption
from foreplan.plan.words import clip

_WARNINGS_OF_A_KIND = 5  # more would bury the rest


class Findings:
    def __init__(self, source: Source, warnings: bool) -> None:
        self.source, self.warnings = source, warnings
        self.found: list[Diagnostic] = []
        self.warned: Counter[str] = Counter()

    def about(self, name: str, *location: str | int) -> "Subject":
        return Subject(self, name, location, None)

    def step(self, at: int, id: str) -> "Subject":
        return Subject(self, f'step "{id}"', ("steps", at), id)

    def assumption(self, at: int, assumption: Assumption) -> "Subject":
        return self.about(f'assumption "{clip(assumption.id or assumption.text, 40)}"', "assumptions", at)

    def gathered(self) -> list[Diagnostic]:
        """The problems in file order. The last warning of each kind says how many more were left out."""
        last = {found.code: at for at, found in enumerate(self.found) if found.severity == "warning"}
        for code, at in last.items():
            if (more := self.warned[code] - _WARNINGS_OF_A_KIND) > 0:
                message = f"{self.found[at].message} (and {more:,} more like this)"
                self.found[at] = replace(self.found[at], message=message)
        return sorted(dict.fromkeys(self.found), key=lambda found: found.line or 0)


class Subject(Struct):
    """The part of a plan that a message is about. Its name starts the message."""

    findings: Findings
    name: str
    location: Location
    step: str | None

    def error(self, field: str | Location, code: str, message: str, remedy: str) -> None:
        self.findings.found.append(self._problem(field, code, message, remedy))

    def warn(self, field: str | Location, code: str, message: str, remedy: str) -> None:
        self.findings.warned[code] += 1
        if self.findings.warnings and self.findings.warned[code] <= _WARNINGS_OF_A_KIND:
            warning = replace(self._problem(field, code, message, remedy), severity="warning")
            self.findings.found.append(warning)

    def _problem(self, field: str | Location, code: str, message: str, remedy: str) -> Diagnostic:
        where = self.location + ((field,) if isinstance(field, str) else field)
        return self.findings.source.problem(where, code, f"{self.name} {message}", remedy, self.step)
