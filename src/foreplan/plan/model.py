"""The plan as data. Unset fields stay unset, so that the digest covers only what the author wrote.

Layout is removed as a value is made, so a plan has the same digest in either form.
"""

from __future__ import annotations

import hashlib
import os
import re
import textwrap
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)
from pydantic_core import to_jsonable_python

from foreplan.plan import durations, values
from foreplan.plan.kinds import PLANNER, Effect, Kind
from foreplan.plan.words import STRAIGHT_QUOTES

Json: TypeAlias = Any
Role: TypeAlias = Literal["executor", "researcher", "reviewer", "planner"]
Duration: TypeAlias = str | int | float

DEFAULT_RETRIES = 2
DEFAULT_MAX_ITEMS = 100
DEFAULT_TIMEOUT = 3600.0
MAX_STEPS = 100_000
LARGEST_OUTPUT = 64 * 2**20
FOLLOWS_UP = "Follows up"  # the section that says which branch a follow-up is for, and what it was made from
ACCEPTANCE = "acceptance"  # the id of the implicit last step
NOTHING = {"none", "nothing", "n/a", "-", "–", "—"}  # how people write that there is none


def is_nothing(text: str) -> bool:
    return text.lower().strip("*_.() ") in NOTHING


def _line(text: str) -> str:
    return " ".join(values.checked(text).split())


def _text(text: str) -> str:
    return values.checked(text).replace("\r\n", "\n").replace("\r", "\n").strip()  # type: ignore[no-any-return]


def _prose(text: str) -> str:
    lines = re.split(r"\r\n?|\n", values.checked(text))
    return textwrap.dedent("\n".join(line.rstrip() for line in lines)).strip()


def _name(text: str) -> str:
    return (text if text.isascii() else values.checked(text)).strip()


def _condition(text: str) -> str:
    # Curly quotes can only be meant as delimiters where there are no straight ones.
    return _text(text if "'" in text or '"' in text else text.translate(STRAIGHT_QUOTES))


def _duration(value: Any) -> Duration:
    seconds = durations.seconds(value if isinstance(value, str | int | float) else repr(value))
    if isinstance(value, str) and not re.fullmatch(r"\s*[\d.]+\s*", value):
        return _line(value)
    return int(seconds) if seconds.is_integer() else round(seconds, 3) or 0


def _wait(value: Any) -> Duration:
    """Normalise a `wait`. Text that is no duration, time or reference is left for `validate` to report."""
    with suppress(ValueError):
        return _duration(value)
    return _line(value.isoformat() if isinstance(value, date) else str(value))


_Line: TypeAlias = Annotated[str, AfterValidator(_line)]
_Name: TypeAlias = Annotated[str, AfterValidator(_name)]
_Text: TypeAlias = Annotated[str, AfterValidator(_text)]
_Prose: TypeAlias = Annotated[str, AfterValidator(_prose)]
_Condition: TypeAlias = Annotated[str, AfterValidator(_condition)]
_Duration: TypeAlias = Annotated[Duration, BeforeValidator(_duration)]
_Wait: TypeAlias = Annotated[Duration, BeforeValidator(_wait)]
_Json: TypeAlias = Annotated[Json, AfterValidator(lambda value: values.checked(value))]
_Object: TypeAlias = Annotated[dict[str, Json], AfterValidator(lambda value: values.checked(value))]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def to_data(self) -> dict[str, Json]:
        """The JSON form, with each number as it was written."""
        data = self._given()
        return to_jsonable_python(data) if values.is_plain(data) else values.copy(data)  # type: ignore[no-any-return]

    def _given(self) -> dict[str, Json]:
        return self.model_dump(exclude_unset=True, exclude_defaults=True, by_alias=True)


def _about(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


class Step(Part):
    """One unit of work, with one action. By default that is an agent's `role`."""

    id: Annotated[_Name, Field(description="Unique in the plan: letters, digits, _ and -.")]
    title: _Line = _about("What the step does, in a few words.", "")
    instructions: _Prose = _about("All that an executor who never met the planner needs to know.", "")

    # The actions. Annotating a field with a `Kind` is all that it takes to declare a new action.
    tool: Annotated[
        _Name | None,
        Kind("tool", effect="once", takes=("effect", "writes", "queue"), effort=1.0, in_process=True),
    ] = _about("The tool to call.")
    run: Annotated[
        _Text | None,
        Kind(
            "command",
            effect="once",
            takes=("effect", "writes", "queue", "undo", "probe"),
            effort=10.0,
            sandboxed=True,
        ),
    ] = _about("The shell command to run. References are not resolved in it; use args.")
    role: Annotated[
        Role | None,
        Kind(
            "agent",
            effect="idempotent",
            takes=("writes", "queue"),
            effort=600.0,
            model=True,
            briefed=True,
            learns=True,
            sandboxed=True,
        ),
    ] = _about("The kind of agent that does the step. With no action, it is executor.")
    ask: Annotated[
        _Text | None,
        Kind("ask", source="person", briefed=True, travels=False),
    ] = _about("A question for a person, whose answer is the step's output.")
    value: Annotated[
        _Condition | None,
        Kind("value", source="expression", restricted=False, travels=False),
    ] = _about("A CEL expression, whose result is the step's output.")
    wait: Annotated[
        _Wait | None,
        Kind("wait", source="clock", takes=("signal",), restricted=False, travels=False),
    ] = _about(
        "A duration such as 14d, a time with its zone, or a reference. Its output is {timed_out, data}."
    )

    signal: _Name | None = _about("For a wait, the signal that ends it early. It may hold references.")
    args: _Object | None = _about(
        "A tool's arguments, or an agent's or person's context. Commands and checks get them as variables. "
        "Strings may hold {{ steps.ID.path[0] }}, {{ inputs.NAME }}, {{ answers.ID }} and {{ item }}."
    )
    needs: tuple[_Name, ...] = _about("Steps that must be done first. A reference implies it.", ())
    after: tuple[_Name, ...] = _about("Steps that must be done or skipped first.", ())
    always: bool | None = _about("Start even if the steps in after have failed or cannot start.")
    when: _Condition | None = _about("A CEL condition on steps, inputs and answers. False skips the step.")
    for_each: _Condition | None = _about(
        "A CEL expression that gives a list. The step runs once for each item, which it sees as item. "
        "Steps with the same for_each are paired by item."
    )
    max_items: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = _about(
        "With more items than this, the step fails before it starts for any. Default 100."
    )
    optional: bool | None = _about("If it fails, the run goes on. A condition can ask failed('ID').")
    writes: tuple[_Name, ...] = _about("Paths or globs that it may change. With none it is read-only.", ())
    uses: tuple[_Name, ...] = _about("Named resources that it holds while it runs.", ())
    produces: tuple[_Name, ...] = _about("Files that must exist afterwards.", ())
    returns: _Object | None = _about("A JSON Schema that its output must fit.")
    check: tuple[_Text, ...] = _about("Shell commands that must exit 0.", ())
    expect: tuple[_Condition, ...] = _about("CEL conditions on output that must hold.", ())
    accept: tuple[_Text, ...] = _about("Criteria in words, judged by the reviewer.", ())
    confirm: bool | None = _about("A person approves the resolved arguments just before it starts.")
    approvers: tuple[_Line, ...] = _about("The only groups or people who may confirm it, or answer it.", ())
    not_starter: bool | None = _about("Whoever started the run may not confirm it, or answer it.")
    effect: Effect | None = _about("Whether a command may be repeated. The default, once, says no.")
    undo: _Text | None = _about("For a run step, the shell command that reverses it.")
    probe: _Text | None = _about("For a run step, a command: exit 0 if it took effect, 1 if it did not.")
    owner: _Line | None = _about("The configured agent that does the step, or the person responsible.")
    effort: _Duration | None = _about("An estimate: 90s, 20m, 2h, or a number of seconds.")
    retries: Annotated[int, Field(ge=0)] | None = _about("Further attempts after the first. Default 2.")
    timeout: _Duration | None = _about("Each attempt's deadline. Default 1h, or twice the effort if more.")
    waive: _Text | None = _about("Why the step need not run.")
    queue: _Name | None = _about("The Temporal task queue whose workers carry the step out.")
    verifies: bool | None = _about("The agent is to verify, so it may change nothing if the checks pass.")
    task: _Line | None = _about("Set by import: FILE#NAME, the task that is marked done as the step lands.")

    @property
    def action(self) -> str:
        """The field that says what it does."""
        if self.tool is not None:
            return "tool"
        for name in ACTIONS:
            if name != "role" and getattr(self, name) is not None:
                return name
        return "role"

    @property
    def kind(self) -> Kind:
        action = self.action
        return PLANNER if action == "role" and self.role == "planner" else ACTIONS[action]

    @property
    def agent_role(self) -> Role | None:
        """The role that carries the step out, or None if no agent does."""
        return (self.role or "executor") if self.tool is None and self.action == "role" else None

    @property
    def restricted(self) -> bool:
        return bool(self.approvers or self.not_starter)

    @property
    def gated(self) -> bool:
        """Whether it asks for a confirmation itself. An `ask` needs none, to restrict who answers."""
        return bool(self.confirm) or (self.restricted and self.ask is None)

    @property
    def times(self) -> int:
        """How many calls it may make, retries aside."""
        return 1 if self.for_each is None else self.max_items or DEFAULT_MAX_ITEMS

    @property
    def deadline(self) -> float:
        """The seconds that one attempt may take. A person has a deadline only if `timeout` gives one."""
        if self.timeout is not None:
            return durations.seconds(self.timeout)
        return max(DEFAULT_TIMEOUT, 2 * durations.seconds(self.effort)) if self.effort else DEFAULT_TIMEOUT


ACTIONS = {
    name: it for name, field in Step.model_fields.items() for it in field.metadata if isinstance(it, Kind)
}
# The fields whose CEL gives data, unlike `when` and `expect`, which give true or false.
COMPUTED = (*(name for name, kind in ACTIONS.items() if kind.source == "expression"), "for_each")
ALLOW_ALL = (  # the default of `allow`
    "tool:*",
    *sorted(name for name, kind in ACTIONS.items() if kind.restricted and name not in ("tool", "role")),
    "role:*",
)


def command_of(step: Step, field: Literal["run", "undo", "probe"]) -> str | None:
    """The shell command in a field. `undo: none` says that there is none."""
    text: str | None = getattr(step, field)
    return None if text and field != "run" and is_nothing(text) else text


class Input(Part):
    """A value that each run supplies."""

    name: Annotated[_Name, Field(description="Referred to as inputs.NAME.")]
    description: _Text = _about("What the value means.", "")
    type: Literal["string", "number", "boolean", "json"] | None = _about("Default string.")
    default: Json = _about("Its value when a run gives none. Without one, the input is required.")
    choices: tuple[Json, ...] = _about("The only values that it may take. Default any.", ())

    @field_validator("default")
    @classmethod
    def _typed(cls, value: Json, info: ValidationInfo) -> Json:
        return None if value is None else values.convert(value, info.data.get("type"), typed=True)

    def allows(self, value: Json) -> bool:
        return not self.choices or values.canonical(value) in map(values.canonical, self.choices)

    @field_validator("choices")
    @classmethod
    def _each_typed(cls, choices: tuple[Json, ...], info: ValidationInfo) -> tuple[Json, ...]:
        if choices and info.data.get("type") == "json":
            raise ValueError("an input of type json cannot have choices")
        return tuple(values.convert(choice, info.data.get("type"), typed=True) for choice in choices)


class Assumption(Part):
    """Something that the plan takes to be true, tried again as the run goes on."""

    model_config = ConfigDict(serialize_by_alias=True)

    id: _Name | None = _about("A name for messages.")
    text: Annotated[_Text, Field(description="The assumption, in words.")]
    check: tuple[_Text, ...] = _about("Shell commands that exit 0 while it holds.", ())
    tool: _Name | None = _about("A read tool whose output shows whether it holds.")
    args: _Object | None = _about("The tool's arguments, and the checks' environment variables.")
    expect: tuple[_Condition, ...] = _about("CEL conditions on the tool's output.", ())
    affects: tuple[_Name, ...] = _about("The steps that rely on it. Default all.", ())
    otherwise: Literal["replan", "fail", "cancel", "hold"] | None = Field(
        default=None,
        validation_alias="else",
        serialization_alias="else",
        description="What happens when it breaks. Default replan; hold waits and tries again.",
    )
    timeout: _Duration | None = _about("With else: hold, how long to wait for it. Default 1h.")

    @property
    def deadline(self) -> float:
        """The seconds for which it may hold its steps."""
        return DEFAULT_TIMEOUT if self.timeout is None else durations.seconds(self.timeout)


class Question(Part):
    """Something that a person must settle before some steps start."""

    id: Annotated[_Name, Field(description="Its answer is referred to as answers.ID.")]
    text: Annotated[_Text, Field(description="The question.")]
    blocks: tuple[_Name, ...] = _about("The steps that wait for the answer. Default all.", ())
    answer: _Text | bool | None = _about("The answer, if it is already known.")


class Acceptance(Part):
    """What must hold once every step is finished."""

    args: _Object | None = _about("The checks' environment variables. Strings may hold references.")
    check: tuple[_Text, ...] = _about("Shell commands that must exit 0.", ())
    expect: tuple[_Condition, ...] = _about("CEL conditions on steps, inputs, answers and output.", ())
    accept: tuple[_Text, ...] = _about("Criteria in words, judged by the reviewer.", ())


class Section(Part):
    """Any other part of the plan, such as Context or Risks. Agents are shown it."""

    title: Annotated[_Line, Field(description="Its heading.")]
    text: _Prose = _about("Its content, in Markdown.", "")


class Plan(Part):
    """A goal, and the steps that reach it."""

    title: Annotated[_Line, Field(description="A few words that name the plan.")]
    goal: _Text = _about("What will be true at the end, in one sentence.", "")
    on_failure: Literal["replan", "stop", "undo"] | None = _about("When a step fails. Default replan.")
    overlap: Literal["hold", "merge"] | None = _about(
        "Whether steps that may write the same files take turns (hold, the default) or run together (merge)."
    )
    check: tuple[_Text, ...] = _about("Shell commands that must exit 0 on each commit that lands.", ())
    output: _Json = _about("The run's result: any JSON, usually with references.")
    inputs: tuple[Input, ...] = _about("Values that each run supplies.", ())
    assumptions: tuple[Assumption, ...] = _about("What the plan takes to be true.", ())
    out_of_scope: tuple[_Text, ...] = _about("What the plan leaves alone.", ())
    questions: tuple[Question, ...] = _about("What a person must settle.", ())
    decisions: tuple[_Text, ...] = _about("Choices made, with the alternatives that were rejected.", ())
    sections: tuple[Section, ...] = _about("Other sections, such as Context and Risks.", ())
    steps: Annotated[tuple[Step, ...], Field(description="The work. Edges, not position, decide the order.")]
    acceptance: Acceptance | None = _about("What must hold at the end.")

    # The readers and writers import this module, so these methods import them late.

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Plan:
        """Read a Markdown or JSON file. Raises PlanError."""
        from foreplan.plan.format.files import read_file

        return read_file(Path(path)).require()

    @staticmethod
    def from_markdown(text: str) -> Plan:
        """Raises PlanError."""
        from foreplan.plan.format.files import read_text

        return read_text(text).require()

    @staticmethod
    def from_dict(data: Json) -> Plan:
        """Read the JSON form. Raises PlanError."""
        from foreplan.plan.format.files import read_data

        return read_data(data).require()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan: as JSON if the name ends in .json, else as Markdown. Raises PlanError."""
        from foreplan.plan.format.files import write_plan

        write_plan(Path(path), self)

    def to_markdown(self) -> str:
        from foreplan.plan.format.writer import render

        return render(self)

    def to_dict(self) -> dict[str, Json]:
        """The JSON form."""
        return values.public(self.to_data())  # type: ignore[no-any-return]

    @property
    def text(self) -> str:
        """The JSON that is stored and digested."""
        return values.dumps(self._given(), compact=True)

    @property
    def digest(self) -> str:
        return digest_of(self.text)


def field_names(part: type[Part]) -> list[str]:
    """A part's fields, as they are written in a plan."""
    return [field.serialization_alias or name for name, field in part.model_fields.items()]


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
