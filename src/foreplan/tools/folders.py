"""Running users' code in its project's folder, inside a process that may be someone else's.

The current folder belongs to the whole process, and a host program and its other projects rely on it.

- On Linux a tool's thread is given a current folder of its own, so nothing else moves.
- An async tool shares its thread with the host's coroutines, so the process is moved for each stretch
  between two awaits, and moved back. Its tasks and its `asyncio.to_thread` calls follow it. The command
  line has no host to disturb, so there the process stays for the whole call, and any thread follows.
- Where a thread cannot have its own (macOS, and containers that forbid `unshare`), the process is moved
  while the tool runs.

Moves of the process to different folders take turns.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

from msgspec import Struct

from foreplan.errors import ForeplanError
from foreplan.tools import threads

T = TypeVar("T")
_CLONE_FS = 0x200


class _Stay(Struct, eq=False):
    """A period for which some code needs the process to be in a folder."""

    folder: str
    outer: _Stay | None  # a tool may run a plan of another project
    inner: int = 0  # nested stays under way; while there are any, this stay blocks no other


class _Process:
    """Moves the process between folders, and makes stays in different folders take turns."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting = 0
        self._stays: list[_Stay] = []
        self._home: str | None = None

    def enter(self, folder: str, at: str, *, wait: bool = True) -> _Stay | None:
        """Begin a stay. `at` is where the code last was: `folder`, unless it has changed folder itself."""
        stay = _Stay(folder, _stay.get())
        with self._lock:
            if stay.outer:
                stay.outer.inner += 1
                self._changed.notify_all()
            try:
                while self._stays and not all(s.folder == folder or s.inner for s in self._stays):
                    if not wait:
                        return None
                    self._waiting += 1
                    self._changed.wait()
                    self._waiting -= 1
                if (here := current()) != at:
                    _go(at if at == folder or os.path.isdir(at) else folder)
                if not self._stays:
                    self._home = here
                self._stays.append(stay)
                return stay
            finally:
                if stay.outer and stay not in self._stays:
                    stay.outer.inner -= 1

    def leave(self, stay: _Stay) -> None:
        with self._lock:
            if stay not in self._stays:  # the stay began before a fork
                return
            self._stays.remove(stay)
            if stay.outer:
                stay.outer.inner -= 1
            if self._waiting:
                self._changed.notify_all()
            if folder := self._stays[-1].folder if self._stays else self._home:
                try:  # noqa: SIM105  it is on the path of every call
                    os.chdir(folder)
                except OSError:
                    pass


class _Thread(threading.local):
    alone = False  # whether it has a current folder of its own
    caller: asyncio.AbstractEventLoop | None = None  # the loop that awaits the thread's work


_process = _Process()
os.register_at_fork(after_in_child=lambda: _Process.__init__(_process))
_thread = _Thread()
# In the child, the forking thread is the whole process.
os.register_at_fork(after_in_child=lambda: vars(_thread).clear())
_stay: ContextVar[_Stay | None] = ContextVar("stay", default=None)
_task_folder: ContextVar[str | None] = ContextVar("task_folder", default=None)


def current() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return None


def _go(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise ForeplanError(f"cannot work in {folder}: {error.strerror}\n  Put the folder back.") from None


@cache
def _libc() -> Any:
    """libc, if it has `unshare`. PyDLL keeps the GIL, since releasing it costs more than these calls do."""
    with suppress(ImportError, OSError):
        import ctypes

        if sys.platform == "linux" and hasattr(libc := ctypes.PyDLL(None), "unshare"):
            return libc
    return None


def on_thread(
    folder: str,
    work: Callable[[], T],
    strayed: Callable[[Future[T]], None] | None = None,
    alone: bool = False,
) -> Coroutine[Any, Any, T]:
    """Do the work in the folder. See `threads.call` for `strayed` and `alone`."""
    return threads.call(partial(_on_own_thread, folder, work, asyncio.get_running_loop()), strayed, alone)


def start(folder: str, work: Callable[[], T]) -> Future[T]:
    """`on_thread` for a caller that has no loop."""
    return threads.submit(partial(_on_own_thread, folder, work, None))


def start_shared(thread: threading.Thread) -> None:
    """Start a thread that shares the process's folder.

    A thread that a tool's thread started would stay in that tool's folder.
    """
    if _thread.alone and _thread.caller is not None and _thread.caller.is_running():
        _thread.caller.call_soon_threadsafe(thread.start)
    else:
        thread.start()


def _on_own_thread(folder: str, work: Callable[[], T], caller: asyncio.AbstractEventLoop | None) -> T:
    _task_folder.set(None)
    # Unshare on every call, to separate from any threads that an earlier tool started from this one.
    if (libc := _libc()) is not None and libc.unshare(_CLONE_FS) == 0:
        _thread.alone, _thread.caller = True, caller
        if libc.chdir(os.fsencode(folder)) != 0:
            _go(folder)  # raises an error that names the cause
        return work()
    with inside(folder):
        return work()


@contextmanager
def inside(folder: str) -> Iterator[_Stay]:
    """Be in the folder, on any thread, and go back afterwards."""
    process = _Process() if _thread.alone else _process
    stay = process.enter(folder, folder)
    assert stay is not None
    token = _stay.set(stay)
    try:
        yield stay
    finally:
        _stay.reset(token)
        process.leave(stay)


async def on_loop(folder: str, begin: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
    """Await a coroutine, and put the process in the folder whenever that coroutine runs."""
    if _is_command_line():
        with inside(folder) as stay:
            stay.inner += 1  # let other stays go first: one that waited for this could block the loop
            return await _stepped(folder, begin(*args))
    token = _task_folder.set(folder)
    follower = _Follower.of(asyncio.get_running_loop())
    try:
        return await _stepped(folder, begin(*args))
    finally:
        follower.release()
        _task_folder.reset(token)


def adopt(loop: asyncio.AbstractEventLoop) -> None:
    """Install the follower for good. The loop is Foreplan's own, so it need not be restored after a call."""
    _Follower.of(loop)


@cache
def _is_command_line() -> bool:
    if "foreplan.cli" not in sys.modules:
        return False
    main = getattr(sys.modules.get("__main__"), "main", None)
    return getattr(main, "__module__", None) == "foreplan.cli"


@types.coroutine
def _stepped(folder: str, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Drive a coroutine, entering the folder for each stretch between two awaits."""
    process = _Process() if _thread.alone else _process
    here = folder
    thrown: BaseException | None = None
    try:
        while True:
            while (stay := process.enter(folder, here, wait=False)) is None:
                try:
                    yield from asyncio.sleep(0.005).__await__()
                except asyncio.CancelledError as error:
                    thrown = error
            token = _stay.set(stay)
            try:
                awaited = work.send(None) if thrown is None else work.throw(thrown)
                # A chdir by the coroutine lasts until the coroutine ends.
                here, thrown = current() or folder, None
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            finally:
                _stay.reset(token)
                process.leave(stay)
            try:
                yield awaited
            except GeneratorExit:
                raise
            except BaseException as error:
                thrown = error
    finally:
        work.close()


class _Follower:
    """A task factory that keeps an async tool's tasks and `to_thread` calls in the tool's folder."""

    def __init__(self, loop: Any) -> None:
        self.previous, self.calls = loop.get_task_factory(), 0
        self._loop, self._run_in_executor = loop, loop.run_in_executor
        loop.set_task_factory(self)
        if hasattr(loop, "__dict__"):  # a loop that is written in C has none
            loop.run_in_executor = self._hand_over

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> _Follower:
        present = loop.get_task_factory()
        follower = present if isinstance(present, _Follower) else cls(loop)
        follower.calls += 1
        return follower

    def release(self) -> None:
        self.calls -= 1
        if self.calls:
            return
        if self._loop.get_task_factory() is self:
            self._loop.set_task_factory(self.previous)
        if self._loop.run_in_executor == self._hand_over:
            self._loop.run_in_executor = self._run_in_executor

    def _hand_over(self, executor: Any, function: Callable[..., Any], *args: Any) -> Any:
        if executor is not None or (folder := _task_folder.get()) is None:
            return self._run_in_executor(executor, function, *args)
        # Through the loop's own pool, which limits how many run at once.
        return self._run_in_executor(None, lambda: start(folder, partial(function, *args)).result())

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        make = self.previous or (lambda loop, work, **options: asyncio.Task(work, loop=loop, **options))
        if (folder := _task_folder.get()) is None:
            return make(loop, work, **options)
        task = make(loop, _followed(folder, work), **options)
        task.add_done_callback(lambda _: work.close())  # the task may be cancelled before it starts
        return task


async def _followed(folder: str, work: Coroutine[Any, Any, T]) -> T:
    return await _stepped(folder, work)
