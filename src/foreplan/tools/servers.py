"""MCP servers as tools. Their sessions live on a loop of their own, so that any loop or thread can call."""

from __future__ import annotations

import asyncio
import logging
import os
import re
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from foreplan.core.config import McpConfig
from foreplan.core.protocols import Attempt
from foreplan.errors import Failed, ForeplanError, Retry
from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Effect, Json
from foreplan.plan.schemas import mismatch
from foreplan.plan.words import suggest
from foreplan.tools.functions import Strayed, ToolError
from foreplan.tools.text import output_of

T = TypeVar("T")
CONNECT_SECONDS = 60  # long enough for a launcher that first downloads the server
_QUIET = logging.NullHandler()


class Unreachable(ForeplanError, ConnectionError):
    """No session could be opened, so nothing was asked of the server."""


@dataclass(frozen=True)
class ServerTool:
    server: Server
    name: str  # the server's own name for it
    spec: ToolSpec

    async def call(
        self, args: dict[str, Json], attempt: Attempt | None = None, strayed: Strayed | None = None
    ) -> Json:
        if attempt is not None and attempt.phase in ("undo", "probe"):
            raise ForeplanError(f'tool "{self.spec.name}" has no {attempt.phase}')
        if fault := mismatch(self.spec.parameters, args):
            raise Failed(f'wrong arguments for tool "{self.spec.name}": {fault}')
        result = await self.server.call(self.name, args, once=self.spec.effect == "once")
        texts = [part.text for part in result.content if isinstance(part, types.TextContent)]
        if result.is_error:
            said = self.server.redact(" ".join(texts))  # before the cut, which could split a secret
            raise ToolError(f"{self.spec.name} reported an error: {said[-4000:]}")
        if result.structured_content is not None:
            return result.structured_content
        if len(texts) == len(result.content):
            return output_of("\n".join(texts))
        return [part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in result.content]


@dataclass(eq=False)
class _Session:
    client: asyncio.Future[Client] = field(default_factory=asyncio.Future)
    users: int = 0
    holder: asyncio.Task[None] = field(init=False)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


class Server:
    def __init__(self, name: str, config: McpConfig, root: Path, redact: Callable[[str], str]) -> None:
        self._name, self._config, self._root, self.redact = name, config, root, redact
        # Or the SDK prints a traceback, unredacted, for each stray line that a server writes.
        logging.getLogger("mcp").addHandler(_QUIET)
        self._session: _Session | None = None
        self._sessions: set[_Session] = set()  # with lost ones that still have calls under way
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="foreplan-mcp", daemon=True)
        self._thread.start()

    def tools(self) -> dict[str, ServerTool]:
        listed = {tool.name: tool for tool in self._submit(self._list()).result()}
        if name := min(self._config.effects.keys() - listed.keys(), default=None):
            raise ForeplanError(
                f'foreplan.toml gives an effect for "{name}", but MCP server "{self._name}" lacks it\n'
                f"  {suggest(name, listed, 'tools')}"
            )
        tools = {}
        for name, tool in listed.items():
            spec = ToolSpec(
                name=f"{self._name}.{name}",
                description=tool.description or "",
                parameters=_readable(tool.input_schema),
                returns=tool.output_schema,
                effect=self._effect(tool),
            )
            tools[spec.name] = ServerTool(self, name, spec)
        return tools

    async def call(self, name: str, args: dict[str, Json], *, once: bool) -> types.CallToolResult:
        return await asyncio.wrap_future(self._submit(self._call(name, args, once)))

    def close(self) -> None:
        self._submit(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _effect(self, tool: types.Tool) -> Effect:
        if tool.name in self._config.effects:
            return self._config.effects[tool.name]
        if self._config.trust_hints and (hints := tool.annotations):
            return "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "once"
        return "once"

    async def _list(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor: str | None = None
        seen: set[str | None] = set()
        try:
            async with self._client() as client, asyncio.timeout(CONNECT_SECONDS):
                while cursor not in seen:
                    seen.add(cursor)
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    cursor = page.next_cursor or None
        except ForeplanError:
            raise
        except Exception as error:
            raise self._unreachable(error) from None
        return tools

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
        """The SDK needs one task both to open and to close a session."""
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
                    session.client.exception()  # every caller may have given up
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


def _readable(schema: Json) -> Json:
    """Without the patterns that only JavaScript can read. The server still checks those itself."""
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
