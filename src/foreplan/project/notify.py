"""Tells the `notify` command, in order and without holding up the run, as steps end and people are needed."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict

from foreplan import processes
from foreplan.core import events as ev
from foreplan.core import remedies, views
from foreplan.core.people import Prompt
from foreplan.core.prompt_watch import Key, PromptWatch, key_of
from foreplan.core.protocols import Place
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask, shown
from foreplan.project.components import Components
from foreplan.views import gates

DEADLINE = 10.0
MOST_REMEDIES = 100
log = logging.getLogger("foreplan")


class Notifier:
    """Sends the notifications of one run, for as long as one engine drives the run."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self._queue: deque[dict[str, Json]] = deque()
        self._sender: asyncio.Task[None] | None = None
        self._watch: PromptWatch | None = None
        self._budget: Key | None = None

    def __call__(self, run: Run, events: Sequence[ev.Event]) -> None:
        if not self._components.config.notify:
            return
        for event in events:
            if isinstance(event, ev.StepEnded):
                self._add(run, event.at, "step", step=event.step, state=event.state, reason=event.reason)
        watch = self._watch = self._watch or PromptWatch(run)
        for prompt in watch.update(events)[0]:
            if prompt.kind == "budget":  # one notification covers all the steps that the budget holds up
                if self._budget in watch.open:
                    continue
                self._budget = key_of(prompt)
            self._add(run, run.clock, "prompt", **_asked(run, prompt))
        if (stop := run.stop) is not None:
            asked = {(prompt.kind, prompt.id) for prompt in watch.open.values()}
            others = [it for it in views.result(run, False).remedies if (it.about, it.step) not in asked]
            told = [dict(vars(remedy)) for remedy in others[:MOST_REMEDIES]]
            self._add(run, stop.at, "run", state=stop.state, reason=stop.reason, remedies=told)
        if self._queue and (self._sender is None or self._sender.done()):
            self._sender = asyncio.create_task(self._send())

    def _add(self, run: Run, at: float, event: str, **fields: Json) -> None:
        about = {"run": run.id, "title": run.root.plan.title, "environment": run.start.environment, "at": at}
        self._queue.append({"event": event, **about, **fields})

    async def _send(self) -> None:
        command = self._components.config.notify
        while self._queue:
            message = values.dumps(shown(self._queue.popleft())) + "\n"
            try:
                async with asyncio.timeout(DEADLINE):
                    done = await processes.run(
                        command, Place(folder=self._components.root), stdin=message, keep_children=True
                    )
                if done.code:
                    said = mask(self._components.secrets.redact(done.stderr or done.stdout)).strip()[-300:]
                    log.warning("notify: %s exited %s: %s", command[0], done.code, said)
            except (TimeoutError, ForeplanError) as error:
                log.warning("notify: %s", str(error) or f"{command[0]} ran past {DEADLINE:g}s")
                # Drop step messages, or a dead command would hold the run up. Prompts and stops still go out.
                self._queue = deque(message for message in self._queue if message["event"] != "step")

    async def drain(self) -> None:
        if self._sender is not None:
            await self._sender


def _asked(run: Run, prompt: Prompt) -> dict[str, Json]:
    names = ("kind", "id", "text", "args", "digest", "expires", "approvers", "barred")
    fields = {name: getattr(prompt, name) for name in names}
    fields["remedies"] = [dict(vars(remedy)) for remedy in remedies.prompted(run, prompt)]
    if prompt.kind in ("confirm", "ask"):
        fields |= asdict(gates.details(run.nodes[prompt.id], run.clock))
    return fields
