"""Threads for sync tools.

The standard pool would cap the lanes at its size, and wait at exit for a tool that hangs. Here work never
waits for other work: a thread that takes a piece, and leaves more in the queue, first calls another thread.
So slow calls each get a thread, and quick ones share a few.
"""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 30
_BRIEF = 0.0005  # seconds for which a lone call may hold up its loop: about as long as a commit does


class _Work:
    """One call. Its end is reported to `ended` while a task waits for it, and otherwise to `future`."""

    __slots__ = ("begun", "context", "ended", "error", "function", "future", "latch", "over", "result")

    def __init__(self, function: Callable[[], Any], ended: asyncio.Future[None] | None = None) -> None:
        self.function, self.ended, self.context = function, ended, contextvars.copy_context()
        self.latch: threading.Lock | None = None  # released at the end, for a caller that blocks
        self.future: Future[Any] | None = None
        self.result: Any = None
        self.error: BaseException | None = None
        self.begun = self.over = False

    def settle(self, future: Future[Any]) -> None:
        if self.error is None:
            future.set_result(self.result)
        else:
            future.set_exception(self.error)


class _Threads:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[_Work] = deque()
        # Each idle thread sleeps until its lock, its "bell", is released.
        self._idle: list[threading.Lock] = []
        self._count = 0
        self._called = False  # a thread is on its way to the queue
        # Finished work, by the loop that has yet to be told.
        self._ends: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}

    def add(self, work: _Work) -> None:
        with self._lock:
            if not self._called:
                self._call_thread()
            self._queue.append(work)

    def add_and_wait(self, work: _Work, loop: asyncio.AbstractEventLoop) -> None:
        """Block briefly for the work. If it takes longer, its end is reported to `work.ended`."""
        work.latch = threading.Lock()
        work.latch.acquire()
        self.add(work)
        if not work.latch.acquire(timeout=_BRIEF):
            with self._lock:
                if not work.over:
                    work.ended = loop.create_future()

    def abandon(self, work: _Work) -> Future[Any] | None:
        """Stop waiting for the work, and give the future of its end.

        None if it never began, and now won't.
        """
        with self._lock:
            work.ended = None
            if not work.begun:
                work.over = True
                return None
            work.future = future = Future[Any]()
            if work.over:
                work.settle(future)
            return future

    def _call_thread(self) -> None:
        if self._idle:
            self._idle.pop().release()
        else:
            try:
                threading.Thread(target=self._serve, name="foreplan-tool", daemon=True).start()
            except RuntimeError:
                if not self._count:
                    raise
                return  # at the system's limit, the queue waits for a thread to finish
            self._count += 1
        self._called = True

    def _serve(self) -> None:
        bell = threading.Lock()
        bell.acquire()
        while True:
            with self._lock:
                self._called = False
                work = self._next(bell)
            while work is not None:
                work = self._do(work, bell)
            while not bell.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if bell in self._idle:
                        self._idle.remove(bell)
                        self._count -= 1
                        return

    def _next(self, bell: threading.Lock) -> _Work | None:
        """Take the next work from the queue. If there is none, list the thread as idle."""
        while self._queue:
            if not (work := self._queue.popleft()).over:
                work.begun = True
                if self._queue and not self._called:
                    self._call_thread()
                return work
        self._idle.append(bell)
        return None

    def _do(self, work: _Work, bell: threading.Lock) -> _Work | None:
        """Do the work and report its end. Gives the thread's next work."""
        try:
            work.result = work.context.run(work.function)
        except BaseException as error:
            work.error = error
        loop = None
        # Become idle before reporting the result, so that the next step of a chain reuses this thread.
        with self._lock:
            work.over, future, following = True, work.future, self._next(bell)
            if work.ended is not None:
                ends = self._ends.setdefault(home := work.ended.get_loop(), [])
                loop = None if ends else home  # one visit to a loop tells of all that has ended by then
                ends.append(work.ended)
        if work.latch is not None:
            work.latch.release()
        if future is not None:
            work.settle(future)
        elif loop is not None:
            try:
                loop.call_soon_threadsafe(self._tell, loop)
            except RuntimeError:  # the loop has been closed
                self._ends.pop(loop, None)
        return following

    def _tell(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            ends = self._ends.pop(loop)
        for ended in ends:
            if not ended.done():
                ended.set_result(None)


_threads = _Threads()
os.register_at_fork(after_in_child=lambda: _Threads.__init__(_threads))


async def call(
    function: Callable[[], T], strayed: Callable[[Future[T]], None] | None = None, alone: bool = False
) -> T:
    """Run the function on a thread. If cancelled after it has begun, give `strayed` the future of its end.

    A call that is `alone` has no others to keep waiting, so it first blocks for a moment. For a quick
    function, that is far cheaper than waking the loop.
    """
    loop = asyncio.get_running_loop()
    if alone:
        _threads.add_and_wait(work := _Work(function), loop)
    else:
        _threads.add(work := _Work(function, loop.create_future()))
    try:
        # Yield even if it has ended, so that what its thread has sent to the loop comes first.
        await (work.ended or asyncio.sleep(0))
    except asyncio.CancelledError:
        if (future := _threads.abandon(work)) is not None and strayed is not None:
            strayed(future)
        raise
    if work.error is not None:
        raise work.error
    return work.result  # type: ignore[no-any-return]


def submit(function: Callable[[], T]) -> Future[T]:
    """`call` for a caller that has no loop."""
    work = _Work(function)
    work.future = future = Future[T]()
    _threads.add(work)
    return future
