"""`Project`'s methods that start runs and batches, and go on with them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from foreplan.core.views import RunResult
from foreplan.journal.starts import Scope
from foreplan.plan import periods
from foreplan.plan.model import Json
from foreplan.plan.periods import Every
from foreplan.project.api_plans import PlanMethods, wait_for

if TYPE_CHECKING:
    from foreplan.project.batches import GivenRows, Watch
    from foreplan.project.documents import Given
    from foreplan.project.launch import Launch
    from foreplan.project.naming import Request
    from foreplan.views.batches import BatchResult, RowResult


class RunMethods(PlanMethods):
    def run(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        by: str | None = None,
    ) -> RunResult:
        """Start the plan's run or go on with it. Returns when it has ended or awaits a person.

        With `every`, each hour, day, week or month of the local clock has a run of its own.
        `env` names one of the project's environments, and `by` who starts the run.
        """
        return wait_for(self.arun(plan, inputs, id, again=again, every=every, env=env, by=by))

    async def arun(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        by: str | None = None,
    ) -> RunResult:
        """Cancelling interrupts the run, once its `once` calls have finished."""
        from foreplan.project import runs

        return await runs.start(self._components, self._request(plan, inputs, id, again, every, env, by=by))

    def resume(self, run: str) -> RunResult:
        return wait_for(self.aresume(run))

    async def aresume(self, run: str) -> RunResult:
        from foreplan.project import runs

        return await runs.resume(self._components, self._components.find(run))

    async def launch(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        agent: str | None = None,
        detach: bool = False,
        by: str | None = None,
    ) -> Launch:
        """As `arun`, but returns once the run is under way. With `detach`, it gets a process of its own.

        Name the `agent`, if one chose the inputs. A person must approve those that reach a `once` step.
        """
        from foreplan.project import detached, launch, runs

        components, request = self._components, self._request(plan, inputs, id, again, every, env, agent, by)
        if detach:
            return await detached.start(components, request)
        return await launch.launch(components, partial(runs.start, components, request))

    async def relaunch(self, run: str) -> Launch:
        """As `aresume`, but returns once the run is under way."""
        from foreplan.project import launch, runs

        return await launch.launch(
            self._components, partial(runs.resume, self._components, self._components.find(run))
        )

    def locate(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None = None,
        id: str | None = None,
        *,
        every: Every | None = None,
        env: str | None = None,
    ) -> str | None:
        """The id of the run that `run` would go on with, if there is one."""
        from foreplan.project import naming

        components, request = self._components, self._request(plan, inputs, id, every=every, env=env)
        identity = naming.identify(components, request)
        naming.refuse_repeat(components.journal, id)
        latest = naming.latest(components.journal, identity)
        try:
            return latest and naming.joined(components, latest, request.document, identity).id
        except naming.NameTaken:
            return None

    def batch(
        self,
        plan: Given,
        rows: GivenRows,
        *,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        watch: Watch | None = None,
        by: str | None = None,
    ) -> BatchResult:
        """A run for each row: of a CSV or JSON Lines file, or mappings. Repeating the call goes on.

        `watch` is shown the result as it grows: before anything starts, and after each row.
        """
        return wait_for(self.abatch(plan, rows, again=again, every=every, env=env, watch=watch, by=by))

    async def abatch(
        self,
        plan: Given,
        rows: GivenRows,
        *,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        watch: Watch | None = None,
        by: str | None = None,
    ) -> BatchResult:
        from foreplan.project import batches

        return await batches.run_batch(
            self._components, self._request(plan, None, None, again, every, env, by=by), rows, watch
        )

    def resume_all(self, runs: Sequence[str] | None = None, *, watch: Watch | None = None) -> BatchResult:
        """Go on with every run and batch that can, and is not running elsewhere; or with just these runs."""
        return wait_for(self.aresume_all(runs, watch=watch))

    async def aresume_all(
        self, runs: Sequence[str] | None = None, *, watch: Watch | None = None
    ) -> BatchResult:
        from foreplan.project import batches

        return await batches.resume_all(self._components, runs, watch)

    def resume_forever(self, stopped: Callable[[RowResult], None] | None = None) -> None:
        """As `resume_all`, but stays, and resumes each run when its time, signal or answer comes.

        It also takes up runs whose process has died. `stopped` is told how each ended, or why it waits.
        """
        wait_for(self.aresume_forever(stopped))

    async def aresume_forever(self, stopped: Callable[[RowResult], None] | None = None) -> None:
        """Cancelling interrupts its runs, and leaves them to any other watcher."""
        from foreplan.project.watcher import Watcher

        await Watcher(self._components, stopped).watch()

    def due(self) -> AsyncIterator[str]:
        """Each run's id when its time, signal or answer comes, for a caller that resumes runs itself.

        It never ends. A run that stays as it is comes again, at longer and longer intervals.
        """
        from foreplan.project import hosting, waking

        components = self._components
        return hosting.iterated(
            components.settings, lambda: waking.wakeful(components.journal, recover=False)
        )

    def cancel_batch(self, batch: str, why: str = "", *, by: str | None = None) -> BatchResult:
        """Drop the rows that have yet to start, and cancel the batch's unfinished runs."""
        return wait_for(self.acancel_batch(batch, why, by=by))

    async def acancel_batch(self, batch: str, why: str = "", *, by: str | None = None) -> BatchResult:
        from foreplan.project import batches

        return await batches.cancel(self._components, batch, why, by)

    def _request(
        self,
        plan: Given,
        inputs: Mapping[str, Json] | None,
        id: str | None,
        again: bool = False,
        every: Every | None = None,
        env: str | None = None,
        agent: str | None = None,
        by: str | None = None,
    ) -> Request:
        from foreplan.project.naming import Request

        period = None if every is None else periods.period_at(every, periods.now())
        return Request(self.load(plan), inputs or {}, id, again, Scope(env, period), agent, by)
