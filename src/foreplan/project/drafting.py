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
from typing import TypeAlias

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
from foreplan.plan.diff import compare
from foreplan.plan.durations import spell
from foreplan.plan.model import DEFAULT_TIMEOUT, Json, Plan, canonical
from foreplan.plan.validate import validate
from foreplan.project import documents
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.views.drafts import Draft
from foreplan.views.listing import as_typed
from foreplan.views.wording import command

Progress: TypeAlias = Callable[[str], None] | None
LONGEST_WAIT = 120.0  # in all, for rate limits: someone is at the keyboard


class PlanningTrace(Trace):
    """Keeps a planner within the budget, and tells `progress` what it is doing."""

    def __init__(self, parts: Parts, progress: Progress = None) -> None:
        self._parts, self._progress = parts, progress
        self.spending = Spending()
        self.calls: list[dict[str, Json]] = []

    def redact(self, text: str) -> str:
        return self._parts.scrub(text)

    def log(self, text: str) -> None:
        if self._progress is not None:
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


async def draft(parts: Parts, goal: str, trace: PlanningTrace | None = None) -> Plan:
    if not goal.strip():
        raise ForeplanError("the goal is empty\n  Say in a sentence what should be true at the end.")
    return await _plan(parts, PlanRequest(goal=parts.scrub(goal)), trace, _validator(parts))


async def revise(parts: Parts, document: Document, feedback: str, trace: PlanningTrace | None = None) -> Plan:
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
        outputs = {id: node.result.output for id, node in nodes.items() if node.state == "done"}
        request = replace(request, affected=free, outputs=outputs)
        check = lambda plan: revisions.problems(run, run.root, plan, parts.catalogue)  # noqa: E731
    return await _plan(parts, request, trace, check)


async def draft_file(parts: Parts, goal: str, path: Path | None, progress: Progress) -> Draft:
    """Plan a goal, and save the plan in a new file."""
    if path is not None and path.exists():
        raise ForeplanError(
            f"{path} already exists\n  Name a new file, or use: {command('revise', path, 'FEEDBACK')}"
        )
    trace = PlanningTrace(parts, progress)
    plan = await draft(parts, goal, trace)
    taken_meanwhile = path is not None and path.exists()
    path = save(parts, plan, None if taken_meanwhile else path)
    return Draft(path=as_typed(path), plan=plan, usage=trace.spending)


async def revise_file(parts: Parts, document: Document, feedback: str, progress: Progress) -> Draft:
    """Revise a plan in its file. If someone edits the file meanwhile, the revision gets one of its own."""
    file, trace = file_of(document), PlanningTrace(parts, progress)
    plan = await revise(parts, document, feedback, trace)
    if plan.digest == document.digest:
        return Draft(path=file, plan=plan, usage=trace.spending)
    path = save(parts, plan, file) if documents.unedited(parts, document) else as_typed(save(parts, plan))
    return Draft(
        path=path, plan=plan, usage=trace.spending, diff=compare(document.plan, plan, parts.catalogue)
    )


def file_of(document: Document) -> Path:
    if document.file is None:
        raise ForeplanError("this plan has no file to change\n  Save it, and give its path.")
    return document.file


def _validator(parts: Parts) -> Callable[[Plan], list[Diagnostic]]:
    return lambda plan: validate(plan, parts.catalogue, warnings=False)


async def _plan(
    parts: Parts, request: PlanRequest, trace: PlanningTrace | None, check: Callable[[Plan], list[Diagnostic]]
) -> Plan:
    trace = trace or PlanningTrace(parts)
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
        return check(plan) + secrets_in(canonical(plan.to_dict()), parts.secrets)

    request = replace(request, catalogue=parts.catalogue, check=problems, trace=trace)
    try:
        async with (
            asyncio.timeout(DEFAULT_TIMEOUT),
            parts.workspace.view(place, None, trace, trusted=parts.trusted("planner", None)) as place,
        ):
            plan = await _plan_despite_limits(parts, replace(request, place=place))
    except TimeoutError:
        raise ForeplanError(f"the planner wrote no plan in {spell(DEFAULT_TIMEOUT)}") from None
    except (Retry, Failed, Blocked, RateLimited) as error:
        raise ForeplanError(f"the planner wrote no plan: {parts.scrub(str(error))}") from None
    if errors := errors_in(problems(plan)):
        raise PlanError(errors)
    _record_draft(parts, plan, None, trace.calls)
    return plan


async def _plan_despite_limits(parts: Parts, request: PlanRequest) -> Plan:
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


def _record_draft(parts: Parts, plan: Plan, path: str | None, usage: list[dict[str, Json]]) -> None:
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
    _record_draft(parts, plan, parts.relative(path), [])
    return path
