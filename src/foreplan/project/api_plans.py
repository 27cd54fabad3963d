"""The methods of `Project` that write, review and approve plans."""

from __future__ import annotations

import os
from collections.abc import Callable, Coroutine, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from foreplan.core.people import Decision
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.project.api_reading import ReadOnlyProject

if TYPE_CHECKING:
    from foreplan.project.documents import Document, Given
    from foreplan.project.plan_files import PlanFolder
    from foreplan.views.checks import CheckResult
    from foreplan.views.decisions import DecisionRecord
    from foreplan.views.drafts import Draft
    from foreplan.views.listing import PlanSummary
    from foreplan.views.review import Approval, Changes, Review

    Target: TypeAlias = Given | tuple[str, str | None]  # a plan; or RUN, RUN/STEP or (run, step)

File: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[str], None] | None  # receives progress messages, a line at a time
_T = TypeVar("_T")


class PlanMethods(ReadOnlyProject):
    # Writing plans

    def plan(self, goal: str) -> Plan:
        """Have the planner write a valid plan. It is neither saved nor approved."""
        return wait_for(self.aplan(goal))

    async def aplan(self, goal: str) -> Plan:
        from foreplan.project import drafting

        return await drafting.draft(self._components, goal)

    def revise(self, plan: Given, feedback: str) -> Plan:
        """Have the planner change a plan. The result is neither saved nor approved."""
        return wait_for(self.arevise(plan, feedback))

    async def arevise(self, plan: Given, feedback: str) -> Plan:
        from foreplan.project import drafting

        return await drafting.revise(self._components, self.load(plan), feedback)

    def draft(self, goal: str, path: File | None = None, *, progress: Progress = None) -> Draft:
        """Like `plan`, and saves the plan in a new file: `path`, or plans/DATE-TITLE.md."""
        return wait_for(self.adraft(goal, path, progress=progress))

    async def adraft(self, goal: str, path: File | None = None, *, progress: Progress = None) -> Draft:
        from foreplan.project import drafting

        return await drafting.draft_file(self._components, goal, _path(path), progress)

    def redraft(self, plan: Given, feedback: str, *, progress: Progress = None) -> Draft:
        """Like `revise`, in the plan's file. If that is edited meanwhile, the revision gets a new one."""
        return wait_for(self.aredraft(plan, feedback, progress=progress))

    async def aredraft(self, plan: Given, feedback: str, *, progress: Progress = None) -> Draft:
        from foreplan.project import drafting

        return await drafting.revise_file(self._components, self.load(plan), feedback, progress)

    def import_plan(self, file: File, path: File | None = None, *, subtasks: bool = False) -> Draft:
        """Turn another tool's task list, or a folder of them, into a plan, in a new file."""
        from foreplan.project import importing

        return importing.import_file(self._components, Path(file), _path(path), subtasks)

    def refine(self, plan: Given, *, progress: Progress = None) -> Draft:
        """Have the planner add dependencies, scopes and checks to an imported plan's file."""
        return wait_for(self.arefine(plan, progress=progress))

    async def arefine(self, plan: Given, *, progress: Progress = None) -> Draft:
        from foreplan.project import refining

        return await refining.refine(self._components, self.load(plan), progress)

    def write_plan(self, name: str, text: str, *, replaces: str | None = None) -> CheckResult:
        """Save a plan in `plans_dir`, unless it has errors. To change one, give its digest as `replaces`."""
        from foreplan.project import plan_files

        return plan_files.write(self._components, name, text, replaces)

    # Reviewing plans

    def plans(self) -> list[PlanSummary]:
        """The files in `plans_dir`, and how each stands."""
        return self._plan_folder.summaries()

    @cached_property
    def _plan_folder(self) -> PlanFolder:
        from foreplan.project import plan_files

        return plan_files.PlanFolder(self._components)

    def load(self, plan: Given) -> Document:
        """Read a plan once. The result stands for just that version, wherever a plan is wanted."""
        from foreplan.project import documents

        return documents.load(self._components, plan)

    def check(self, plan: Given, *, env: str | None = None) -> CheckResult:
        """Every problem of a plan. Runs nothing."""
        from foreplan.project import review

        return review.check(self._components, plan, env)

    def try_checks(
        self, plan: Given, inputs: Mapping[str, Json] | None = None, *, env: str | None = None
    ) -> CheckResult:
        """Also run a valid plan's checks on a throwaway copy, to find those that prove nothing."""
        return wait_for(self.atry_checks(plan, inputs, env=env))

    async def atry_checks(
        self, plan: Given, inputs: Mapping[str, Json] | None = None, *, env: str | None = None
    ) -> CheckResult:
        from foreplan.project import review

        return await review.try_checks(self._components, self.load(plan), inputs, env)

    def preflight(self, plan: Given, *, env: str | None = None) -> None:
        """Refuse a plan whose run could not start even if it were approved."""
        from foreplan.project import review

        review.preflight(self._components, self.load(plan), env)

    def show(
        self, plan: Target, *, env: str | None = None, inputs: Mapping[str, Json] | None = None
    ) -> Review:
        """All that a person should know to approve a plan; or, given a run, what awaits approval in it.

        With `inputs`, it shows a plan as it would run with them.
        """
        from foreplan.project import approvals, review

        return review.review(self._components, approvals.identify(self._components, plan), env, inputs)

    def diff(self, plan: Target, *, env: str | None = None) -> Changes:
        """What has changed since the approved version."""
        return self.show(plan, env=env).changes

    def approval(
        self, plan: Given, *, env: str | None = None, inputs: Mapping[str, Json] | None = None
    ) -> Approval:
        """Whether a plan may start a run, and on whose word."""
        from foreplan.project import decisions, review

        components, document = self._components, self.load(plan)
        return review.approval_of(components, document, *decisions.reach(components, document, env, inputs))

    def approve(
        self,
        plan: Target,
        *,
        by: str | None = None,
        digest: str | None = None,
        env: str | None = None,
        inputs: Mapping[str, Json] | None = None,
    ) -> str:
        """Approve a plan, or, given a run's id, what awaits approval in it. Returns the digest.

        With `digest`, refuses anything else. The approval holds only in `env`, and for runs with `inputs`.
        """
        return self.decide(plan, Decision(True, by or ""), digest=digest, env=env, inputs=inputs).digest

    def reject(
        self,
        plan: Target,
        why: str,
        *,
        by: str | None = None,
        digest: str | None = None,
        env: str | None = None,
    ) -> str:
        """With no `env`, in every environment."""
        return self.decide(plan, Decision(False, by or "", why), digest=digest, env=env).digest

    def decide(
        self,
        plan: Target,
        decision: Decision,
        *,
        digest: str | None = None,
        snapshot: str | None = None,
        env: str | None = None,
        inputs: Mapping[str, Json] | None = None,
    ) -> DecisionRecord:
        """Approve or reject. With a review's `snapshot`, a yes is refused if that review is out of date."""
        from foreplan.project import approvals, decisions

        target = approvals.identify(self._components, plan)
        return decisions.decide(self._components, target, decision, digest, snapshot, env, inputs)


def wait_for(work: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine to its end. This is how each sync method calls its async form."""
    from foreplan.project import blocking

    return blocking.wait(work)


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)
