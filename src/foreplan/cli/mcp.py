"""`foreplan mcp`."""

from pathlib import Path


def mcp() -> None:
    """Offer this project to a coding agent, as an MCP server on stdin and stdout.

    The agent can write, check, show, start and follow plans. It cannot approve, answer or resolve.
    """
    from foreplan.mcp.server import server

    server(Path.cwd()).run()
