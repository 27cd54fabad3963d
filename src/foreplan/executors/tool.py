"""Tool steps, and the threads that outlive them."""

from __future__ import annotations

import asyncio
import hashlib
import time
import traceback
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from foreplan import locks
from foreplan.core.protocols import Attempt, Outcome
from foreplan.tools.toolbox import Toolbox

PATIENCE = 10.0  # seconds to wait for a thread, which nothing can end


class ToolRunner:
    """Calls tools, and keeps track of strays: threads that go on after their call was cancelled.

    A stray holds a file lock until it returns or its process dies, so that other processes can see it.
    Any other call needs no lock, since the engine that waits for it owns the run.
    """

    def __init__(self, toolbox: Toolbox, folder: Path) -> None:
        self._toolbox, self._folder = toolbox, folder
        self._strays: dict[str, Future[Outcome]] = {}

    async def call(self, name: str, attempt: Attempt) -> Outcome:
        try:
            tool = await self._toolbox.get(name)
            return await tool.call(attempt.args, attempt, self._strayed)
        except Exception as error:
            outcome = Outcome.of(error)
            if outcome.result == "unknown":
                attempt.trace.log(_traceback(error))
            return outcome

    def alive(self, attempt: Attempt) -> bool:
        if stray := self._strays.get(attempt.token):
            return not stray.done()
        if not (path := self._lock(attempt)).exists():
            return False
        if not (held := locks.is_locked(path)):
            path.unlink(missing_ok=True)
        return held

    async def recover(self, attempt: Attempt) -> Outcome | None:
        """The late outcome of a thread, or None if there is no thread to tell of."""
        deadline = time.monotonic() + PATIENCE
        while self.alive(attempt):
            if time.monotonic() > deadline:
                reason = f'tool "{attempt.step.tool}" is still running, in a thread that cannot be ended'
                return Outcome("stopped", reason=reason, alive=True)
            await asyncio.sleep(0.02)
        if (stray := self._strays.pop(attempt.token, None)) is None:
            return None
        return Outcome.of(error) if (error := stray.exception()) else stray.result()

    def _strayed(self, attempt: Attempt, future: Future[Outcome]) -> None:
        self._strays[attempt.token] = future
        path = self._lock(attempt)
        with suppress(OSError):  # on a full disk, the cancellation must still go through
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_suffix(".new")  # lock before renaming: an unlocked file means a dead thread
            held = locks.create(draft)
            draft.replace(path)

            def release(_: Future[Outcome]) -> None:
                path.unlink(missing_ok=True)
                locks.release(held)

            future.add_done_callback(release)

    def _lock(self, attempt: Attempt) -> Path:
        return self._folder / f"{hashlib.sha256(attempt.token.encode()).hexdigest()[:32]}.lock"


def _traceback(error: BaseException) -> str:
    """The traceback for the tool's author, without Foreplan's own frames."""
    report = traceback.TracebackException.from_exception(error)
    ours = (f"{Path(__file__).parent}/", f"{Path(__file__).parents[1]}/tools/")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()
