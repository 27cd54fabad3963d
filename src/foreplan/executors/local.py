"""Attempts carried out on this machine: by a tool, a command or an agent."""

from __future__ import annotations

from pathlib import Path

from foreplan import processes
from foreplan.agents.roster import Roster
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Outcome
from foreplan.executors.shell import run_command
from foreplan.executors.tool import ToolRunner
from foreplan.tools.toolbox import Toolbox


class LocalExecutor:
    def __init__(self, toolbox: Toolbox, roster: Roster, config: Config, state: Path) -> None:
        self._toolbox, self._roster, self._config = toolbox, roster, config
        self._tools = ToolRunner(toolbox, Path(state) / "threads")

    async def execute(self, attempt: Attempt) -> Outcome:
        step = attempt.step
        try:
            if step.tool is not None:
                return await self._tools.call(step.tool, attempt)
            if step.run is not None:
                return await run_command(attempt)
            if role := step.agent_role:
                from foreplan.executors.agent import run_agent  # slow to import, and many runs have no agent

                agent = self._roster.agent(role, step.owner)
                return await run_agent(agent, role, attempt, self._toolbox, self._config)
        except Exception as error:
            return Outcome.of(error)
        return Outcome("refused", reason=f'step "{attempt.id}" is for a person, not for an executor')

    def alive(self, attempt: Attempt) -> bool:
        return self._tools.alive(attempt) or bool(processes.find(_marker(attempt)))

    async def recover(self, attempt: Attempt) -> Outcome:
        if outcome := await self._tools.recover(attempt):
            return outcome
        # Ending a migration or a rollback halfway is worse than waiting for it.
        once = attempt.phase == "act" and attempt.effect == "once"
        patient = attempt.step.run is not None and (once or attempt.phase == "undo")
        if await processes.reap(_marker(attempt), attempt.timeout if patient else 0):
            return Outcome("stopped", reason="it was interrupted")
        return Outcome("stopped", reason="it was interrupted, and its processes will not end", alive=True)


def _marker(attempt: Attempt) -> str:
    """The mark of the attempt's processes. A call of a tool has none to look for."""
    if attempt.step.tool is not None and attempt.phase in ("act", "probe", "undo"):
        return ""
    return attempt.place.marker or attempt.token
