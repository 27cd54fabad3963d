"""A worker: takes attempts from a queue, and carries them out in its own copy of the project."""

from __future__ import annotations

import asyncio
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from temporalio.api.workflowservice.v1 import PollActivityTaskQueueResponse as Task

from foreplan.core import facts
from foreplan.core.config import TemporalConfig
from foreplan.core.protocols import Attempt, Outcome, Trace, Usage
from foreplan.errors import ForeplanError, OverBudget
from foreplan.plan import values
from foreplan.plan.durations import spell
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.temporal import messages
from foreplan.temporal.commits import Commits
from foreplan.temporal.messages import WITHDRAWN, Host, Report, unsent
from foreplan.temporal.server import (
    ACTIVITY,
    BEAT,
    PAUSE,
    Missing,
    TemporalServer,
    Unavailable,
    Unfit,
    persist,
)
from foreplan.temporal.warden import Warden, now

PAGE = 50_000  # bytes of trace that a heartbeat may carry
_SPENT = "the run has spent its budget; raise budget.usd in foreplan.toml"


class Worker:
    """`admit` makes an outcome fit to leave this machine, and `say` tells whoever runs the worker."""

    def __init__(
        self,
        host: Host,
        config: TemporalConfig,
        queue: str,
        admit: Callable[[Outcome], Outcome],
        say: Callable[[str], None],
    ) -> None:
        self.host, self.admit, self.say = host, admit, say
        self.server, self.queue = TemporalServer(config, host.settings.root), queue
        self._jobs: dict[asyncio.Task[None], LeasedAttempt] = {}

    async def serve(self) -> None:
        """Until cancelled. Attempts under way then finish, unless it is cancelled again."""
        warden = Warden()
        try:
            await self._take(warden)
        finally:
            if self._jobs:
                self.say("Finishing the attempts under way. Interrupt again to stop them.")
            while self._jobs:
                try:
                    await asyncio.wait(self._jobs)
                except asyncio.CancelledError:
                    for job in self._jobs.values():
                        job.stop(Outcome("stopped", reason="its worker was shut down"), for_good=True)
            warden.close()

    async def _take(self, warden: Warden) -> None:
        ready = served = waiting = False
        while True:
            warden.check()
            if len(self._jobs) >= self.host.settings.config.lanes:
                await asyncio.wait(self._jobs, return_when=asyncio.FIRST_COMPLETED)
                continue
            try:
                if not ready:
                    await self.server.check()
                    self.say(f'Serving the queue "{self.queue}" at {self.server.config.address}.')
                    ready, served, waiting = True, True, False
                task = await self.server.poll(self.queue)
            except (Unavailable, Missing) as error:
                if isinstance(error, Unfit) and not served:
                    raise
                if not waiting:
                    self.say(f"Waiting: {error}")
                ready, waiting = False, True
                await asyncio.sleep(PAUSE)
                continue
            warden.check()
            if task is not None:
                job = LeasedAttempt(self, warden, task)
                self._jobs[running := asyncio.create_task(job.run())] = job
                running.add_done_callback(self._jobs.pop)


class LeasedAttempt(Trace):
    """One attempt on a worker, and its trace. It runs only while it has a lease, which heartbeats renew."""

    def __init__(self, worker: Worker, warden: Warden, task: Task) -> None:
        self._worker, self._warden, self._task = worker, warden, task
        self._host, self._server, self._id = worker.host, worker.server, task.activity_id
        self._report, self._fresh = Report(), deque[tuple[str, Json]]()
        self._lease = self._renewed = 0.0
        self._marker = ""  # of the attempt, while any of it may be running
        self._work: asyncio.Task[Outcome] | None = None
        self._stopped: Outcome | None = None
        self._begun = False
        self._abandoned = False  # nobody waits for its outcome
        self._usd: float | None = None
        self._over_budget = ""  # the coordinator's word that the budget is spent

    def redact(self, text: str) -> str:
        return self._host.secrets.redact(text)

    def log(self, text: str) -> None:
        self._fresh.append(("log", mask(self.redact(text))))

    def note(self, text: str) -> None:
        self._fresh.append(("note", self.redact(text)))

    def hold(self, reason: str) -> None:
        self._report.hold = reason and f"on the worker {self._server.identity}, {self.redact(reason)}"

    def spend(self, usage: Usage) -> None:
        self._fresh.append(("spend", asdict(usage)))
        if self._usd is not None and not usage.subscription:
            self._usd -= usage.usd or 0

    def afford(self) -> float | None:
        if self._over_budget or (self._usd is not None and self._usd <= 0):
            raise OverBudget(self._over_budget or _SPENT)
        return self._usd

    def stop(self, outcome: Outcome, *, for_good: bool = False) -> None:
        self._abandoned |= for_good
        if self._stopped is None or for_good:
            self._stopped = self._stopped or outcome
            if self._work is not None:
                self._work.cancel()

    async def run(self) -> None:
        with suppress(Missing):  # the server has given it up
            await self._run()

    async def _run(self) -> None:
        if self._task.activity_type.name != ACTIVITY:
            reason = f"the worker {self._server.identity} runs another version of Foreplan\n  Upgrade it."
            await self._finish(Outcome("refused", reason=reason))
            return
        message = values.decode(self._task.input.payloads[0].data)
        self._lease, self._renewed = message["lease"], now()
        # Nothing begins before the server has a heartbeat, so an activity with none has done nothing.
        if await persist(self._beat, self._unless_abandoned) or self._stopped:
            await self._finish(unsent("it was withdrawn before it began"))
            return
        self._work = asyncio.create_task(self._perform(message["order"]))
        delivery = asyncio.create_task(self._deliver(self._work))
        keeper = asyncio.create_task(self._keep())
        try:
            while not delivery.done():
                await asyncio.wait([delivery], timeout=0.1)
                # The last third of the lease is for ending in good order, before the warden steps in.
                if keeper.done() or (self._marker and now() > self._renewed + self._lease * 2 / 3):
                    self.stop(Outcome("unknown", reason="its worker was cut off from the Temporal server"))
                self._abandoned |= keeper.done()
            await delivery
        finally:
            keeper.cancel()

    def _unless_abandoned(self, reason: str) -> None:
        """For `persist`: keep trying only while someone waits for the outcome."""
        if self._abandoned:
            raise Missing(reason)

    async def _beat(self) -> bool:
        sent = now()
        cancelled = await self._server.beat(self._task.task_token, vars(self._report), self._lease / 3)
        self._renewed = sent
        if self._marker:
            self._warden.lease(self._marker, sent + self._lease)
        return cancelled

    async def _keep(self) -> None:
        """Renew the lease, and hear the coordinator's wishes, until the server has given the attempt up."""
        with suppress(Missing):
            while True:
                await asyncio.sleep(min(BEAT, self._lease / 12))
                with suppress(Unavailable):
                    if await self._beat() and await self._must_stop():
                        self.stop(Outcome("stopped", reason="it was interrupted"))

    async def _must_stop(self) -> bool:
        if (await self._server.look(self._id)).cancel_reason != WITHDRAWN:
            return True
        with suppress(Missing):
            return bool(await self._server.fetch(f"{self._id}/stop"))
        return not self._begun

    async def _gather(self) -> None:
        """Move the trace's new entries into the report, and onto the shelf if they are too many for it."""
        report = self._report
        entries = [*report.entries, *list(self._fresh)]
        taken = len(entries) - len(report.entries)
        if len(json.dumps(entries)) > PAGE:
            page = f"{self._id}/trace/{report.pages}"
            await persist(partial(self._server.shelve, page, entries), self._unless_abandoned)
            report.pages, report.shelved, entries = report.pages + 1, report.shelved + len(entries), []
        report.entries = entries
        for _ in range(taken):
            self._fresh.popleft()

    async def _deliver(self, work: asyncio.Task[Outcome]) -> None:
        try:
            while not (await asyncio.wait([work], timeout=PAUSE))[0]:
                await self._gather()
                if self._usd is not None and not self._over_budget:
                    with suppress(Missing, Unavailable):
                        self._over_budget = await self._server.fetch(f"{self._id}/budget")
        finally:
            await asyncio.wait([work])
        await self._finish(unsent("it was stopped before it began") if work.cancelled() else work.result())

    async def _finish(self, outcome: Outcome) -> None:
        await self._gather()
        name, value = f"{self._id}/outcome", asdict(self._worker.admit(outcome))
        packed = await persist(partial(self._server.pack, name, value), self._unless_abandoned)
        report = vars(self._report) | {"outcome": packed}
        await persist(partial(self._server.finish, self._task.task_token, report), self._unless_abandoned)

    async def _perform(self, packed: Json) -> Outcome:
        commits = None
        try:
            try:
                order = await persist(partial(self._server.unpack, packed), self.hold)
                attempt, self._usd = messages.read_order(order, self._host, self), order["usd"]
                await self._compare(attempt, order["pins"])
                if attempt.code is not None:
                    commits = Commits(self._host, attempt.token)
                    attempt.code = replace(attempt.code, branch=commits.branch)
                    await persist(partial(commits.check_out, bool(attempt.code.work)), self.hold)
            except Missing:
                return unsent("its arguments waited on the Temporal server for longer than it keeps them")
            except Exception as error:
                reason = f"the worker {self._server.identity} refuses the step: {error}"
                self._worker.say(self.redact(reason))
                return Outcome("refused", reason=reason)
            self.hold("")
            if now() > self._renewed + self._lease / 2:
                return unsent("its worker was cut off before it began")
            outcome = await self._attempt(attempt)
            self._worker.say(
                f"{attempt.run} {attempt.id} ({attempt.phase} {attempt.number}): {outcome.result}"
            )
            return await self._send(commits, outcome) if commits and outcome.commit else outcome
        finally:
            if commits is not None:
                with suppress(asyncio.CancelledError):  # which would be taken to mean that it never began
                    await commits.check_in()

    async def _compare(self, attempt: Attempt, approved: dict[str, str]) -> None:
        own = await asyncio.to_thread(messages.pins, self._host, attempt, approved)
        if changed := facts.changed(approved, own, approved):
            raise ForeplanError(
                f"its copy of {' and '.join(changed)} is not what was approved\n"
                "  Give it the coordinator's tools and foreplan.toml, and start it again."
            )

    async def _attempt(self, attempt: Attempt) -> Outcome:
        """Returns only once nothing of the attempt runs any more."""
        executor, deadline = self._host.placing_executor, asyncio.timeout(attempt.timeout)
        self._marker, self._begun = attempt.token, True
        self._warden.lease(self._marker, self._renewed + self._lease)
        try:
            async with deadline:
                outcome = await executor.execute(attempt)
        except Exception as error:
            outcome = Outcome.of(error)
            if deadline.expired():
                late = Outcome("unknown", reason=f"it ran past its timeout of {spell(attempt.timeout)}")
                outcome = await self._outlast(attempt, late)
        except asyncio.CancelledError:
            outcome = await self._outlast(attempt, self._stopped or Outcome("stopped"))
        self._warden.lease(self._marker, None)
        self._marker = ""
        return replace(outcome, alive=False)  # work that could not be saved is as a lost worker's

    async def _outlast(self, attempt: Attempt, outcome: Outcome) -> Outcome:
        executor = self._host.placing_executor
        if executor.alive(attempt):
            self._report.outcome = {"value": asdict(replace(outcome, alive=True))}
        while True:
            with suppress(asyncio.CancelledError):
                last = await executor.recover(replace(attempt, timeout=0))
                if not (last.alive and executor.alive(attempt)):
                    return replace(outcome, commit=last.commit) if last.result == "stopped" else last

    async def _send(self, commits: Commits, outcome: Outcome) -> Outcome:
        def hold(reason: str) -> None:
            self.hold(reason)
            self._unless_abandoned(reason)

        try:
            await persist(partial(commits.send, result=outcome.commit), hold)
        except (ForeplanError, asyncio.CancelledError):
            reason = f"its work, commit {outcome.commit}, is still on the worker {self._server.identity}"
            return Outcome("unknown", reason=reason)
        return outcome
