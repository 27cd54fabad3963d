"""The project's rules, applied to one call with its real arguments. What cannot be decided is refused."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from foreplan.plan import conditions
from foreplan.plan.catalogue import Rule
from foreplan.plan.model import Json, canonical
from foreplan.plan.words import clip, listing

Args = Mapping[str, Json]
_UUID = r"(?:urn:uuid:|\{)?" + "-?".join(f"([0-9a-f]{{{size}}})" for size in (8, 4, 4, 4, 12)) + r"\}?"


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    args: dict[str, Json]
    output: Json = None


def refusal(
    rules: Iterable[Rule],
    tool: str,
    args: Args,
    *,
    ancestors: Callable[[str], Iterable[Call]],
    counted: Callable[[str, bool], Iterable[Args]],
) -> str | None:
    """Why a call may not be made, or None if it may.

    `ancestors(tool)` gives the done calls of a tool upstream of this one, nearest first.
    `counted(tool, project_wide)` gives the arguments of the other calls that count.
    """
    for rule in rules:
        if rule.tool == tool and (reason := _breach(rule, args, ancestors, counted)):
            return f"{cite(rule)} refuses {tool}: {reason}"
    return None


def _breach(
    rule: Rule,
    args: Args,
    ancestors: Callable[[str], Iterable[Call]],
    counted: Callable[[str, bool], Iterable[Args]],
) -> str | None:
    if missing := [name for name in rule.same if name not in args]:
        return f"it counts calls by {listing(missing)}, which this call does not give"
    scope = subject(rule, args)
    outputs = {}
    for earlier in rule.after:
        call = next((call for call in ancestors(earlier) if alike(rule, args, call.args)), None)
        if call is None:
            return f"no step before it has called {earlier}{scope} and passed its checks"
        outputs[earlier] = call.output
    for other in rule.never_after:
        if any(alike(rule, args, theirs) for theirs in counted(other, bool(rule.same))):
            return f"{other} has already been called{scope}"
    if rule.max_calls is not None:
        calls = sum(alike(rule, args, theirs) for theirs in counted(rule.tool, bool(rule.same)))
        if calls >= rule.max_calls:
            return f"it has already been called {times(calls)}{scope}, and max_calls is {rule.max_calls}"
    try:
        if rule.require is not None and not conditions.holds(rule.require, {"args": args, "after": outputs}):
            return f"`{rule.require}` is false"
    except conditions.BadCondition as error:
        return str(error)
    return None


def alike(rule: Rule, args: Args, theirs: Args) -> bool:
    """Whether another call is about the same thing, as far as it has the rule's `same` arguments."""
    return all(identity(args[name]) == identity(theirs[name]) for name in rule.same if name in theirs)


def identity(value: Json) -> str:
    """One spelling for values that a tool would take as the same, such as 17, 17.0 and "17"."""
    if type(value) is int:
        return str(value)
    if isinstance(value, dict):
        return canonical({key: identity(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return canonical([identity(item) for item in value])
    text = value.strip() if isinstance(value, str) else canonical(value)
    if 32 <= len(text) <= 45 and (found := re.fullmatch(_UUID, text, re.IGNORECASE)):
        return "-".join(found.groups()).lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if ".0" in text else text


def subject(rule: Rule, args: Args) -> str:
    given = [f"{name} {clip(canonical(args[name]))}" for name in rule.same if name in args]
    return f" for {listing(given)}" if given else ""


def cite(rule: Rule) -> str:
    return f"the policy at {rule.place}" if rule.place else "the policy"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def describe(rule: Rule) -> str:
    """A rule in words, for planners and people."""

    def every(names: Sequence[str]) -> str:
        return listing(names, len(names))

    terms = []
    if rule.after:
        terms.append(f"must come after a step that calls {' and one that calls '.join(rule.after)}")
    if rule.require is not None:
        terms.append(f"may be called only if `{rule.require}`")
    if rule.never_after:
        terms.append(f"must never follow {' or '.join(rule.never_after)}")
    if rule.max_calls == 0:
        terms.append("may never be called")
    elif rule.max_calls is not None:
        terms.append(f"may be called at most {times(rule.max_calls)}{'' if rule.same else ' in a run'}")
    if rule.confirm:
        terms.append("waits for a person to confirm its arguments")
    scope = f" (for each {every(rule.same)}, across all runs)" if rule.same else ""
    return f"{rule.tool} {every(terms) or 'has no limits'}{scope}."
