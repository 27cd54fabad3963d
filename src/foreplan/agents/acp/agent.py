"""Starting an ACP agent for one task, and ending it."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Collection
from dataclasses import dataclass, field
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

if TYPE_CHECKING:
    from foreplan.agents.acp.client import Client

EXIT_GRACE = 2.0  # seconds, for it to save its conversation and go


@dataclass
class AcpAgent:
    name: str
    settings: AgentConfig
    secrets: Collection[str] = ()
    budget: Budget = field(default_factory=Budget)

    async def work(self, task: Task) -> str:
        # In a thread: the import takes most of a second, and other lanes must go on.
        await asyncio.to_thread(importlib.import_module, "foreplan.agents.acp.client")
        from foreplan.agents.acp.client import Client

        dollars = task.trace.afford()
        task = await task.confined(self.settings.acp, self.settings.model)
        async with lend(task) as loan:
            env = await asyncio.to_thread(known.variables, self.settings.acp, task, loan)
            client = Client(self.name, self.settings, task, dollars, loan, earlier=resumable(self.name, task))
            client.counts_estimates = self.budget.counts_estimates
            finished = await self._run(client, env | (loan.env() if loan else {}))
        if client.trouble:
            raise client.failure(f"Run `{self.settings.acp[0]}` yourself to sign in", self.secrets)
        if client.ended:
            return client.reply
        evidence = finished.tail(task.trace.redact) if finished else ""
        how = f"exited with status {finished.code}" if finished else "did not answer"
        if not client.greeted:
            raise ForeplanError(
                f"{self.name} {how} when it was greeted in ACP\n{evidence}".strip() + "\n"
                f"  Check that `{' '.join(self.settings.acp)}` starts an ACP agent, or update it."
            )
        raise Retry(f"{self.name} {how} and no result\n{evidence}".strip())

    async def _run(self, client: Client, env: dict[str, str]) -> Finished | None:
        """How the program ended, if it did so by itself."""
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
            await client.converse()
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
