"""Claude Code, Codex and OpenCode, through their headless modes."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Collection
from dataclasses import dataclass

from foreplan import processes
from foreplan.agents.command import place_for
from foreplan.agents.dialects import DIALECTS, Dialect
from foreplan.agents.protocol import Task
from foreplan.core.config import AgentConfig
from foreplan.core.protocols import Usage
from foreplan.errors import Failed, ForeplanError, OverBudget, RateLimited, Retry

MAX_LOG_ENTRY = 2000  # characters
BAD_OPTION = r"unknown (option|argument|feature)|unexpected argument|unrecognized flag|^(Options:|USAGE)"


@dataclass
class CodingAgent:
    name: str
    settings: AgentConfig
    secrets: Collection[str] = ()

    async def work(self, task: Task) -> str:
        session = DIALECTS[self.settings.use](self.settings, task, task.trace.afford())
        started = time.monotonic()
        try:
            finished = await processes.run(
                session.command(),
                place_for(task, **session.env()),
                stdin=task.brief(),
                on_line=lambda line: self._hear(session, line),
                hide=self.secrets,
            )
        finally:  # a session that is cancelled has spent money too
            if session.usd or any(map(any, session.tokens.values())):
                task.trace.spend(self._usage(session, time.monotonic() - started))
        if session.fault:
            raise self._failure(session)
        if session.ended:
            return session.text.strip()
        evidence = finished.tail(task.trace.redact)
        if re.search(BAD_OPTION, finished.stderr, re.I | re.M):
            raise ForeplanError(
                f"{self.settings.use} does not take Foreplan's options\n{evidence}\n"
                f"  Update it: Foreplan needs version {session.version} or later."
            )
        raise Retry(f"{self.name} exited with status {finished.code} and no result\n{evidence}".strip())

    def _hear(self, session: Dialect, line: str) -> bool:
        if session.ended:  # what it says while it is being ended changes nothing
            return True
        try:
            event = json.loads(line)
        except ValueError:
            event = None
        trace = session.task.trace
        for entry in session.read(event) if isinstance(event, dict) else [line]:
            if entry.strip():
                trace.log(trace.redact(entry)[:MAX_LOG_ENTRY])
        if (
            not session.ended
            and session.usd
            and session.dollars is not None
            and session.usd >= session.dollars
        ):
            raise self._over_budget()
        return session.ended

    def _usage(self, session: Dialect, seconds: float) -> Usage:
        sent, cached, received = map(sum, zip((0, 0, 0), *session.tokens.values(), strict=True))
        return Usage(
            role=session.task.role,
            model=":".join(filter(None, (self.settings.use, session.model or self.settings.model))),
            input_tokens=sent,
            cached_tokens=cached,
            output_tokens=received,
            usd=session.usd,
            seconds=seconds,
        )

    def _over_budget(self) -> OverBudget:
        return OverBudget(
            f"{self.name} spent the rest of the budget\n  Raise usd under [budget] in foreplan.toml."
        )

    def _failure(self, session: Dialect) -> Exception:
        said = session.task.trace.redact(session.text)[:MAX_LOG_ENTRY] or "it gave no reason"
        match session.fault:
            case "limit":
                return RateLimited(f"{self.name} is rate limited ({said})", after=session.after)
            case "budget":
                return self._over_budget()
            case "refusal":
                return Failed(f"{self.name} refused the task: {said}")
            case "login":
                withheld = (
                    ", and that `secrets` in foreplan.toml does not withhold it" if self.secrets else ""
                )
                remedy = f"Run `{session.login}`, or check its key{withheld}."
                return ForeplanError(f"{self.name} is not signed in ({said})\n  {remedy}")
            case "setup":
                remedy = "Check its account, and its model under [agents] in foreplan.toml."
                return ForeplanError(f"{self.name} cannot use its model ({said})\n  {remedy}")
        return Retry(f"{self.name} failed: {said}", after=session.after)
