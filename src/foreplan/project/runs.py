"""Starting and resuming runs. Every way in passes through here, so nothing unapproved gets by."""

from __future__ import annotations

import asyncio
import itertools
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from foreplan import telemetry
from foreplan.core import events as ev
from foreplan.core import revisions, views
from foreplan.core.hashing import fingerprint
from foreplan.core.protocols import Decision, Prompt
from foreplan.core.state import Run
from foreplan.core.views import RunResult
from foreplan.engine.attempts import branching
from foreplan.engine.engine import POLL, Engine
from foreplan.engine.outputs import vetted
from foreplan.engine.services import Observer
from foreplan.errors import ForeplanError, PlanError, errors_in
from foreplan.journal.locks import RunLock
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json, Plan, canonical
from foreplan.plan.validate import validate
from foreplan.project import approvals, documents, edits
from foreplan.project.documents import Document
from foreplan.project.notify import Notifier
from foreplan.project.parts import Parts
from foreplan.project.scribe import Scribe

AT_ONCE = 64  # runs of a batch beyond the lanes, since each holds a file open
_T = TypeVar("_T")


def name(document: Document, inputs: Mapping[str, Json]) -> str:
    stem = document.file.stem if document.file else f"plan-{document.digest[3:15]}"
    return f"{stem}-{fingerprint(inputs)[:10]}" if inputs else stem


async def start(
    parts: Parts, document: Document, inputs: Mapping[str, Json], id: str | None = None, again: bool = False
) -> RunResult:
    """Start the plan's run, or go on with it."""
    if id is not None and (
        not id.strip() or "/" in id or not id.isprintable() or id[0] in ".-" or len(id) > 200
    ):
        raise ForeplanError(f"{id!r} cannot be a run's id\n  Use up to 200 letters, digits, - and _.")
    bound = bind(document.plan, inputs)
    if parts.scrub(text := canonical(bound)) != text:
        raise ForeplanError("an input holds a secret's value\n  Let the tool read it from the environment.")
    family, journal = id or name(document, bound), parts.journal
    chosen = {
        given.name: bound[given.name] for given in document.plan.inputs if bound[given.name] != given.default
    }
    alias = None if id else name(document, chosen)
    if id is not None and (first := journal.family(id)) not in (None, id):
        raise ForeplanError(
            f"run {id} is a repeat of {first}\n  Go on with it by resume, or choose another id."
        )
    known = journal.runs(family=family)
    if not again and (earlier := known or (journal.aliased(alias) if alias else [])):
        return await _rejoin(parts, earlier[-1], document, bound if known else chosen)
    documents.require_valid(parts, document)
    names = (f"{family}-{number}" for number in itertools.count(len(known) + 1))
    id = next(n for n in names if not journal.runs(family=n)) if known else family
    if prompt := await _unapproved(parts, document, id):
        return views.unstarted(id, document.plan, prompt)
    _require_agents(parts, document.plan)
    writes = parts.settings.in_git and any(step.writes for step in document.plan.steps)
    opening = branching(parts, id) if writes else []
    with _owning(parts, id) as lock:
        if run := _create(parts, document, bound, (id, family, alias), opening):
            edits.remember_read(parts, document)
            return await _drive(parts, run, lock)
    # Another process has made the run and left it, or someone has just rejected the plan.
    return await start(parts, document, inputs, family if alias is None else None, again)


def _create(
    parts: Parts,
    document: Document,
    inputs: dict[str, Json],
    names: tuple[str, str, str | None],
    opening: list[ev.Event],
) -> Run | None:
    journal, digest, id = parts.journal, document.digest, names[0]
    path = parts.relative(document.file) if document.file else None
    with journal.transaction():
        verdict = journal.decision(digest)
        if verdict is None or verdict.kind != "approved" or id in journal.runs(family=id):
            return None
        verdicts = journal.verdicts(digest=digest) + (journal.verdicts(path=path) if path else [])
        started = ev.RunStarted(
            digest=digest,
            nonce=secrets.token_hex(8),
            by=verdict.by,
            pins=verdict.pins,
            path=path,
            inputs=inputs,
            planned=any(earlier.kind == "drafted" for earlier in verdicts),
        )
        run = journal.add_run(*names, started)
        for event in opening:
            journal.append(run, event)
    if run.branch is not None:
        parts.workspace.open_branch(run.branch.branch, run.branch.base)
    return run


async def _unapproved(parts: Parts, document: Document, id: str) -> Prompt | None:
    if (objection := approvals.objection(parts, document)) is None:
        return None
    prompt = Prompt(kind="plan", run=id, id="", text=objection, digest=document.digest, plan=document.plan)
    verdict = parts.journal.decision(document.digest)
    decision = await _ask(parts, prompt, lambda: parts.journal.decision(document.digest) != verdict)
    if decision is not None:
        why = None if decision.value is True else decision.why or "no reason given"
        approvals.judge(parts, document, parts.person(decision.by), why=why)
    objection = approvals.objection(parts, document)
    return None if objection is None else replace(prompt, text=objection)


async def _ask(parts: Parts, prompt: Prompt, overtaken: Callable[[], bool]) -> Decision | None:
    """Put a prompt to the approver, and withdraw it if someone else decides first."""
    if parts.approver is None:
        return None
    asking = asyncio.ensure_future(parts.approver.decide(prompt))
    try:
        while not (await asyncio.wait([asking], timeout=POLL))[0]:
            if overtaken():
                return None
        return vetted(asking.result())
    finally:
        await interrupt({asking})


def _require_agents(parts: Parts, plan: Plan) -> None:
    """Raises now if some step would later find that it has no model."""
    steps = [step for step in plan.steps if step.waive is None]
    elsewhere = parts.remote or parts.own_executor
    for role, owner in {(step.agent_role, step.owner) for step in steps if step.agent_role}:
        if (parts.own_planner if role == "planner" else elsewhere) is None:
            parts.roster.agent(role, owner)
    if any(part and part.accept for part in (*steps, plan.acceptance)):
        parts.roster.agent("reviewer")


async def _rejoin(parts: Parts, id: str, document: Document, inputs: dict[str, Json]) -> RunResult:
    with _owning(parts, id) as lock:
        run = parts.find(id)
        path = parts.relative(document.file) if document.file else None
        theirs = run.start.path
        if path and theirs and path != theirs and (parts.root / theirs).exists():
            raise ForeplanError(
                f"run {id} belongs to another plan, {theirs}\n  Give this one its own: --id NAME"
            )
        if any(run.start.inputs.get(name, value) != value for name, value in inputs.items()):
            raise ForeplanError(f"run {id} was started with other inputs\n  Give these their own: --id NAME")
        return await _go_on(parts, run, lock, document)


async def resume(parts: Parts, id: str) -> RunResult:
    run = parts.find(id)
    with _owning(parts, id) as lock:
        parts.journal.catch_up(run)
        return views.result(run, live=False) if run.ended else await _go_on(parts, run, lock, None)


async def _go_on(parts: Parts, run: Run, lock: RunLock, offered: Document | None) -> RunResult:
    winding_down = run.cancel is not None or run.undo is not None
    if offered is not None or not winding_down:
        files = edits.on_disk(parts, run, offered)
        if run.active and any(file.digest not in run.digests for file in files.values()):
            await _drive(parts, run, None, tidy_only=True)  # or steps cut off by a crash would seem to run
        with parts.writing(run) as emit:
            for stream, document in files.items():
                if stream in run.streams:
                    edits.take(parts, run, emit, run.streams[stream], document)
    if run.stop is not None and run.stop.state not in ("waiting", "interrupted"):
        return views.result(run, live=False)
    while prompt := _obstacle(parts, run):
        if not await _settled(parts, run, prompt):
            return views.result(run, live=False)
    if not run.stopped_by_hand:
        _require_sound(parts, run)
    return await _drive(parts, run, lock)


def _obstacle(parts: Parts, run: Run) -> Prompt | None:
    """What keeps the whole run waiting for a person: an edit of theirs, or an approval that has lapsed."""
    parts.journal.catch_up(run)
    if run.stopped_by_hand:
        return None
    for prompt in views.prompts(run):
        stream = run.streams[prompt.id] if prompt.kind == "revision" else None
        edited = stream is not None and stream.proposal is not None and stream.proposal.edited
        if stream and edited and not revisions.passes_unseen(run, stream, parts.terms(run)):
            return prompt
    approvals.renew(parts, run)
    if (lapse := approvals.lapse(parts, run)) is None:
        return None
    if run.stale != lapse:
        with parts.writing(run) as emit:
            emit(ev.WentStale(reason=lapse))
    return Prompt(kind="plan", run=run.id, id="", text=lapse, digest=run.root.digest, plan=run.root.plan)


async def _settled(parts: Parts, run: Run, prompt: Prompt) -> bool:
    """Whether someone has decided on the obstacle. If not, the run is left waiting for them."""
    decision = await _ask(parts, prompt, lambda: _obstacle(parts, run) != prompt)
    if _obstacle(parts, run) != prompt:
        return True
    if decision is not None and (decision.value is True or prompt.kind == "revision"):
        why = None if decision.value is True else decision.why or "no reason given"
        approvals.judge_run(parts, run, prompt.id, parts.person(decision.by), why, prompt.digest)
        return True
    with parts.writing(run) as emit:
        reason = prompt.text if prompt.kind == "plan" else "the plan was edited, and the edit awaits approval"
        if run.stop is None or (run.stop.state, run.stop.reason) != ("waiting", reason):
            emit(ev.RunStopped(state="waiting", reason=reason))
    return False


def _require_sound(parts: Parts, run: Run) -> None:
    """The policy, `allow` and the tools may have changed since the run began."""
    catalogue = replace(parts.catalogue, has_program=lambda name: True)
    for stream in run.streams.values():
        coming = stream.proposal if stream.approval or (stream.proposal and stream.proposal.edited) else None
        if coming or stream.adopted:
            plan = run.plans(coming.digest) if coming else stream.plan
            over = {id for id, node in stream.nodes.items() if node.ended}
            found = validate(plan, revisions.seen_from(stream.parent, catalogue), warnings=False)
            if errors := [error for error in errors_in(found) if error.step not in over]:
                raise PlanError(errors)


async def tidy(parts: Parts, id: str) -> None:
    """Recover, probe, replan, cancel or undo as the run's events ask, but start no step.

    If another engine holds the run, that one does it all.
    """
    lock, run = RunLock(parts.settings.state, id), parts.find(id)
    while not lock.acquire():
        parts.journal.catch_up(run)
        if not (run.stopped_by_hand and run.stop and run.stop.ready):
            return
        await asyncio.sleep(POLL)  # the holder is an engine on its way in or out
    try:
        parts.journal.catch_up(run)
        if not run.ended:
            await _drive(parts, run, lock, tidy_only=True)
    finally:
        lock.release()


@contextmanager
def _owning(parts: Parts, id: str) -> Iterator[RunLock]:
    parts.journal.create()
    lock = RunLock(parts.settings.state, id)
    if not lock.acquire():
        raise ForeplanError(f"run {id} is already running\n  Follow it with: foreplan status {id}")
    try:
        yield lock
    finally:
        lock.release()


async def _drive(parts: Parts, run: Run, lock: RunLock | None, tidy_only: bool = False) -> RunResult:
    loop, plans = asyncio.get_running_loop(), run.plans
    _ = parts.remote  # a set-up that cannot work refuses the run, and does not fail its steps
    engine = parts.engines.get(loop)
    if engine is None or engine.error is not None:
        engine = parts.engines[loop] = Engine(parts)
    notifier = Notifier(parts)
    try:
        with telemetry.observers(run) as spans:
            observers: list[Observer] = [Scribe(parts), notifier, *spans]
            await engine.drive(run, parts.terms(run), observers, tidy_only=tidy_only)
    finally:
        run.plans = plans
        if not engine.sessions and parts.engines.get(loop) is engine:
            del parts.engines[loop]
        if lock is not None:
            lock.release()  # so that whoever is notified can act at once
        await notifier.drain()
    return views.result(run, live=False)


async def together(
    parts: Parts, calls: Sequence[Callable[[], Awaitable[_T]]]
) -> AsyncIterator[_T | ForeplanError]:
    """One refusal does not stop the others. Cancelling interrupts all, and waits for them."""
    left = iter(calls)
    tasks: set[asyncio.Future[_T]] = set()
    try:
        while True:
            room = parts.config.lanes + AT_ONCE - len(tasks)
            tasks |= {asyncio.ensure_future(call()) for call in itertools.islice(left, room)}
            if not tasks:
                return
            done, tasks = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                error = task.exception()
                yield error if isinstance(error, ForeplanError) else task.result()
    finally:
        await interrupt(tasks)


async def interrupt(tasks: set[asyncio.Future[_T]]) -> None:
    """Cancel these runs and wait for them, passing on any further cancellation."""
    while tasks := {task for task in tasks if not task.done()}:
        for task in tasks:
            task.cancel()
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            continue
