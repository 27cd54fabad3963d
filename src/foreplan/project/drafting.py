"""Having the planner write or revise a plan, outside any run."""

from __future__ import annotations

import asyncio
import datetime
import itertools
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from foreplan.core import revisions
from foreplan.core.protocols import PlanRequest, Trace, Usage
from foreplan.core.state import Spending
from foreplan.engine.outputs import secrets_in
from foreplan.errors import (
    Blocked,
    Diagnostic,
    Failed,
    ForeplanError,
    OverBudget,
    PlanError,
    RateLimited,
    Retry,
    errors_in,
)
from foreplan.journal import Verdict
from foreplan.plan.durations import spell
from foreplan.plan.model import DEFAULT_TIMEOUT, Json, Plan, canonical
from foreplan.plan.validate import validate
from foreplan.project.documents import Document
from foreplan.project.parts import Parts

LONGEST_WAIT = 120.0  # in all, for rate limits: someone is at the keyboard


class Drafting(Trace):
    """Keeps a planner within the budget, and tells `progress` what it is doing."""

    def __init__(self, parts: Parts, progress: Callable[[str], None] = lambda text: None) -> None:
        self._parts, self._progress = parts, progress
        self.spending = Spending()
        self.calls: list[dict[str, Json]] = []

    def redact(self, text: str) -> str:
        return self._parts.scrub(text)

    def log(self, text: str) -> None:
        self._progress(self.redact(text))

    def note(self, text: str) -> None:
        self.log(text)

    def hold(self, reason: str) -> None:
        self.log(reason)

    def spend(self, usage: Usage) -> None:
        self.calls.append(asdict(usage))
        self.spending.add(self.calls[-1])

    def afford(self) -> float | None:
        budget = self._parts.config.budget
        if reason := self.spending.beyond(budget):
            raise OverBudget(f"planning has {reason}")
        return budget.usd - self.spending.usd


async def draft(parts: Parts, goal: str, trace: Drafting | None = None) -> Plan:
    if not goal.strip():
        raise ForeplanError("the goal is empty\n  Say in a sentence what should be true at the end.")
    return await _ask(parts, PlanRequest(goal=parts.scrub(goal)), trace, _validator(parts))


async def revise(parts: Parts, document: Document, feedback: str, trace: Drafting | None = None) -> Plan:
    """If the plan's file has an unfinished run, the revision leaves alone what that run has done."""
    if not feedback.strip():
        raise ForeplanError("the feedback is empty\n  Say what should change.")
    plan, check = document.plan, _validator(parts)
    request = PlanRequest(goal=plan.goal or plan.title, base=plan, feedback=parts.scrub(feedback))
    ids = parts.journal.runs(path=parts.relative(document.file), unfinished=True) if document.file else []
    if ids and not plan.inputs:
        run = parts.find(ids[-1])
        nodes = run.root.nodes
        free = [step.id for step in plan.steps if step.id not in nodes or not nodes[step.id].locked]
        outputs = {id: node.output for id, node in nodes.items() if node.state == "done"}
        request = replace(request, affected=free, outputs=outputs)
        check = lambda plan: revisions.problems(run, run.root, plan, parts.catalogue)  # noqa: E731
    return await _ask(parts, request, trace, check)


def _validator(parts: Parts) -> Callable[[Plan], list[Diagnostic]]:
    return lambda plan: validate(plan, parts.catalogue, warnings=False)


async def _ask(
    parts: Parts, request: PlanRequest, trace: Drafting | None, check: Callable[[Plan], list[Diagnostic]]
) -> Plan:
    trace = trace or Drafting(parts)
    place = parts.place(
        parts.root,
        secrets.token_hex(8),
        FOREPLAN_ROLE="planner",
        FOREPLAN_ATTEMPT="1",
        FOREPLAN_RUN="",
        FOREPLAN_STEP="",
        FOREPLAN_KEY="",
    )

    def problems(plan: Plan) -> list[Diagnostic]:
        return check(plan) + secrets_in(canonical(plan.to_dict()), parts.redact)

    request = replace(request, catalogue=parts.catalogue, check=problems, trace=trace)
    try:
        async with (
            asyncio.timeout(DEFAULT_TIMEOUT),
            parts.workspace.view(place, None, trace, trusted=parts.trusted("planner", None)) as place,
        ):
            plan = await _patiently(parts, replace(request, place=place))
    except TimeoutError:
        raise ForeplanError(f"the planner wrote no plan in {spell(DEFAULT_TIMEOUT)}") from None
    except (Retry, Failed, Blocked, RateLimited) as error:
        raise ForeplanError(f"the planner wrote no plan: {parts.scrub(str(error))}") from None
    if errors := errors_in(problems(plan)):
        raise PlanError(errors)
    _credit(parts, plan, None, trace.calls)
    return plan


async def _patiently(parts: Parts, request: PlanRequest) -> Plan:
    waited = 0.0
    for tries in itertools.count():
        try:
            return await parts.planner.plan(request)
        except RateLimited as error:
            wait = 5.0 * 2**tries if error.after is None else error.after
            waited += wait
            if waited > LONGEST_WAIT or tries >= 4:
                raise RateLimited(f"{error}\n  Try again in {spell(wait)}.") from None
            request.trace.hold(f"Waiting {spell(wait)} for a rate limit to lift.")
            await asyncio.sleep(wait)
    raise AssertionError


def _credit(parts: Parts, plan: Plan, path: str | None, usage: list[dict[str, Json]]) -> None:
    by = type(parts.own_planner).__name__ if parts.own_planner else parts.roster.describe("planner") or ""
    with parts.journal.transaction():
        digest = parts.journal.save_plan(plan)
        parts.journal.add_verdict(Verdict(kind="drafted", digest=digest, path=path, by=by, usage=usage))


def fresh_path(parts: Parts, plan: Plan) -> Path:
    """`plans/YYYY-MM-DD-slug.md`, numbered if a file or a run has that name."""
    slug = "-".join(re.findall(r"\w+", plan.title.lower()))[:48].rstrip("-") or "plan"
    stem = f"{datetime.date.today()}-{slug}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    paths = (parts.root / parts.config.plans_dir / f"{name}.md" for name in names)
    return next(path for path in paths if not path.exists() and not parts.journal.runs(family=path.stem))


def save(parts: Parts, plan: Plan, path: Path | None = None) -> Path:
    """Write a plan that the planner drafted, remembering that it did, so that it may replan it too."""
    path = path or fresh_path(parts, plan)
    plan.save(path)
    _credit(parts, plan, parts.relative(path), [])
    return path
