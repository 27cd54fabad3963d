"""All the tools of one project, each loaded when it is first needed."""

from __future__ import annotations

import asyncio
import hashlib
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Collection, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from foreplan.core.config import Config
from foreplan.errors import ForeplanError, Retry
from foreplan.plan.catalogue import Catalogue, ToolSpec
from foreplan.plan.model import Json
from foreplan.plan.words import suggest
from foreplan.settings import redactor
from foreplan.tools import threads
from foreplan.tools.define import Tool
from foreplan.tools.functions import FunctionTool

if TYPE_CHECKING:
    from foreplan.tools.servers import Server, ServerTool


class Toolbox:
    def __init__(self, root: Path, config: Config, tools: Sequence[Tool[..., Any]] = ()) -> None:
        self._root, self._config = Path(root), config
        self._given = [given if isinstance(given, Tool) else Tool(given) for given in tools]
        self._functions: dict[str, FunctionTool] | None = None
        self._servers: dict[str, Server] = {}
        self._served: dict[str, dict[str, ServerTool]] = {}
        self._ready: dict[str, FunctionTool | ServerTool] = {}  # read without the lock
        self._lock = threading.RLock()

    def specs(self, names: Collection[str] | None = None) -> dict[str, ToolSpec]:
        """The named tools, or all. If a name is unknown, all that are loaded, to suggest from."""
        if names is not None and not names:
            return {}
        with self._lock:
            tools: dict[str, FunctionTool | ServerTool] = {}
            for server in self._config.mcp:
                if server in self._served or names is None or any(n.startswith(f"{server}.") for n in names):
                    tools |= self._serve(server)
            for name, function in self._load().items():
                if tools.setdefault(name, function) is not function:
                    raise ForeplanError(
                        f'"{name}" is both a function and an MCP tool\n  Rename the function.'
                    )
            if names is not None and all(name in tools for name in names):
                tools = {name: tools[name] for name in names}
            specs = {name: tool.spec for name, tool in tools.items()}
            self._ready |= tools
            return specs

    def lendable(self) -> list[ToolSpec]:
        """The tools that an agent may call: `read`, allowed, and under no policy, which it would bypass."""
        with self._lock:
            names = list(self._load())
            for server, config in self._config.mcp.items():
                if config.trust_hints or "read" in config.effects.values():
                    names += self._serve(server)
        ruled = {rule.tool for rule in self._config.policy}
        allows = Catalogue(allow=self._config.allow).allows
        specs = self.specs([name for name in names if allows(f"tool:{name}") and name not in ruled])
        return [spec for spec in specs.values() if spec.effect == "read"]

    async def get(self, name: str) -> FunctionTool | ServerTool:
        if name not in self._ready:
            try:
                # Not on the loop: importing a module or starting a server can take seconds.
                specs = await asyncio.wrap_future(threads.submit(lambda: self.specs([name])))
            except ForeplanError as error:
                if isinstance(error, ConnectionError):
                    raise Retry(str(error)) from None
                raise
            if name not in specs:
                raise ForeplanError(f'there is no tool "{name}"\n  {suggest(name, specs, "tools")}')
        return self._ready[name]

    async def read(self, name: str, args: dict[str, Json]) -> Json:
        """Call a tool outside any step, which only a `read` tool allows."""
        tool = await self.get(name)
        if tool.spec.effect != "read":
            raise ForeplanError(
                f'only "read" tools can be called here, and "{name}" is "{tool.spec.effect}"\n'
                "  Call it from a step of the plan."
            )
        return await tool.call(args)

    def close(self) -> None:
        """End the MCP sessions. They start again if they are needed again."""
        with self._lock:
            self._ready, self._served = {}, {}
            while self._servers:
                self._servers.popitem()[1].close()

    def _serve(self, name: str) -> dict[str, ServerTool]:
        if name not in self._served:
            from foreplan.tools.servers import Server

            if name not in self._servers:
                redact = redactor(self._config) or str
                self._servers[name] = Server(name, self._config.mcp[name], self._root, redact)
            self._served[name] = self._servers[name].tools()
        return self._served[name]

    def _load(self) -> dict[str, FunctionTool]:
        if self._functions is None:
            written = [tool for entry in self._config.tools for tool in _tools_in(entry, self._root)]
            tools = _by_name(written) | _by_name(self._given)
            self._functions = {name: FunctionTool(tool) for name, tool in tools.items()}
        return self._functions


def _by_name(tools: Sequence[Tool[..., Any]]) -> dict[str, Tool[..., Any]]:
    named: dict[str, Tool[..., Any]] = {}
    for tool in tools:
        # One definition can arrive twice: from its own file, and from another that imports it.
        first = named.setdefault(tool.name, tool)
        if _origin(first) != _origin(tool):
            raise ForeplanError(
                f'two tools are named "{tool.name}": {_origin(first)} and {_origin(tool)}\n'
                '  Rename one, as in @tool(name="other").'
            )
    return named


def _origin(tool: Tool[..., Any]) -> str:
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    if code is None or "<locals>" in code.co_qualname or inspect.ismethod(tool.function):
        return repr(tool.function)
    return f"{code.co_filename}:{code.co_firstlineno}"


def _tools_in(entry: str, root: Path) -> list[Tool[..., Any]]:
    path = (root / entry).resolve() if entry.endswith(".py") or "/" in entry else None
    if path and not path.is_file():
        raise ForeplanError(
            f'foreplan.toml lists "{entry}" under tools, but there is no file {path}\n'
            "  Give a Python file's path from the project's folder, or a module's name."
        )
    if (folder := str(path.parent if path else root)) not in sys.path:
        sys.path.append(folder)  # last, so that a project's file never hides a library
    try:
        module = _run_file(path) if path else importlib.import_module(entry)
    except (Exception, SystemExit) as error:
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        own = [f"{file.removeprefix(f'{root}/')}:{line}: " for file, line in frames if Path(file) == path]
        cause = str(error) if isinstance(error, ForeplanError) else f"{type(error).__name__}: {error}"
        remedy = (
            "Correct it, install what it imports beside Foreplan, or take it out of tools in foreplan.toml."
        )
        message = f'{"".join(own[-1:])}cannot load the tools of "{entry}": {cause}'
        raise ForeplanError(message if "\n  " in cause else f"{message}\n  {remedy}") from error
    if tools := [value for value in vars(module).values() if isinstance(value, Tool)]:
        return tools
    raise ForeplanError(f'"{entry}" has no tools\n  Mark its functions with @tool, from foreplan.')


def _run_file(path: Path) -> ModuleType:
    """Import a file afresh, under a name of its own, and leave no bytecode in the user's checkout."""
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__, module.__loader__ = str(path), SourceFileLoader(module.__name__, str(path))
    module.__spec__ = ModuleSpec(module.__name__, module.__loader__, origin=str(path))
    sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
