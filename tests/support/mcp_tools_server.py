"""An MCP server that lists one tool a page. With a listening socket's number, it speaks HTTP."""

import asyncio
import json
import os
import socket
import sys

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

ADD = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
ANY = {"type": "object"}
LETTERS = ANY | {"properties": {"word": {"pattern": r"^\p{L}+$"}, "code": {"pattern": "^[a-z]+$"}}}
TOOLS = [
    types.Tool(name="add", input_schema=ADD, annotations=types.ToolAnnotations(read_only_hint=True)),
    types.Tool(name="who", input_schema=LETTERS, annotations=types.ToolAnnotations(idempotent_hint=True)),
    *(types.Tool(name=name, input_schema=ANY) for name in ("fail", "die", "hang")),
]


async def list_tools(ctx, params):
    at = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(tools=[TOOLS[at]], next_cursor=str(at + 1) if TOOLS[at + 1 :] else None)


async def call_tool(ctx, params):
    if params.name == "add":
        return types.CallToolResult(content=[], structured_content={"sum": sum(params.arguments.values())})
    if params.name == "die":
        os._exit(1)
    if params.name == "hang":
        open(params.arguments["touch"], "w").close()
        await asyncio.Event().wait()
    header = ctx.request.headers.get("authorization") if ctx.request else None
    who = json.dumps({"pid": os.getpid(), "header": header, "env": dict(os.environ)})
    failed = params.name == "fail"
    return types.CallToolResult(
        content=[types.TextContent(text="no luck" if failed else who)], is_error=failed
    )


async def over_stdio(server):
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


if __name__ == "__main__":
    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    if sys.argv[1:]:
        http = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error"))
        http.run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        asyncio.run(over_stdio(server))
