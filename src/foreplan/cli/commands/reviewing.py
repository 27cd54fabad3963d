"""The commands `check`, `show`, `diff`, `approve` and `reject`."""

import os
from collections.abc import Mapping
from typing import Annotated

from foreplan import Decision, Document, Project
from foreplan.cli import implied, output, plans
from foreplan.cli.commands import AsJson, By, Env, PlanFile
from foreplan.cli.common import is_live, known, open_project, parse_inputs, reviewed
from foreplan.cli.output import REFUSED, Piece, say, say_all
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError, errors_in
from foreplan.plan.model import Json
from foreplan.views.decisions import RunRevised
from foreplan.views.wording import as_text, command, count, short

Target = Annotated[
    str,
    Parameter(help="A plan's file; or RUN or RUN/STEP, for a revision or a child plan that awaits approval."),
]
ImpliedTarget = Annotated[
    str | None,
    Parameter(help="A plan's file, RUN or RUN/STEP. Leave it out if only one run awaits approval."),
]
Digest = Annotated[
    str | None, Parameter(name="--digest", help="Refuse any other version. Its first 15 characters will do.")
]
Limits = Annotated[
    list[str] | None,
    Parameter(name="--input", help="NAME=VALUE: only for runs with this input. Repeatable."),
]


def check(
    plan: PlanFile,
    /,
    *,
    try_: Annotated[bool, Parameter(name="--try", help="Run its checks on a throwaway copy.")] = False,
    given: Annotated[
        list[str] | None,
        Parameter(name="--input", help="NAME=VALUE, for the checks that are tried. Repeatable."),
    ] = None,
    env: Env = None,
    json: AsJson = False,
) -> int:
    """Report every problem in a plan, with its line. Runs nothing, unless given --try.

    Trying finds the checks that cannot run, and those that prove nothing.
    """
    if (inputs := parse_inputs(given)) and not try_:
        raise ForeplanError("--input is for the checks that are tried\n  Add --try.")
    with open_project() as project:
        checked = project.check(plan if json else known(project, plan), env=env)
        output.problems(checked.diagnostics)
        if try_ and checked.ok:
            from foreplan.cli.driving import Driver

            checked = Driver(project).drive(project.atry_checks(plan, inputs, env=env), "Trying the checks")
            say_all(plans.trials(checked.trials or []))
    found = checked.diagnostics
    errors = len(errors_in(found))
    totals = [count(n, noun) for n, noun in ((errors, "error"), (len(found) - errors, "warning")) if n]
    if errors:
        say(("✗ ", "red"), f"{plan} has {' and '.join(totals)}")
    else:
        warned = f", with {totals[0]}" if totals else ""
        say(("✓ ", "green"), f"{plan} is valid{warned}", (f" · {short(checked.digest)}", "dim"))
    if json:
        output.emit(checked.to_dict())
    return REFUSED if errors else 0


def _effect(revised: RunRevised) -> list[Piece]:
    run = revised.run
    if revised.outcome == "revised":
        return [f"It revises run {run}."]
    if revised.outcome == "proposed":
        look = command("diff", f"{run}/{revised.step}".rstrip("/"))
        return [(f"Run {run} needs its own approval, since {revised.reason}. See: {look}", "yellow")]
    return [(f"Run {run} keeps its version: {revised.reason}", "yellow")]


def _target(project: Project, given: str) -> Document | str:
    """The plan in a file, or else the name of a run."""
    is_file = os.path.exists(given) and not os.path.isdir(given)
    return project.load(given) if is_file else reviewed(project, given)


def show(
    plan: Target,
    /,
    *,
    full: Annotated[bool, Parameter(help="Print the whole plan as Markdown, with its instructions.")] = False,
    mermaid: Annotated[bool, Parameter(help="Print the steps as a Mermaid flowchart.")] = False,
    env: Env = None,
    given: Limits = None,
    json: AsJson = False,
) -> int:
    """The one-minute view of a plan: its steps, effects, gates, critical path and predicted time."""
    if full + mermaid + json > 1:
        raise ForeplanError("give only one of --full, --mermaid and --json")
    if given and (full or mermaid or json):
        raise ForeplanError("--full, --mermaid and --json give the plan as written\n  Leave out --input.")
    with open_project() as project:
        target = _target(project, plan)
        if json and isinstance(target, Document):
            output.emit(target.plan.to_dict(), as_written=True)
            return 0
        found = project.show(target, env=env, inputs=parse_inputs(given))
    if json:
        output.emit(found.plan.to_dict(), as_written=True)
    elif full:
        say(found.plan.to_markdown().rstrip("\n"))
    elif mermaid:
        say_all([line] for line in plans.mermaid(found))
    else:
        say_all(plans.view(found) + plans.since_seen(found))
        if found.kind == "revision":
            say_all([[], *plans.changes(found, calls=False)])
        if found.ok and found.approval.state != "approved":
            say(*plans.next_step(found))
    output.problems(errors_in(found.diagnostics), output.tell)
    return 0 if found.ok else REFUSED


def diff(plan: ImpliedTarget = None, /, *, env: Env = None, json: AsJson = False) -> None:
    """What has changed since the approved version, with what got riskier first."""
    with open_project() as project:
        found = project.show(reviewed(project, plan or implied.awaiting_approval(project)), env=env)
    if found.diff is not None and (found.diff.changes or found.diff.risks):
        say_all(plans.changes(found) + plans.since_seen(found))
        if found.ok and found.approval.state != "approved":
            say_all([[], plans.next_step(found)])
    elif found.approval.state == "stale":
        say(f"The plan has not changed, but {found.approval.reason}.")
    elif found.diff is not None or found.approval.state == "approved":
        say(
            f"No revision of {found.run} awaits approval."
            if found.run
            else "Nothing has changed since approval."
        )
    else:
        say(f"No version of it has been approved. See all of it with: {command('show', found.target)}")
        say_all(plans.since_seen(found))
    output.problems(errors_in(found.diagnostics), output.tell)
    if json:
        output.emit(found.changes.to_dict(), as_written=True)


def approve(
    plan: ImpliedTarget = None,
    /,
    *,
    env: Env = None,
    given: Limits = None,
    digest: Digest = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Approve a plan, or a run's revision or child plan. Any later edit needs approval again."""
    _judge(plan, Decision(True, by or ""), digest, json, env, parse_inputs(given))


def reject(
    plan: ImpliedTarget = None,
    /,
    *,
    why: Annotated[str, Parameter(help="The reason, for the record.")],
    env: Annotated[str | None, Parameter(help="Reject it in this environment only.")] = None,
    digest: Digest = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Reject a plan, or a run's revision or child plan."""
    if not why.strip():
        raise ForeplanError("--why is empty\n  Say what is wrong with the plan.")
    _judge(plan, Decision(False, by or "", why), digest, json, env, {})


def _judge(
    plan: str | None,
    decision: Decision,
    digest: str | None,
    json: bool,
    env: str | None,
    inputs: Mapping[str, Json],
) -> None:
    with open_project() as project:
        plan = implied.awaiting_approval(project) if plan is None else plan
        target = _target(project, plan)
        plan = target if isinstance(target, str) else plan
        verdict = project.decide(target, decision, digest=digest, env=env, inputs=inputs)
        if child := next((it.run for it in verdict.runs if it.step), None):
            onward = "" if is_live(project, child) else command("resume", child)
        elif isinstance(target, Document):
            users = [] if target.plan.inputs else project.runs(plan=plan)
            idle = decision.value and not any(is_live(project, run) for run in users)
            onward = plans.run_command(plan, target.plan, env, inputs) if idle else ""
        else:
            run = plan.partition("/")[0]
            onward = "" if is_live(project, run) else command("resume", run)
    mark = ("✓ Approved ", "green") if decision.value else ("✗ Rejected ", "red")
    reach = [*filter(None, [env]), *(f"{name}={as_text(value)}" for name, value in inputs.items())]
    say(
        mark,
        plan,
        f" for {', '.join(reach)}" * bool(reach),
        (f" · {short(verdict.digest)} · by {verdict.by}", "dim"),
    )
    for revised in verdict.runs if isinstance(target, Document) else ():
        say(*_effect(revised))
    if onward:
        say("Go on with: ", (onward, "bold"))
    if json:
        output.emit(verdict.to_dict())
