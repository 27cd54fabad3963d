"""Claude Code, Codex and OpenCode, through their headless modes."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from foreplan import processes
from foreplan.agents import programs
from foreplan.agents.command import place_for
from foreplan.agents.dialects.base import Dialect
from foreplan.agents.dialects.claude import Claude
from foreplan.agents.dialects.codex import Codex
from foreplan.agents.dialects.opencode import OpenCode
from foreplan.agents.lending import lend
from foreplan.agents.protocol import Task, named_key
from foreplan.agents.session import resumable
from foreplan.core.config import AgentConfig, Budget
from foreplan.errors import ForeplanError, Retry
from foreplan.processes import Finished

DIALECTS: dict[str, type[Dialect]] = {"claude": Claude, "codex": Codex, "opencode": OpenCode}
BAD_OPTION = r"unknown (option|argument|feature)|unexpected argument|unrecognized flag|^(Options:|USAGE)"


@dataclass
class CodingAgent:
    name: str
    settings: AgentConfig
    secrets: Collection[str] = ()
    budget: Budget = field(default_factory=Budget)

    @property
    def _program(self) -> str:
        return str(self.settings.use)

    async def work(self, task: Task) -> str:
        dollars = task.trace.afford()
        task = await task.confined([self._program], self.settings.model)
        payer = await asyncio.to_thread(programs.payer, self.settings, self.secrets)
        if payer.subscription and not self.budget.counts_estimates:
            dollars = None
        dialect, hidden = DIALECTS[self._program], {*self.secrets, *payer.withheld}
        async with lend(task) as loan:
            session = dialect(self.name, self.settings, task, dollars, loan, payer.subscription)
            if earlier := resumable(self.name, task):
                resumed = dialect(self.name, self.settings, task, dollars, loan, payer.subscription, earlier)
                finished = await self._run(resumed, hidden)
                if resumed.answered or (resumed.trouble and resumed.trouble.fault in ("limit", "busy")):
                    return self._result(resumed, finished)
                task.trace.log("Its earlier conversation cannot be resumed, so it starts afresh.")
            return self._result(session, await self._run(session, hidden))

    async def _run(self, session: Dialect, hidden: Collection[str]) -> Finished:
        task = session.task
        command = await asyncio.to_thread(session.command)  # it may ask the program for its version
        env = session.env() | (session.loan.env() if session.loan else {})
        if key := named_key(self.settings):
            env[session.key] = key
        session.begin()
        try:
            return await processes.run(
                command,
                place_for(task, **env),
                stdin=iter(session.input.get, None),
                on_line=lambda line: _hear(session, line),
                hide=hidden,
            )
        finally:  # a session that is cancelled has spent money too
            session.input.put(None)
            session.report(self._program)

    def _result(self, session: Dialect, finished: Finished) -> str:
        if session.trouble:
            raise session.failure(f"Run `{session.login}`", self.secrets)
        if session.ended:
            return session.text.strip()
        evidence = finished.tail(session.task.trace.redact)
        if re.search(BAD_OPTION, finished.stderr, re.I | re.M):
            oldest = programs.spell(programs.OLDEST[self._program])
            raise ForeplanError(
                f"{self._program} does not take Foreplan's options\n{evidence}\n"
                f"  Update it: Foreplan needs version {oldest} or later."
            )
        raise Retry(f"{self.name} exited with status {finished.code} and no result\n{evidence}".strip())


def _hear(session: Dialect, line: str) -> bool:
    if session.ended:  # what it says while it is being ended changes nothing
        return True
    try:
        event = json.loads(line)
    except ValueError:
        event = None
    for entry in session.read(event) if isinstance(event, dict) else [line]:
        session.log(entry)
    if session.ended:
        session.input.put(None)
    else:
        session.keep_to_budget()
    return session.ended
