"""A run in a process of its own, which outlives whoever started it."""

from __future__ import annotations

import asyncio
import os
import pickle
import signal
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from foreplan import settings, telemetry
from foreplan.errors import ForeplanError
from foreplan.project import runs
from foreplan.project.components import Components
from foreplan.project.launch import Launch, launch
from foreplan.project.naming import Request

# An MCP client may end its server's process group or all its descendants, so fork to escape both.
_PROGRAM = f"import os; os.fork() or __import__('{__name__}', fromlist=['main']).main()"


async def start(components: Components, request: Request) -> Launch:
    """Like `launch`, in a new process. That process reads only foreplan.toml, and has no approver to ask."""
    if file := request.document.file:
        request = replace(request, document=replace(request.document, file=file.absolute()))
    ran = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-P", "-c", _PROGRAM],
        input=pickle.dumps(request),
        cwd=components.root,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    if not ran.stdout:
        raise ForeplanError("the run's process ended unexpectedly\n  To see why, start it with foreplan run.")
    reply: Launch | ForeplanError = pickle.loads(ran.stdout)
    if isinstance(reply, ForeplanError):
        raise reply
    return reply


def main() -> None:
    request = pickle.load(sys.stdin.buffer)
    with open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # what tools print is no part of the reply
        with suppress(asyncio.CancelledError):
            asyncio.run(_serve(request, pipe))


async def _serve(request: Request, pipe: BinaryIO) -> None:
    loop, this = asyncio.get_running_loop(), asyncio.current_task()
    assert this is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, this.cancel)
    telemetry.export()
    try:
        with closing(Components(settings.load(Path(), {}))) as components:
            launched = await launch(components, partial(runs.start, components, request))
            _reply(pipe, replace(launched, task=None))
            if launched.task is not None:
                await launched.task
    except ForeplanError as error:
        _reply(pipe, error)


def _reply(pipe: BinaryIO, reply: Launch | ForeplanError) -> None:
    """Send the reply and close the pipe. A second reply, or one whose reader has gone, is dropped."""
    with suppress(OSError, ValueError), pipe:
        pickle.dump(reply, pipe)
