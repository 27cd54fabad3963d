"""Any program as an agent: the brief on stdin, the result on stdout."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from foreplan import processes
from foreplan.agents.protocol import Task
from foreplan.core.protocols import Place, Usage
from foreplan.errors import ForeplanError, RateLimited, Retry


def place_for(task: Task, **env: str) -> Place:
    """The task's place, as an agent's program sees it."""
    return replace(task.place, env={**task.place.env, "FOREPLAN_ROLE": task.role, **env})


@dataclass
class CommandAgent:
    name: str
    command: Sequence[str]
    secrets: Collection[str] = ()

    async def work(self, task: Task) -> str:
        task.trace.afford()
        started = time.monotonic()
        finished = await processes.run(
            self.command, place_for(task), stdin=task.brief(), log=task.trace.log, hide=self.secrets
        )
        task.trace.spend(Usage(role=task.role, model=self.name, seconds=time.monotonic() - started))
        if finished.code == 0:
            return finished.stdout.strip()
        evidence = finished.tail(task.trace.redact)
        said = f'the agent "{self.name}" exited with status {finished.code}\n{evidence}'.strip()
        if finished.code == os.EX_TEMPFAIL:
            raise RateLimited(said)
        if finished.code == os.EX_NOPERM:
            raise ForeplanError(f"{said}\n  That status means that it is not signed in. Check its key.")
        raise Retry(said)
