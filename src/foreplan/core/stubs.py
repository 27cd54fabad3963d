"""What is left of a forgotten run: a few events, which fold like any other run's.

Nothing here may copy a value that a plan, a person or a step supplied, other than names of people, steps
and tools.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from foreplan.core import events as ev
from foreplan.core.effects import once_calls
from foreplan.core.state import Run
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical
from foreplan.plan.words import short

PLAN = Plan(title="A forgotten run", steps=())


def of(
    run: Run, events: Sequence[ev.Event], by: str, now: float, hide: Callable[[str], str]
) -> list[ev.Event]:
    start, stop = run.start, run.stop
    assert stop is not None
    begun = ev.RunStarted(
        at=start.at, digest=PLAN.digest, nonce="", by=start.by, path=start.path, environment=start.environment
    )
    forgotten = ev.Forgotten(
        at=now,
        by=by,
        digest=run.root.digest or start.digest,
        versions=sorted(run.root.own | {start.digest}),
        inputs={name: hide(canonical(value)) for name, value in start.inputs.items()},
        acted=list(dict.fromkeys(node.step.id for node in once_calls(run))),
    )
    ended = ev.RunStopped(at=stop.at, state=stop.state, reason="it has been forgotten")
    return [begun, *_remnants(run, events), ended, forgotten]


def _remnants(run: Run, events: Sequence[ev.Event]) -> Iterator[ev.Remnant]:
    for event in events:
        if told := _told(run, event):
            node = run.nodes.get(event.step) if isinstance(event, ev.StepEvent) else None
            step = node.step.id if node else ""  # the id of a copy holds its item's key
            yield ev.Remnant(at=event.at, step=step, kind=told[0], text=told[1])


def _told(run: Run, event: ev.Event) -> tuple[str, str] | None:
    match event:
        case ev.RunStarted():
            starter = f" by {event.started_by}" if event.started_by else ""
            return "run", f"started{starter} on plan {short(event.digest)}, approved by {event.by}"
        case ev.Reapproved():
            return "approval", f"approved again by {event.by}"
        case ev.VersionApproved():
            return "approval", f"{event.by} approved the version {short(event.digest)}"
        case ev.VersionRejected() if not event.withdrawn:
            return "approval", f"{event.by} rejected the version {short(event.digest)}"
        case ev.Answered():
            node = run.nodes.get(event.step)
            if node is None or node.step.ask is not None:
                return "answer", f"{event.by} answered"
            return "answer", f"{event.by} {'confirmed' if event.value is True else 'refused'} it"
        case ev.Resolved():
            return "answer", f"{event.by} resolved it: {event.verdict}"
        case ev.AttemptStarted() if event.effect != "read" and event.phase in ("act", "undo"):
            return (
                "attempt",
                f"{'began' if event.phase == 'act' else 'began to undo'} {event.tool or 'its work'}",
            )
        case ev.CancelRequested():
            return "run", f"{event.by} asked to cancel"
        case ev.UndoRequested() if not event.automatic:
            return "run", f"{event.by} asked to undo"
    return None
