"""Shipping a run's branch: who may, when, and with which of the project's components."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from foreplan import processes
from foreplan.core import events as ev
from foreplan.core.protocols import Usage
from foreplan.core.state import Run
from foreplan.delivery.context import ShipContext
from foreplan.delivery.history import BranchHistory, landed
from foreplan.delivery.remotes import fast_forward
from foreplan.delivery.shipper import Shipper
from foreplan.errors import ForeplanError
from foreplan.journal.branches import Branch
from foreplan.plan.words import command
from foreplan.project import branches, confinement, targets
from foreplan.project.components import Components
from foreplan.project.drafting import PlanningTrace, Progress
from foreplan.settings import environments
from foreplan.views.shipping import Shipment

Confirm: TypeAlias = Callable[[Shipment], bool | Awaitable[bool]]


async def ship(
    components: Components,
    id: str,
    onto: str | None,
    waive: Sequence[str],
    confirm: Confirm | None,
    by: str | None,
    progress: Progress,
) -> Shipment:
    by, name, journal = components.person(by), branches.name_of(components, id, "ship"), components.journal

    async def agreed(shipment: Shipment) -> bool:
        answer = True if confirm is None else confirm(shipment)
        return (await answer if inspect.isawaitable(answer) else answer) is True

    with branches.owned(components, name):
        everyone = [components.find(run) for run in journal.runs_on(name)]
        context = _context(components, journal.branch(name), _finished(components, everyone), progress)
        if not await processes.reap(context.place.marker):  # such as a push that outlived a crash
            raise ForeplanError(f"programs of an earlier shipping of {name} will not end\n  End them.")
        events = (event for run in everyone for event in journal.events(run.id))
        known = {event.commit for event in events if isinstance(event, ev.AttemptEnded) and event.commit}
        known.update(*map(landed, everyone))
        shipment = Shipment(run=id, branch=name)
        history = BranchHistory(context.repository, context.record, everyone, known)
        await Shipper(context, history, shipment).ship(onto, waive, agreed)
        _note(components, context.runs[-1], shipment, by)
        return shipment


async def catch_up(components: Components, name: str, progress: Progress) -> None:
    """Take in what others have pushed on top of a shipped branch, such as a reviewer's suggestion."""
    with branches.owned(components, name):
        if (record := components.journal.branch(name)).pushed is not None:
            runs = [components.find(id) for id in components.journal.runs_on(name)]
            await fast_forward(_context(components, record, runs, progress))


def unmerged(components: Components) -> list[str]:
    if (head := components.workspace.head()) is None:
        return []
    repository, journal, found = components.workspace.repository, components.journal, []
    options = ("--format=%(refname:lstrip=2)", f"--no-merged={head}", "--sort=-committerdate")
    # HEAD has all the work of a branch that someone has checked out to look at it.
    if (current := repository.current_branch()) and (ids := journal.runs_on(current)):
        found.append(ids[-1])
    for name in repository.git("for-each-ref", *options, "refs/heads/foreplan/").split():
        if runs := [components.find(id) for id in journal.runs_on(name)]:
            record, work = journal.branch(name), {commit for run in runs for commit in landed(run)}
            history, left = BranchHistory(repository, record, runs, work), work.difference(record.merged)
            if left and left - history.newly_merged(head):  # which sees through a squash
                found.append(runs[-1].id)
    return found


def _finished(components: Components, runs: list[Run]) -> list[Run]:
    """The runs that contribute to the branch. The last must be done, but earlier ones may have failed."""
    runs = [run for run in runs if landed(run) or not run.ended or (run.stop and run.stop.state == "done")]
    if not runs:
        raise ForeplanError(f"the run ended before it made a commit\n  Start afresh: {command('do', 'GOAL')}")
    for run in runs:
        state = components.result(run).state
        if state != "done" and (run is runs[-1] or not (run.ended or state == "failed")):
            finish = command("followup", run.id, "GOAL") if run.ended else command("status", run.id)
            remedy = "Finish its work with" if run.ended else "To see how to go on"
            raise ForeplanError(f"run {run.id} is not done: its state is {state}\n  {remedy}: {finish}")
        if run.start.environment is not None:  # the run's checks get that environment's variables
            targets.require_same(components.hasher, run)
    return runs


def _context(components: Components, record: Branch, runs: list[Run], progress: Progress) -> ShipContext:
    def spent() -> None:
        record.usage.append(trace.calls[-1])
        context.save()

    trace = _Trace(components, spent)
    from_runs = components.agent_work(plan for run in runs for plan in run.plans.values())
    context = ShipContext(
        record=record,
        runs=runs,
        journal=components.journal,
        workspace=components.workspace,
        config=components.config,
        secrets=components.secrets,
        executor=components.carrier,
        judge=components.judge,
        variables=lambda run: environments.variables(components.config, run.start.environment),
        place=components.place(components.root, f"{runs[0].start.nonce}:ship"),
        agent_work=lambda: from_runs or confinement.resolved_by_agent(components, record),
        trace=trace,
        announce=PlanningTrace(components, progress).log,
    )
    return context


class _Trace(PlanningTrace):
    """Keeps the models of one shipping within the budget, and records each call as it ends."""

    activity = "shipping"

    def __init__(self, components: Components, spent: Callable[[], None]) -> None:
        super().__init__(components)
        self._spent = spent

    def spend(self, usage: Usage) -> None:
        super().spend(usage)
        self._spent()


def _note(components: Components, run: Run, shipment: Shipment, by: str) -> None:
    """Note the shipping in the run, so that `status` and `log` show it."""
    if shipment.state != "shipped":
        return
    where = shipment.url if shipment.pull_request else f"{shipment.remote}/{shipment.remote_branch}"
    text = f"{by} shipped {(shipment.commit or '')[:8]} to {where}"
    with components.writing(run) as emit:
        if all(note.text != text for note in run.notes):
            emit(ev.Noted(step="", text=text))
