"""The server's hold on the project: its settings as they now stand, and the runs that it drives."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from foreplan.core.views import RunResult
from foreplan.errors import ForeplanError
from foreplan.project import runs
from foreplan.project.api import Project, parts_of
from foreplan.project.parts import Parts
from foreplan.web.reloader import Reloader

_T = TypeVar("_T")
_GLANCE = 0.05


class Desk:
    def __init__(self, project: Project) -> None:
        self.closing = False
        self.faults: dict[str, str] = {}  # why a run that was driven here could not go on
        self.driving: dict[str, tuple[asyncio.Task[RunResult], Parts]] = {}
        self.tasks: dict[asyncio.Task[Any], Parts] = {}
        self.starting = asyncio.Lock()  # so that two requests do not both take up one run
        self._reloader = Reloader(project)
        self._users = 0
        # Off the engine's loop, and many, so that a large plan or a slow tool holds up only its own page.
        self._threads = ThreadPoolExecutor(64, "foreplan-web")

    @property
    def parts(self) -> Parts:
        """Good for reading the journal, even while the settings are invalid."""
        return parts_of(self._reloader.project)

    def project(self) -> Project:
        """For anything that decides or acts. Call it through `in_thread`."""
        return self._reloader.current()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Projects with earlier settings are closed once no request or task can be using them."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and not self.closing:
                retired = self._reloader.retired
                for old in [old for old in retired if parts_of(old) not in self.tasks.values()]:
                    retired.remove(old)
                    self._threads.submit(old.close)

    def fresh(self) -> Parts:
        return parts_of(self.project())

    def outdated(self) -> list[str]:
        """The runs that are being driven under settings which have since changed."""
        return [id for id, (_, parts) in self.driving.copy().items() if parts is not self.parts]

    async def in_thread(self, work: Callable[..., _T], *args: Any) -> _T:
        with self.in_use():
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def spawn(self, parts: Parts, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Work that outlives its request, and is interrupted when the server stops."""
        if self.closing:
            work.close()
            raise ForeplanError("the server is stopping\n  Start it again with: foreplan serve")
        task = asyncio.create_task(work)
        self.tasks[task] = parts
        task.add_done_callback(self.tasks.pop)
        return task

    async def drive(self, parts: Parts, work: Coroutine[Any, Any, RunResult], name: Callable[[], str]) -> str:
        """Give the run's id once it is under way, or raise what refused it."""
        task = self.spawn(parts, work)
        while True:
            await asyncio.wait([task], timeout=_GLANCE)
            if task.done() or parts.live(name()):
                break
        id = task.result().run if task.done() else name()
        self.faults.pop(id, None)
        if not task.done():
            self.driving[id] = task, parts
            task.add_done_callback(lambda task: self._left(id, task))
        elif not parts.journal.runs(family=id):
            raise ForeplanError(f"{task.result().reason}\n  Look at the plan again, and approve it.")
        return id

    def _left(self, id: str, task: asyncio.Task[RunResult]) -> None:
        if id in self.driving and self.driving[id][0] is task:
            del self.driving[id]
        if not task.cancelled() and (error := task.exception()):
            self.faults[id] = self.explain(error)
            if not isinstance(error, ForeplanError):
                logging.getLogger("foreplan").error("run %s stopped", id, exc_info=error)

    async def held(self, id: str) -> bool:
        """Whether an engine holds the run, and will hear of all that has been recorded so far."""
        while self.parts.live(id):
            if await self.in_thread(lambda: self.parts.find(id).stop is None):
                return True
            await asyncio.sleep(_GLANCE)  # its engine has stopped, and is about to let go
        return False

    async def resume(self, id: str) -> None:
        async with self.starting:
            try:
                if not await self.held(id):
                    parts = await self.in_thread(self.fresh)
                    await self.drive(parts, runs.resume(parts, parts.find(id)), lambda: id)
            except ForeplanError as error:
                self.faults[id] = self.explain(error)  # an answer's form is gone before it could say so
                raise

    def explain(self, error: BaseException) -> str:
        return self.parts.scrub(str(error) or type(error).__name__).replace(f"{self.parts.root}/", "")

    def interrupt(self, id: str) -> None:
        if id not in self.driving:
            raise ForeplanError(f"this server is not running {id}\n  Press Ctrl-C where it was started.")
        if not (task := self.driving[id][0]).cancelling():  # a second time would cut off its `once` calls
            task.cancel()

    def stop(self) -> None:
        """As Ctrl-C does: `once` calls finish, unless this is called again."""
        for task in self.tasks:
            if self.closing or not task.cancelling():
                task.cancel()
        self.closing = True

    async def close(self) -> None:
        if self.tasks:
            await asyncio.wait(list(self.tasks))
        for project in (*self._reloader.retired, self._reloader.project):
            await self.in_thread(project.close)
        self._threads.shutdown()
