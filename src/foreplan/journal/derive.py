"""What every store derives from a run and its events, for questions that span runs. No I/O."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.lifecycle import JUDGING
from foreplan.core.record import Record
from foreplan.core.results import LATE
from foreplan.core.state import Run
from foreplan.journal.records import RunSummary, token


class Claimed(Record):
    step: str
    resources: tuple[str, ...]
    token: str
    process: str
    # Until then the call may be under way on a machine that nobody can see, even if the run has no owner.
    until: float


class Released(Record):
    step: str


def claim(run: Run, event: ev.StepEvent) -> Claimed | Released | None:
    """What an event, which has just been folded, does to its step's claim on resources."""
    node = run.nodes.get(event.step)
    if node is None or not node.step.uses:
        return None
    if type(event) is ev.AttemptStarted:
        until = event.at + node.step.deadline if event.effect == "once" else 0.0
        return Claimed(node.id, run.resources(node), token(run, node), run.engine.process, until)
    if type(event) is ev.CallUnseen:  # for as long as the new owner takes the call to be under way
        return Claimed(node.id, run.resources(node), token(run, node), event.process, event.until)
    # A step keeps its resources between acting and its checks, though it may wait there for a lane.
    over = type(event) in (ev.AttemptEnded, ev.AttemptGone) and node.next not in JUDGING
    return Released(node.id) if (over or type(event) is ev.StepEnded) and not node.attempts.alive else None


def summary(run: Run, result: views.RunResult) -> RunSummary:
    return RunSummary(
        id=run.id,
        title=run.root.plan.title,
        path=run.start.path,
        inputs=run.start.inputs,
        state=result.state,
        reason=result.reason,
        version=result.version,
        digest=result.digest,
        branch=result.branch,
        counts=dict(Counter(step.state for step in result.steps.values())),
        usage=result.usage,
        prompts=[replace(prompt, plan=None, base=None) for prompt in result.prompts],
        remedies=result.remedies,
        warnings=[f"{it.step}: {it.text}" for it in run.notes if it.text.startswith(LATE)],
        started_at=run.start.at,
        updated_at=run.clock,
        wake_at=result.wake_at,
    )


def asleep(summary: RunSummary) -> bool:
    """Whether resuming the run is pointless until a time, a signal or an answer comes."""
    only_asks = all(prompt.kind in ("confirm", "ask", "question") for prompt in summary.prompts)
    return summary.state == "waiting" and only_asks and bool(summary.prompts or summary.wake_at)
