"""The server's hold on the project: its settings as they now stand, and the runs that it drives."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from foreplan import Launch, Project, RunResult
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.plan.secrets import mask
from foreplan.views.listing import RunSummary
from foreplan.web.reloader import Reloader

_T = TypeVar("_T")
MOST_WOKEN = 64  # runs that are open at once, before others that are due must wait


class ServerState:
    def __init__(self, project: Project) -> None:
        self.closing = False
        self._faults: dict[str, tuple[float, str]] = {}  # when and why a run could not go on here
        self.driving: dict[str, tuple[asyncio.Task[RunResult], Project]] = {}
        self.progress: dict[str, str] = {}  # by run: what is being done with its branch
        self.shipments: dict[str, dict[str, Json]] = {}  # by run: how its last shipping here went
        self.tasks: dict[asyncio.Task[Any], Project] = {}
        self._reloader = Reloader(project)
        self._users = 0
        # Off the engine's loop, and many, so that a large plan or a slow tool holds up only its own page.
        self._threads = ThreadPoolExecutor(64, "foreplan-web")

    @property
    def latest(self) -> Project:
        """The project as it last loaded. It serves for reading runs, even while the settings are invalid."""
        return self._reloader.project

    def current(self) -> Project:
        """The project as its files now describe it, for deciding or acting. Call it through `in_thread`."""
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
                for old in [old for old in retired if old not in self.tasks.values()]:
                    retired.remove(old)
                    self._threads.submit(old.close)

    def outdated(self) -> list[str]:
        """The runs that are being driven under settings which have since changed."""
        return [id for id, (_, project) in self.driving.copy().items() if project is not self.latest]

    async def in_thread(self, work: Callable[..., _T], *args: Any) -> _T:
        with self.in_use():
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, *args)

    def spawn(self, project: Project, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Work that outlives its request, and is interrupted when the server stops."""
        if self.closing:
            work.close()
            raise ForeplanError("the server is stopping\n  Start it again with: foreplan serve")
        return self._keep(project, asyncio.create_task(work))

    def _keep(self, project: Project, task: asyncio.Task[_T]) -> asyncio.Task[_T]:
        self.tasks[task] = project
        task.add_done_callback(self.tasks.pop)
        return task

    async def launch(self, project: Project, launching: Coroutine[Any, Any, Launch]) -> Launch:
        """Wait until a run is under way, and keep hold of it if this server is to carry it out."""
        launched = await self.spawn(project, launching)
        self._faults.pop(id := launched.run, None)
        if (task := launched.task) is not None:
            self._keep(project, task)
            self.driving[id] = task, project
            task.add_done_callback(lambda task: self._stopped(id, task))
            if self.closing:  # the signal came as it was starting
                task.cancel()
        return launched

    def _stopped(self, id: str, task: asyncio.Task[RunResult]) -> None:
        if id in self.driving and self.driving[id][0] is task:
            del self.driving[id]
        if not task.cancelled() and (error := task.exception()):
            self._note_fault(id, error)
            if not isinstance(error, ForeplanError):
                logging.getLogger("foreplan").error("run %s stopped", id, exc_info=error)

    async def resume(self, id: str) -> None:
        try:
            project = await self.in_thread(self.current)
            await self.launch(project, project.relaunch(id))
        except ForeplanError as error:
            self._note_fault(id, error)
            raise

    async def resume_when_due(self) -> None:
        async for id in self.latest.due():
            while len(self.driving) >= MOST_WOKEN:
                await asyncio.wait([task for task, _ in self.driving.values()], return_when="FIRST_COMPLETED")
            try:
                if id not in self.driving and await self.in_thread(self._has_tools, id):
                    await self.resume(id)
            except ForeplanError as error:
                self._note_fault(id, error)

    def _has_tools(self, id: str) -> bool:
        """A program may have given the run tools of its own, and only that program can go on with it."""
        project = self.current()
        return all(it.code != "unknown-tool" for it in project.check(project.watch(id).plan).diagnostics)

    def _note_fault(self, id: str, error: BaseException) -> None:
        self._faults[id] = time.time(), self.explain(error)

    def fault(self, run: RunSummary) -> str | None:
        """Why this server could not go on with the run, unless it has moved since."""
        at, why = self._faults.get(run.id, (0.0, None))
        return None if run.ended or run.live or run.updated_at > at else why

    def explain(self, error: BaseException) -> str:
        text = self.latest.redact(str(error) or type(error).__name__)
        return mask(text).replace(f"{self.latest.folder}/", "")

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
        while self.tasks:
            await asyncio.wait(list(self.tasks))
        for project in (*self._reloader.retired, self._reloader.project):
            await self.in_thread(project.close)
        self._threads.shutdown()
