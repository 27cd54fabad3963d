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
        """Run an approved plan, or go on with its unfinished run. Returns when it ends or awaits a person.

        The same plan with the same `inputs` is one run. For another, give an `id` of your own, or pass
        `again`. With `every`, each hour, day, week or month of the local clock has a run of its own. `env`
        names one of the project's environments, and `by` who starts the run.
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
        """The async form of `run`. Cancelling interrupts the run, once its `once` calls have finished."""
        from foreplan.project import runs

        return await runs.start(self._components, self._request(plan, inputs, id, again, every, env, by=by))

    def resume(self, run: str) -> RunResult:
        """Go on with a run, by its id. Returns when it ends or awaits a person."""
        return wait_for(self.aresume(run))

    async def aresume(self, run: str) -> RunResult:
        """The async form of `resume`."""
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
        """Like `arun`, but returns as soon as the run is under way.

        With `detach`, the run gets a process of its own. If an agent chose the inputs, give its name as
        `agent`: a person must then approve any of those values that reaches a `once` step.
        """
        from foreplan.project import detached, launch, runs

        components, request = self._components, self._request(plan, inputs, id, again, every, env, agent, by)
        if detach:
            return await detached.start(components, request)
        return await launch.launch(components, partial(runs.start, components, request))

    async def relaunch(self, run: str) -> Launch:
        """Like `aresume`, but returns as soon as the run is under way."""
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
        """The id of the existing run that `run()` would go on with for these arguments, or None."""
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
        """Run a plan once for each row of inputs. `rows` is a CSV or JSON Lines file, or mappings.

        Calling it again with the same rows goes on where it stopped. `watch` is called with the result as it
        grows: before anything starts, and after each row.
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
        """The async form of `batch`."""
        from foreplan.project import batches

        return await batches.run_batch(
            self._components, self._request(plan, None, None, again, every, env, by=by), rows, watch
        )

    def resume_all(self, runs: Sequence[str] | None = None, *, watch: Watch | None = None) -> BatchResult:
        """Resume every run and batch that can go on and is not running elsewhere, or just these `runs`."""
        return wait_for(self.aresume_all(runs, watch=watch))

    async def aresume_all(
        self, runs: Sequence[str] | None = None, *, watch: Watch | None = None
    ) -> BatchResult:
        """The async form of `resume_all`."""
        from foreplan.project import batches

        return await batches.resume_all(self._components, runs, watch)

    def resume_forever(self, stopped: Callable[[RowResult], None] | None = None) -> None:
        """Like `resume_all`, but keeps watching, and resumes each run when its time, signal or answer comes.

        It also takes over runs whose process has died. `stopped` is called whenever a run ends or has to
        wait.
        """
        wait_for(self.aresume_forever(stopped))

    async def aresume_forever(self, stopped: Callable[[RowResult], None] | None = None) -> None:
        """The async form of `resume_forever`. Cancelling interrupts its runs, for another watcher to take."""
        from foreplan.project.watcher import Watcher

        await Watcher(self._components, stopped).watch()

    def due(self) -> AsyncIterator[str]:
        """Yield each run's id when its time, signal or answer comes, for a caller that resumes runs itself.

        It never ends. A run that is not resumed is yielded again, at longer and longer intervals.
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
        """The async form of `cancel_batch`."""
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
