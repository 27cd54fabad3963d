"""The project's policy, applied to a plan before approval.

Only a sure breach is reported. What depends on a reference is decided just before the call.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from foreplan.plan import conditions, graph, policy, references, values
from foreplan.plan.catalogue import Catalogue, Rule
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.model import Plan, Step, canonical
from foreplan.plan.words import listing, nearest

_TRACKED = 16  # upstream calls remembered for each step, which keeps the pass linear


def check(plan: Plan, catalogue: Catalogue, before: graph.Edges, findings: Findings) -> None:
    if not catalogue.rules:
        return
    checker = _Checker(plan, before, findings)
    for rule in catalogue.rules:
        if rule.tool in checker.calls:
            checker.apply(rule)
        for name in (rule.tool, *rule.never_after):
            if name not in catalogue.tools and (meant := nearest(name, checker.calls, 0.8)) and meant != name:
                message = f'calls {meant}, but {policy.cite(rule)} names "{name}", which is not a tool'
                it = checker.subject(checker.calls[meant][0])
                it.warn(
                    "tool", "policy", message, "If that is a slip, the policy protects nothing: correct it."
                )


class _Checker:
    def __init__(self, plan: Plan, before: graph.Edges, findings: Findings) -> None:
        self.plan, self.before, self.findings = plan, before, findings
        self.position = {step.id: at for at, step in enumerate(plan.steps)}
        self.calls: dict[str, list[Step]] = defaultdict(list)
        for step in plan.steps:
            if step.tool is not None and step.waive is None:
                self.calls[step.tool].append(step)

    def subject(self, step: Step) -> Subject:
        return self.findings.step(self.position[step.id], step.id)

    def refuse(self, step: Step, field: str, rule: Rule, message: str, remedy: str) -> None:
        who = policy.cite(rule).replace("the", "The", 1)
        self.subject(step).error(field, "policy", f"calls {rule.tool} {message}", f"{who} {remedy}")

    def apply(self, rule: Rule) -> None:
        for step in self.calls[rule.tool]:
            if (step.id, "args") in self.findings.source.unread:
                continue
            if missing := [name for name in rule.same if name not in (step.args or {})]:
                remedy = "counts calls by it. Add it to args."
                self.refuse(step, "args", rule, f"without {listing(missing)}", remedy)
            elif rule.require is not None and (reason := _unmet(rule.require, step)):
                remedy = "requires it to hold. Change the arguments."
                self.refuse(step, "args", rule, f"though {reason}", remedy)
        for tool in rule.after:
            self.after(rule, tool)
        for tool in rule.never_after:
            for step, earlier in self.upstream_calls(rule, tool):
                if clash := next((other for other in earlier if _same(rule, step, other) is True), None):
                    remedy = 'forbids it. Put the two on separate branches, each with a "when".'
                    self.refuse(step, "tool", rule, f'after {tool}, in step "{clash.id}"', remedy)
        if rule.max_calls is not None:
            self.count(rule, rule.max_calls)

    def after(self, rule: Rule, tool: str) -> None:
        for step, earlier in self.upstream_calls(rule, tool):
            if len(earlier) == _TRACKED or any(_same(rule, step, other) is not False for other in earlier):
                continue
            if step.id in self.after_a_planner:
                message = f"calls {rule.tool}, and only a child plan could call {tool} before it"
                self.subject(step).warn("tool", "policy", message, "If none does, the call will be refused.")
                continue
            fix = f"Add a step that calls {tool}, and need it."
            for other in self.calls.get(tool, ())[:1000]:
                if other is not step and _same(rule, step, other) is not False:
                    fix = f'Add "needs: {other.id}" to the step.'
                    break
            scope = policy.subject(rule, step.args or {}) if earlier else ""
            self.refuse(step, "tool", rule, f"before {tool}{scope}", f"requires it. {fix}")

    def count(self, rule: Rule, most: int) -> None:
        certain: dict[tuple[str, ...], int] = defaultdict(int)
        for step in self.calls[rule.tool]:
            key = tuple(policy.identity((step.args or {}).get(name)) for name in rule.same)
            certain[key] += step.id not in self.conditional
            if not most or (certain[key] > most and step.id not in self.conditional):
                scope = policy.subject(rule, step.args or {})
                message = f"more than {policy.times(most)}{scope}" if most else "at all"
                self.refuse(step, "tool", rule, message, f"sets max_calls to {most}. Remove the step.")

    def upstream_calls(self, rule: Rule, tool: str) -> Iterator[tuple[Step, Sequence[Step]]]:
        """Each call that the rule governs, with some of its ancestors that call `tool`."""
        callers = {step.id: step for step in self.calls.get(tool, ())}
        found: dict[str, dict[str, Step]] = {}
        for name in self.order:
            merged: dict[str, Step] = {}
            for earlier in self.before[name]:
                if earlier in callers:
                    merged[earlier] = callers[earlier]
                merged.update(found.get(earlier, ()))
            found[name] = dict(islice(merged.items(), _TRACKED)) if len(merged) > _TRACKED else merged
        return ((step, list(found[step.id].values())) for step in self.calls[rule.tool] if step.id in found)

    @cached_property
    def order(self) -> list[str]:
        return graph.order(self.before)

    @cached_property
    def after_a_planner(self) -> set[str]:
        planners = (step.id for step in self.plan.steps if step.role == "planner" and step.waive is None)
        return graph.reach(graph.reverse(self.before), planners)

    @cached_property
    def conditional(self) -> set[str]:
        return graph.skippable(self.plan.steps)


def _same(rule: Rule, step: Step, other: Step) -> bool | None:
    """Whether two calls are about the same thing; None if that depends on references."""
    ours, theirs, verdict = step.args or {}, other.args or {}, True
    for name in rule.same:
        if name in ours and name in theirs and policy.identity(ours[name]) != policy.identity(theirs[name]):
            if not references.mentions([ours[name], theirs[name]]):
                return False
            verdict = False
    return verdict or None


def _unmet(require: str, step: Step) -> str | None:
    """Why a requirement fails, whatever the references and the earlier outputs turn out to be."""
    args = step.args or {}
    read = conditions.variables(require)
    keys = [key for root, key in read if root == "args"]
    wanted = {key: value for key, value in args.items() if key in keys or None in keys}
    literal = {key: value for key, value in wanted.items() if not references.mentions(value)}
    complete = len(literal) == len(wanted) and all(root == "args" for root, _ in read)
    # Unknown values are left out, and CEL gives false only if the rest settles it.
    # That fails where the condition asks which values are there.
    if not complete and ("has" in require or any(key is None for _, key in read)):
        return None
    return _evaluate(require, canonical(literal), complete)


@lru_cache(maxsize=1024)
def _evaluate(require: str, args: str, complete: bool) -> str | None:
    try:
        holds = conditions.holds(require, {"args": values.loads(args), "after": {}})
    except conditions.BadCondition as error:
        return str(error) if complete else conditions.flaw(require)
    return None if holds else f"`{require}` is false"
