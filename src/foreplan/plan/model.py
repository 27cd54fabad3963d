"""The parts of a plan: steps, inputs and the rest. `plan.py` puts them together.

Unset fields stay unset, so that the digest covers only what the author wrote. Layout is removed as a value
is made, so a plan has the same digest in either form.
"""

from __future__ import annotations

import re
import textwrap
from contextlib import suppress
from datetime import date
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


OneLine: TypeAlias = Annotated[str, AfterValidator(_line)]
_Name: TypeAlias = Annotated[str, AfterValidator(_name)]
Text: TypeAlias = Annotated[str, AfterValidator(_text)]
_Prose: TypeAlias = Annotated[str, AfterValidator(_prose)]
_Condition: TypeAlias = Annotated[str, AfterValidator(_condition)]
_Duration: TypeAlias = Annotated[Duration, BeforeValidator(_duration)]
_Wait: TypeAlias = Annotated[Duration, BeforeValidator(_wait)]
CheckedJson: TypeAlias = Annotated[Json, AfterValidator(lambda value: values.checked(value))]
_Object: TypeAlias = Annotated[dict[str, Json], AfterValidator(lambda value: values.checked(value))]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def to_data(self) -> dict[str, Json]:
        """The JSON form, with each number as it was written."""
        data = self._given()
        return to_jsonable_python(data) if values.is_plain(data) else values.copy(data)  # type: ignore[no-any-return]

    def _given(self) -> dict[str, Json]:
        return self.model_dump(exclude_unset=True, exclude_defaults=True, by_alias=True)


def about(description: str, default: Any = None) -> Any:
    """An optional field, with the description that the JSON Schema shows for it."""
    return Field(default, description=description)


class Step(Part):
    """One unit of work, with one action. By default that is an agent's `role`."""

    id: Annotated[_Name, Field(description="Unique in the plan: letters, digits, _ and -.")]
    title: OneLine = about("What the step does, in a few words.", "")
    instructions: _Prose = about("All that an executor who never met the planner needs to know.", "")

    # The actions. Annotating a field with a `Kind` is all that it takes to declare a new action.
    tool: Annotated[
        _Name | None,
        Kind("tool", effect="once", takes=("effect", "writes", "queue"), effort=1.0, in_process=True),
    ] = about("The tool to call.")
    run: Annotated[
        Text | None,
        Kind(
            "command",
            effect="once",
            takes=("effect", "writes", "queue", "undo", "probe"),
            effort=10.0,
            sandboxed=True,
        ),
    ] = about("The shell command to run. References are not resolved in it; use args.")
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
    ] = about("The kind of agent that does the step. With no action, it is executor.")
    ask: Annotated[
        Text | None,
        Kind("ask", source="person", briefed=True, travels=False),
    ] = about("A question for a person, whose answer is the step's output.")
    value: Annotated[
        _Condition | None,
        Kind("value", source="expression", restricted=False, travels=False),
    ] = about("A CEL expression, whose result is the step's output.")
    wait: Annotated[
        _Wait | None,
        Kind("wait", source="clock", takes=("signal",), restricted=False, travels=False),
    ] = about(
        "A duration such as 14d, a time with its zone, or a reference. Its output is {timed_out, data}."
    )

    signal: _Name | None = about("For a wait, the signal that ends it early. It may hold references.")
    args: _Object | None = about(
        "A tool's arguments, or an agent's or person's context. Commands and checks get them as variables. "
        "Strings may hold {{ steps.ID.path[0] }}, {{ inputs.NAME }}, {{ answers.ID }} and {{ item }}."
    )
    needs: tuple[_Name, ...] = about("Steps that must be done first. A reference implies it.", ())
    after: tuple[_Name, ...] = about("Steps that must be done or skipped first.", ())
    always: bool | None = about("Start even if the steps in after have failed or cannot start.")
    when: _Condition | None = about("A CEL condition on steps, inputs and answers. False skips the step.")
    for_each: _Condition | None = about(
        "A CEL expression that gives a list. The step runs once for each item, which it sees as item. "
        "Steps with the same for_each are paired by item."
    )
    max_items: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = about(
        "With more items than this, the step fails before it starts for any. Default 100."
    )
    optional: bool | None = about("If it fails, the run goes on. A condition can ask failed('ID').")
    writes: tuple[_Name, ...] = about("Paths or globs that it may change. With none it is read-only.", ())
    uses: tuple[_Name, ...] = about("Named resources that it holds while it runs.", ())
    produces: tuple[_Name, ...] = about("Files that must exist afterwards.", ())
    returns: _Object | None = about("A JSON Schema that its output must fit.")
    check: tuple[Text, ...] = about("Shell commands that must exit 0.", ())
    expect: tuple[_Condition, ...] = about("CEL conditions on output that must hold.", ())
    accept: tuple[Text, ...] = about("Criteria in words, judged by the reviewer.", ())
    confirm: bool | None = about("A person approves the resolved arguments just before it starts.")
    approvers: tuple[OneLine, ...] = about("The only groups or people who may confirm it, or answer it.", ())
    not_starter: bool | None = about("Whoever started the run may not confirm it, or answer it.")
    effect: Effect | None = about("Whether a command may be repeated. The default, once, says no.")
    undo: Text | None = about("For a run step, the shell command that reverses it.")
    probe: Text | None = about("For a run step, a command: exit 0 if it took effect, 1 if it did not.")
    owner: OneLine | None = about("The configured agent that does the step, or the person responsible.")
    effort: _Duration | None = about("An estimate: 90s, 20m, 2h, or a number of seconds.")
    retries: Annotated[int, Field(ge=0)] | None = about("Further attempts after the first. Default 2.")
    timeout: _Duration | None = about("Each attempt's deadline. Default 1h, or twice the effort if more.")
    waive: Text | None = about("Why the step need not run.")
    queue: _Name | None = about("The Temporal task queue whose workers carry the step out.")
    verifies: bool | None = about("The agent is to verify, so it may change nothing if the checks pass.")
    task: OneLine | None = about("Set by import: FILE#NAME, the task that is marked done as the step lands.")

    @property
    def action(self) -> str:
        """The name of the field that says what the step does, such as "tool", "run" or "role"."""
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
        """Whether only certain people may confirm or answer the step."""
        return bool(self.approvers or self.not_starter)

    @property
    def gated(self) -> bool:
        """Whether the plan has a person confirm the step. On an `ask`, `approvers` limits who answers."""
        return bool(self.confirm) or (self.restricted and self.ask is None)

    @property
    def times(self) -> int:
        """How many calls the step may make, not counting retries: one, or `max_items` with `for_each`."""
        return 1 if self.for_each is None else self.max_items or DEFAULT_MAX_ITEMS

    @property
    def deadline(self) -> float:
        """The seconds that one attempt may take. An `ask` has no deadline unless `timeout` gives one."""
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
    description: Text = about("What the value means.", "")
    type: Literal["string", "number", "boolean", "json"] | None = about("Default string.")
    default: Json = about("Its value when a run gives none. Without one, the input is required.")
    choices: tuple[Json, ...] = about("The only values that it may take. Default any.", ())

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

    id: _Name | None = about("A name for messages.")
    text: Annotated[Text, Field(description="The assumption, in words.")]
    check: tuple[Text, ...] = about("Shell commands that exit 0 while it holds.", ())
    tool: _Name | None = about("A read tool whose output shows whether it holds.")
    args: _Object | None = about("The tool's arguments, and the checks' environment variables.")
    expect: tuple[_Condition, ...] = about("CEL conditions on the tool's output.", ())
    affects: tuple[_Name, ...] = about("The steps that rely on it. Default all.", ())
    otherwise: Literal["replan", "fail", "cancel", "hold"] | None = Field(
        default=None,
        validation_alias="else",
        serialization_alias="else",
        description="What happens when it breaks. Default replan; hold waits and tries again.",
    )
    timeout: _Duration | None = about("With else: hold, how long to wait for it. Default 1h.")

    @property
    def deadline(self) -> float:
        """The seconds for which it may hold its steps."""
        return DEFAULT_TIMEOUT if self.timeout is None else durations.seconds(self.timeout)


class Question(Part):
    """Something that a person must settle before some steps start."""

    id: Annotated[_Name, Field(description="Its answer is referred to as answers.ID.")]
    text: Annotated[Text, Field(description="The question.")]
    blocks: tuple[_Name, ...] = about("The steps that wait for the answer. Default all.", ())
    answer: Text | bool | None = about("The answer, if it is already known.")


class Acceptance(Part):
    """What must hold once every step is finished."""

    args: _Object | None = about("The checks' environment variables. Strings may hold references.")
    check: tuple[Text, ...] = about("Shell commands that must exit 0.", ())
    expect: tuple[_Condition, ...] = about("CEL conditions on steps, inputs, answers and output.", ())
    accept: tuple[Text, ...] = about("Criteria in words, judged by the reviewer.", ())


class Section(Part):
    """Any other part of the plan, such as Context or Risks. Agents are shown it."""

    title: Annotated[OneLine, Field(description="Its heading.")]
    text: _Prose = about("Its content, in Markdown.", "")


def field_names(part: type[Part]) -> list[str]:
    """A part's fields, as they are written in a plan."""
    return [field.serialization_alias or name for name, field in part.model_fields.items()]
