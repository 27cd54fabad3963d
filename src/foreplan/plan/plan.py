"""A whole plan, its digest, and reading one with every problem that its text has.

`format/` is imported on first use, since a command that reads only the journal does not need it.
"""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Struct
from pydantic import Field

from foreplan.errors import Diagnostic, PlanError, errors_in
from foreplan.plan import values
from foreplan.plan.model import (
    Acceptance,
    Assumption,
    CheckedJson,
    Input,
    Json,
    OneLine,
    Part,
    Question,
    Section,
    Step,
    Text,
    about,
)

if TYPE_CHECKING:
    from foreplan.plan.format.files import Parsed
    from foreplan.plan.format.source import Source


class Plan(Part):
    """A goal, and the steps that reach it."""

    title: Annotated[OneLine, Field(description="A few words that name the plan.")]
    goal: Text = about("What will be true at the end, in one sentence.", "")
    on_failure: Literal["replan", "stop", "undo"] | None = about("When a step fails. Default replan.")
    overlap: Literal["hold", "merge"] | None = about(
        "Whether steps that may write the same files take turns (hold, the default) or run together (merge)."
    )
    check: tuple[Text, ...] = about("Shell commands that must exit 0 on each commit that lands.", ())
    output: CheckedJson = about("The run's result: any JSON, usually with references.")
    inputs: tuple[Input, ...] = about("Values that each run supplies.", ())
    assumptions: tuple[Assumption, ...] = about("What the plan takes to be true.", ())
    out_of_scope: tuple[Text, ...] = about("What the plan leaves alone.", ())
    questions: tuple[Question, ...] = about("What a person must settle.", ())
    decisions: tuple[Text, ...] = about("Choices made, with the alternatives that were rejected.", ())
    sections: tuple[Section, ...] = about("Other sections, such as Context and Risks.", ())
    steps: Annotated[tuple[Step, ...], Field(description="The work. Edges, not position, decide the order.")]
    acceptance: Acceptance | None = about("What must hold at the end.")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Plan:
        """Read a plan from a Markdown or JSON file. Raises PlanError."""
        return read_file(Path(path)).require()

    @staticmethod
    def from_markdown(text: str) -> Plan:
        """Read a plan from its Markdown text. Raises PlanError."""
        return read_text(text).require()

    @staticmethod
    def from_dict(data: Json) -> Plan:
        """Read a plan from its JSON form, as `to_dict` gives it. Raises PlanError."""
        return read_data(data).require()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan: as JSON if the name ends in .json, else as Markdown. Raises PlanError."""
        from foreplan.plan.format.files import write_text

        as_json = Path(path).suffix.lower() == ".json"
        text = values.dumps(self.to_data(), indent=2) + "\n" if as_json else self.to_markdown()
        write_text(Path(path), text)

    def to_markdown(self) -> str:
        """The Markdown form, which reads back as the same plan."""
        from foreplan.plan.format.writer import render

        return render(self.to_data())

    def to_dict(self) -> dict[str, Json]:
        """The JSON form, with only the fields that differ from their defaults."""
        return values.public(self.to_data())  # type: ignore[no-any-return]

    @property
    def text(self) -> str:
        """The JSON that is stored and digested."""
        return values.dumps(self._given(), compact=True)

    @property
    def digest(self) -> str:
        """The hash that an approval names. Layout, comments and ticked boxes do not change it."""
        return digest_of(self.text)


def digest_of(text: str) -> str:
    """The digest of a plan's `text`. 12.50 and 12.5 count as equal, except in a command's `args`."""
    if re.search(r"[:,\[]-?\d+\.\d", text) and not values.is_plain(data := values.loads(text)):
        for item in data.get("inputs", ()):
            if item.get("type") == "number" and "default" in item:
                item["default"] = values.convert(item["default"], "number")
        for step in data["steps"]:
            args = step.get("args") if "run" in step else None
            if (spelt := values.text(args)) != values.text(values.public(args)):
                step["spelt"] = spelt
        text = values.canonical(data)
    return "v1:" + hashlib.sha256(text.encode()).hexdigest()


class Reading(Struct, frozen=True):
    """What could be read. With errors, `plan` is only a best effort, for finding further problems."""

    plan: Plan | None
    source: Source
    diagnostics: list[Diagnostic]

    def require(self) -> Plan:
        """The plan, if it was read in full. Logs a guess at its encoding. Raises PlanError."""
        from foreplan.plan.encoding import report

        if self.plan is None or errors_in(self.diagnostics):
            raise PlanError(self.diagnostics)
        for problem in self.diagnostics:
            if problem.code == "guessed-encoding":
                report(problem)
        return self.plan


def read_file(path: Path) -> Reading:
    from foreplan.plan.format.files import parse_file

    return _read(parse_file(path))


def read_text(text: str, path: str | None = None) -> Reading:
    from foreplan.plan.format.files import parse_text

    return _read(parse_text(text, path))


def read_data(data: Json) -> Reading:
    from foreplan.plan.format.files import parse_data

    return _read(parse_data(data))


def _read(parsed: Parsed) -> Reading:
    from foreplan.plan.format.building import build

    plan, refused = (None, []) if parsed.data is None else build(Plan, parsed.data, parsed.source)
    problems = sorted(parsed.diagnostics + refused, key=lambda problem: problem.line or 0)
    return Reading(plan, parsed.source, problems)
