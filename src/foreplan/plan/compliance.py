"""The project's policy, applied to a plan before approval.

Only a sure breach is reported. What depends on a reference or a validator is decided just before the call.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from foreplan.plan import conditions, graph, policy, reads, references
from foreplan.plan.catalogue import Catalogue, Rule, matches
from foreplan.plan.cel.budget import Unknown
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.foreseen import Foreseen, foresee
from foreplan.plan.identity import folded, identical
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical
from foreplan.plan.words import listing

_TRACKED = 16  # upstream calls remembered for each step, which keeps the pass linear


def check(plan: Plan, catalogue: Catalogue, before: graph.Edges, findings: Findings) -> None:
    if not catalogue.rules:
        return
    checker = _Checker(plan, catalogue, before, findings)
    for rule in catalogue.rules:
        if checker.calls(rule.tool):
            checker.apply(rule)


class _Checker:
    def __init__(self, plan: Plan, catalogue: Catalogue, before: graph.Edges, findings: Findings) -> None:
        self.plan, self.catalogue, self.before, self.findings = plan, catalogue, before, findings
        self.position = {step.id: at for at, step in enumerate(plan.steps)}
        self.calls = cache(self._calls)
        self.foreseen: dict[int, Foreseen] = {}

    def _calls(self, pattern: str) -> list[Step]:
        live = [step for step in self.plan.steps if step.waive is None]
        tools = {tool for tool in {step.tool for step in live} if tool and matches(tool, pattern)}
        return [step for step in live if step.tool in tools]

    def args(self, step: Step) -> Foreseen:
        if id(step) not in self.foreseen:
            self.foreseen[id(step)] = foresee(self.catalogue.tools.get(step.tool or ""), step.args or {})
        return self.foreseen[id(step)]

    def governed(self, rule: Rule) -> list[Step]:
        calls = self.calls(rule.tool)
        return calls if rule.when is None else [it for it in calls if surely_applies(rule, self.args(it))]

    def subject(self, step: Step) -> Subject:
        return self.findings.step(self.position[step.id], step.id)

    def refuse(self, step: Step, field: str, rule: Rule, message: str, remedy: str) -> None:
        who = policy.cite(rule).replace("the", "The", 1)
        self.subject(step).error(field, "policy", f"calls {step.tool} {message}", f"{who} {remedy}")

    def apply(self, rule: Rule) -> None:
        for step in self.governed(rule) if rule.same or rule.require is not None else ():
            if (step.id, "args") in self.findings.source.unread:
                continue
            if missing := list(filter(self.args(step).lacks, rule.same)):
                remedy = "counts calls by it. Add it to args."
                self.refuse(step, "args", rule, f"without {listing(missing)}", remedy)
            elif rule.require is not None and (reason := _unmet(rule.require, self.args(step))):
                remedy = "requires it to hold. Change the arguments."
                self.refuse(step, "args", rule, f"though {reason}", remedy)
        for tool in rule.after:
            if not self.catalogue.called_upstream(tool):
                self.after(rule, tool)
        for tool in rule.never_after:
            for step, earlier in self.upstream_calls(rule, tool):
                if clash := next((other for other in earlier if self.clashes(rule, tool, step, other)), None):
                    remedy = 'forbids it. Put the two on separate branches, each with a "when".'
                    self.refuse(step, "tool", rule, f'after {clash.tool}, in step "{clash.id}"', remedy)
        if rule.max_calls is not None:
            self.count(rule, rule.max_calls)

    def after(self, rule: Rule, tool: str) -> None:
        for step, earlier in self.upstream_calls(rule, tool):
            if len(earlier) == _TRACKED or any(self.may_clear(rule, tool, step, other) for other in earlier):
                continue
            if step.id in self.after_a_planner:
                message = f"calls {step.tool}, and only a child plan could call {tool} before it"
                self.subject(step).warn("tool", "policy", message, "If none does, the call will be refused.")
                continue
            fix = f"Add a step that calls {tool}, and need it."
            if not rule.same and any(other.for_each for other in earlier):
                fix = 'A call for one item counts only for a step with the same "for_each", or by "same".'
            for other in self.calls(tool)[:1000]:
                if other is not step and self.may_clear(rule, tool, step, other):
                    fix = f'Add "needs: {other.id}" to the step.'
                    break
            scope = policy.subject(rule, step.args or {}) if earlier else ""
            self.refuse(step, "tool", rule, f"before {tool}{scope}", f"requires it. {fix}")

    def count(self, rule: Rule, most: int) -> None:
        certain: dict[tuple[str, ...], int] = defaultdict(int)
        for step in self.governed(rule):
            key = tuple(self.counted_as(step, name) for name in rule.same)
            certain[key] += step.id not in self.conditional
            if not most or (certain[key] > most and step.id not in self.conditional):
                scope = policy.subject(rule, step.args or {})
                message = f"more than {policy.times(most)}{scope}" if most else "at all"
                if most and rule.tool != step.tool:
                    message = f"when the calls of {rule.tool} already number {most:,}{scope}"
                self.refuse(step, "tool", rule, message, f"sets max_calls to {most}. Remove the step.")

    def may_clear(self, rule: Rule, tool: str, step: Step, earlier: Step) -> bool:
        """Whether an earlier call may turn out to be about the same thing."""
        if not rule.same_in(tool) and reads.list_of(earlier) not in (None, reads.list_of(step)):
            return False  # nothing says which item of the earlier step's `for_each` would count
        ours, theirs = self.args(step).known, self.args(earlier).known
        names = rule.same_in(tool).items()
        return all(identical(ours[a], theirs[b]) for a, b in names if a in ours and b in theirs)

    def clashes(self, rule: Rule, tool: str, step: Step, earlier: Step) -> bool:
        """Whether an earlier call surely counts as being about the same thing."""
        return all(
            self.args(earlier).lacks(theirs)
            or self.counted_as(step, ours) == self.counted_as(earlier, theirs)
            for ours, theirs in rule.same_in(tool).items()
        )

    def counted_as(self, step: Step, name: str) -> str:
        """A key that two calls share only if their argument `name` will surely count as the same."""
        if name in (known := self.args(step).known):
            return f"={folded(known[name])}"
        if name not in (written := step.args or {}):
            return f"?{step.id}"
        spec = self.catalogue.tools.get(step.tool or "")
        validated = spec is not None and spec.prepares
        shared = references.mentions(written[name]) and not validated
        return f"{'' if shared else step.tool} {canonical(written[name])}"

    def upstream_calls(self, rule: Rule, tool: str) -> Iterator[tuple[Step, Sequence[Step]]]:
        """Each call that the rule governs, with some of its ancestors that call `tool`."""
        callers = {step.id: step for step in self.calls(tool)}
        found: dict[str, dict[str, Step]] = {}
        for name in self.order:
            merged: dict[str, Step] = {}
            for earlier in self.before[name]:
                if earlier in callers:
                    merged[earlier] = callers[earlier]
                merged.update(found.get(earlier, ()))
            found[name] = dict(islice(merged.items(), _TRACKED)) if len(merged) > _TRACKED else merged
        return ((step, list(found[step.id].values())) for step in self.governed(rule) if step.id in found)

    @cached_property
    def order(self) -> list[str]:
        return graph.order(self.before)

    @cached_property
    def after_a_planner(self) -> set[str]:
        planners = (step.id for step in self.plan.steps if step.kind.plans and step.waive is None)
        return graph.reach(graph.reverse(self.before), planners)

    @cached_property
    def conditional(self) -> set[str]:
        return graph.skippable(self.plan.steps) | {step.id for step in self.plan.steps if step.for_each}


def surely_applies(rule: Rule, args: Foreseen) -> bool:
    try:
        return policy.applies(rule, args)
    except (Unknown, conditions.BadCondition):
        return False


def _unmet(require: str, args: Foreseen) -> str | None:
    """Why a requirement fails, whatever the unsettled arguments and the earlier outputs turn out to be."""
    try:
        holds = conditions.holds(require, {"args": args, "after": Foreseen({}, None)})
    except Unknown:
        return None
    except conditions.BadCondition as error:
        return str(error)
    return None if holds else f"`{require}` is false"
