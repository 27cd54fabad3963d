"""The project's rules, applied to one call with its real arguments. What cannot be decided is refused.

`refusal` judges what the run itself knows: `after` and `require`. `never_after` and `max_calls` count
other calls, perhaps in other runs, so `limits` only says what to count, and the journal counts it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from unicodedata import normalize

from msgspec import Struct

from foreplan.plan import conditions, values
from foreplan.plan.approvers import in_words
from foreplan.plan.catalogue import Rule, matches
from foreplan.plan.compared import Seal, compared, unsealed
from foreplan.plan.identity import folded, identical, identity
from foreplan.plan.model import Json
from foreplan.plan.words import clip, listing

THE_POLICY = "the policy"  # every refusal by a policy begins with this
CALLED_BEFORE = "has already been called"

__all__ = ["Call", "Limit", "exceeded", "folded", "identity", "limits", "matches", "refusal"]

Args = Mapping[str, Json]


class Call(Struct, frozen=True):
    tool: str
    args: dict[str, Json]
    output: Json = None
    other_item: bool = False  # made by a `for_each` for another item than that of the call being judged


class Limit(Struct, frozen=True, kw_only=True):
    """A call is refused if `most` other calls match this."""

    tool: str  # whose calls are counted; it may have wildcards
    about: dict[str, str]  # their arguments, folded. With none, only the calls of this run count.
    most: int
    rule: Rule
    call: Call  # the one being judged
    never_after: bool = False

    def covers(self, args: Args) -> bool:
        """Whether a call counts. A call that lacks an argument could be about anything, so it counts."""
        return all(folded(args[name]) == value for name, value in self.about.items() if name in args)


def refusal(
    rules: Iterable[Rule],
    tool: str,
    args: Args,
    *,
    ancestors: Callable[[str], Iterable[Call]],
    seal: Seal = unsealed,
) -> str | None:
    """Why `after` or `require` forbids a call, or None if neither does.

    `ancestors(pattern)` gives the done calls upstream of this one whose tool `matches`, nearest first.
    """
    for rule in rules:
        if rule.governs(tool) and (reason := _breach(rule, args, ancestors, seal)):
            return f"{cite(rule)} refuses {tool}: {reason}"
    return None


def applies(rule: Rule, args: Args) -> bool:
    """Whether a call meets the rule's `when`. Raises BadCondition."""
    return rule.when is None or conditions.holds(rule.when, {"args": args})


def may_apply(rule: Rule, args: Args) -> bool:
    try:
        return applies(rule, args)
    except conditions.BadCondition:
        return True


def _breach(rule: Rule, args: Args, ancestors: Callable[[str], Iterable[Call]], seal: Seal) -> str | None:
    try:
        if not applies(rule, args):
            return None
    except conditions.BadCondition as error:
        return f"it cannot tell whether it applies: {error}"
    if missing := [name for name in rule.same if name not in args]:
        return f"it counts calls by {listing(missing)}, which this call does not give"
    outputs = {}
    for earlier in rule.after:
        unclear = ""
        for call in ancestors(earlier):
            if call.other_item and call.args.keys().isdisjoint(rule.same_in(earlier).values()):
                unclear = '; a call for another item counts only if the policy has "same"'
            elif lacking := unnamed(rule, earlier, call.args):
                unclear = f"; {call.tool} was given no {lacking[0]}. {name_it(earlier, lacking[0])}"
            elif all(
                identical(args[ours], call.args[theirs])
                for ours, theirs in rule.same_in(earlier).items()
                if theirs in call.args
            ):
                outputs[earlier] = call.output
                break
        else:
            scope = subject(rule, args)
            return f"no step before it has called {earlier}{scope} and passed its checks{unclear}"
    names = {"args": args, "after": outputs}
    try:
        if rule.require is not None and not conditions.holds(rule.require, names):
            return f"`{rule.require}` is false{compared(rule.require, names, seal)}"
    except conditions.BadCondition as error:
        return str(error)
    return None


def unnamed(rule: Rule, earlier: str, given: Iterable[str]) -> list[str]:
    """The `same` arguments that an earlier tool lacks, if it has others that could stand for them."""
    names, given = rule.same_in(earlier), set(given)
    if given <= set(names.values()):
        return []
    return [ours for ours, theirs in names.items() if theirs not in given]


def name_it(earlier: str, name: str) -> str:
    """The remedy for an `unnamed` argument."""
    key = earlier if earlier.isidentifier() else f'"{earlier}"'
    return f'Say which argument that is with same_as.{key}.{name} = "NAME", or "" if it has none'


def limits(rules: Iterable[Rule], tool: str, args: Args) -> list[Limit]:
    """What to count before a call that `refusal` has passed."""
    found, call = [], Call(tool, dict(args))
    for rule in rules:
        if not rule.governs(tool):
            continue
        ours = {name: folded(args[name]) for name in rule.same if name in args}
        for other in rule.never_after:
            # Keep an argument even if the other tool lacks it: having one extends the count to all runs.
            names = rule.same_in(other)
            about = {names.get(name, name): value for name, value in ours.items()}
            found.append(Limit(tool=other, about=about, most=1, rule=rule, call=call, never_after=True))
        if rule.max_calls is not None:
            found.append(Limit(tool=rule.tool, about=ours, most=rule.max_calls, rule=rule, call=call))
    return found


def exceeded(limit: Limit, calls: Iterable[Args]) -> str:
    """The message that refuses a call, given the arguments of the earlier calls that reached the limit."""
    rule, args, calls = limit.rule, limit.call.args, list(calls)
    names = rule.same_in(limit.tool)
    spellings = dict.fromkeys(
        _shown(call[theirs], unlike=args[ours])
        for call in calls
        for ours, theirs in names.items()
        if theirs in call and ours in args and not identical(call[theirs], args[ours])
    )
    scope = subject(rule, args) + (f" (spelt {listing(list(spellings))})" if spellings else "")
    if limit.never_after:
        reason = f"{limit.tool} {CALLED_BEFORE}{scope}"
    else:
        who = "it" if limit.tool == limit.call.tool else limit.tool
        reason = f"{who} {CALLED_BEFORE} {times(len(calls))}{scope}, and max_calls is {limit.most}"
    return f"{cite(rule)} refuses {limit.call.tool}: {reason}"


def subject(rule: Rule, args: Args) -> str:
    given = [f"{name} {_shown(args[name])}" for name in rule.same if name in args]
    return f" for {listing(given)}" if given else ""


def _shown(value: Json, unlike: Json = None) -> str:
    """With escapes, if it would otherwise look the same as `unlike`."""
    texts = isinstance(value, str) and isinstance(unlike, str)
    if texts and normalize("NFC", value) == normalize("NFC", unlike):
        return clip(f'"{value.encode("unicode_escape").decode()}"')
    return clip(values.dumps(value))


def cite(rule: Rule) -> str:
    return f"{THE_POLICY} at {rule.place}" if rule.place else THE_POLICY


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def subjects(rule: Rule) -> str:
    return f"for each {listing(rule.same, len(rule.same))}, across all runs" if rule.same else ""


def describe(rule: Rule, *, with_subjects: bool = True) -> str:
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
    if rule.confirms:
        terms.append(f"waits for {in_words(rule.approvers, rule.not_starter)} to confirm its arguments")
    scope = f" ({subjects(rule)})" if rule.same and with_subjects else ""
    scope += f", when `{rule.when}`" * (rule.when is not None)
    return f"{rule.tool} {every(terms) or 'has no limits'}{scope}."
