"""Long work at the command line: its progress, its prompts, and interrupting it."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Coroutine
from contextlib import ExitStack
from typing import Any, TypeVar

from foreplan import Project, RunResult
from foreplan.cli import output
from foreplan.cli.asking import Asker
from foreplan.cli.progress import Progress
from foreplan.cli.screen import Screen
from foreplan.plan.words import listing

FRAME = 0.1  # seconds
_T = TypeVar("_T")


class Driver:
    """`total` is the number of runs, if there are several. If `quiet`, only their trouble gets a line."""

    def __init__(self, project: Project, total: int | None = None, quiet: bool = False) -> None:
        self._project, self.screen = project, Screen()
        self.progress = Progress(self.screen, total, quiet)
        self.asker = Asker(project, self.screen, self.progress)
        self.screen.footer = self.progress.footer
        self._signals = 0

    def results(self) -> list[RunResult]:
        """Each run that was taken up, as it stands now."""
        return [self._project.status(id) for id in self.progress.seen]

    def drive(self, work: Coroutine[Any, Any, _T], activity: str = "") -> _T:
        """Do the work, with a live view and prompts if there is a terminal.

        After a signal, raises KeyboardInterrupt once the work has wound down.
        """
        try:
            return asyncio.run(self._attend(work, activity))
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None

    async def _attend(self, work: Coroutine[Any, Any, _T], activity: str) -> _T:
        project, loop = self._project, asyncio.get_running_loop()
        task = loop.create_task(work)

        def on_signal(number: int, frame: object) -> None:
            self._signals += 1
            if self._signals > 2:  # the loop may be stuck in a tool; this is as safe as a crash
                self.screen.close()
                os._exit(output.INTERRUPTED)
            loop.call_soon_threadsafe(self._interrupt, task, self._signals == 1)

        def on_continue(number: int, frame: object) -> None:
            self.screen.resume()

        handlers = {signal.SIGINT: on_signal, signal.SIGTERM: on_signal, signal.SIGCONT: on_continue}
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
            handlers[signal.SIGHUP] = on_signal
        with ExitStack() as stack:
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
            stack.callback(setattr, project, "approver", project.approver)
            project.approver = project.approver or self.asker
            stack.enter_context(project.subscribe(self.progress))
            stack.callback(self.screen.close)
            self.screen.open()
            self.progress.doing(activity)
            while not task.done():
                await asyncio.wait([task], timeout=FRAME)
                self.screen.draw()
        return task.result()

    def _interrupt(self, task: asyncio.Task[Any], first: bool) -> None:
        names = listing(self.progress.unstoppable())
        if not names:
            self.screen.print(("Interrupting.", "yellow"))
        elif first:
            self.screen.print(
                ("Interrupting. ", "yellow"), f"Waiting for {names}, which must not happen twice."
            )
            self.screen.print(("Interrupt again to cut that off, and leave it in doubt.", "dim"))
        else:
            self.screen.print((f"Cutting off {names}.", "yellow"))
        task.cancel()
