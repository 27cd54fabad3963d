"""Rows as they are read: each is bound to the plan's inputs, and every problem is kept with its line."""

import re
from dataclasses import dataclass
from pathlib import Path

from foreplan.core.hashing import fingerprint
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.journal.starts import Row
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan

MOST_SHOWN = 50  # the most problems listed, since one wrong column can cause a problem in every row
OR_A_DEFAULT = "or give the input a default in the plan."


@dataclass(frozen=True)
class Rows:
    rows: list[Row]
    file: Path | None
    notices: list[Diagnostic]  # what was assumed in reading them, to be shown before anything starts


class Collector:
    def __init__(self, plan: Plan, file: Path | None) -> None:
        if not plan.inputs:
            filler = file or "the rows"
            raise ForeplanError(
                f'The plan has no inputs for {filler} to fill. Declare them under "## Inputs".'
            )
        self.plan, self.file = plan, file
        self.inputs = {item.name: item for item in plan.inputs}
        self.notices: list[Diagnostic] = []
        self.without_column: set[str] = set()  # inputs with no column: reported once, and not per row
        self._folded = {fold(name): name for name in self.inputs}
        self._problems: list[Diagnostic] = []
        self._rows: list[Row] = []
        self._lines: dict[str, int] = {}

    def name(self, written: str) -> str | None:
        """The input that a column or a key stands for."""
        return written if written in self.inputs else self._folded.get(fold(written))

    def problem(self, line: int | None, message: str, remedy: str) -> None:
        path = str(self.file or "rows")
        self._problems.append(
            Diagnostic(code="bad-row", message=message, remedy=remedy, path=path, line=line)
        )

    def notice(self, line: int, message: str) -> None:
        path = str(self.file)
        self.notices.append(
            Diagnostic(severity="warning", code="not-a-row", message=message, path=path, line=line)
        )

    def add(self, line: int, given: dict[str, Json], unused: dict[str, str]) -> None:
        # Report missing inputs here, since `bind` would suggest --input, which is no remedy for a row.
        missing = [name for name, item in self.inputs.items() if name not in given and item.default is None]
        for name in missing:
            if name not in self.without_column:
                self.problem(line, f'"{name}" has no value', f"Fill it in, {OR_A_DEFAULT}")
        plan = self.plan
        if missing:
            plan = plan.model_copy(update={"inputs": [x for x in plan.inputs if x.name not in missing]})
        try:
            bound = bind(plan, given)
        except ForeplanError as error:
            for message in str(error).split("\n"):
                self.problem(line, message, "")
            return
        if missing:
            return
        if (first := self._lines.setdefault(fingerprint(bound), line)) != line:
            remedy = "Equal inputs name the same run. Remove one, or add an input that tells them apart."
            self.problem(line, f"this row repeats {'line' if self.file else 'row'} {first}", remedy)
        self._rows.append(Row(line, {name: bound[name] for name in given}, unused))

    def finish(self) -> Rows:
        if not self._rows and not self._problems and self.file:
            self.problem(None, "there are no rows to run", "Add a row for each run.")
        if problems := sorted(self._problems, key=lambda problem: problem.line or 0):
            more = [f"... and {len(problems) - MOST_SHOWN} more"] if len(problems) > MOST_SHOWN else []
            raise ForeplanError("\n".join([*map(str, problems[:MOST_SHOWN]), *more]))
        return Rows(self._rows, self.file, self.notices)


def fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
