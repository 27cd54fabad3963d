"""A plan as an approver sees it. Every command, argument and check is given in full."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from foreplan.cli.layout import hanging, joined, packed, spread
from foreplan.cli.output import Line, Piece, moment, safe
from foreplan.plan.approvers import in_words
from foreplan.plan.durations import spell
from foreplan.plan.inputs import run_flags
from foreplan.plan.model import FOLLOWS_UP, Acceptance, Input, Json, Step, command_of
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing
from foreplan.views.checks import meaning
from foreplan.views.wording import command, count, literal, short

if TYPE_CHECKING:
    from foreplan.plan.diff import Diff
    from foreplan.views.checks import Trial
    from foreplan.views.environments import EnvironmentReview
    from foreplan.views.review import Review, StepReview

_WIDEST_ID = 20
_LONGEST_PATH = 12  # steps of the critical path that are named
_SIGNS = {"!": "bold yellow", "+": "green", "-": "red", "~": "cyan"}
_ROUTINE = ("no-effort", "no-verification", "too-long")  # warnings that are only counted
_Facts = Iterator[tuple[str, str]]


def view(review: Review) -> list[Line]:
    plan, approval = review.plan, review.approval
    standing = {
        "approved": (f"approved by {approval.by}, {moment(approval.at or 0)}", "green"),
        "rejected": ("rejected", "red"),
        "stale": ("approval is stale", "yellow"),
        "awaited": ("awaits approval", "yellow"),
    }[approval.state]
    lines = spread([(plan.title, "bold")], joined([standing, (short(review.digest), "dim")]))
    lines += hanging([], plan.goal) if plan.goal else []
    lines += _environment(review.environment) if review.environment else []
    if approval.state in ("rejected", "stale"):
        lines += hanging([], approval.reason, "yellow")
    pad = min(max((len(step.id) for step in plan.steps), default=0), _WIDEST_ID) + 2
    lines.append([])
    for step in review.steps:
        lines += _step(step, pad, brief=step.finished and review.kind == "revision")
    lines.append([])
    for label, facts in _margins(review):
        lines += packed([(label.ljust(12), "dim")], facts)
    if review.trials is not None:
        lines += trials(review.trials)
    if review.trials_outdated:
        lines.append([("These checks were tried on an earlier commit.", "yellow")])
    return lines


def _environment(it: EnvironmentReview) -> list[Line]:
    after = it.after and f"{it.after}{', where this version has yet to finish' * (not it.after_met)}"
    facts = _given(
        *(("", f"{name}={value}") for name, value in it.variables.items()),
        ("confirms", listing(it.gated, _LONGEST_PATH)),
        ("only after", after),
        ("not set here", ", ".join(it.unset)),
    )
    lead: Line = [("In ", "dim"), (f"{it.name}  ", "bold yellow")]
    return packed(lead, facts) or [lead]


def _step(shown: StepReview, pad: int, brief: bool) -> list[Line]:
    step = shown.step
    tags: list[Piece] = [*[("done", "green")] * shown.finished, *[("CONFIRM", "bold yellow")] * shown.gate]
    if step.waive is not None:
        tags.append(("waived", "yellow"))
    elif shown.irreversible:
        tags.append(("IRREVERSIBLE", "bold red"))
    elif shown.effect == "once":
        tags.append(("once, with undo", "magenta"))
    else:
        tags.append((step.agent_role or ("person" if step.ask else shown.effect), "dim"))
    if step.for_each is not None and step.waive is None:
        tags.append((f"up to {count(step.times, 'time')}", "bold yellow"))
    tags += [
        ("optional" * bool(step.optional), "yellow"),
        (step.owner or "", "dim"),
        (_duration(step.effort), "dim"),
    ]
    edges = [*shown.needs, *(f"after {id}" for id in shown.after)]
    left: list[Piece] = [(f"{step.id}  ".ljust(pad), "bold cyan"), step.title]
    if edges:
        left.append((f"{' ' * bool(step.title)}← {', '.join(edges)}", "cyan"))
    return spread(left, joined(tags)) + ([] if brief else packed([" " * pad], _facts(shown)))


def _facts(shown: StepReview) -> _Facts:
    step = shown.step
    if step.waive is not None:  # none of the rest will run
        yield "waive:", step.waive
        return
    args = literal(shown.args) if shown.args else ""
    if step.tool is not None:
        yield "tool:", f"{step.tool} {args}".rstrip()
        yield from _given(("by default", shown.defaults and literal(shown.defaults)))
    else:
        yield from _given((step.action, step.action != "role" and getattr(step, step.action)), ("args", args))
    yield from _given(
        ("signal", step.signal),
        ("for_each", step.for_each),
        ("when", step.when),
        ("decided by", step.restricted and in_words(step.approvers, step.not_starter)),
        ("always", step.always and "even after a failure or a cancel"),
        ("writes", ", ".join(step.writes)),
        ("verifies", step.verifies and "so it may change nothing"),
        ("uses", ", ".join(step.uses)),
        ("produces", ", ".join(step.produces)),
        ("returns", step.returns and literal(step.returns)),
    )
    yield from _checks(step)
    yield from _given(
        ("undo", command_of(step, "undo")),
        ("probe", command_of(step, "probe")),
        ("queue", step.queue),
        ("retries", step.retries is not None and str(step.retries)),
        ("timeout", _duration(step.timeout) + ", which is shorter than its effort" * shown.short_timeout),
    )


def _checks(part: Step | Acceptance) -> _Facts:
    return ((f"{name}:", text) for name in ("check", "expect", "accept") for text in getattr(part, name))


def _given(*facts: tuple[str, object]) -> _Facts:
    return ((label and f"{label}:", str(text)) for label, text in facts if text)


def _duration(effort: str | float | None) -> str:
    return "" if effort is None else effort if isinstance(effort, str) else spell(effort)


def _input(item: Input, review: Review) -> str:
    kind = f" ({item.type})" if item.type not in (None, "string") else ""
    choices = f" (one of {', '.join(map(literal, item.choices))})" if item.choices else ""
    if item.name in review.inputs:
        return f"{item.name} = {literal(review.inputs[item.name])}{choices}"
    default = "" if item.default is None else f" = {literal(item.default)} unless a run gives another"
    return item.name + kind + default + choices


def _guards(review: Review) -> Iterator[tuple[str, _Facts]]:
    """What stands between the steps and harm, and how far each reaches."""
    for a in review.assumptions:
        call = a.tool and f"{a.tool} {literal(a.args) if a.args else ''}".rstrip()
        tests = (*(("check", c) for c in a.check), ("tool", call), *(("expect", e) for e in a.expect))
        args = None if a.tool else a.args and literal(a.args)
        otherwise = (
            f"hold for up to {spell(a.deadline)}" if a.otherwise == "hold" else a.otherwise or "replan"
        )
        scope = ("affects only", ", ".join(a.affects)) if a.affects else ("affects", "all")
        reach = (scope, ("else", otherwise)) if a.check or a.tool else (("", "not checked"), scope)
        yield "Assumes", _given((a.id or "", a.text), ("args", args), *tests, *reach)
    for policy in review.policies:
        steps = listing(policy.steps, _LONGEST_PATH)
        yield "Policy", _given((steps, "; ".join(policy.demands)), ("", policy.place))
    for q in review.plan.questions:
        fate = ("blocks", ", ".join(q.blocks) or "all") if q.answer is None else ("answer", literal(q.answer))
        yield "Question", _given((q.id, q.text), fate)
    yield "On failure", _given(("", review.on_failure))
    for kept in review.kept:
        after = (
            listing(kept.after) if len(kept.after) == 1 else f"one of {listing(kept.after, _LONGEST_PATH)}"
        )
        yield "An undo", _given(("", f"keeps {listing(kept.steps, _LONGEST_PATH)} once {after} has acted"))


def _margins(review: Review) -> Iterator[tuple[str, _Facts]]:
    """All that is not a step."""
    plan, acceptance = review.plan, review.acceptance
    yield FOLLOWS_UP, (("", section.text) for section in plan.sections if section.title == FOLLOWS_UP)
    if acceptance is not None:
        args = acceptance.args and literal(acceptance.args)
        yield "Acceptance", chain(_given(("args", args)), _checks(acceptance))
    yield "Workspace", _given(("setup", review.setup), *(("check", check) for check in review.landing_checks))
    if sandbox := review.confinement:
        opened = ", ".join(sandbox.opened)
        yield "Sandbox", _given(("", sandbox.summary), ("they may also", opened), ("", sandbox.remedy))
    declared = {item.name for item in plan.inputs}
    inherited = (
        f"{name} = {literal(value)}" for name, value in review.inputs.items() if name not in declared
    )
    yield "Inputs", (("", text) for text in chain((_input(item, review) for item in plan.inputs), inherited))
    yield "Output", _given(("", plan.output is not None and literal(plan.output)))
    yield from _guards(review)
    yield "Overlap", _given(("", plan.overlap == "merge" and "steps that write the same files run together"))
    lists = dict.fromkeys(step.task.rpartition("#")[0] for step in plan.steps if step.task and not step.waive)
    yield "Marks", _given(("", lists and f"tasks as done in {listing(lists, 3)}"))
    yield from _calls_made(review)
    yield "Shared", ((f"{listing(it.steps)} write", it.files) for it in review.shared)
    yield "Take turns", ((f"{' and '.join(c.steps)} share", c.over) for c in review.collisions)
    if (prediction := review.prediction) is not None:
        path, guessed = prediction.critical_path, len(prediction.guessed)
        if len(path) > _LONGEST_PATH:
            path = [*path[:3], f"({len(path) - 6:,} more)", *path[-3:]]
        time = f"{spell(prediction.seconds)} on {count(review.lanes, 'lane')}"
        time += f" ({count(guessed, 'effort')} guessed)" if guessed else ""
        time += ", for one item" * any(step.for_each for step in plan.steps)
        time += ", plus its waits" * any(step.action == "wait" for step in plan.steps)
        yield "Predicted", _given(("", time), ("critical path", " → ".join(path)))
    unshown = [
        *["instructions"] * any(step.instructions for step in plan.steps),
        *["inputs' descriptions"] * any(item.description for item in plan.inputs),
        *["out of scope"] * bool(plan.out_of_scope),
        *["decisions"] * bool(plan.decisions),
        *(section.title.lower() for section in plan.sections if section.title != FOLLOWS_UP),
    ]
    found = [problem for problem in review.diagnostics if problem.severity == "warning"]
    grave = list(
        {problem.code: problem for problem in reversed(found) if problem.code not in _ROUTINE}.values()
    )
    for problem in grave:
        yield "Warning", _given(("", problem.message))
    warnings = len(found) - len(grave)
    notes = [
        unshown and f"{listing(unshown)} (show --full)",
        warnings and f"{count(warnings, 'warning')} (check)",
    ]
    if review.kind == "plan" and review.diff and review.diff.changes:
        risks = f", with {count(len(review.diff.risks), 'new risk')}" if review.diff.risks else ""
        yield "Changed", _given(("", f"since the approved version{risks} (diff)"))
    yield "Not shown", _given(*(("", note) for note in notes))


def changes(review: Review, cause: bool = True, calls: bool = True) -> list[Line]:
    """Why there is a new version, what got riskier in it, and then each change."""
    assert review.diff is not None
    why = hanging([("Because ", "dim")], review.cause) if cause and review.cause else []
    made = [line for label, facts in _calls_made(review) for line in packed([(f"{label}: ", "dim")], facts)]
    return why + diff_lines(review.diff) + made * calls


def since_seen(review: Review) -> list[Line]:
    """What has changed since the version that a person sent back."""
    seen = review.since_seen
    if seen is None or seen.diff is None or not seen.diff.changes or review.approval.state == "approved":
        return []
    lead: Line = [("Since the version that was sent back" + ": " * bool(seen.cause), "dim")]
    return [[], *(hanging(lead, seen.cause) if seen.cause else [lead]), *diff_lines(seen.diff)]


def _calls_made(review: Review) -> Iterator[tuple[str, _Facts]]:
    """So that whoever approves more steps can see that one would repeat an effect."""
    for call in review.calls_made if review.kind != "plan" else ():
        yield "Has called", _given(("", call))


def diff_lines(diff: Diff) -> list[Line]:
    styled = ((row, _SIGNS.get(row[:1], "")) for row in diff.lines())
    return [line for row, style in styled for line in hanging([(row[:2], style)], row[2:], style)]


def refinement(diff: Diff) -> list[Line]:
    """Nearly every step gets new edges and an estimate, which in full would bury new scope and checks."""
    lines: list[Line] = []
    for change in diff.changes:
        if change.field == "needs":
            needs = listing(change.new or (), 200) or "nothing"
            lines += hanging(["~ "], f"step {change.step} now needs {needs}")
    others = [change for change in diff.changes if change.field not in ("needs", "effort")]
    lines += diff_lines(replace(diff, risks=[], changes=others))
    if estimated := sum(change.field == "effort" for change in diff.changes):
        lines.append([(f"Estimated the effort of {count(estimated, 'step')}.", "dim")])
    return lines


def trials(tried: Sequence[Trial]) -> list[Line]:
    lines: list[Line] = []
    for trial in tried:
        words, severity = meaning(trial)
        mark = {None: ("✓ ", "green"), "warning": ("! ", "yellow"), "error": ("✗ ", "red")}[severity]
        lines += packed([mark], [(f"{trial.step or 'workspace'}:", trial.command), ("", words)])
        if (severity == "error" or trial.verdict == "untried") and trial.evidence.strip():
            lines += hanging(["    "], "\n".join(trial.evidence.strip().splitlines()[-8:]), "dim")
    return lines or [["The plan has no checks to try."]]


def next_step(review: Review) -> Line:
    name = review.environment.name if review.environment and not review.run else None
    if name is None and review.needs_environment:
        looks = (command("show", review.target, "--env", it) for it in review.environments)
        return [("It needs an environment  ", "dim"), " or ".join(looks)]
    reach = run_flags(name, review.limited_to)
    return [
        ("Approve it  ", "dim"),
        command("approve", review.target, *reach, "--digest", short(review.digest)),
    ]


def run_command(
    file: object, plan: Plan, env: str | None = None, inputs: Mapping[str, Json] | None = None
) -> str:
    """With a blank for each input that has no default."""
    wanted = {item.name: "VALUE" for item in plan.inputs if item.default is None}
    return command("run", file, *run_flags(env, {**wanted, **(inputs or {})}))


def mermaid(review: Review) -> Iterator[str]:
    """Steps are numbered, since an id such as "end" would be read as a keyword."""
    names = {shown.step.id: f"s{number}" for number, shown in enumerate(review.steps, 1)}
    yield "flowchart TD"
    for shown in review.steps:
        step = shown.step
        label = f"{step.id}: {step.title}" if step.title else step.id
        label = re.sub(r"[^\w .,:()'/-]", lambda found: f"#{ord(found[0])};", safe(label))
        label += " (confirm)" * shown.gate + " (irreversible)" * shown.irreversible
        left, right = ("{{", "}}") if shown.gate or step.ask else ("[", "]")
        yield f'    {names[step.id]}{left}"{label}"{right}'
    for shown in review.steps:
        for arrow, earlier in (("-->", shown.needs), ("-.->", shown.after)):
            yield from (f"    {names[id]} {arrow} {names[shown.step.id]}" for id in earlier if id in names)
    if review.prediction and review.prediction.critical_path:
        yield "    classDef critical stroke-width:3px"
        yield f"    class {','.join(names[id] for id in review.prediction.critical_path)} critical"
