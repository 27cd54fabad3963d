"""The sync API runs on one shared event loop in a thread of its own.

So runs started from several threads share their lanes, and a notebook's own loop is no obstacle.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from foreplan.errors import ForeplanError
from foreplan.tools import folders

_T = TypeVar("_T")
_NAME = "foreplan-engine"
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()
os.register_at_fork(after_in_child=_loops.clear)


def wait(work: Coroutine[Any, Any, _T]) -> _T:
    """Run the coroutine on the shared loop. Ctrl-C cancels it, and is raised once the work has ended."""
    if threading.current_thread().name == _NAME:
        work.close()
        raise ForeplanError(
            "an async tool cannot call Foreplan's sync API\n  Use arun, aplan and their like."
        )
    ours, ended = loop(), threading.Event()
    tasks: list[asyncio.Task[_T]] = []

    def begin() -> None:
        tasks.append(ours.create_task(work))
        tasks[0].add_done_callback(lambda task: ended.set())

    ours.call_soon_threadsafe(begin)
    interrupt = None
    while not ended.is_set():
        try:
            ended.wait(0.2)  # poll, because a signal delivered to another thread would not wake this wait
        except KeyboardInterrupt as error:
            interrupt = error
            ours.call_soon_threadsafe(lambda: tasks[0].cancel())
    if interrupt is not None:
        raise interrupt
    return tasks[0].result()


def loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            folders.adopt(_loops[0])
            folders.start_shared(threading.Thread(target=_serve, args=(_loops[0],), name=_NAME, daemon=True))
        return _loops[0]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # a task raised it, and that task's caller will get it
            loop.run_forever()
