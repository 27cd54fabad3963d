"""How a batch went, or any set of runs that were taken up together."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from foreplan.core.views import RunResult
from foreplan.errors import Diagnostic
from foreplan.plan.model import Json

RowOutcome: TypeAlias = Literal["run_now", "ended_before", "waiting", "failed"]


@dataclass(slots=True, kw_only=True)
class RowResult:
    """How one row of a batch went, or one run of `resume_all`."""

    batch: str | None = None
    line: int | None = None  # in the file; for rows in memory, from 1
    inputs: dict[str, Json] | None = None  # None for a run that is no row of a batch
    run: str | None = None  # None until its run has been made
    result: RunResult | None = None
    error: str = ""  # why it was refused

    @property
    def outcome(self) -> RowOutcome:
        """ "run_now" only if this very call finished the run. A row that has not started is "waiting"."""
        if self.error:
            return "failed"
        if self.result is None or self.result.state in ("running", "waiting", "interrupted"):
            return "waiting"
        if self.result.joined == "ended":
            return "ended_before"
        return "run_now" if self.result.state == "done" else "failed"


@dataclass(kw_only=True)
class BatchResult:
    """How a batch went, row by row. `resume_all` gives one too, with a row for each run."""

    batch: str | None = None  # None for `resume_all`, or if nothing could start
    rows: list[RowResult] = field(default_factory=list)
    notices: list[Diagnostic] = field(default_factory=list)  # such as an encoding that was guessed
    finished: int = 0  # rows that have been dealt with so far

    @property
    def counts(self) -> dict[str, int]:
        """How many rows have each outcome. They add up to the number of rows."""
        found = Counter(row.outcome for row in self.rows)
        return {outcome: found[outcome] for outcome in get_args(RowOutcome)}

    def to_dict(self) -> dict[str, Json]:
        """The JSON that the command prints with `--json`."""
        rows, runs = [], []
        for row in self.rows:
            inputs = {} if row.inputs is None else {"inputs": row.inputs}
            place = {"batch": row.batch, "line": row.line, "run": row.run}
            rows.append(place | inputs | {"outcome": row.outcome, "error": row.error or None})
            runs += [row.result.to_dict() | inputs] if row.result else []
        return {
            "batch": self.batch,
            "counts": self.counts,
            "rows": rows,
            "runs": runs,
            "errors": [{"error": row.error} for row in self.rows if row.error],
            "notices": [str(notice) for notice in self.notices],
        }
