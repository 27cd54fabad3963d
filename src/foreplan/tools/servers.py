"""MCP servers as tools. Their sessions live on a loop of their own, so that any loop or thread can call."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import tempfile
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from foreplan.core.config import McpConfig
from foreplan.errors import ForeplanError, Retry
from foreplan.plan.catalogue import Rule, ToolSpec
from foreplan.plan.kinds import Effect
from foreplan.plan.model import Json
from foreplan.plan.words import suggest
from foreplan.tools.deferred import ToolError
from foreplan.tools.served import Reported, ServerTool
from foreplan.tools.served_guards import guard

T = TypeVar("T")
CONNECT_SECONDS = 60  # long enough for a launcher that first downloads the server
_QUIET = logging.NullHandler()


class Unreachable(ForeplanError, ConnectionError):
    """No session could be opened, so nothing was asked of the server."""


@dataclass(eq=False)
class _Session:
    client: asyncio.Future[Client] = field(default_factory=asyncio.Future)
    users: int = 0
    holder: asyncio.Task[None] = field(init=False)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


class Server:
    def __init__(self, name: str, config: McpConfig, root: Path, redact: Callable[[str], str]) -> None:
        self._name, self._config, self._root, self.redact = name, config, root, redact
        # Without a handler, the SDK prints an unredacted traceback for each stray line that a server writes.
        logging.getLogger("mcp").addHandler(_QUIET)
        self._reset()
        _servers.add(self)

    def _reset(self) -> None:
        self._session: _Session | None = None
        self._sessions: set[_Session] = set()  # includes lost sessions that still have calls under way
        self._starting = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    def tools(self, rules: Sequence[Rule]) -> dict[str, ServerTool]:
        listed = {tool.name: tool for tool in self._submit(self._list()).result()}
        if name := min(self._config.effects.keys() - listed.keys(), default=None):
            raise ForeplanError(
                f'foreplan.toml gives an effect for "{name}", but MCP server "{self._name}" lacks it\n'
                f"  {suggest(name, listed, 'tools')}"
            )
        tools: dict[str, ServerTool] = {}
        for name, tool in listed.items():
            spec = ToolSpec(
                name=f"{self._name}.{name}",
                description=tool.description or "",
                parameters=_readable(tool.input_schema),
                returns=tool.output_schema,
                effect=self._effect(tool),
            )
            tools[spec.name] = ServerTool(spec, partial(self._send, name, spec.effect == "once"), rules)
        return tools | guard(self._name, self._config, tools)

    async def _send(self, name: str, once: bool, args: dict[str, Json]) -> types.CallToolResult:
        result = await asyncio.wrap_future(self._submit(self._call(name, args, once)))
        if result.is_error:
            texts = (part.text for part in result.content if isinstance(part, types.TextContent))
            said = self.redact(" ".join(texts))  # before the cut, which could split a secret
            raise Reported(f"{self._name}.{name}", said[-4000:])
        return result

    def close(self) -> None:
        if self._running:
            loop, thread = self._running
            self._submit(self._close()).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
            self._reset()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._starting:
            if self._running is None:
                loop = asyncio.new_event_loop()
                self._running = (
                    loop,
                    threading.Thread(target=loop.run_forever, name="foreplan-mcp", daemon=True),
                )
                self._running[1].start()
        return asyncio.run_coroutine_threadsafe(work, self._running[0])

    def _effect(self, tool: types.Tool) -> Effect:
        if tool.name in self._config.effects:
            return self._config.effects[tool.name]
        if self._config.trust_hints and (hints := tool.annotations):
            return "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "once"
        return "once"

    async def _list(self) -> list[types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursor: str | None = None
        seen: set[str | None] = set()
        try:
            async with self._client() as client, asyncio.timeout(CONNECT_SECONDS):
                while True:
                    try:
                        page = await client.list_tools(cursor=cursor)
                    except MCPError as error:
                        if cursor != "" or error.code != types.INVALID_PARAMS:
                            raise
                        break  # an empty cursor is a cursor, but this server meant "no more"
                    known = len(tools)
                    tools |= {tool.name: tool for tool in page.tools}
                    seen.add(cursor)
                    cursor = page.next_cursor
                    if cursor is None or (cursor in seen and len(tools) == known):
                        break
        except ForeplanError:
            raise
        except Exception as error:
            raise self._unreachable(error) from None
        return list(tools.values())

    async def _call(self, name: str, args: dict[str, Json], once: bool) -> types.CallToolResult:
        sent = False
        try:
            async with self._client() as client:
                if once:  # a session that died while idle must not put the step in doubt
                    await client.list_tools()
                sent = True
                return await client.call_tool(name, args)
        except Exception as error:
            if sent:
                raise ToolError(f'the call to MCP server "{self._name}" failed: {_cause(error)}') from None
            if type(error) is ForeplanError:
                raise
            raise Retry(str(error if isinstance(error, Unreachable) else self._unreachable(error))) from None

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Client]:
        if self._session is None or self._session.holder.done():
            self._session = _Session()
            self._session.holder = asyncio.create_task(self._hold(self._session))
            self._sessions.add(self._session)
        session = self._session
        session.users += 1
        try:
            yield await asyncio.shield(session.client)
        except (ConnectionClosedError, SessionNotFoundError):
            if self._session is session:
                self._session = None
            raise
        finally:
            session.users -= 1
            if self._session is not session and not session.users:
                session.closing.set()

    async def _hold(self, session: _Session, mode: str = "auto") -> None:
        """Open a session and keep it open. The SDK needs the same task to open and to close it."""
        with tempfile.TemporaryFile("w+", errors="replace") as said:
            try:
                async with asyncio.timeout(CONNECT_SECONDS) as limit, AsyncExitStack() as stack:
                    transport = await self._transport(stack, said)
                    # Results are not validated, since a call that acted must get its receipt.
                    client = Client(transport, mode=mode, cache=None, validate_tool_results=False)
                    session.client.set_result(await stack.enter_async_context(client))
                    limit.reschedule(None)
                    await session.closing.wait()
            except (Exception, asyncio.CancelledError) as error:
                if not session.client.done():
                    if mode == "auto" and isinstance(_first(error), ConnectionClosedError):
                        # Older servers exit when they are asked which versions they speak.
                        return await self._hold(session, "legacy")
                    said.seek(0)
                    refusal = self._unreachable(error, self.redact(said.read(2**20))[-2000:])
                    session.client.set_exception(error if isinstance(error, ForeplanError) else refusal)
                    # Marks the error as seen, since every caller may have given up.
                    session.client.exception()
            finally:
                self._sessions.discard(session)

    async def _transport(self, stack: AsyncExitStack, said: IO[str]) -> Any:
        if self._config.url:

            async def note(response: httpx2.Response) -> None:
                if response.status_code in (401, 403):  # the SDK does not pass the status on
                    said.write(f"HTTP {response.status_code}: it wants other credentials in headers.\n")

            timeout = httpx2.Timeout(30, read=None)  # the step's own deadline bounds a call
            headers = self._filled(self._config.headers)
            http = httpx2.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [note]})
            await stack.enter_async_context(http)
            return streamable_http_client(
                self._config.url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=None
            )
        program, *arguments = self._config.command
        env = self._filled(self._config.env)
        return stdio_client(
            StdioServerParameters(command=program, args=arguments, env=env, cwd=self._root),
            said,  # type: ignore[arg-type]
        )

    def _filled(self, values: Mapping[str, str]) -> dict[str, str]:
        def variable(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                raise ForeplanError(
                    f'MCP server "{self._name}" needs the environment variable {match[1]}, which is not set\n'
                    f"  Set it, or change [mcp.{self._name}] in foreplan.toml."
                )
            return os.environ[match[1]].strip()

        return {name: re.sub(r"\$\{(\w+)\}", variable, value) for name, value in values.items()}

    def _unreachable(self, error: BaseException, said: str = "") -> Unreachable:
        cause = f'cannot connect to MCP server "{self._name}": {self.redact(_cause(error))}'
        lines = dict.fromkeys([cause, *said.strip().splitlines()])
        return Unreachable(
            "\n  ".join([*lines, f"Check the server, and [mcp.{self._name}] in foreplan.toml."])
        )

    async def _close(self) -> None:
        for session in self._sessions:
            if session.client.done():
                session.closing.set()
            else:
                session.holder.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                others = asyncio.all_tasks() - {asyncio.current_task()}
                await asyncio.gather(*others, return_exceptions=True)


def _leave_to_parent() -> None:
    """After a fork, the sessions are the parent's and their thread is gone, so each server starts anew."""
    for server in _servers:
        _inherited.append(dict(vars(server)))
        server._reset()


_servers: weakref.WeakSet[Server] = weakref.WeakSet()
_inherited: list[object] = []  # never freed, since that would end the parent's servers
os.register_at_fork(after_in_child=_leave_to_parent)


def _readable(schema: Json) -> Json:
    """The schema without the patterns that only JavaScript can read. The server still checks those itself."""
    if isinstance(schema, list):
        return [_readable(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: _readable(part) for key, part in schema.items()}
    try:
        re.compile(pattern if isinstance(pattern := schema.get("pattern"), str) else "")
    except re.error:
        del kept["pattern"]
    return kept


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _cause(error: BaseException) -> str:
    error = _first(error)
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
