"""Checks each name in the project's policy against its tools. A misspelt rule would guard nothing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from foreplan.errors import Diagnostic, ForeplanError
from foreplan.plan import conditions, policy, schemas
from foreplan.plan.catalogue import Rule, ToolSpec, matches
from foreplan.plan.words import clip, printable, suggest

Problem = tuple[str, str]  # what is wrong, and the remedy
Load = Callable[[list[str]], Mapping[str, ToolSpec]]  # at least the tools that these names could match


def problems(rules: Iterable[Rule], load: Load, called: Collection[str | None] = ()) -> list[Diagnostic]:
    """The policy's faults. Tools that fail to load raise only if a rule governs one of those `called`."""
    found = []
    for rule in rules:
        path, _, line = rule.place.rpartition(":")
        try:
            found += [
                Diagnostic(
                    code="bad-policy",
                    message=printable(f'the policy for "{clip(rule.tool)}" {message}'),
                    remedy=printable(remedy),
                    path=path or None,
                    line=int(line) if line.isdigit() else None,
                )
                for message, remedy in _problems(rule, load)
            ]
        except ForeplanError:
            if any(map(rule.governs, called)):
                raise
    return found


def _problems(rule: Rule, load: Load) -> Iterator[Problem]:
    named = {}
    for pattern in dict.fromkeys((rule.tool, *rule.after, *rule.never_after)):
        known = load([pattern])
        named[pattern] = {name: spec for name, spec in known.items() if matches(name, pattern)}
        if not named[pattern]:
            which = "" if pattern == rule.tool else f'names "{clip(pattern)}", which '
            yield f"{which}matches no tool", suggest(pattern, known, "tools")
    for field, names in (("same", rule.same), ("require", _read(rule.require)), ("when", _read(rule.when))):
        for name in names:
            yield from _argument(named[rule.tool], name, field)
    for other, renamed in rule.same_as.items():
        if other not in named or other not in (*rule.after, *rule.never_after):
            message = f'has "{clip(other)}" in same_as, but not in after or never_after'
            yield message, "Write it as it is written there."
            continue
        for ours, theirs in renamed.items():
            if ours not in rule.same:
                yield (
                    f'has "{clip(ours)}" in same_as, but not in same',
                    suggest(ours, rule.same, "names there"),
                )
            elif theirs:
                yield from _argument(named[other], theirs, "same_as")
    for earlier in rule.after:
        for tool, spec in named[earlier].items():
            for name in policy.unnamed(rule, earlier, schemas.arguments(spec.parameters) or ()):
                if name not in rule.same_as.get(earlier, ()):
                    message = f'cannot tell which {name} a call of {tool} is about, as it takes no "{name}"'
                    yield message, f"{policy.name_it(earlier, name)}."


def _read(condition: str | None) -> list[str]:
    return [key for root, key in conditions.variables(condition or "") if root == "args" and key]


def _argument(tools: Mapping[str, ToolSpec], name: str, field: str) -> Iterator[Problem]:
    """Check that a tool takes the argument.

    If a wildcard matches several tools, one is enough, since a call that lacks the argument is refused.
    """
    taken: set[str] = set()
    for spec in tools.values():
        if (arguments := schemas.arguments(spec.parameters)) is None:
            return
        taken.update(arguments)
    if tools and name not in taken:
        who = f"{next(iter(tools))} does not take" if len(tools) == 1 else "none of those tools takes"
        yield (
            f'has the argument "{clip(name)}" in {field}, which {who}',
            suggest(name, sorted(taken), "arguments"),
        )
