"""Starting and resuming runs. Every way in passes through here, so nothing unapproved gets by."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

from msgspec import structs

from foreplan import telemetry
from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.effects import once_calls
from foreplan.core.state import Run
from foreplan.core.views import RunResult
from foreplan.engine.engine import POLL, Engine
from foreplan.engine.services import Observer
from foreplan.errors import ForeplanError, JournalLost
from foreplan.journal import Ownership, PlanRecord
from foreplan.plan.influence import decisive_inputs
from foreplan.project import (
    admission,
    branches,
    clearance,
    documents,
    edits,
    environments,
    failover,
    naming,
    targets,
    together,
    updating,
)
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.project.identity import user_name
from foreplan.project.naming import Identity, Request
from foreplan.project.notify import Notifier
from foreplan.project.plan_writer import PlanFileWriter
from foreplan.project.repeats import RepeatGuard, WouldRepeat

OnLive: TypeAlias = Callable[[RunResult], None]  # called once an engine has taken the run up
# A glance is a block in which the store answers lookups from one earlier read, to save round trips.
Glance: TypeAlias = AbstractContextManager[None]


class AlreadyRunning(ForeplanError):
    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return f"run {self.run} is already running\n  Follow it with: foreplan status {self.run}"


class InAnotherClone(AlreadyRunning):
    def __str__(self) -> str:
        return (
            f"run {self.run} works on a git branch that this clone does not have\n"
            "  Resume it in the clone that has it. If that is lost, fetch the branch into this one first."
        )


@dataclass(frozen=True)
class AsRow:
    """A start on behalf of a batch, which has already asked for the plan's approval."""

    guard: RepeatGuard
    by: str  # who gave the rows
    assign: Callable[[str], None]  # called in the transaction that makes a run; it raises to prevent that
    named: Callable[[str], None]  # called once the row is known to have this run, new or not


class _Made(NamedTuple):
    run: Run
    lock: Ownership


async def start(
    components: Components, request: Request, on_live: OnLive | None = None, row: AsRow | None = None
) -> RunResult:
    """Start the plan's run, or go on with it."""
    environments.require_known(components, request.scope.environment)
    guard = row.guard if row else RepeatGuard(components, request.document)
    # Try again if another process creates the run, or decides on the plan, between our reads and our write.
    while True:
        identity = naming.identify(components, request)
        glance: Glance = nullcontext()
        if components.settings.journal is not None:
            glance = await together.glance_soon(components.journal, identity.names)
        with glance:
            naming.refuse_repeat(components.journal, request.id)
            earlier = naming.latest(components.journal, identity)
        if earlier and not (request.again or (row and _withdrawn_in_time(components, identity, earlier))):
            return await _rejoin(components, earlier, request.document, identity, on_live, row)
        try:
            made = await _make(components, request, identity, earlier, guard, glance, row)
        except WouldRepeat:
            if naming.latest(components.journal, identity) == earlier:
                raise
            continue
        if isinstance(made, RunResult):
            return made
        if made is not None:
            try:
                return await _drive(components, made.run, made.lock, on_live=on_live)
            finally:
                made.lock.release()


def _withdrawn_in_time(components: Components, identity: Identity, id: str) -> bool:
    """Whether the run was cancelled with its batch before it acted, so that its row has yet to be done."""
    journal = components.journal
    withdrawn = journal.stopped_as(id) == "cancelled" and journal.withdrawn(identity.family, id)
    return withdrawn and not any(once_calls(components.find(id)))


async def _make(
    components: Components,
    request: Request,
    identity: Identity,
    earlier: str | None,
    guard: RepeatGuard,
    glance: Glance,
    row: AsRow | None,
) -> _Made | RunResult | None:
    """Record a new run, and own it. Gives a result if it may not start, and None if worth another try."""
    journal, document = components.journal, request.document
    inputs, guarded = components.secrets.seal(identity.inputs), not (request.id or request.again)
    documents.require_valid(components, document)
    environments.require_ready(components, document, identity.scope.environment)
    id = naming.fresh(journal, identity.family) if earlier else identity.family
    if overdue := naming.overdue(journal, identity):
        return behind(id, document, overdue)
    if guarded:
        guard.check(identity.inputs, identity.scope)
    environment, agent = identity.scope.environment, request.agent or components.calling_agent()
    # Approving the plan doesn't approve the inputs that an agent chooses for its `once` steps.
    decisive = decisive_inputs(document.plan, components.catalogue) if agent else set()
    vouched = {name: inputs[name] for name in identity.chosen if name in decisive}
    starter = row.by if row else request.by or components.identity
    with glance:
        approval, objection, last_word = clearance.of(
            components, document, environment, inputs, vouched, starter
        )
    if approval is None or objection or edits.parent_of(components, document.file):
        prompt = await admission.unapproved(
            components, document, id, row is None, environment, inputs, vouched, starter
        )
        return views.unstarted(id, document.plan, prompt) if prompt else None
    admission.require_agents(components, document.plan)
    with glance:
        opening = branches.opening(components, document, id)
    path = document.path_in(components)
    nonce = secrets.token_hex(8)
    variables = targets.observe(components.hasher, [document.plan], environment, nonce)
    start = ev.RunStarted(
        digest=document.digest,
        nonce=nonce,
        path=path,
        inputs=inputs,
        environment=environment,
        variables=variables,
        started_by=starter,
    )
    if identity.chosen:
        start.inputs_by = agent or (row.by if row else request.by or user_name())
    lock: Ownership | None = None
    run: Run | None = None

    def write() -> None:
        nonlocal lock, run
        if (lock := journal.own(id)) is None:  # inside the transaction, a lease needs no commit of its own
            return
        if (
            (earlier and journal.family(id))  # the number is taken; `latest` below covers unnumbered ids
            or naming.latest(journal, identity) != earlier
            or naming.overdue(journal, identity)
            or journal.decision(document.digest, environment, inputs, vouched) != last_word
        ):
            return
        journal.save_plan(document.plan, document.text)  # `forget` may have erased the plan
        started = _with_approval(components, start, approval)
        if guarded:
            guard.check_journal(identity.inputs, identity.scope)
        if row is not None:
            row.assign(id)
        journal.set_scope(id, identity.scope, identity.series)
        run = journal.add_run(id, identity.family, identity.alias, started)
        for event in opening:
            journal.append(run, event)

    def forget() -> None:
        nonlocal lock, run
        if lock is not None:
            lock.release()
        lock = run = None

    # A run's number or branch depends on the runs so far, so such a start can't share a transaction.
    alone = request.again or earlier is not None or bool(opening)
    change = together.Change(write, forget, (id, *identity.names))
    try:
        if alone:
            together.commit(journal, [change])
        else:
            await together.commit_soon(journal, change)
        if lock is None:
            if not alone and naming.latest(journal, identity) != earlier:
                return None  # another start took the name; try again, to check its plan and inputs
            if not (row and (earlier or request.again)):
                raise AlreadyRunning(id)
            await asyncio.sleep(POLL)  # someone else's new run has this number, and the row needs its own
            return None
        if run is None:
            lock.release()
            return None
        if row is not None:
            row.named(id)
        if run.branch is not None:
            components.workspace.open_branch(run.branch.branch, run.branch.base)
        if row is None:  # a batch does this once
            edits.remember_read(components, document)
        return _Made(run, lock)
    except BaseException:
        forget()
        raise


def behind(id: str, document: Document, overdue: str) -> RunResult:
    """The result for a run that has not begun, because an earlier period's work is unfinished."""
    reason = f"{overdue}, of an earlier period, is unfinished"
    steps = {step.id: views.StepResult(step.id, step.title, reason=reason) for step in document.plan.steps}
    return RunResult(
        run=id, state="waiting", reason=reason, digest=document.digest, steps=steps, waits_for=overdue
    )


def _with_approval(components: Components, start: ev.RunStarted, record: PlanRecord) -> ev.RunStarted:
    journal, digest, path = components.journal, start.digest, start.path
    if path and not journal.plan_records(digest=digest, path=path, last=1):
        journal.add_record(replace(record, path=path, copy=True))
    drafted = journal.plan_records(digest=digest, kind="drafted", last=1) or (
        path and journal.plan_records(path=path, kind="drafted", last=1)
    )
    last = journal.last_record()
    return structs.replace(start, by=record.by, pins=record.pins, planned=bool(drafted), record=last)


async def _rejoin(
    components: Components,
    id: str,
    document: Document,
    identity: Identity,
    on_live: OnLive | None,
    row: AsRow | None,
) -> RunResult:
    run = naming.joined(components, id, document, identity)
    if row is not None:
        row.named(id)
        return await resume(components, run)  # a row that has ended stays so, whatever has become of the plan
    if run.forgotten is not None:
        if document.digest not in run.forgotten.versions:
            raise updating.changed_since_ending(run)
        return replace(views.result(run, live=False), joined="ended")
    with _owning(components, run) as lock:
        components.journal.catch_up(run)
        return await _go_on(components, run, lock, document, on_live)


async def resume(components: Components, run: Run, on_live: OnLive | None = None) -> RunResult:
    with _owning(components, run) as lock:
        components.journal.catch_up(run)
        if run.ended:
            return replace(views.result(run, live=False), joined="ended")
        return await _go_on(components, run, lock, None, on_live)


async def _go_on(
    components: Components, run: Run, lock: Ownership, offered: Document | None, on_live: OnLive | None
) -> RunResult:
    winding_down = run.cancel is not None or run.undo is not None
    if offered is not None or not winding_down:
        files = edits.on_disk(components, run, offered)
        if run.active and any(file.digest not in run.digests for file in files.values()):
            # Otherwise steps that were cut off by a crash would seem to run.
            await _take_up(components, run, None, tidy_only=True)
        updating.bring_up_to_date(components, run, files)
    over = run.stop is not None and run.stop.state not in ("waiting", "interrupted")
    if over or not await admission.cleared(components, run):
        return replace(views.result(run, live=False), joined="ended" if run.ended else "unfinished")

    def tell(result: RunResult) -> None:
        if on_live is not None:
            on_live(replace(result, joined="unfinished"))

    return replace(await _take_up(components, run, lock, on_live=on_live and tell), joined="unfinished")


async def tidy(components: Components, id: str) -> None:
    """Recover, probe, replan, cancel or undo as the run's events ask, but start no step.

    If another engine owns the run, the work is left to that engine.
    """
    run = components.find(id)
    if failover.in_another_clone(components, run):
        return
    while (lock := components.journal.own(id)) is None:
        components.journal.catch_up(run)
        if not (run.stopped_by_hand and run.stop and run.stop.ready):
            return
        await asyncio.sleep(POLL)  # the owner is an engine that is just starting or stopping
    try:
        components.journal.catch_up(run)
        if not run.ended:
            await _take_up(components, run, lock, tidy_only=True)
    finally:
        lock.release()


@contextmanager
def _owning(components: Components, run: Run) -> Iterator[Ownership]:
    if not run.ended and failover.in_another_clone(components, run):
        raise InAnotherClone(run.id)
    if (lock := components.journal.own(run.id)) is None:
        raise AlreadyRunning(run.id)
    try:
        yield lock
    finally:
        lock.release()


async def _take_up(
    components: Components,
    run: Run,
    lock: Ownership | None,
    tidy_only: bool = False,
    on_live: OnLive | None = None,
) -> RunResult:
    """Drive a run that began earlier, perhaps from another shell."""
    if run.cancel is None or targets.has_loose_ends(run, cleaning=not run.cancel.now):
        targets.require_same(components.hasher, run)
        if (name := run.start.environment) is not None:
            plans = (run.plans[digest] for digest in run.digests)
            targets.require_unshadowed(components.config, components.catalogue.tools, plans, name)
        if event := targets.unrecorded(components.hasher, run, run.digests):
            with components.writing(run) as emit:
                emit(event)
    return await _drive(components, run, lock, tidy_only, on_live)


async def _drive(
    components: Components,
    run: Run,
    lock: Ownership | None,
    tidy_only: bool = False,
    on_live: OnLive | None = None,
) -> RunResult:
    """Drive the run. After a lost journal is back, resume the run, unless another replica has taken it."""
    on_live = on_live and _once(on_live)
    try:
        return await _with_engine(components, run, lock, tidy_only, on_live)
    except JournalLost as lost:
        if tidy_only:
            raise
        calls = failover.LateCalls(components, run.id)
        return await failover.hold(run.id, lost, partial(_regain, components, run.id, calls, on_live))


async def _regain(
    components: Components, id: str, calls: failover.LateCalls, on_live: OnLive | None
) -> RunResult:
    calls.report()
    try:
        result = await resume(components, components.find(id), on_live)
    except AlreadyRunning:  # another replica took over a run that did start here, so don't raise
        result = views.result(components.find(id), live=True)
    calls.report()  # again, since another replica may have had the run in the meantime
    return replace(result, joined=None)  # this call began the run, so don't report that it joined one


def _once(on_live: OnLive) -> OnLive:
    untold = [on_live]

    def tell(result: RunResult) -> None:
        while untold:
            untold.pop()(result)

    return tell


def _announcer(on_live: OnLive) -> Observer:
    untold = [on_live]

    def announce(run: Run, events: Sequence[ev.Event]) -> None:
        if untold and run.stop is None:
            untold.pop()(views.result(run, live=True))

    return announce


async def _with_engine(
    components: Components,
    run: Run,
    lock: Ownership | None,
    tidy_only: bool = False,
    on_live: OnLive | None = None,
) -> RunResult:
    loop = asyncio.get_running_loop()
    _ = components.remote  # load it now, so that a bad Temporal set-up refuses the run before any step fails
    engine = components.engines.get(loop)
    if engine is None or engine.error is not None:
        engine = components.engines[loop] = Engine(components)
    notifier = Notifier(components)
    try:
        with branches.held(components, run, tidy_only), telemetry.observers(run) as spans:
            observers: list[Observer] = [PlanFileWriter(components, engine.note), notifier, *spans]
            observers += [_announcer(on_live)] if on_live else []
            await engine.drive(run, components.facts(run), observers, tidy_only=tidy_only)
    finally:
        if not engine.sessions and components.engines.get(loop) is engine:
            del components.engines[loop]
        if lock is not None and components.settings.journal is not None:
            await together.release_soon(components.journal, lock)
        elif lock is not None:
            lock.release()  # so that whoever is notified can act at once
        await notifier.drain()
    return views.result(run, live=False)
