"""What a replica leaves to others, and how it waits for a journal that it has lost."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from foreplan.core import events as ev
from foreplan.core.results import LATE
from foreplan.core.state import Run
from foreplan.engine.services import Unsaved
from foreplan.errors import JournalLost
from foreplan.plan import values
from foreplan.plan.words import clip
from foreplan.project.components import Components
from foreplan.views.wording import as_text

RETRY = 0.25  # seconds
_T = TypeVar("_T")
_held: ContextVar[str | None] = ContextVar("held", default=None)


def in_another_clone(components: Components, run: Run) -> bool:
    """Whether the run's git branch, and so its work, is somewhere else."""
    if run.branch is None or components.settings.journal is None:
        return False
    if run.branch.clone == components.journal.clone():
        return False
    ref = f"refs/heads/{run.branch.branch}"
    return not (components.settings.in_git and components.workspace.repository.ref(ref))


class LateCalls:
    """Reports `once` calls that succeeded in this process while the journal was unreachable.

    If another process has taken the run over, those outcomes can no longer be recorded. But the calls did
    happen, and only this process knows, so it leaves a note for whoever must settle or repair them.
    """

    def __init__(self, components: Components, run: str) -> None:
        self._components, self._run = components, run
        self._untold: dict[str, Unsaved] = {}
        self._told: set[str] = set()

    def report(self) -> None:
        for token, call in self._components.unsaved.get(self._run, {}).items():
            once = call.intent.effect == "once" and call.intent.phase != "probe"
            if once and call.outcome.result == "ok" and token not in self._told:
                self._untold[token] = call
        for token, call in list(self._untold.items()):
            run = self._components.find(self._run)
            if run.forgotten is None and (text := self._news(run, call)):
                logging.getLogger("foreplan").warning('Run %s, step "%s": %s', run.id, call.intent.step, text)
                with self._components.writing(run) as emit:
                    emit(ev.Noted(step=call.intent.step, text=text))
                self._told.add(token)
                del self._untold[token]

    def _news(self, run: Run, call: Unsaved) -> str | None:
        journal, intent, node = self._components.journal, call.intent, run.nodes[call.intent.step]
        starts = (it for it in journal.events(run.id) if type(it) is ev.AttemptStarted)
        again = any((it.step, it.phase) == (intent.step, intent.phase) and it.at > intent.at for it in starts)
        ours = node.attempts.running is not None and node.attempts.process == journal.process()
        known = node.acted if intent.phase == "act" else node.state == "undone"
        if not again and (ours or known):
            return None
        what, process = "call" if intent.phase == "act" else "undo", journal.process().partition("/")[0]
        output = clip(self._components.scrub(as_text(values.public(call.outcome.output))), 200)
        so = "It has been made again since, so it may have ACTED TWICE." if again else "Do not retry it."
        succeeded = f"its {what} succeeded, and gave {output}"
        return f"{LATE}: process {process} had lost the run, but {succeeded}. {so}"


async def hold(run: str, lost: JournalLost, go_on: Callable[[], Awaitable[_T]]) -> _T:
    """Retry `go_on` until the journal is back, or the task is cancelled."""
    if _interrupted() or _held.get() == run:  # an outer `hold` of this run will do the retrying
        raise lost
    logging.getLogger("foreplan").warning("Run %s is held: %s", run, str(lost).partition("\n")[0])
    token = _held.set(run)
    try:
        while True:
            await asyncio.sleep(RETRY)
            try:
                return await go_on()
            except JournalLost:
                if _interrupted():
                    raise
    finally:
        _held.reset(token)


def _interrupted() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
