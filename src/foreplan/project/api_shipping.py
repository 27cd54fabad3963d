"""`Project`'s methods that take a run's branch to its merge."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foreplan.project.api_plans import Progress, wait_for
from foreplan.project.api_runs import RunMethods

if TYPE_CHECKING:
    from foreplan.project.documents import Given
    from foreplan.project.shipping import Confirm
    from foreplan.views.shipping import FollowUpDraft, Shipment


class ShippingMethods(RunMethods):
    def ship(
        self,
        run: str,
        *,
        onto: str | None = None,
        waive: Sequence[str] = (),
        confirm: Confirm | None = None,
        by: str | None = None,
        progress: Progress = None,
    ) -> Shipment:
        """Rebase and check a run's branch. If there is a remote, push it and open its pull request.

        `onto` names the branch to merge into, and `waive` the checks that may fail. If `confirm` is given, it
        is called with what would be pushed, and nothing is pushed unless it returns True.
        """
        return wait_for(self.aship(run, onto=onto, waive=waive, confirm=confirm, by=by, progress=progress))

    async def aship(
        self,
        run: str,
        *,
        onto: str | None = None,
        waive: Sequence[str] = (),
        confirm: Confirm | None = None,
        by: str | None = None,
        progress: Progress = None,
    ) -> Shipment:
        """The async form of `ship`."""
        from foreplan.project import shipping

        return await shipping.ship(self._components, run, onto, waive, confirm, by, progress)

    def followup(
        self, run: str, goal: str | None = None, *, from_pr: bool = False, progress: Progress = None
    ) -> FollowUpDraft:
        """Plan more work on a run's branch, in a new file. Approve and run that like any other plan.

        With `from_pr`, the planner also works from the pull request's comments and failed checks.
        """
        return wait_for(self.afollowup(run, goal, from_pr=from_pr, progress=progress))

    async def afollowup(
        self, run: str, goal: str | None = None, *, from_pr: bool = False, progress: Progress = None
    ) -> FollowUpDraft:
        """The async form of `followup`."""
        from foreplan.project import followups

        return await followups.draft(self._components, run, goal, from_pr, progress)

    def unmerged(self) -> list[str]:
        """The latest run of each of Foreplan's branches that HEAD has not merged, or that is checked out."""
        from foreplan.project import shipping

        return shipping.unmerged(self._components)

    def from_pull_request(self, plan: Given) -> bool:
        """Whether a plan was made from a pull request's comments or checks. Never approve one unread."""
        from foreplan.project import branches

        following = branches.follow_up(self._components, self.load(plan))
        return following is not None and bool(following.remarks)
