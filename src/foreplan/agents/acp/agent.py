"""Starting an ACP agent for one task, and ending it."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING

from foreplan import processes
from foreplan.agents.acp import known
from foreplan.agents.command import place_for
from foreplan.agents.lending import lend
from foreplan.agents.protocol import Task
from foreplan.agents.session import resumable
from foreplan.core.config import AgentConfig, Budget
from foreplan.errors import ForeplanError, Retry
from foreplan.processes import Finished
from foreplan.processes.threads import preload

if TYPE_CHECKING:
    from foreplan.agents.acp.client import Client

EXIT_GRACE = 2.0  # seconds for the agent to save its conversation and exit
SCRIPT_RULE = "A script in the checkout must be committed, and named by a relative path."


@dataclass
class AcpAgent:
    name: str
    settings: AgentConfig
    secrets: Collection[str] = ()
    budget: Budget = field(default_factory=Budget)

    async def work(self, task: Task) -> str:
        return (await self._session(task, prompt=True)).reply

    async def rehearse(self, task: Task) -> str:
        """Go as far as a step would before its prompt, which costs nothing. Gives the agent's version."""
        return (await self._session(task, prompt=False)).version

    async def _session(self, task: Task, *, prompt: bool) -> Client:
        await preload("foreplan.agents.acp.client")
        from foreplan.agents.acp.client import Client

        dollars = task.trace.afford()
        task = await task.confined(self.settings.acp, self.settings.model)
        async with lend(task) as loan:
            env = await asyncio.to_thread(known.variables, self.settings.acp, task, loan)
            client = Client(self.name, self.settings, task, dollars, loan, earlier=resumable(self.name, task))
            client.counts_estimates = self.budget.counts_estimates
            finished = await self._run(client, env | (loan.env() if loan else {}), prompt)
        if client.trouble:
            raise client.failure(f"Run `{self._program()}` yourself to sign in", self.secrets)
        if client.ended:
            return client
        evidence = finished.tail(task.trace.redact) if finished else ""
        how = f"exited with status {finished.code}" if finished else "did not answer"
        hint = processes.sandbox_hint(task.place, evidence)
        if not client.greeted:
            if re.search("no such file|cannot find module", evidence, re.I):
                hint += f"\n  {SCRIPT_RULE}"
            raise ForeplanError(
                f"{self.name} {how} when it was greeted in ACP\n{evidence}".strip() + "\n"
                f"  Check that `{' '.join(self.settings.acp)}` starts an ACP agent, or update it.{hint}"
            )
        raise Retry(f"{self.name} {how} and no result\n{evidence}".strip() + hint)

    def _program(self) -> str:
        """The command that starts the agent for a person: its own, less the words that select ACP."""
        first, *rest = self.settings.acp
        return shlex.join([first, *takewhile(lambda word: not re.fullmatch("(--[\\w-]*)?acp", word), rest)])

    async def _run(self, client: Client, env: dict[str, str], prompt: bool) -> Finished | None:
        """Run the program through one session. Gives how it ended, or None if it had to be killed."""
        program = asyncio.create_task(
            processes.run(
                self.settings.acp,
                place_for(client.task, **env),
                stdin=iter(client.input.get, None),
                on_line=client.hear,
                hide=self.secrets,
            )
        )
        program.add_done_callback(lambda _: client.hang_up())
        try:
            await client.converse(prompt=prompt)
        finally:
            try:
                client.input.put(None)
                await asyncio.wait([program], timeout=EXIT_GRACE)
            finally:
                program.cancel()
                await asyncio.wait([program])
                await client.close()
                client.report(self.name)
        return None if program.cancelled() else program.result()
