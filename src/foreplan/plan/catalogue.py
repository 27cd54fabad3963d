"""What a project offers its plans, and what it demands of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple, get_args

from pydantic import Field

from foreplan.plan.kinds import Effect
from foreplan.plan.model import ALLOW_ALL, Json, Part, Role, Step, command_of
from foreplan.plan.plan import Plan


class Prepared(NamedTuple):
    """A call's arguments after the tool's validators and defaults."""

    args: dict[str, Json]  # what the policy judges, the person confirms and the receipt holds
    form: dict[str, Json]  # how to rebuild the tool's Python objects from `args`; journalled, never shown


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: dict[str, Json] = field(default_factory=dict)  # JSON Schema
    returns: dict[str, Json] | None = None
    effect: Effect = "once"
    undo: bool = False
    probe: bool = False
    undo_reads_output: bool = field(default=False, compare=False)
    # Whether a Python tool ignores `ctx.env`, and the packages and the shell's variables that its code names.
    shell_bound: Callable[[], tuple[bool, set[str]]] = field(
        default=lambda: (False, set()), compare=False, repr=False
    )
    # Gives the arguments that the tool will get, after defaults, and raises `Failed` for wrong ones. It is
    # set only if that is pure and fast. If a user's validator has to run, `prepares` is set instead.
    bind: Callable[[dict[str, Json]], Prepared] | None = field(default=None, compare=False, repr=False)
    prepares: bool = field(default=False, compare=False)  # the arguments come from `Toolbox.prepare`


class Rule(Part):
    """One `[[policy]]` table."""

    tool: str
    when: str | None = None  # a condition on `args`: the rule has no say in other calls
    after: tuple[str, ...] = ()
    require: str | None = None
    never_after: tuple[str, ...] = ()
    max_calls: int | None = None
    same: tuple[str, ...] = ()
    same_as: dict[str, dict[str, str]] = Field(default_factory=dict)  # see `same_in`
    confirm: bool = False
    approvers: tuple[str, ...] = ()
    not_starter: bool = False
    place: str = ""  # "foreplan.toml:12", for messages

    @property
    def confirms(self) -> bool:
        return self.confirm or bool(self.approvers) or self.not_starter

    def governs(self, tool: str | None) -> bool:
        return tool is not None and matches(tool, self.tool)

    def same_in(self, other: str) -> dict[str, str]:
        """Map each `same` argument to its name in `other`, an entry of `after` or `never_after`."""
        renamed = self.same_as.get(other, {})
        return {name: theirs for name in self.same if (theirs := renamed.get(name, name))}


def matches(tool: str, pattern: str) -> bool:
    """Whether a name in a policy, which may have wildcards, covers a tool."""
    return tool == pattern or fnmatchcase(tool, pattern)


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    tools: Mapping[str, ToolSpec] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    allow: Sequence[str] = ALLOW_ALL
    agents: Sequence[str] = ()  # the names that an agent step's `owner` may use
    has_program: Callable[[str], bool] = lambda name: True
    in_git: bool = True
    setup: bool = False  # whether a set-up command prepares each lane, and so may install programs
    upstream: Collection[str] = ()  # for a child plan, the tools that were called before its planner step
    # What the environment adds.
    environment: str | None = None
    variables: Collection[str] = ()
    gates_irreversible: bool = False
    # if no environment was given: those that a plan with effects must pick from
    environments: Sequence[str] = ()

    def effect(self, step: Step) -> Effect:
        if step.tool is not None:
            declared = spec.effect if (spec := self.tools.get(step.tool)) else "once"
            return max(declared, step.effect, key=get_args(Effect).index) if step.effect else declared
        kind = step.kind
        return step.effect if step.effect and "effect" in kind.takes else kind.effect

    def allows(self, use: str) -> bool:
        """Whether `allow` covers "run", "ask", "tool:NAME" or "role:NAME"."""
        return any(fnmatchcase(use, pattern) for pattern in self.allow)

    def can_undo(self, step: Step) -> bool:
        return (
            spec.undo if (spec := self.tools.get(step.tool or "")) else command_of(step, "undo") is not None
        )

    def can_probe(self, step: Step) -> bool:
        return (
            spec.probe if (spec := self.tools.get(step.tool or "")) else command_of(step, "probe") is not None
        )

    def irreversible(self, step: Step) -> bool:
        return self.effect(step) == "once" and step.waive is None and not self.can_undo(step)

    def effects(self, plan: Plan) -> list[Step]:
        """The steps that may change something. A planner's may, through its child plan."""
        live = (step for step in plan.steps if step.waive is None)
        looking = ("researcher", "reviewer")
        return [s for s in live if s.writes or (self.effect(s) != "read" and s.agent_role not in looking)]

    def confirms(self, step: Step, applies: Callable[[Rule], bool] = lambda rule: False) -> bool:
        """Whether a person must confirm the step. `applies` decides for the rules that have a `when`."""
        if step.gated or (self.gates_irreversible and self.irreversible(step)):
            return True
        for rule in self.rules:
            if rule.confirms and rule.governs(step.tool) and (rule.when is None or applies(rule)):
                return True
        return False

    def called_upstream(self, pattern: str) -> bool:
        return any(matches(tool, pattern) for tool in self.upstream)

    def watches(self, tool: str) -> bool:
        """Whether a rule judges or counts a tool's calls."""
        return any(matches(tool, name) for rule in self.rules for name in (rule.tool, *rule.never_after))


def tools_of(plan: Plan) -> list[str]:
    """The tools that the plan's assumptions and steps name, each once."""
    named = [part.tool for part in plan.assumptions] + [step.tool for step in plan.steps]
    return [name for name in dict.fromkeys(named) if name]


def agents_of(plan: Plan) -> list[tuple[Role, str | None]]:
    """The role and the owner of each agent that the plan would call."""
    steps = [step for step in plan.steps if (step.tool is None or step.accept) and step.waive is None]
    found = dict.fromkeys((role, step.owner) for step in steps if (role := step.agent_role))
    if any(part and part.accept for part in (*steps, plan.acceptance)):
        found["reviewer", None] = None
    return list(found)
