"""A run's events in words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core.state import Spending
from foreplan.plan.durations import spell
from foreplan.plan.model import Json
from foreplan.views.wording import cost, count, literal, short, shortened

LONGEST_VALUE = 200  # characters of arguments or an output; status and receipts have them whole
_PHASES = {
    "prepare": "preparing its arguments",
    "stack": "merging",
    "verify": "checking",
    "base": "trying the failed check on the branch's tip",
    "review": "under review",
    "probe": "probing whether it took effect",
    "undo": "undoing",
    "recheck": "rechecking what it rests on",
    "replan": "revising the plan",
}
_ENDINGS = {
    "limit": "the attempt hit a limit",
    "budget": "the attempt ran out of budget",
    "unsent": "the attempt reached no worker",
    "rejected": "the work was refused",
    "blocked": "the attempt was blocked",
    "unknown": "the attempt broke off",
    "stopped": "the attempt was stopped",
    "moved": "the branch had moved, so its checks are run again",
    "absent": "the probe found that it had not acted",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """`kind` is a step's state as it ends or awaits a person, or else one of: run, approval, held,
    started, ended, answer, check, landing, model, note, assumption, revision."""

    at: float
    step: str | None  # None for the run as a whole
    kind: str
    text: str


def entries(events: Iterable[ev.Event]) -> list[Entry]:
    """The events in words. A failed check that the merge queue records twice is told only once."""
    found: list[Entry] = []
    refused: dict[str, str] = {}
    for event in events:
        if (isinstance(event, ev.AttemptStarted) and event.phase == "act") or isinstance(event, ev.Resolved):
            refused.pop(event.step, None)
        elif isinstance(event, ev.AttemptEnded) and event.result == "rejected":
            if refused.get(event.step) == event.reason:
                if found[-1].step == event.step and found[-1].text == _PHASES["verify"]:
                    found.pop()
                continue
            refused[event.step] = event.reason
        if told := entry(event):
            found.append(told)
    return found


def entry(event: ev.Event) -> Entry | None:
    """None for bookkeeping that would tell a person nothing."""
    if isinstance(event, ev.Remnant):
        return Entry(event.at, step_of(event), event.kind, event.text)
    if isinstance(event, ev.StepEvent):
        told = _of_step(event)
    elif isinstance(event, ev.StreamEvent):
        told = _of_stream(event)
    else:
        told = _of_run(event)
    return told and Entry(event.at, step_of(event), *told)


def step_of(event: ev.Event) -> str | None:
    """The step in whose log an event belongs. A child plan's events are its planner step's."""
    if isinstance(event, ev.Remnant | ev.StepEvent):
        return event.step or None
    return event.stream or None if isinstance(event, ev.StreamEvent) else None


def _of_run(event: ev.Event) -> tuple[str, str] | None:
    match event:
        case ev.Forgotten():
            return "run", f"{event.by} had it forgotten"
        case ev.RunStarted() if event.nonce:  # a forgotten run has no nonce; a `Remnant` tells of its start
            inputs = f", with {_value(event.inputs)}" if event.inputs else ""
            inputs += f" from {event.inputs_by}" if event.inputs_by else ""
            where = f" in {event.environment}" if event.environment else ""
            return "run", f"started{where} on plan {short(event.digest)}, approved by {event.by}{inputs}"
        case ev.Retargeted():
            return "approval", f"{event.by} let it go on with other variables: {', '.join(event.changes)}"
        case ev.BranchOpened():
            return "run", f"works on the branch {event.branch}, cut from {event.base[:10]}"
        case ev.EngineStarted():
            where = f", in process {event.process.partition('/')[0]}" if event.process else ""
            return "run", f"running on {count(event.lanes, 'lane')}{where}"
        case ev.RunStopped():
            return "run", _why(event.state, event.reason)
        case ev.WentStale():
            return "approval", event.reason
        case ev.Reapproved():
            return "approval", f"approved again by {event.by}"
        case ev.BaseAnswered():
            what = "waived" if event.waive else "holds the steps to"
            return "answer", f"{event.by} {what} {', '.join(event.checks)}"
        case ev.Signalled():
            data = "" if event.data is None else _value(event.data)
            return "answer", _why(f'{event.by} sent the signal "{event.name}"', data)
        case ev.SignalVoided():
            return "revision", f'the signal "{event.name}" must come again'
        case ev.CancelRequested():
            return "run", _why(f"{event.by} asked to cancel", event.why)
        case ev.UndoRequested():
            what = f'rolling back the plan of "{event.stream}"' if event.stream else "rolling back"
            return "run", _why(what if event.automatic else f"{event.by} asked to undo", event.why)
    return None


def _of_step(event: ev.StepEvent) -> tuple[str, str] | None:
    match event:
        case ev.StepEnded():
            return event.state, _why(event.state, event.reason)
        case ev.AttemptStarted(phase="act"):
            # Not every start spends an attempt, so a number would mislead.
            again = " again" * (event.number > 1)
            call = " ".join(filter(None, [event.tool, _value(event.args) if event.args else ""]))
            return "started", _why(f"started{again} ({event.effect}, version {event.version})", call)
        case ev.AttemptStarted() if event.phase != "land":  # `Landing` says it, with the commit
            return "started", _PHASES[event.phase]
        case ev.AttemptEnded(result="ok", then="act" | "review" | "land") if not event.receipt:
            return None  # prepared arguments are shown with the call, and a commit when it lands
        case ev.AttemptEnded(result="ok", stacked=True):
            return ("ended", f"merged as {event.commit[:10]}") if event.commit else None
        case ev.AttemptEnded(result="ok"):
            said = [
                "left a receipt" if event.receipt else "",
                "" if event.output is None else f"output {_value(event.output)}",
                f"commit {event.commit[:10]}" if event.commit else "",
            ]
            return ("ended", ", ".join(filter(None, said))) if any(said) else None
        case ev.AttemptEnded(result="asked" | "scope"):
            return None  # the question or the proposal follows
        case ev.Asked():
            return "waiting", f"asks: {event.text}"
        case ev.Told():
            return "answer", f"{event.by} {'answered' if event.question else 'told it'}: {event.text}"
        case ev.AttemptEnded():
            wait = f", next in {spell(event.wait)}" if event.wait else ""
            return "ended", _why(_ENDINGS.get(event.result, "the attempt failed") + wait, event.reason)
        case ev.StepHeld() if event.hold is not None:
            return "held", _why("held", event.reason or event.hold)
        case ev.Listed():
            return "note", f"its for_each gives {count(len(event.items), 'item')}"
        case ev.GateOpened():
            return "waiting", _why(
                "awaits a person", event.concern or (_value(event.args) if event.args else "")
            )
        case ev.Answered():
            value = _value(event.value) if isinstance(event.value, str) else "yes" if event.value else "no"
            return "answer", f"{event.by} answered {value}"
        case ev.Produced() if event.output is not None:
            return "ended", f"output {_value(event.output)}"
        case ev.Checked():
            evidence = f"\n{event.evidence.rstrip()}" if event.evidence.strip() and not event.ok else ""
            return "check", f"check {'passed' if event.ok else 'failed'}: {event.check}{evidence}"
        case ev.Landing():
            return "landing", f"landing {event.commit[:10]}"
        case ev.Overtaken():
            return "held", f'its checks are slow, so "{event.by}" goes ahead of it'
        case ev.Conflicted():
            return "ended", event.reason.partition("\n")[0]
        case ev.BaseTried():
            return (
                "check",
                f"on the branch's tip, the check {'passes' if event.ok else 'fails too'}: {event.check}",
            )
        case ev.OutputWanted():
            return "waiting", "nobody knows its output, which is needed"
        case ev.OutputGiven():
            return "answer", f"{event.by} gave its output: {_value(event.output)}"
        case ev.StepReopened():
            return "revision", _why("reopened", event.reason)
        case ev.ModelCalled(usage=usage):
            tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
            price = "cost unknown" if usage["usd"] is None else cost(Spending(usd=usage["usd"]))
            return "model", f"{usage['model'] or 'a model'} as {usage['role'] or 'agent'}: {tokens}, {price}"
        case ev.Noted():
            return "note", event.text
        case ev.StepInDoubt():
            return "in_doubt", _why("in doubt", event.reason)
        case ev.UndoFailed():
            return "failed", _why("its undo failed", event.reason)
        case ev.Resolved():
            return "answer", f"{event.by} resolved it: {event.verdict}"
    return None


def _of_stream(event: ev.StreamEvent) -> tuple[str, str] | None:
    match event:
        case ev.AssumptionTried(holds=True):
            return "assumption", f'the assumption "{event.assumption}" holds'
        case ev.AssumptionTried():
            return "assumption", _why(f'the assumption "{event.assumption}" does not hold', event.evidence)
        case ev.ReplanRequested():
            from foreplan.core.revisions import describe  # which loads the validator

            return "revision", f"replanning, because {describe(event)}"
        case ev.ReplanAbandoned():
            return "revision", _why("not replanned", event.reason)
        case ev.VersionProposed():
            what = "revision" if event.base else "child plan"
            return "revision", _why(f"{what} {short(event.digest)} proposed", event.cause)
        case ev.VersionApproved():
            return "approval", f"{event.by} approved {short(event.digest)}"
        case ev.VersionRejected():
            how = "withdrawn" if event.withdrawn else f"rejected by {event.by}"
            return "approval", _why(f"{short(event.digest)} {how}", event.why)
        case ev.VersionAdopted():
            again = f"; starting afresh: {', '.join(event.reopened)}" if event.reopened else ""
            again = f"; {event.step} goes on from its work" if event.step else again
            return "revision", f"adopted {short(event.digest)} as version {event.version}{again}"
    return None


def _why(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what


def _value(value: Json) -> str:
    return shortened(literal(value), LONGEST_VALUE)
