"""The plan as data. Unset fields stay unset, so that the digest covers only what the author wrote."""

from __future__ import annotations

import hashlib
import json
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

Json: TypeAlias = Any
Effect: TypeAlias = Literal["read", "idempotent", "once"]
Role: TypeAlias = Literal["executor", "researcher", "reviewer", "planner"]
Action: TypeAlias = Literal["tool", "run", "role", "ask"]
Duration: TypeAlias = str | int | float

DEFAULT_RETRIES = 2
DEFAULT_TIMEOUT = 3600.0
ACCEPTANCE = "acceptance"  # the id of the implicit last step


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Step(Part):
    id: str
    title: str = ""
    instructions: str = ""
    tool: str | None = None
    run: str | None = None
    role: Role | None = None
    ask: str | None = None
    args: dict[str, Json] | None = None
    needs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    always: bool | None = None
    when: str | None = None
    writes: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()
    returns: dict[str, Json] | None = None
    check: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    confirm: bool | None = None
    effect: Effect | None = None
    undo: str | None = None
    probe: str | None = None
    owner: str | None = None
    effort: Duration | None = None
    retries: int | None = None
    timeout: Duration | None = None
    waive: str | None = None
    queue: str | None = None

    @property
    def action(self) -> Action:
        if self.tool is not None:
            return "tool"
        if self.run is not None:
            return "run"
        return "role" if self.ask is None else "ask"

    @property
    def agent_role(self) -> Role | None:
        """The role that carries the step out, or None if no agent does."""
        return (self.role or "executor") if self.action == "role" else None


class Input(Part):
    name: str
    description: str = ""
    type: Literal["string", "number", "boolean", "json"] | None = None
    default: Json = None


class Assumption(Part):
    id: str | None = None
    text: str
    check: tuple[str, ...] = ()
    tool: str | None = None
    args: dict[str, Json] | None = None
    expect: tuple[str, ...] = ()
    affects: tuple[str, ...] = ()
    otherwise: Literal["replan", "fail", "cancel"] | None = None  # written "else"


class Question(Part):
    id: str
    text: str
    blocks: tuple[str, ...] = ()
    answer: str | bool | None = None


class Acceptance(Part):
    check: tuple[str, ...] = ()
    expect: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()


class Section(Part):
    title: str
    text: str = ""


class Plan(Part):
    title: str
    goal: str = ""
    on_failure: Literal["replan", "stop", "undo"] | None = None
    output: Json = None
    inputs: tuple[Input, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    questions: tuple[Question, ...] = ()
    decisions: tuple[str, ...] = ()
    sections: tuple[Section, ...] = ()
    steps: tuple[Step, ...]
    acceptance: Acceptance | None = None

    def to_dict(self) -> dict[str, Json]:
        """The JSON form."""
        return self.model_dump(mode="json", exclude_defaults=True, by_alias=True)

    @property
    def digest(self) -> str:
        return digest_of(canonical(self.to_dict()))


def canonical(value: Json) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest_of(text: str) -> str:
    return "v1:" + hashlib.sha256(text.encode()).hexdigest()
