"""A task's `read` tools over MCP, for as long as its agent works, and only for who holds the token."""

from __future__ import annotations

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from foreplan.agents.kit import Kit
from foreplan.agents.protocol import Task
from foreplan.plan import values


class _Http(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # signals are for the run to handle


@asynccontextmanager
async def serve(task: Task, name: str) -> AsyncIterator[tuple[str, str, list[str]]]:
    """Gives the address, the token and the tools' names."""
    kit = Kit(replace(task, survey=False, writes=()), hide=())  # the agent has file tools of its own
    manager = StreamableHTTPSessionManager(_server(kit, name), json_response=True, stateless=True)
    token = secrets.token_urlsafe(24)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        given = Headers(scope=scope).get("authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
            await Response(status_code=403)(scope, receive, send)
        elif scope["method"] != "POST":  # it never has news, so there is no stream to hold open
            await Response(status_code=405)(scope, receive, send)
        else:
            await manager.handle_request(scope, receive, send)

    http = _Http(uvicorn.Config(application, lifespan="off", ws="none", log_config=None, access_log=False))

    async def run(listener: socket.socket) -> None:
        async with manager.run():  # leaving it ends the calls that are still under way
            await http.serve([listener])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(run(listener))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", token, list(kit.tools)
        finally:
            http.should_exit = http.force_exit = True
            await serving


def _server(kit: Kit, name: str) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        hints = types.ToolAnnotations(read_only_hint=True)
        return types.ListToolsResult(
            tools=[
                types.Tool(name=name, description=it.description, input_schema=it.offered, annotations=hints)
                for name, it in kit.tools.items()
            ]
        )

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text = await kit.use(call.name, values.dumps(call.arguments or {}))
        return types.CallToolResult(content=[types.TextContent(text=_boxed(text))])

    return Server(name, on_list_tools=list_tools, on_call_tool=call_tool)


def _boxed(text: str) -> str:
    """Gemini takes any JSON for structured content, and then refuses it unless it is an object."""
    try:
        value = json.loads(text, parse_int=str)
    except ValueError:
        return text
    return text if isinstance(value, dict) else f'{{"result": {text}}}'
