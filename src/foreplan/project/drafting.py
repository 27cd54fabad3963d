"""Having the planner write or revise a plan, outside any run."""

from __future__ import annotations

import asyncio
import datetime
import itertools
import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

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
from foreplan.journal import PlanRecord
from foreplan.plan.comments import save_revision
from foreplan.plan.diff import compare
from foreplan.plan.durations import spell
from foreplan.plan.model import DEFAULT_TIMEOUT, FOLLOWS_UP, Json, Section
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.processes.retries import with_retries
from foreplan.project import branches, documents
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.drafts import Draft
from foreplan.views.listing import as_typed
from foreplan.views.wording import command

Progress: TypeAlias = Callable[[str], None] | None
LONGEST_WAIT = 120.0  # total seconds to wait for rate limits; short, since someone is at the keyboard
PAUSES = (5, 10, 20, 40)  # seconds, unless the provider says how long


class Revised(NamedTuple):
    """The version that a person sent back, and what they said."""

    digest: str
    feedback: str


class PlanningTrace(Trace):
    """Keeps a planner within the budget, and tells `progress` what it is doing."""

    activity = "planning"

    def __init__(self, components: Components, progress: Progress = None) -> None:
        self._components, self._progress = components, progress
        self.spending = Spending()
        self.calls: list[dict[str, Json]] = []

    def redact(self, text: str) -> str:
        return self._components.scrub(text)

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
        budget = self._components.config.budget
        if reason := self.spending.beyond(budget):
            raise OverBudget(f"{self.activity} has {reason}")
        return budget.usd - self.spending.counted(budget)


async def draft(components: Components, goal: str, trace: PlanningTrace | None = None) -> Plan:
    if not goal.strip():
        raise ForeplanError("the goal is empty\n  Say in a sentence what should be true at the end.")
    return await ask_planner(
        components, PlanRequest(goal=components.scrub(goal)), trace, _validator(components)
    )


async def draft_on(
    components: Components, request: PlanRequest, trace: PlanningTrace, commit: str, origin: Section
) -> Plan:
    """A plan for the files of a commit, which opens with the section `origin`."""
    return await ask_planner(components, request, trace, _validator(components), commit, origin)


async def revise(
    components: Components, document: Document, feedback: str, trace: PlanningTrace | None = None
) -> Plan:
    """If the plan's file has an unfinished run, the revision leaves alone what that run has done."""
    if not feedback.strip():
        raise ForeplanError("the feedback is empty\n  Say what should change.")
    plan, check = document.plan, _validator(components)
    if (said := components.journal.decision(document.digest)) and said.kind == "rejected":
        feedback += f"\n\n{said.by} has rejected this version, and said: {said.why}"
    request = PlanRequest(goal=plan.goal or plan.title, base=plan, feedback=components.scrub(feedback))
    path = document.path_in(components)
    ids = components.journal.runs(path=path, unfinished=True) if path else []
    if ids and not plan.inputs:
        run = components.find(ids[-1])
        nodes = run.root.nodes
        free = [step.id for step in plan.steps if step.id not in nodes or not nodes[step.id].locked]
        outputs = {id: node.result.output for id, node in nodes.items() if node.state == "done"}
        request = replace(request, affected=free, outputs=outputs)
        check = lambda plan: revisions.problems(run, run.root, plan, components.catalogue)  # noqa: E731
    if (following := branches.follow_up(components, document)) is None:
        return await ask_planner(components, request, trace, check)
    origin = next((section for section in plan.sections if section.title == FOLLOWS_UP), None)
    plan = await ask_planner(
        components, request, trace, check, branches.tip(components, following.branch), origin
    )
    with components.journal.transaction():
        components.journal.add_follow_up(replace(following, digest=plan.digest))
    return plan


async def draft_file(components: Components, goal: str, path: Path | None, progress: Progress) -> Draft:
    """Plan a goal, and save the plan in a new file."""
    if path is not None and path.exists():
        raise ForeplanError(
            f"{path} already exists\n  Name a new file, or use: {command('revise', path, 'FEEDBACK')}"
        )
    trace = PlanningTrace(components, progress)
    plan = await draft(components, goal, trace)
    taken_meanwhile = path is not None and path.exists()
    path = save(components, plan, None if taken_meanwhile else path)
    return Draft(path=as_typed(path), plan=plan, usage=trace.spending)


async def revise_file(components: Components, document: Document, feedback: str, progress: Progress) -> Draft:
    """Revise a plan in its file. If someone edits the file meanwhile, the revision gets one of its own."""
    file, trace = file_of(document), PlanningTrace(components, progress)
    plan = await revise(components, document, feedback, trace)
    if plan.digest == document.digest:
        return Draft(path=file, plan=plan, usage=trace.spending)
    with components.journal.transaction():  # for the next review to compare with
        components.journal.save_plan(document.plan, document.text)
    place = file if documents.unedited(components, document) else None
    path = save(components, plan, place, Revised(document.digest, components.scrub(feedback)))
    path = place or as_typed(path)
    return Draft(
        path=path, plan=plan, usage=trace.spending, diff=compare(document.plan, plan, components.catalogue)
    )


def file_of(document: Document) -> Path:
    if document.file is None:
        raise ForeplanError("this plan has no file to change\n  Save it, and give its path.")
    return document.file


def _validator(components: Components) -> Callable[[Plan], list[Diagnostic]]:
    return lambda plan: validate(plan, components.catalogue, warnings=False)


async def ask_planner(
    components: Components,
    request: PlanRequest,
    trace: PlanningTrace | None,
    check: Callable[[Plan], list[Diagnostic]],
    commit: str | None = None,
    origin: Section | None = None,
) -> Plan:
    documents.require_sound_policy(components)  # fail early: no plan could fix a broken policy
    trace = trace or PlanningTrace(components)
    place = components.place(
        components.root,
        secrets.token_hex(8),
        FOREPLAN_ROLE="planner",
        FOREPLAN_ATTEMPT="1",
        FOREPLAN_RUN="",
        FOREPLAN_STEP="",
        FOREPLAN_KEY="",
    )

    def problems(plan: Plan) -> list[Diagnostic]:
        return check(plan) + secrets_in(plan.text, components.secrets)

    request = replace(request, catalogue=components.catalogue, check=problems, trace=trace)
    try:
        async with (
            asyncio.timeout(DEFAULT_TIMEOUT),
            components.workspace.view(
                place, None, trace, commit=commit, trusted=components.trusted("planner", None)
            ) as place,
        ):
            plan = await _plan_despite_limits(components, replace(request, place=place))
    except TimeoutError:
        raise ForeplanError(f"the planner wrote no plan in {spell(DEFAULT_TIMEOUT)}") from None
    except (Retry, Failed, Blocked, RateLimited) as error:
        raise ForeplanError(f"the planner wrote no plan: {components.scrub(str(error))}") from None
    # The section changes the digest, so approving the same steps for another branch won't cover this plan.
    if origin is not None:
        others = [section for section in plan.sections if section.title != origin.title]
        plan = plan.model_copy(update={"sections": (origin, *others)})
    if errors := errors_in(problems(plan)):
        raise PlanError(errors)
    _record_draft(components, plan, None, trace.calls)
    return plan


async def _plan_despite_limits(components: Components, request: PlanRequest) -> Plan:
    def before_pause(error: Exception, seconds: float) -> None:
        request.trace.hold(f"Waiting {spell(seconds)} for a rate limit to lift.")

    try:
        return await with_retries(
            partial(components.planner.plan, request),
            RateLimited,
            pauses=PAUSES,
            before_pause=before_pause,
            longest_wait=LONGEST_WAIT,
        )
    except RateLimited as error:
        wait = 2 * PAUSES[-1] if error.after is None else error.after
        raise RateLimited(f"{error}\n  Try again in {spell(wait)}.") from None


def _record_draft(
    components: Components,
    plan: Plan,
    path: str | None,
    usage: list[dict[str, Json]],
    revised: Revised | None = None,
) -> None:
    by = (
        type(components.own_planner).__name__
        if components.own_planner
        else components.roster.describe("planner") or ""
    )
    with components.journal.transaction():
        digest = components.journal.save_plan(plan)
        record = PlanRecord(kind="drafted", digest=digest, path=path, by=by, usage=usage)
        components.journal.add_record(
            replace(record, bases=[revised.digest], why=revised.feedback) if revised else record
        )


def fresh_path(components: Components, plan: Plan) -> Path:
    """`plans/YYYY-MM-DD-slug.md`, numbered if a file, a run or a follow-up has that name."""
    slug = "-".join(re.findall(r"\w+", plan.title.lower()))[:48].rstrip("-") or "plan"
    stem = f"{datetime.date.today()}-{slug}"
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    paths = (components.root / components.config.plans_dir / f"{name}.md" for name in names)
    journal = components.journal
    return next(
        path
        for path in paths
        if not (
            path.exists() or journal.runs(family=path.stem) or journal.follow_up(components.relative(path))
        )
    )


def save(
    components: Components, plan: Plan, path: Path | None = None, revised: Revised | None = None
) -> Path:
    """Save a drafted plan, and record that the planner wrote it, which lets the planner replan its runs."""
    path, journal = path or fresh_path(components, plan), components.journal
    # Record the follow-up before the file exists, or the file could be run as an unrelated plan.
    if (following := journal.follow_up(None, plan.digest)) and following.path != components.relative(path):
        with journal.transaction():
            journal.add_follow_up(replace(following, path=components.relative(path)))
    save_revision(path, plan)
    _record_draft(components, plan, components.relative(path), [], revised)
    return path
