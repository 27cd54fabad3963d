"""Starting and resuming runs. Every way in passes through here, so nothing unapproved gets by."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from foreplan import telemetry
from foreplan.core import events as ev
from foreplan.core import views
from foreplan.core.state import Run
from foreplan.core.views import RunResult
from foreplan.engine.attempts import branching
from foreplan.engine.engine import POLL, Engine
from foreplan.engine.services import Observer
from foreplan.errors import ForeplanError
from foreplan.journal import Ownership
from foreplan.plan.model import Json, canonical
from foreplan.project import admission, documents, edits, naming
from foreplan.project.documents import Document
from foreplan.project.naming import Identity, Request
from foreplan.project.notify import Notifier
from foreplan.project.parts import Parts
from foreplan.project.scribe import Scribe

OnLive: TypeAlias = Callable[[RunResult], None]  # is told once an engine has taken the run up


class AlreadyRunning(ForeplanError):
    def __init__(self, run: str) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return f"run {self.run} is already running\n  Follow it with: foreplan status {self.run}"


async def start(parts: Parts, request: Request, on_live: OnLive | None = None) -> RunResult:
    """Start the plan's run, or go on with it."""
    journal, document = parts.journal, request.document
    identity = naming.identify(parts, request)
    bound = identity.inputs
    if parts.scrub(text := canonical(bound)) != text:
        raise ForeplanError("an input holds a secret's value\n  Let the tool read it from the environment.")
    if not request.again and (earlier := naming.latest(journal, identity)):
        return await _rejoin(parts, earlier, document, identity, on_live)
    documents.require_valid(parts, document)
    if not (request.id or request.again):
        naming.refuse_renamed(parts, document, bound)
    id = naming.fresh(journal, identity.family)
    if prompt := await admission.unapproved(parts, document, id):
        return views.unstarted(id, document.plan, prompt)
    admission.require_agents(parts, document.plan)
    writes = parts.settings.in_git and any(step.writes for step in document.plan.steps)
    opening = branching(parts, id) if writes else []
    with _owning(parts, id) as lock:
        if run := _create(parts, document, bound, (id, identity.family, identity.alias), opening):
            edits.remember_read(parts, document)
            return await _drive(parts, run, lock, on_live=on_live)
    # Another process has made the run and left it, or someone has just rejected the plan.
    return await start(parts, request, on_live)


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
        verdicts = journal.verdicts(digest=digest)
        if path and all(earlier.path != path for earlier in verdicts):
            journal.add_verdict(replace(verdict, path=path))  # so that it is known again after a renaming
        verdicts += journal.verdicts(path=path) if path else []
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


async def _rejoin(
    parts: Parts, id: str, document: Document, identity: Identity, on_live: OnLive | None
) -> RunResult:
    with _owning(parts, id) as lock:
        run = parts.find(id)
        path = parts.relative(document.file) if document.file else None
        theirs = run.start.path
        if path and theirs and path != theirs and (parts.root / theirs).exists():
            raise ForeplanError(
                f"run {id} belongs to another plan, {theirs}\n  Give this one its own: --id NAME"
            )
        inputs = identity.inputs if parts.journal.family(id) == identity.family else identity.chosen
        if any(run.start.inputs.get(name, value) != value for name, value in inputs.items()):
            raise ForeplanError(f"run {id} was started with other inputs\n  Give these their own: --id NAME")
        return await _go_on(parts, run, lock, document, on_live)


async def resume(parts: Parts, run: Run, on_live: OnLive | None = None) -> RunResult:
    with _owning(parts, run.id) as lock:
        parts.journal.catch_up(run)
        if run.ended:
            return replace(views.result(run, live=False), joined="ended")
        return await _go_on(parts, run, lock, None, on_live)


async def _go_on(
    parts: Parts, run: Run, lock: Ownership, offered: Document | None, on_live: OnLive | None
) -> RunResult:
    winding_down = run.cancel is not None or run.undo is not None
    if offered is not None or not winding_down:
        files = edits.on_disk(parts, run, offered)
        if run.active and any(file.digest not in run.digests for file in files.values()):
            await _drive(parts, run, None, tidy_only=True)  # or steps cut off by a crash would seem to run
        with parts.writing(run) as emit:
            for stream, document in files.items():
                if stream in run.streams:
                    edits.take(parts, run, emit, run.streams[stream], document)
    over = run.stop is not None and run.stop.state not in ("waiting", "interrupted")
    if over or not await admission.cleared(parts, run):
        return replace(views.result(run, live=False), joined="ended" if run.ended else "unfinished")

    def tell(result: RunResult) -> None:
        if on_live is not None:
            on_live(replace(result, joined="unfinished"))

    return replace(await _drive(parts, run, lock, on_live=on_live and tell), joined="unfinished")


async def tidy(parts: Parts, id: str) -> None:
    """Recover, probe, replan, cancel or undo as the run's events ask, but start no step.

    If another engine holds the run, that one does it all.
    """
    run = parts.find(id)
    while (lock := parts.journal.own(id)) is None:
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
def _owning(parts: Parts, id: str) -> Iterator[Ownership]:
    if (lock := parts.journal.own(id)) is None:
        raise AlreadyRunning(id)
    try:
        yield lock
    finally:
        lock.release()


async def _drive(
    parts: Parts, run: Run, lock: Ownership | None, tidy_only: bool = False, on_live: OnLive | None = None
) -> RunResult:
    loop, plans = asyncio.get_running_loop(), run.plans
    _ = parts.remote  # a set-up that cannot work refuses the run, and does not fail its steps
    engine = parts.engines.get(loop)
    if engine is None or engine.error is not None:
        engine = parts.engines[loop] = Engine(parts)
    notifier = Notifier(parts)

    def announce(run: Run, events: Sequence[ev.Event]) -> None:
        nonlocal on_live
        if on_live is not None and run.stop is None:
            tell, on_live = on_live, None
            tell(views.result(run, live=True))

    try:
        with telemetry.observers(run) as spans:
            observers: list[Observer] = [Scribe(parts, engine.note), notifier, *spans]
            observers += [announce] if on_live else []
            await engine.drive(run, parts.terms(run), observers, tidy_only=tidy_only)
    finally:
        run.plans = plans
        if not engine.sessions and parts.engines.get(loop) is engine:
            del parts.engines[loop]
        if lock is not None:
            lock.release()  # so that whoever is notified can act at once
        await notifier.drain()
    return views.result(run, live=False)
