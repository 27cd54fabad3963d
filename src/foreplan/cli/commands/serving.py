"""The commands that serve until they are stopped: `serve`, `mcp` and `worker`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from foreplan.cli.commands import Lanes, Model
from foreplan.cli.common import open_project
from foreplan.cli.output import tell
from foreplan.cli.parsing import Parameter
from foreplan.errors import ForeplanError


def serve(
    *, port: Annotated[int, Parameter(help="The port, on 127.0.0.1. The default is any free one.")] = 0
) -> None:
    """Review plans and follow runs in a browser.

    Prints the page's address. Whoever has the token in it can approve and run plans as you.
    Runs go on when their time, signal or answer comes. Ctrl-C stops the server and interrupts its runs.
    """
    from foreplan.web import server

    def ready(address: str) -> None:
        print(address, flush=True)
        tell("Open that address in a browser. Ctrl-C stops the server.")

    if not 0 <= port <= 65535:
        raise ForeplanError(f"--port must be from 0 to 65535, not {port}")
    with open_project() as project:
        project.user()  # a step or an agent may not hand itself the token
        asyncio.run(server.serve(project, port, ready, tell))


def mcp() -> None:
    """Offer this project to a coding agent, as an MCP server on stdin and stdout.

    The agent can write, check, show, start and follow plans. It cannot approve, answer or resolve.
    """
    from foreplan.mcp.server import server

    # While it serves, a tool's prints go to stderr. Held in a buffer, they would reach the client at exit.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    server(Path.cwd()).run()


def worker(
    *,
    queue: Annotated[str | None, Parameter(help="The queue to serve, if not that under [temporal].")] = None,
    lanes: Lanes = None,
    model: Model = None,
) -> None:
    """Carry out steps from a Temporal task queue, in this folder.

    Ctrl-C lets the attempts under way finish. A second Ctrl-C stops them.
    """
    with open_project(model=model, lanes=lanes) as project:
        project.work(queue, progress=tell)
