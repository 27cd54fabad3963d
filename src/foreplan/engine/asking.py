"""Puts a run's open prompts to the approver, and records the replies."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from foreplan.core import events as ev
from foreplan.core import proposals, steering
from foreplan.core.facts import Facts
from foreplan.core.people import Approver, Decision, Prompt, detached
from foreplan.core.prompt_watch import Key, PromptWatch, key_of
from foreplan.core.state import Run
from foreplan.engine.outputs import vetted
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.processes.loops import on_host


class Host(Protocol):
    """A run's session, as its prompts see it."""

    run: Run
    facts: Facts

    @property
    def now(self) -> float: ...
    def last_record(self) -> int: ...
    def emit(self, event: ev.Event) -> None: ...
    def later(self, action: Callable[[], None]) -> None: ...
    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...
    def load(self, digest: str) -> Awaitable[None]: ...
    def given_output(self, step: str, output: Json) -> Awaitable[Json]: ...


class Asking:
    def __init__(self, host: Host, approver: Approver) -> None:
        self._host, self._approver = host, approver
        self._watch: PromptWatch | None = None
        self._asked: dict[Key, asyncio.Task[None]] = {}  # the prompts with no reply yet
        self._answered: list[Key] = []

    @property
    def idle(self) -> bool:
        return not self._asked

    def cancel(self) -> None:
        while self._asked:
            self._asked.popitem()[1].cancel()

    def update(self, fresh: Sequence[ev.Event]) -> None:
        """Put newly opened prompts to the approver, and withdraw the prompts that have closed."""
        watch = self._watch = self._watch or PromptWatch(self._host.run)
        opened, closed = watch.update(fresh)
        for key in closed:
            if task := self._asked.pop(key, None):
                task.cancel()
        # Answered, and opened again within one turn.
        again = [watch.open[key] for key in self._answered if key in watch.open]
        self._answered.clear()
        for prompt in (*again, *opened):
            if prompt.kind != "budget" and (key := key_of(prompt)) not in self._asked:
                self._asked[key] = self._host.spawn(self._put(prompt))

    async def _put(self, prompt: Prompt) -> None:
        host, decision = self._host, None
        try:
            if (reply := vetted(await on_host(self._approver.decide(detached(prompt))))) is not None:
                decision = await self._completed(prompt, reply)
        except Exception as error:
            note = ev.Noted(step=prompt.id, text=host.facts.secrets.redact(f"The approver failed: {error!r}"))
            host.later(partial(host.emit, note))
        finally:
            host.later(partial(self._decided, prompt, decision, asyncio.current_task()))

    async def _completed(self, prompt: Prompt, reply: Decision) -> Decision:
        """Do the part of recording a reply that needs tools, since that cannot be done in a transaction."""
        host, secrets = self._host, self._host.facts.secrets
        if prompt.plan is not None and prompt.digest is not None and reply.value is True:
            await host.load(prompt.digest)
        output = None if reply.output is None else await host.given_output(prompt.id, reply.output)
        return replace(reply, value=secrets.seal(reply.value), why=secrets.redact(reply.why), output=output)

    def _decided(self, prompt: Prompt, decision: Decision | None, task: asyncio.Task[Any] | None) -> None:
        host, key = self._host, key_of(prompt)
        if self._asked.get(key) is task:  # the prompt may have been withdrawn, and put again by another task
            self._asked.pop(key, None)
        if decision is None:
            return
        length = host.run.length
        try:
            if prompt.kind in ("revision", "child"):
                proposals.decide(host.run, host.emit, host.facts, prompt, decision, host.last_record())
            else:
                steering.decide(host.run, host.emit, host.facts, prompt, decision, host.now)
        except ForeplanError as error:
            if self._watch and self._watch.stands(prompt):  # otherwise someone else has answered first
                host.emit(ev.Noted(step=prompt.id, text=f"The approver's reply was refused: {error}"))
            return
        if host.run.length > length:  # remembered, so that the prompt is put again if it reopens
            self._answered.append(key)
