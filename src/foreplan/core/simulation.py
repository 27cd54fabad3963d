"""A prediction is the real scheduler on a simulated clock, with each step taking its `effort`."""

from __future__ import annotations

import heapq
from collections.abc import Collection
from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core import fold
from foreplan.core.config import Config
from foreplan.core.dispatcher import Dispatcher
from foreplan.core.facts import Facts
from foreplan.core.jobs import Job
from foreplan.core.node import Node
from foreplan.core.pool import Pool
from foreplan.core.protocols import Outcome
from foreplan.core.scheduler import Scheduler
from foreplan.core.state import Run
from foreplan.plan import globs
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.graph import links
from foreplan.plan.model import Step
from foreplan.plan.plan import Plan


@dataclass(frozen=True)
class Prediction:
    seconds: float
    serial_seconds: float  # with one lane
    critical_path: list[str]  # each step on it waits for the one before: as a prerequisite, or for its turn
    spans: dict[str, tuple[float, float]]  # when each step starts and ends
    guessed: list[str]  # steps that give no effort


def predict(plan: Plan, config: Config, finished: Collection[str] = (), in_git: bool = True) -> Prediction:
    """For a valid plan, if every condition holds, every check passes and people answer at once.

    `finished` are the steps that a run has behind it. Plans give no estimate for checks, so they
    take their lanes and their turns at the branch, but no time.
    """
    steps = tuple(_bare(step, step.id in finished) for step in plan.steps)
    merges = in_git and plan.overlap == "merge"
    skeleton = Plan.model_construct(title=plan.title, steps=steps, overlap="merge" if merges else None)
    run, locks = (
        _simulate(skeleton, config),
        any((s.writes and not merges) or s.uses for s in steps),
    )
    nodes = [node for node in run.steps() if node.result.started is not None]
    # Find the critical path with a lane for every step, since a wait for a lane says nothing about the plan.
    crowded = locks and config.lanes < len(steps)
    roomy = config.model_copy(update={"lanes": len(steps)})
    free = _simulate(run.root.plan, roomy) if crowded else run
    return Prediction(
        seconds=run.clock,
        serial_seconds=sum(node.effort for node in nodes),
        critical_path=_last_to_end(free) if locks else _longest(run),
        spans={node.id: (node.result.started or 0.0, node.result.finished or 0.0) for node in nodes},
        guessed=[step.id for step in plan.steps if _guessed(step) and step.id not in finished],
    )


def _guessed(step: Step) -> bool:
    return step.effort is None and step.waive is None and step.kind.source in ("attempt", "person")


def _simulate(plan: Plan, config: Config) -> Run:
    run, now = Run("", {"": plan}), 0.0

    def emit(event: ev.Event) -> None:
        event.at = now
        fold.apply(run, event)

    emit(ev.RunStarted(digest="", nonce=""))
    if run.writers:
        emit(ev.BranchOpened(branch="predicted", base=""))
    run.worked = float("-inf")  # so that no budget cuts the prediction short
    dispatcher = Dispatcher(Pool(config.lanes, config.resources))
    facts = Facts(config=config, catalogue=Catalogue())
    scheduler = dispatcher.schedulers[run.id] = Scheduler(run, facts, dispatcher.pool, emit)
    ends: list[tuple[float, tuple[int, ...], Job]] = []
    while True:
        dispatcher.decide_alone(now)
        for job in scheduler.launch:
            if job.intent.staged:
                emit(ev.AttemptBegan(step=job.node.id))
            length = job.node.effort if job.intent.phase == "act" else 0.0
            heapq.heappush(ends, (now + length, job.node.edges.order, job))
        scheduler.launch.clear()
        if not ends:
            return run
        now = ends[0][0]
        while ends and ends[0][0] <= now:
            job = heapq.heappop(ends)[2]
            scheduler.finish(job, _success(job), now)


def _success(job: Job) -> Outcome:
    phase, commit = job.intent.phase, f"{job.node.id} on {hash(job.intent.parent)}"
    if phase == "stack":
        built = {"parent": job.intent.parent or "", "paths": [], "conflicts": [], "flagged": False}
        return Outcome(output=built, commit=commit)
    return Outcome(commit=job.node.work.landing if phase == "land" and job.node.work else None)


def _bare(step: Step, finished: bool) -> Step:
    """The step with only the fields that bear on timing."""
    found, kind = links(step), step.kind
    return Step.model_construct(
        id=step.id,
        run="",
        after=(*found.needs, *found.after),
        writes=step.writes if kind.locks_writes else (),
        uses=step.uses,
        check=step.check,
        accept=step.accept,
        waive="finished" if finished else step.waive,
        effort=kind.effort if step.effort is None else step.effort,
    )


def _longest(run: Run) -> list[str]:
    path, choices = [], [node for node in run.steps() if not node.edges.after]
    while choices:
        node = max(choices, key=lambda node: node.edges.rank)
        if node.step.waive is None:
            path.append(node.id)
        choices = node.edges.dependants
    return path


def _last_to_end(run: Run) -> list[str]:
    """From the step that ends last, back through whichever step each one waited for."""
    ending: dict[float | None, list[Node]] = {}
    for node in run.steps():
        ending.setdefault(node.result.finished, []).append(node)
    path: list[Node] = []
    last = max(run.steps(), key=lambda node: node.result.index, default=None)
    while last is not None:
        path.append(last)
        began = last.result.finished if last.result.started is None else last.result.started
        earlier = [node for node in ending.get(began, ()) if node.result.index < last.result.index]
        waited_for = [n for n in last.before if n.result.finished == began] or [
            node for node in earlier if _collide(node, last)
        ]
        last = max(waited_for, key=lambda node: node.result.index, default=None)
    return [node.id for node in reversed(path) if node.step.waive is None]


def _collide(one: Node, other: Node) -> bool:
    shared = not set(one.step.uses).isdisjoint(other.step.uses)
    return shared or (
        not one.stream.merges
        and any(globs.overlap(ours, theirs) for ours in one.writes for theirs in other.writes)
    )
