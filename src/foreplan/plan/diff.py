"""What a revision changes, what in it got riskier, and whether it may pass without a person."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from difflib import unified_diff
from functools import cached_property

from foreplan.plan import globs, graph, policy, reads, values
from foreplan.plan.approvers import in_words
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.durations import seconds
from foreplan.plan.model import COMPUTED, Acceptance, Assumption, Json, Step, command_of
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical
from foreplan.plan.words import clip, listing, printable

_CHECKS = ("check", "expect", "accept", "produces")
_FREE = {"title", "instructions", "effort", "retries", "timeout"}  # a small revision may change these
_GROWING = {*_CHECKS, "needs", "after", "returns"}  # and may add to these


@dataclass(frozen=True, slots=True)
class Change:
    """One field's change. A step that is added or removed is one change, of the field "step"."""

    step: str | None
    field: str
    old: Json
    new: Json


@dataclass
class Diff:
    risks: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    small: bool = True
    guarded: bool = False  # only a person may approve it
    effort: float = 0.0  # seconds of added or changed work

    def lines(self) -> list[str]:
        """Plain text, risks first. Nothing is shortened, since a person approves what they read here."""
        lines = [f"! {risk}" for risk in self.risks]
        for change in self.changes:
            if change.field == "step":
                sign, step = ("+", change.new) if change.old is None else ("-", change.old)
                lines.append(f"{sign} step {change.step}" + (f": {step['title']}" if "title" in step else ""))
                for name, value in step.items():
                    if name not in ("id", "title"):
                        first, *rest = _rows(value, split=False) or [""]
                        lines += [f"{sign}   {name}: {first}", *(f"{sign}     {row}" for row in rest)]
                continue
            lines.append(f"~ step {change.step}: {change.field}" if change.step else f"~ {change.field}")
            rows = list(unified_diff(_rows(change.old), _rows(change.new), n=1, lineterm=""))[3:]
            lines += ["    ..." if row[0] == "@" else f"{row[0]}   {row[1:]}" for row in rows]
        return [printable(line) for line in lines]

    def to_dict(self) -> dict[str, Json]:
        return dict(values.public(asdict(self)))

    def risk(self, text: str, *, guarded: bool = True) -> None:
        self.risks.append(printable(text))
        self.small = False
        self.guarded |= guarded


def compare(
    old: Plan,
    new: Plan,
    catalogue: Catalogue,
    *,
    called: Collection[str] = (),
    elsewhere: Collection[tuple[str, Step]] = (),
) -> Diff:
    """`called` names the old steps that hold receipts. `elsewhere` has the run's other calls, by name."""
    comparison = _Comparison(old, new, catalogue, set(called))
    comparison.made = {_call(step): name for name, step in elsewhere} | comparison.made
    return comparison.run()


class _Comparison:
    def __init__(self, old: Plan, new: Plan, catalogue: Catalogue, called: set[str]) -> None:
        self.old, self.new, self.catalogue, self.diff = old, new, catalogue, Diff()
        self.made = {_call(step): step.id for step in old.steps if step.id in called}
        gates = (step.id for step in old.steps if self.is_gate(step))
        self.gated = graph.reach(graph.reverse(graph.edges(old.steps)), gates)
        self.skippable = graph.skippable(new.steps)
        # Skipping one of these steps would skip a check or a gate that needs it.
        checking = (step.id for step in new.steps if _checks(step) or self.is_gate(step))
        self.before_a_check = graph.reach({step.id: graph.links(step).needs for step in new.steps}, checking)
        sources = {step.id: _sources(step) for step in new.steps}
        once = [step.id for step in new.steps if self.acts_once(step)]
        self.feeding = graph.reach(sources, (source for name in once for source in sources[name]))
        self.once_inputs = {
            name
            for step in new.steps
            if step.id in self.feeding or self.acts_once(step)
            for root, name in reads.data(step)
            if root == "inputs"
        }

    def acts_once(self, step: Step) -> bool:
        return step.waive is None and self.catalogue.effect(step) == "once"

    def fed_by(self, step: Step) -> str | None:
        """The id of a step with an effect or a check whose arguments, items or condition come from `step`."""
        fed = graph.reach(self.readers, [step.id]) - {step.id}
        return next((it.id for it in self.new.steps if it.id in fed and self.matters(it)), None)

    def matters(self, step: Step) -> bool:
        return self.catalogue.effect(step) != "read" or bool(step.writes or step.ask or _checks(step))

    @cached_property
    def readers(self) -> graph.Edges:
        def read(step: Step) -> list[str]:
            return [*_sources(step), *(name for root, name in reads.mentions(step) if root == "steps")]

        return graph.reverse({step.id: read(step) for step in self.new.steps})

    def is_gate(self, step: Step) -> bool:
        return bool(
            step.kind.source in ("person", "clock")
            or step.when
            or step.role == "reviewer"
            or self.catalogue.confirms(step)
        )

    def run(self) -> Diff:
        diff, was, now = self.diff, self.old.to_data(), self.new.to_data()
        olds = {step.id: (step, data) for step, data in zip(self.old.steps, was.pop("steps"), strict=True)}
        news = {step.id: (step, data) for step, data in zip(self.new.steps, now.pop("steps"), strict=True)}
        for change in _changes(None, was, now):
            diff.changes.append(change)
            diff.small &= change.field == "acceptance"
        self.rest_of_plan()
        fresh = {check for name, (step, _) in news.items() if name not in olds for check in _checks(step)}
        for name, (step, data) in olds.items():
            if name not in news:
                diff.removed.append(name)
                diff.changes.append(Change(name, "step", data, None))
                self.removed(step, fresh)
        for name, (step, data) in news.items():
            if name not in olds:
                diff.added.append(name)
                diff.changes.append(Change(name, "step", None, data))
                self.added(step)
            elif changes := list(_changes(name, olds[name][1], data)):
                diff.changed.append(name)
                diff.changes += changes
                self.changed(olds[name][0], step, {change.field for change in changes})
            else:
                continue
            diff.effort += seconds(step.effort or 0) * step.times if step.waive is None else 0
        orders = [name for name in olds if name in news], [name for name in news if name in olds]
        if orders[0] != orders[1]:
            diff.changes.append(Change(None, "order of steps", *orders))
            diff.small = False
        return diff

    def rest_of_plan(self) -> None:
        old, new, risk = self.old, self.new, self.diff.risk
        before, after = old.acceptance or Acceptance(), new.acceptance or Acceptance()
        kept = _checks(after)
        for check in _checks(before):
            if check not in kept:
                risk(f"the acceptance loses its {check}")
        if before.check and canonical(before.args) != canonical(after.args):
            risk("the acceptance's checks get different args")
        questions = {question.id: question for question in new.questions}
        for question in old.questions:
            now = questions.get(question.id)
            if now is None:
                risk(f'the question "{question.id}" is removed')
            elif now.answer != question.answer:
                risk(f'the answer to "{question.id}" is now {canonical(now.answer)}')
            elif now.text != question.text or _narrowed(question.blocks, now.blocks):
                risk(f'the question "{question.id}" is reworded or holds fewer steps')
        for was in old.assumptions:
            if was not in new.assumptions and not any(_upholds(now, was) for now in new.assumptions):
                text = f'the assumption "{clip(was.id or was.text)}" is removed or changed'
                risk(text, guarded=bool(was.check or was.expect))
        if old.steps and (old.on_failure or "replan") != (new.on_failure or "replan"):
            risk(f"on_failure changes from {old.on_failure or 'replan'} to {new.on_failure or 'replan'}")
        if old.steps and new.overlap == "merge" != old.overlap:
            risk("steps that may write the same files now run together")
        for check in old.check:
            if check not in new.check:
                risk(f"commits no longer have to pass `{check}`")
        defaults = {item.name: canonical(item.default) for item in old.inputs}
        choices = {item.name: [*map(canonical, item.choices)] for item in old.inputs}
        for item in new.inputs:
            if _narrowed([*map(canonical, item.choices)], choices.get(item.name, ())):
                risk(f'the input "{item.name}" may now take other values')
            default = canonical(item.default)
            if item.name in self.once_inputs and defaults.get(item.name, default) != default:
                risk(f'the default of the input "{item.name}" changes, and a once step uses it')

    def removed(self, step: Step, fresh: set[str]) -> None:
        lost = [check for check in _checks(step) if check not in fresh]
        gate = self.is_gate(step) or bool(step.always)
        detail = ", and it was a gate or a clean-up" if gate else ""
        if lost:
            detail = f", with its {listing(lost)}"
        self.diff.risk(f'step "{step.id}" is removed{detail}', guarded=bool(lost) or gate)

    def added(self, step: Step) -> None:
        looks = step.action in ("tool", "value") and self.catalogue.effect(step) == "read"
        self.diff.small &= looks and not step.writes and step.id not in self.feeding
        if step.waive is not None:
            self.diff.risk(f'step "{step.id}" is added as waived: {step.waive}')
        elif self.acts_once(step) or _call(step) in self.made:
            self.new_effect(step)

    def new_effect(self, step: Step) -> None:
        what = step.tool or f"`{step.run}`"
        what += f" with {values.dumps(step.args)}" if step.args else ""
        what += f", up to {step.times:,} times, for each of `{step.for_each}`" if step.for_each else ""
        if (first := self.made.get(_call(step))) not in (None, step.id):
            self.diff.risk(f'step "{step.id}" repeats a call that step "{first}" has already made: {what}')
        else:
            kind = "a new once effect" if self.catalogue.can_undo(step) else "a new irreversible effect"
            self.diff.risk(f'step "{step.id}" has {kind}: {what}')

    def changed(self, old: Step, new: Step, fields: set[str]) -> None:
        def risk(text: str, guarded: bool = True) -> None:
            self.diff.risk(f'step "{new.id}" {text}', guarded=guarded)

        was, now = graph.links(old), graph.links(new)
        self.diff.small &= fields <= _FREE | _GROWING
        for check in _checks(old):
            if check not in _checks(new):
                risk(f"loses its {check}")
        if old.check and "args" in fields and old.run is None and old.tool is None:
            risk("gives its checks different args")
        if self.catalogue.confirms(old) and not self.catalogue.confirms(new):
            risk("no longer waits for confirmation")
        elif old.restricted and fields & {"approvers", "not_starter"}:
            risk(f"is no longer for {in_words(old.approvers, old.not_starter)} alone to decide")
        if old.when is not None and "when" in fields:
            risk(f"no longer runs only when `{old.when}`")
        elif "when" in fields:
            risk(f"is now skipped unless `{new.when}`", guarded=new.id in self.before_a_check)
        elif doubtful := [name for name in now.needs if name not in was.needs and name in self.skippable]:
            risk(f"is now skipped if {listing(doubtful)} is", guarded=new.id in self.before_a_check)
        if (old.ask is not None and "ask" in fields) or (old.role == "reviewer" and "role" in fields):
            risk("no longer puts the same question to a person or the reviewer")
        if new.waive is not None and "waive" in fields:
            risk(f"is waived: {new.waive}")
        if old.wait is not None and fields & {"wait", "signal"}:
            risk("no longer waits for the same time or signal")
        if new.optional and not old.optional:
            risk("is now optional, so the run goes on if it fails")
        if new.for_each is not None and reads.list_of(old) != reads.list_of(new):
            risk(f"now runs for each of `{new.for_each}`, up to {new.times:,} times", self.matters(new))
        elif new.times > old.times:
            risk(f"may now run up to {new.times:,} times, and not {old.times:,}", self.matters(new))
        elif old.for_each is not None and new.for_each is None:
            risk(f"no longer runs for each of `{old.for_each}`", self.matters(new))
        if new.verifies and not old.verifies:
            risk("may now pass without changing anything")
        if new.always and not old.always:
            risk("now starts even after a failure")
        dropped = [name for name in was.needs if name not in now.needs]
        dropped += [name for name in was.after if name not in now.needs + now.after]
        if dropped:
            gated = self.acts_once(new) or not self.gated.isdisjoint(dropped)
            risk(f"no longer depends on {listing(dropped)}", guarded=gated)
        if self.acts_once(new) and (not self.acts_once(old) or fields & {"tool", "run", "args"}):
            self.new_effect(new)
        elif self.acts_once(old) and "effect" in fields and new.effect not in (None, "once"):
            risk(f"may now be repeated: its effect is {new.effect}")
        for name in ("probe", "undo"):
            if command_of(old, name) != command_of(new, name):
                risk(f"has a different {name}" if command_of(new, name) else f"loses its {name}")
        if wider := [pattern for pattern in new.writes if not globs.within(pattern, old.writes)]:
            risk(f"may now also write {listing(wider)}", guarded=False)
        if freed := [name for name in old.uses if name not in new.uses]:
            risk(f"no longer holds {listing(freed)}", guarded=False)
        briefed = new.agent_role and (fields & {"title", "instructions"} or was.needs != now.needs)
        if fields.intersection(COMPUTED) and (effect := self.fed_by(new)):
            risk(f'computes another value, which step "{effect}" relies on')
        elif new.id in self.feeding and (briefed or fields & {"tool", "run", "role", "args"}):
            risk("changes, and a once step uses its output", guarded=False)


def _changes(step: str | None, old: dict[str, Json], new: dict[str, Json]) -> Iterator[Change]:
    if _written(old) == _written(new):
        return
    for name in old | new:
        if _written(old.get(name)) != _written(new.get(name)):
            yield Change(step, name, old.get(name), new.get(name))


def _written(value: Json) -> str:
    """The value as the digest sees it: true is not 1, and 1.10 is not 1.1, since a command can tell."""
    return values.dumps(value, compact=True)


def _checks(part: Step | Acceptance) -> list[str]:
    found = [f"{name} `{text}`" for name in _CHECKS for text in getattr(part, name, ())]
    returns = getattr(part, "returns", None)
    return [*found, f"returns `{canonical(returns)}`"] if returns else found


def _upholds(now: Assumption, was: Assumption) -> bool:
    """Whether an assumption guards all that an earlier one did."""
    tests = {*was.check, *was.expect}
    return (
        (now.tool, now.args, now.otherwise) == (was.tool, was.args, was.otherwise)
        and (tests <= {*now.check, *now.expect} if tests else now.text == was.text)
        and not _narrowed(was.affects, now.affects)
    )


def _sources(step: Step) -> list[str]:
    """The steps whose outputs this step sees: those it refers to and, for an agent, all that it needs."""
    referred = [name for root, name in reads.data(step) if root == "steps"]
    return [*graph.links(step).needs, *referred] if step.agent_role else referred


def _call(step: Step) -> tuple[str | None, str | None, str]:
    return step.tool, step.run, policy.identity(step.args or {})


def _narrowed(old: Collection[Json], new: Collection[Json]) -> bool:
    """Whether `new` leaves out something that `old` covers, where an empty list covers everything."""
    return bool(new) and not (old and set(old) <= set(new))


def _rows(value: Json, split: bool = True) -> list[str]:
    if isinstance(value, list) and split:
        return [row for item in value for row in _rows(item, split=False)]
    if isinstance(value, str):
        return value.split("\n")
    return [] if value is None else [values.dumps(value)]
