"""`foreplan serve`."""

from __future__ import annotations

import asyncio
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import common, output
from foreplan.errors import ForeplanError


def serve(
    *, port: Annotated[int, Parameter(help="The port, on 127.0.0.1. The default is any free one.")] = 0
) -> None:
    """Review plans and follow runs in a browser.

    Prints the page's address. Whoever has the token in it can approve and run plans as you.
    Ctrl-C stops the server and interrupts the runs that it started.
    """
    from foreplan.web import server

    def ready(address: str) -> None:
        print(address, flush=True)
        output.tell("Open that address in a browser. Ctrl-C stops the server.")

    if not 0 <= port <= 65535:
        raise ForeplanError(f"--port must be from 0 to 65535, not {port}")
    with common.opened() as (project, parts):
        parts.person(None)  # a step or an agent may not hand itself the token
        asyncio.run(server.serve(project, port, ready, output.tell))
