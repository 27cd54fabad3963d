"""How runs stand, in words, with the commands that would move them on."""

import re
import shlex
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import foreplan
from foreplan import Prompt, ReadOnlyProject, Receipt, Remedy, RunResult, RunWatch, StepResult
from foreplan.cli.layout import DOT, MARKS, hanging, joined, labelled, packed
from foreplan.cli.output import FAILED, INTERRUPTED, REFUSED, WAITING, Line, moment
from foreplan.errors import ForeplanError
from foreplan.plan.approvers import Restriction
from foreplan.plan.durations import spell
from foreplan.plan.inputs import run_flags
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.plan.words import clip
from foreplan.views.gates import GATES, GateDetails, joint_digest, written_id
from foreplan.views.listing import RunSummary
from foreplan.views.remedies import by_problem, pasted
from foreplan.views.usage import spending
from foreplan.views.wording import as_text, command, count, literal, short, shortened

MOST_LISTED = 50  # steps, runs or prompts; --json has them all
_LONGEST_OUTPUT = 2000
_HASHED = re.compile(r"-[0-9a-f]{10}($|[-@])")
_MOST_RETOLD = 2000  # steps; reading a longer run again, only to count its checks, is not worth the wait
_EXITS = {"done": 0, "waiting": WAITING, "running": WAITING, "interrupted": INTERRUPTED}


def exit_code(results: Iterable[RunResult | ForeplanError]) -> int:
    """For several runs, that of the one which most needs attention."""
    codes = {REFUSED if isinstance(r, ForeplanError) else _EXITS.get(r.state, FAILED) for r in results}
    return next((code for code in (INTERRUPTED, REFUSED, FAILED, WAITING) if code in codes), 0)


def _headline(result: RunResult) -> list[Line]:
    mark, style = MARKS[result.state]
    state = result.state if result.state == "failed" else f"is {result.state}"
    version = f" (version {result.version})" if result.version > 1 else ""
    head: Line = [(f"{mark} ", style), (result.run, "bold"), " ", (state, style), version]
    # The prompts and the failed steps follow, and say it in full.
    repeated = (result.prompts and result.state == "waiting") or result.reason.startswith(
        ('step "', "it was int")
    )
    return [head, *(hanging(["  "], mask(result.reason)) if result.reason and not repeated else [])]


def tally(states: Iterable[str]) -> str:
    counts = Counter(states)
    return ", ".join(f"{counts[state]:,} {state.replace('_', ' ')}" for state in MARKS if counts[state])


def _more(left: int, noun: str) -> list[Line]:
    return [[(f"  … and {count(left, f'more {noun}')}; --json has them all", "dim")]] if left > 0 else []


def step_lines(steps: Sequence[StepResult]) -> list[Line]:
    """Of a long run, those that most need attention."""
    shown = steps
    if len(steps) > MOST_LISTED:
        order = ("in_doubt", "failed", "waiting", "running", "pending")
        shown = [step for state in order for step in steps if step.state == state][:MOST_LISTED]
    pad, lines = min(max((len(step.id) for step in shown), default=0), 24), []
    for step in shown:
        mark, style = MARKS[step.state]
        lead: Line = [
            (f"  {mark} ", style),
            step.id.ljust(pad),
            (f"  {step.state.replace('_', ' '):9}", style),
        ]
        again = f" (started {step.attempts} times)" if step.attempts > 1 and step.state != "failed" else ""
        rows = mask(step.reason or step.title).strip().splitlines() or [""]
        if len(rows) > 12:
            rows = [rows[0], f"… {len(rows) - 11:,} more lines; see: foreplan log", *rows[-10:]]
        lines += hanging(lead, "\n".join([rows[0] + again, *rows[1:]]))
    return lines + _more(len(steps) - len(shown), "step")


def summary(
    project: ReadOnlyProject, result: RunResult, *, every_step: bool = False, start: str = ""
) -> list[Line]:
    """`start` is the command that starts the run, if it has yet to begin."""
    if not project.lookup(result.run):
        return advice(project, [result], start)[1:]
    steps, lines = list(result.steps.values()), _headline(result)
    prompted = {prompt.id for prompt in result.prompts}  # and so told in full below
    troubled = [s for s in steps if s.state in ("failed", "in_doubt") and s.id not in prompted]
    lines += step_lines(steps if every_step else troubled)
    lines += [[]] * every_step
    lines += _record(project, result)
    for note in result.notes[:MOST_LISTED]:
        lines += labelled("Note", mask(note))
    return lines + advice(project, [result], start)


def _record(project: ReadOnlyProject, result: RunResult) -> list[Line]:
    if result.forgotten:
        return labelled("Stub", command("log", result.run))
    watch = project.watch(result.run) if len(result.steps) <= _MOST_RETOLD else None
    totals = watch and watch.totals()
    took = f", in {spell(totals.seconds)}" if totals and result.state == "done" else ""
    lines = labelled("In", result.environment or "") + labelled(
        "Inputs", label(watch.inputs) if watch else ""
    )
    lines += labelled("Steps", tally(step.state for step in result.steps.values()) + took)
    if totals and (totals.checks_passed or totals.checks_failed):
        failed = f", {totals.checks_failed:,} failed" if totals.checks_failed else ""
        lines += labelled("Checks", f"{totals.checks_passed:,} passed{failed}")
    if totals and totals.effects:
        lines += labelled(
            "Effects", f"{count(totals.effects, 'call')}; see: {command('receipts', result.run)}"
        )
    lines += labelled("Cost", spending(result.usage) + " during the run" * (not result.usage.calls))
    if result.output is not None:
        lines += labelled("Output", shortened(as_text(result.output), _LONGEST_OUTPUT))
    if result.branch is not None:
        steps = result.steps
        landed = watch.landed() if watch else [(id, it.commit) for id, it in steps.items() if it.commit]
        lines += labelled("Branch", f"{result.branch}, {count(len(landed), 'commit')}")
        for id, commit in landed[:MOST_LISTED]:
            title = steps[id].title if id in steps else ""
            lines.append([" " * 11, (f"{commit[:8]} ", "yellow"), f"{id}  ", (title, "dim")])
        if landed and result.state == "done":
            lines.append([("  Ship     ", "dim"), (command("ship", result.run), "bold")])
        elif landed and result.state == "undone":
            lines.append([" " * 11, "An undo leaves the branch as it is."])
    return lines


def label(inputs: Mapping[str, Json]) -> str:
    """Inputs, to tell a run from the others of its plan."""
    return ", ".join(f"{name}={clip(as_text(value), 40)}" for name, value in inputs.items())


def table(runs: Sequence[RunSummary]) -> list[Line]:
    """A line for each run. Of many, those that are done are left out first."""
    listed = runs if len(runs) <= MOST_LISTED else [run for run in runs if run.state != "done"][:MOST_LISTED]
    pad, lines = max((len(run.id) for run in listed), default=0), list[Line]()
    for run in listed:
        mark, style = MARKS[run.state]
        inputs = label(run.inputs) if _HASHED.search(run.id) else ""  # a hash tells a person nothing
        steps = "" if inputs or run.ended else tally(Counter(run.counts).elements())
        disputed = ("may be another project's (assign)" * run.disputed, "yellow")
        said = joined(
            [clip(inputs or steps, 60), (clip(mask(run.reason).partition("\n")[0]), "dim"), disputed]
        )
        lines.append(
            [(f"{mark} ", style), run.id.ljust(pad), (f"  {run.state:{12 if said else 1}}", style), *said]
        )
    lines += _more(len(runs) - len(listed), "run")
    for id, warning in [(run.id, warning) for run in runs for warning in run.warnings][-MOST_LISTED:]:
        lines += hanging([("! ", "yellow")], f"{id}, step {mask(warning)}")
    return lines


def advice(
    project: ReadOnlyProject,
    results: Sequence[RunResult],
    start: str = "",
    named: bool = False,
    most: int = MOST_LISTED,
    batches: Mapping[str, Collection[str]] | None = None,
    watch: RunWatch | None = None,  # of the only run, if the caller has one
) -> list[Line]:
    """All that awaits a person, and the exact commands for it. `batches` has the runs of each."""
    lines: list[Line] = []
    unbegun = {
        r.run: r for r in results if r.state == "waiting" and not (r.remedies or project.lookup(r.run))
    }
    for result in {r.digest: r for r in unbegun.values()}.values():  # a whole batch awaits one approval
        lines += _unapproved(project, result, start)
    problems = [it for r in results if r.run not in unbegun for it in _problems(r, alone=len(results) == 1)]
    for run, prompt, remedies in problems[:most]:
        where = run if named or len(results) > 1 else ""
        lines += [[], *describe(remedies[0], prompt, where)]
        if prompt and prompt.kind in ("confirm", "ask") and not named and len(results) == 1:
            lines += evidence((watch := watch or project.watch(run)).gate(prompt.id))
        lines += _commands(*map(pasted, remedies))
    lines += _more(len(problems) - most, "prompt")
    batch_of = {run: batch for batch, runs in (batches or {}).items() for run in runs}
    together: dict[str, list[Prompt | None]] = {}
    for run, prompt, _ in problems:
        together.setdefault(batch_of.get(run, run), []).append(prompt)
    for target, prompts in list(together.items())[:MOST_LISTED]:
        lines += _in_bulk(target, prompts, len(problems) <= most)
    going_on = [r for r in results if r.state != "failed" or len(results) == 1]
    closing = [it for r in results for it in r.remedies if it.about == "run"]
    if len(results) == 1 and closing and closing[0].does:
        lines += [[], [f"To {closing[0].does}: ", (closing[0].command, "bold")]]
    elif begun := [r.run for r in going_on if any(remedy.about == "run" for remedy in r.remedies)]:
        resume = command("resume", *(begun if len(begun) <= 3 else ["--all"]))
        lines += [[], ["Then go on with: " if problems else "Go on with: ", (resume, "bold")]]
        if not problems and any(r.state == "waiting" and r.wake_at for r in results):
            lines.append(["Or when it is due, by itself: ", (command("resume", "--all", "--watch"), "bold")])
    if len(results) == 1 and results[0].reason.startswith("rolled back"):
        lines += [[], ["See why it was rolled back: ", (command("log", results[0].run), "bold")]]
    return lines


def _in_bulk(target: str, prompts: Iterable[Prompt | None], all_shown: bool) -> Iterator[Line]:
    by_step: dict[str, list[Prompt]] = {}
    for prompt in prompts:
        if prompt is not None and prompt.kind in GATES:
            by_step.setdefault(written_id(prompt.id), []).append(prompt)
    for step, gates in by_step.items():
        if len(gates) > 1:
            reply = ["--yes"] if gates[0].kind == "confirm" else ["--text", "ANSWER"]
            seen = ["--digest", short(joint_digest(gates))] * all_shown
            lead = f"To {'see and ' * (not all_shown)}answer all {len(gates):,} of {step}: "
            yield []
            yield [lead, (command("answer", target, step, *reply, *seen), "bold")]


def _problems(result: RunResult, alone: bool) -> Iterator[tuple[str, Prompt | None, list[Remedy]]]:
    """Among many runs, a failure has only its line in the table."""
    prompts: dict[tuple[str, str], Prompt] = {(prompt.kind, prompt.id): prompt for prompt in result.prompts}
    for key, remedies in by_problem(result.remedies).items():
        if key[0] != "run" and (alone or key[0] != "failure"):
            yield result.run, prompts.get(key), remedies


def _unapproved(project: ReadOnlyProject, result: RunResult, start: str) -> list[Line]:
    """For a run that has not begun."""
    plan = next((prompt.plan for prompt in result.prompts if prompt.plan), None)
    approval = (
        project.approval(plan, env=result.environment)
        if plan and isinstance(project, foreplan.Project)
        else None
    )
    path = shlex.split(start)[2] if start else (approval and approval.file) or "PLAN"
    if approval and approval.state == "rejected":
        mark, remedies = MARKS["failed"], [command("revise", path, "FEEDBACK") + "  # or edit the file"]
    else:
        flags = run_flags(result.environment, result.prompts[0].args if result.prompts else None)
        approve = command("approve", path, *flags, "--digest", short(result.digest))
        mark, remedies = MARKS["waiting"], [command("show", path, *flags), approve]
    why = hanging([mark, " "], f"Nothing was run, since {result.reason}")
    return [[], *why, *_commands(*remedies, start or command("run", path, *run_flags(result.environment)))]


def _commands(*commands: str) -> list[Line]:
    return [["    ", (text, "bold")] for text in commands]


def describe(remedy: Remedy, prompt: Prompt | None, run: str = "") -> list[Line]:
    """The problem that a remedy is for, and what a person is asked, with its arguments in full."""
    mark, style = MARKS["failed" if prompt is None else "in_doubt" if prompt.kind == "doubt" else "waiting"]
    heading, _, more = remedy.problem.partition(". ")
    lines: list[Line] = [[(f"{mark} ", style), (heading, "bold"), (f" in {run}" if run else "", "dim")]]
    if prompt and prompt.environment:
        lines[0] = [*lines[0], DOT, (prompt.environment, "bold yellow")]
    if prompt is None:
        return lines + (hanging(["  "], f"{more}.") if more else [])
    text = prompt.text.removeprefix("it may or may not have acted: ")  # the heading has said so
    text = text.removeprefix(f"{heading}\n")
    lines += hanging(["  "], text if prompt.kind == "confirm" else mask(text)) if text else []
    lines += arguments(prompt)
    if allowed := Restriction(prompt.approvers, prompt.barred):
        lines += hanging(["  "], f"For {allowed.who}", "yellow")
    if prompt.expires is not None:
        left = spell(max(prompt.expires - time.time(), 0))
        lines.append([(f"  Expires {moment(prompt.expires)}, in {left}", "yellow")])
    return lines


def evidence(gate: GateDetails) -> list[Line]:
    lines: list[Line] = []
    for it in gate.evidence:
        lead: Line = [(f"  {it.step}, {spell(round(it.age))} ago: ", "dim")]
        lines += hanging(lead, shortened(literal(it.output), 200) if it.output not in (None, "") else "done")
    return lines + _more(gate.more_evidence, "step")


def arguments(prompt: Prompt) -> list[Line]:
    return packed(["  "], ((f"{name}:", literal(value)) for name, value in (prompt.args or {}).items()))


def receipt_lines(receipts: Sequence[Receipt]) -> list[Line]:
    lines: list[Line] = []
    for receipt in receipts:
        state = "undone" if receipt.undone_at else "done" if receipt.ok else "failed"
        mark, style = MARKS[state]
        fate = "can be undone" if receipt.reversible else "irreversible"
        fate = f"undone {moment(receipt.undone_at)}" if receipt.undone_at else fate
        acted = {True: "after it had acted", False: "and did not act", None: "and may have acted"}[
            receipt.acted
        ]
        failed = ("" if receipt.ok else f"failed, {acted}", "red")
        head = joined(
            [(receipt.step, "bold"), moment(receipt.at), failed, fate * (receipt.acted is not False)]
        )
        people = {
            "approved": receipt.approved_by,
            "confirmed": receipt.confirmed_by,
            "inputs chosen": receipt.inputs_by,
            "settled": receipt.settled_by,
        }
        by = ", ".join(f"{verb} by {who}" for verb, who in people.items() if who)
        lines += [*([[]] if lines else []), [(f"{mark} ", style), *head]]
        lines += labelled("Called" if receipt.tool else "Ran", receipt.tool or receipt.command or "")
        lines += labelled("With", literal(receipt.args) if receipt.args else "")
        lines += labelled("Result", literal(receipt.output))
        lines += labelled("In", receipt.environment or "")
        lines += labelled("Under", f"version {receipt.version}, {by}") + labelled("Key", receipt.key)
    return lines


def open_batches(project: ReadOnlyProject, but: str | None = None) -> list[Line]:
    """Rows that have no run yet show in no list of runs."""
    lines: list[Line] = []
    for it in project.batches():
        if it.batch == but or not (it.unstarted or it.live):
            continue
        mark = MARKS["running" if it.live else "interrupted"]
        what = f"{it.plan or 'a plan in memory'}{f' on {it.source}' if it.source else ''}"
        left = f"{it.unstarted:,} of {count(it.rows, 'row')} yet to start"
        lines += [
            [],
            [mark, " ", (it.batch, "bold"), f", {what}, {'is running with' if it.live else 'has'} {left}"],
        ]
        if not it.live:
            lines.append(["    ", (command("resume", "--all"), "bold")])
            lines.append(["    ", (command("cancel", it.batch), "bold"), "  # to drop what is left"])
    return lines
