"""Threads for sync tools.

The standard pool would cap the lanes at its size, and wait at exit for a tool that hangs.
"""

from __future__ import annotations

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
_Inbox: TypeAlias = "SimpleQueue[tuple[Future[Any], contextvars.Context, Callable[[], Any]]]"

_IDLE_SECONDS = 30
_idle: dict[_Inbox, bool] = {}  # one atomic pop decides between giving a thread work and letting it go
os.register_at_fork(after_in_child=_idle.clear)


def submit(work: Callable[[], T]) -> Future[T]:
    """Start the work now, on an idle thread or a new one."""
    try:
        inbox, _ = _idle.popitem()
    except KeyError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="foreplan-tool", daemon=True).start()
    future: Future[T] = Future()
    inbox.put((future, contextvars.copy_context(), work))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            _carry_out(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            if _idle.pop(inbox, False):
                return


def _carry_out(inbox: _Inbox, future: Future[T], context: contextvars.Context, work: Callable[[], T]) -> None:
    # Idle before the result is out, so that the next step of a chain finds this thread.
    if not future.set_running_or_notify_cancel():
        _idle[inbox] = True
        return
    try:
        result = context.run(work)
    except BaseException as error:
        _idle[inbox] = True
        future.set_exception(error)
    else:
        _idle[inbox] = True
        future.set_result(result)
