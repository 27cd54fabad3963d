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
        """The async form of `plan`."""
        from foreplan.project import drafting

        return await drafting.draft(self._components, goal)

    def revise(self, plan: Given, feedback: str) -> Plan:
        """Have the planner change a plan. The result is neither saved nor approved."""
        return wait_for(self.arevise(plan, feedback))

    async def arevise(self, plan: Given, feedback: str) -> Plan:
        """The async form of `revise`."""
        from foreplan.project import drafting

        return await drafting.revise(self._components, self.load(plan), feedback)

    def draft(self, goal: str, path: File | None = None, *, progress: Progress = None) -> Draft:
        """Like `plan`, and saves the plan in a new file: `path`, or plans/DATE-TITLE.md."""
        return wait_for(self.adraft(goal, path, progress=progress))

    async def adraft(self, goal: str, path: File | None = None, *, progress: Progress = None) -> Draft:
        """The async form of `draft`."""
        from foreplan.project import drafting

        return await drafting.draft_file(self._components, goal, _path(path), progress)

    def redraft(self, plan: Given, feedback: str, *, progress: Progress = None) -> Draft:
        """Like `revise`, but reads the plan from its file and saves the revision there.

        If someone edits that file meanwhile, their edit stays, and the revision is saved in a new file.
        """
        return wait_for(self.aredraft(plan, feedback, progress=progress))

    async def aredraft(self, plan: Given, feedback: str, *, progress: Progress = None) -> Draft:
        """The async form of `redraft`."""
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
        """The async form of `refine`."""
        from foreplan.project import refining

        return await refining.refine(self._components, self.load(plan), progress)

    def write_plan(self, name: str, text: str, *, replaces: str | None = None) -> CheckResult:
        """Save `text` as the file `name` in `plans_dir`, unless it has errors. Gives what `check` does.

        To overwrite a plan, pass its current digest as `replaces`.
        """
        from foreplan.project import plan_files

        return plan_files.write(self._components, name, text, replaces)

    # Reviewing plans

    def plans(self) -> list[PlanSummary]:
        """The files in `plans_dir`, each with its title and its state, such as "approved" or "invalid"."""
        return self._plan_folder.summaries()

    @cached_property
    def _plan_folder(self) -> PlanFolder:
        from foreplan.project import plan_files

        return plan_files.PlanFolder(self._components)

    def load(self, plan: Given) -> Document:
        """Read a plan's file once. Pass the result in its place, so that a later edit cannot change it."""
        from foreplan.project import documents

        return documents.load(self._components, plan)

    def check(self, plan: Given, *, env: str | None = None) -> CheckResult:
        """Find every problem in a plan, each with its line and remedy. Runs nothing."""
        from foreplan.project import review

        return review.check(self._components, plan, env)

    def try_checks(
        self, plan: Given, inputs: Mapping[str, Json] | None = None, *, env: str | None = None
    ) -> CheckResult:
        """Like `check`, and also run the plan's checks on a throwaway copy of the project.

        That finds checks which cannot run, and those which pass before any work is done and so prove nothing.
        """
        return wait_for(self.atry_checks(plan, inputs, env=env))

    async def atry_checks(
        self, plan: Given, inputs: Mapping[str, Json] | None = None, *, env: str | None = None
    ) -> CheckResult:
        """The async form of `try_checks`."""
        from foreplan.project import review

        return await review.try_checks(self._components, self.load(plan), inputs, env)

    def preflight(self, plan: Given, *, env: str | None = None) -> None:
        """Refuse a plan whose run could not start even if it were approved."""
        from foreplan.project import review

        review.preflight(self._components, self.load(plan), env)

    def show(
        self, plan: Target, *, env: str | None = None, inputs: Mapping[str, Json] | None = None
    ) -> Review:
        """All that a person should know before approving a plan: its effects, gates, changes and time.

        Given a run's id, it shows the revision or child plan that awaits approval there. With `inputs`, it
        shows a plan as it would run with them.
        """
        from foreplan.project import approvals, review

        return review.review(self._components, approvals.identify(self._components, plan), env, inputs)

    def diff(self, plan: Target, *, env: str | None = None) -> Changes:
        """What has changed since the approved version."""
        return self.show(plan, env=env).changes

    def approval(
        self, plan: Given, *, env: str | None = None, inputs: Mapping[str, Json] | None = None
    ) -> Approval:
        """Whether a plan is approved, rejected, stale or still awaits a decision, and who decided when."""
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

        Pass the `digest` of the version that you read, and any other version is refused. With `env` or
        `inputs`, the approval holds only for runs that have them.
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
        """Reject a plan, or what awaits approval in a run, for the reason `why`. Returns the digest.

        With no `env`, it is rejected in every environment.
        """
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
        """Approve or reject a plan, as a `Decision` says.

        With the `snapshot` from `show`, a yes is refused if a tool or a setting has changed since, or someone
        has rejected the plan.
        """
        from foreplan.project import approvals, decisions

        target = approvals.identify(self._components, plan)
        return decisions.decide(self._components, target, decision, digest, snapshot, env, inputs)


def wait_for(work: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine to its end. This is how each sync method calls its async form."""
    from foreplan.project import blocking

    return blocking.wait(work)


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)
