"""The built-in agent: ask the model, carry out its tool calls, and repeat until it answers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foreplan.agents.kit import Kit
from foreplan.agents.protocol import Task
from foreplan.core.config import AgentConfig
from foreplan.errors import RateLimited, Retry
from foreplan.processes.retries import with_retries
from foreplan.processes.threads import preload

if TYPE_CHECKING:
    from foreplan.agents.conversation import Conversation, Turn

MAX_TURNS = 1000
PAUSES = (2, 8, 30)  # seconds, unless the provider says how long
MAX_PAUSE = 120


@dataclass
class BuiltinAgent:
    name: str
    settings: AgentConfig
    secrets: Collection[str] = ()
    calls_tools = True  # it calls a task's `tools` directly; other agents reach them over MCP

    @property
    def may_be_small(self) -> bool:
        return self.settings.own_server

    async def work(self, task: Task) -> str:
        await preload("foreplan.agents.conversation")
        from foreplan.agents.conversation import converse, key_variable

        task = await task.confined() if task.writes else task  # only a writer has a shell
        kit = Kit(task, hide={*self.secrets, key_variable(self.settings)})
        async with converse(self.settings, task, kit.tools) as conversation:
            turn = await conversation.ask()
            for _ in range(MAX_TURNS):
                if not turn.calls:
                    if not turn.text and not task.writes:
                        raise Retry(f"{self.settings.model} gave an empty reply")
                    return turn.text
                if turn.text:
                    task.trace.log(turn.text)
                conversation.tell([await kit.use(name, args) for name, args in turn.calls])
                turn = await _ask_patiently(conversation, task)
        raise Retry(f"{self.settings.model} had not finished after {MAX_TURNS} rounds of tool calls")


async def _ask_patiently(conversation: Conversation, task: Task) -> Turn:
    """Sit out a short outage, since a new attempt would pay for the whole conversation again."""

    def before_pause(error: Exception, seconds: float) -> None:
        # An error with no cause is not the provider's: the model's own reply fell short.
        if seconds > MAX_PAUSE or error.__cause__ is None:
            raise error
        task.trace.log(f"{error}; asking again in {seconds:g}s")
        task.trace.hold(str(error))

    return await with_retries(
        conversation.ask,
        RateLimited,
        Retry,
        pauses=PAUSES,
        before_pause=before_pause,
        after_pause=lambda: task.trace.hold(""),
    )
