"""A prediction is the real scheduler on a simulated clock, with each step taking its `effort`."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

from foreplan.core import events as ev
from foreplan.core import fold
from foreplan.core.config import Config
from foreplan.core.graph import GUESSED_EFFORT, Node
from foreplan.core.pool import Pool
from foreplan.core.protocols import Outcome
from foreplan.core.scheduler import Job, Scheduler, decide
from foreplan.core.state import Run
from foreplan.core.terms import Terms
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.graph import links
from foreplan.plan.model import Plan, Step


@dataclass(frozen=True)
class Prediction:
    seconds: float
    serial_seconds: float  # with one lane
    critical_path: list[str]
    spans: dict[str, tuple[float, float]]  # when each step starts and ends
    guessed: list[str]  # steps that give no effort


def predict(plan: Plan, config: Config) -> Prediction:
    """For a valid plan, if every condition holds, every check passes and people answer at once."""
    skeleton = Plan.model_construct(title=plan.title, steps=tuple(map(_bare, plan.steps)))
    run, now = Run("", lambda digest: skeleton), 0.0

    def emit(event: ev.Event) -> None:
        event.at = now
        fold.apply(run, event)

    emit(ev.RunStarted(digest="", nonce=""))
    run.worked = float("-inf")  # so that no budget cuts the prediction short
    terms = Terms(config=config, catalogue=Catalogue())
    pool = Pool(config.lanes, config.resources)
    scheduler = Scheduler(run, terms, pool, emit)
    ends: list[tuple[float, tuple[int, ...], Job]] = []
    while True:
        decide([scheduler], pool, now)
        for job in scheduler.launch:
            length = job.node.effort if job.intent.phase == "act" else 0.0
            heapq.heappush(ends, (now + length, job.node.order, job))
        scheduler.launch.clear()
        if not ends:
            break
        now = ends[0][0]
        while ends and ends[0][0] <= now:
            scheduler.finish(heapq.heappop(ends)[2], Outcome())
    nodes = [node for node in run.steps() if node.started is not None]
    return Prediction(
        seconds=now,
        serial_seconds=sum(node.effort for node in nodes),
        critical_path=_longest(list(run.steps())),
        spans={node.id: (node.started or 0.0, node.finished or 0.0) for node in nodes},
        guessed=[step.id for step in plan.steps if step.effort is None and step.waive is None],
    )


def _bare(step: Step) -> Step:
    """Only what bears on timing."""
    found = links(step)
    return Step.model_construct(
        id=step.id,
        run="",
        after=(*found.needs, *found.after),
        writes=step.writes,
        uses=step.uses,
        waive=step.waive,
        effort=GUESSED_EFFORT[step.action] if step.effort is None else step.effort,
    )


def _longest(nodes: list[Node]) -> list[str]:
    path, choices = [], [node for node in nodes if not node.after]
    while choices:
        node = max(choices, key=lambda node: node.rank)
        if node.step.waive is None:
            path.append(node.id)
        choices = node.dependants
    return path
