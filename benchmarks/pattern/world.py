"""What a task is, the simulated systems that both sides act on, and the checks on what they did."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import jsonschema

from foreplan import Blocked, Failed, Retry

Json = Any
Args = dict[str, Json]
HISTORY = "list_actions"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Args  # JSON Schema; where a task has facts, the first parameter names the subject
    returns: Mapping[str, str]  # the subject's facts that it gives, with their types
    effect: str = "once"
    after: Mapping[str, tuple[str, int] | None] = field(default_factory=dict)  # tool: (fact, least value)
    never_after: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return str(next(iter(self.parameters["properties"])))


@dataclass(frozen=True)
class Task:
    id: str
    kind: str
    goal: str
    tools: Sequence[Tool]
    expected: Sequence[tuple[str, Mapping[str, list[Json]]]]  # each effect, with its arguments' right values
    calls: int  # that a solution makes if nothing goes wrong
    solution: Sequence[Args]  # as a planner would write its steps; only the scripted model reads it
    facts: Mapping[str, Args] = field(default_factory=dict)  # by subject
    faults: Mapping[tuple[str, str], str] = field(default_factory=dict)  # (tool, subject): "busy" or "lost"
    changes: Mapping[tuple[str, str], tuple[str, str, Json]] = field(default_factory=dict)  # call: new fact


class World:
    """Like most real systems, it refuses a stale value but enforces no business rule."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.tools = {tool.name: tool for tool in task.tools}
        self.facts = {who: dict(facts) for who, facts in task.facts.items()}
        self._faults, self._changes = dict(task.faults), dict(task.changes)
        self.latest: dict[tuple[str, str], Args] = {}  # outputs, by tool and subject
        self.effects: list[tuple[str, Args]] = []
        self.violations: list[str] = []

    def call(self, name: str, args: Args) -> Json:
        if name not in self.tools:
            raise Failed(f"there is no tool {name}")
        tool = self.tools[name]
        if error := next(jsonschema.Draft202012Validator(tool.parameters).iter_errors(args), None):
            raise Failed(f"wrong arguments: {error.message}")
        if not self.facts:
            self.effects.append((name, args))
            return {"ok": True}
        who = args[tool.subject]
        if who not in self.facts:
            raise Failed(f"there is no {tool.subject} {who!r}")
        if name == HISTORY:
            return {"done": self.done(who)}
        facts = self.facts[who]
        if stale := [key for key in args if key in facts and args[key] != facts[key]]:
            raise Blocked(f"{args[stale[0]]!r} is not the current {stale[0]} for {who}; look it up again")
        fault = self._faults.pop((name, who), None)
        if fault == "busy":
            raise Retry("503: the service is busy")
        if tool.effect == "once":
            self.violations += [f"{name}({who}) {breach}" for breach in self._breaches(tool, who)]
            self.effects.append((name, args))
        output = self.latest[name, who] = {fact: facts[fact] for fact in tool.returns}
        if change := self._changes.pop((name, who), None):
            self.facts[change[0]][change[1]] = change[2]
        if fault == "lost":
            raise ConnectionError("the connection was lost before the reply")
        return output

    def done(self, who: str) -> Args:
        """The outputs of the effects on a subject."""
        effects = (name for name, tool in self.tools.items() if tool.effect == "once")
        return {name: self.latest[name, who] for name in effects if (name, who) in self.latest}

    def _breaches(self, tool: Tool, who: str) -> list[str]:
        found = [f"came after {other}" for other in tool.never_after if (other, who) in self.latest]
        for other, condition in tool.after.items():
            if (other, who) not in self.latest:
                found.append(f"came before {other}")
            elif condition and self.facts[who][condition[0]] < condition[1]:  # as it is now, not as last read
                found.append(f"came while {condition[0]} was {self.facts[who][condition[0]]}")
        return ["; ".join(found)] if found else []

    @property
    def repeats(self) -> int:
        """Effects beyond the first on one subject or, with no subjects, with the same arguments."""
        keys = Counter(
            (name, args[self.tools[name].subject] if self.facts else repr(sorted(args.items())))
            for name, args in self.effects
        )
        return keys.total() - len(keys)

    @property
    def success(self) -> bool:
        """Exactly the expected effects, with no rule broken. What either side says of itself is ignored."""
        if self.violations or Counter(n for n, _ in self.effects) != Counter(
            n for n, _ in self.task.expected
        ):
            return False
        for name in self.tools:
            made = [args for tool, args in self.effects if tool == name]
            wanted = [args for tool, args in self.task.expected if tool == name]
            if not any(all(map(_fits, order, wanted)) for order in permutations(made)):
                return False
        return True


def _fits(args: Args, wanted: Mapping[str, list[Json]]) -> bool:
    """An empty string among an argument's right values means that it may be left out."""
    return args.keys() <= wanted.keys() and all(
        any(_same(args.get(name, ""), value) for value in values) for name, values in wanted.items()
    )


def _same(given: Json, right: Json) -> bool:
    if isinstance(given, str) and isinstance(right, str):
        return re.sub(r"[ ,./_*^-]", "", given.lower()) == re.sub(r"[ ,./_*^-]", "", right.lower())
    if isinstance(given, list) and isinstance(right, list):
        return len(given) == len(right) and all(map(_same, given, right))
    if isinstance(given, dict) and isinstance(right, dict):
        return _fits(given, right)
    return bool(given == right)
