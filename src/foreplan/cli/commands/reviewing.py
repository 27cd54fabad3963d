"""The commands `check`, `show`, `diff`, `approve` and `reject`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from foreplan.cli import output, plans
from foreplan.cli.commands import AsJson, By, PlanFile
from foreplan.cli.common import known, opened
from foreplan.cli.output import REFUSED, say, say_all
from foreplan.core.protocols import Decision
from foreplan.errors import Diagnostic, ForeplanError, errors_in
from foreplan.project import approvals, documents
from foreplan.project.documents import Document
from foreplan.project.review import review, try_checks
from foreplan.views.wording import command, count, short

if TYPE_CHECKING:
    from foreplan.executors.trial import Trial

_DIFF = ("risks", "changes", "added", "removed", "changed", "small")  # the fields that are public

Target = Annotated[
    str,
    Parameter(help="A plan's file; or RUN or RUN/STEP, for a revision or a child plan that awaits approval."),
]
Digest = Annotated[
    str | None, Parameter(name="--digest", help="Refuse any other version. Its first 15 characters will do.")
]


def check(
    plan: PlanFile,
    /,
    *,
    try_: Annotated[bool, Parameter(name="--try", help="Run its checks on a throwaway copy.")] = False,
    json: AsJson = False,
) -> int:
    """Report every problem in a plan, with its line. Runs nothing, unless given --try.

    Trying finds the checks that cannot run, and those that prove nothing.
    """
    with opened() as (_, parts):
        checked = documents.check(parts, plan if json else known(parts, plan))
        found, tried = list(checked.diagnostics), None
        output.problems(found)
        if try_ and checked.ok:
            from foreplan.cli.driving import Driver

            tried = Driver(parts).drive(try_checks(parts, documents.load(parts, plan)), "Trying the checks")
            say_all(plans.trials(tried))
            found += filter(None, (_finding(trial, plan) for trial in tried))
    errors = len(errors_in(found))
    totals = [count(n, noun) for n, noun in ((errors, "error"), (len(found) - errors, "warning")) if n]
    if errors:
        say(("✗ ", "red"), f"{plan} has {' and '.join(totals)}")
    else:
        warned = f", with {totals[0]}" if totals else ""
        say(("✓ ", "green"), f"{plan} is valid{warned}", (f" · {short(checked.digest)}", "dim"))
    if json:
        document = {"ok": not errors, "digest": checked.digest, "diagnostics": [asdict(p) for p in found]}
        output.emit(document | ({} if tried is None else {"trials": [asdict(trial) for trial in tried]}))
    return REFUSED if errors else 0


def _finding(trial: "Trial", path: str) -> Diagnostic | None:
    meaning, severity = plans.verdict(trial)
    if severity is None:
        return None
    message = f"the check `{trial.command}` {meaning}"
    return Diagnostic(
        severity=severity, code=f"check-{trial.verdict}", message=message, path=path, step=trial.step
    )


def show(
    plan: Target,
    /,
    *,
    full: Annotated[bool, Parameter(help="Print the whole plan as Markdown, with its instructions.")] = False,
    mermaid: Annotated[bool, Parameter(help="Print the steps as a Mermaid flowchart.")] = False,
    json: AsJson = False,
) -> int:
    """The one-minute view of a plan: its steps, effects, gates, critical path and predicted time."""
    if full + mermaid + json > 1:
        raise ForeplanError("give only one of --full, --mermaid and --json")
    with opened() as (_, parts):
        target = approvals.identify(parts, known(parts, plan))
        if json and isinstance(target, Document):
            output.emit(target.plan.to_dict())
            return 0
        found = review(parts, target)
    if json:
        output.emit(found.plan.to_dict())
    elif full:
        say(found.plan.to_markdown().rstrip("\n"))
    elif mermaid:
        say_all([line] for line in plans.mermaid(found))
    else:
        say_all(plans.view(found))
        if found.kind == "revision":
            say_all([[], *plans.changes(found)])
        if found.ok and found.approval.state != "approved":
            say(*plans.next_step(found))
    output.problems(errors_in(found.diagnostics), output.tell)
    return 0 if found.ok else REFUSED


def diff(plan: Target, /, *, json: AsJson = False) -> None:
    """What has changed since the approved version, with what got riskier first."""
    with opened() as (_, parts):
        found = review(parts, known(parts, plan))
    if found.diff is not None and (found.diff.changes or found.diff.risks):
        say_all(plans.changes(found))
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
    output.problems(errors_in(found.diagnostics), output.tell)
    if json:
        changes = found.diff and {name: value for name, value in asdict(found.diff).items() if name in _DIFF}
        output.emit({"digest": found.digest, "cause": found.cause, "diff": changes})


def approve(plan: Target, /, *, digest: Digest = None, by: By = None, json: AsJson = False) -> None:
    """Approve a plan, or a run's revision or child plan. Any later edit needs approval again."""
    _judge(plan, Decision(True, by or ""), digest, json)


def reject(
    plan: Target,
    /,
    *,
    why: Annotated[str, Parameter(help="The reason, for the record.")],
    digest: Digest = None,
    by: By = None,
    json: AsJson = False,
) -> None:
    """Reject a plan, or a run's revision or child plan."""
    if not why.strip():
        raise ForeplanError("--why is empty\n  Say what is wrong with the plan.")
    _judge(plan, Decision(False, by or "", why), digest, json)


def _judge(plan: str, decision: Decision, digest: str | None, json: bool) -> None:
    with opened() as (_, parts):
        target = approvals.identify(parts, known(parts, plan))
        verdict = approvals.judge(parts, target, decision, digest)
        if isinstance(target, Document):
            users = [] if target.plan.inputs else parts.journal.runs(path=verdict.path, unfinished=True)
            idle = decision.value and not any(map(parts.live, users))
            onward = plans.run_command(plan, target.plan) if idle else ""
        else:
            onward = "" if parts.live(target[0].id) else command("resume", target[0].id)
    mark = ("✓ Approved ", "green") if decision.value else ("✗ Rejected ", "red")
    say(mark, plan, (f" · {short(verdict.digest)} · by {verdict.by}", "dim"))
    if onward:
        say("Go on with: ", (onward, "bold"))
    if json:
        fields = {name: getattr(verdict, name) for name in ("digest", "by", "at", "why")}
        output.emit({"decision": verdict.kind} | fields)
