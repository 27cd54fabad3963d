"""All the tools of one project, each loaded when it is first needed."""

from __future__ import annotations

import os
import re
import threading
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foreplan.core.config import Config
from foreplan.core.protocols import Place
from foreplan.errors import ForeplanError, Retry
from foreplan.plan import values
from foreplan.plan.catalogue import Catalogue, Prepared, ToolSpec
from foreplan.plan.model import Json
from foreplan.plan.words import clip, suggest
from foreplan.settings import environments
from foreplan.settings.secrets import secrets_of
from foreplan.tools import folders, loading
from foreplan.tools.define import Tool
from foreplan.tools.functions import FunctionTool

if TYPE_CHECKING:
    from foreplan.tools.served import ServerTool
    from foreplan.tools.servers import Server


class Toolbox:
    def __init__(self, root: Path, config: Config, tools: Sequence[Tool[..., Any]] = ()) -> None:
        self._root, self._config = Path(root).resolve(), config
        self._opened_in = folders.current()
        self._given = [given if isinstance(given, Tool) else Tool(given) for given in tools]
        self._functions: dict[str, FunctionTool] | None = None
        self._servers: dict[str, Server] = {}
        self._served: dict[str, dict[str, ServerTool]] = {}
        self._ready: dict[str, FunctionTool | ServerTool] = {}  # read without the lock
        self._lock = threading.RLock()
        _toolboxes.add(self)

    def specs(self, names: Collection[str] | None = None) -> dict[str, ToolSpec]:
        """The specs of the named tools, or of all.

        An unknown name or a wildcard gives all that are loaded.
        """
        if names is not None and not names:
            return {}
        with self._lock:
            tools: dict[str, FunctionTool | ServerTool] = {}
            for server in self._config.mcp:
                if server in self._served or names is None or any(_may_name(n, server) for n in names):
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
        allows, rules = Catalogue(allow=self._config.allow).allows, self._config.policy
        free = [name for name in names if not any(rule.governs(name) for rule in rules)]
        specs = self.specs([name for name in free if allows(f"tool:{name}")])
        return [spec for spec in specs.values() if spec.effect == "read"]

    async def get(self, name: str) -> FunctionTool | ServerTool:
        if name not in self._ready:
            try:
                # Not on the loop: importing a module or starting a server can take seconds.
                specs = await folders.on_thread(str(self._root), lambda: self.specs([name]))
            except ForeplanError as error:
                if isinstance(error, ConnectionError):
                    raise Retry(str(error)) from None
                raise
            if name not in specs:
                raise ForeplanError(f'there is no tool "{name}"\n  {suggest(name, specs, "tools")}')
        return self._ready[name]

    async def read(self, name: str, args: dict[str, Json], place: Place | None = None) -> Json:
        """Call a tool outside any step, which only a `read` tool allows. `place` is the calling agent's."""
        tool = await self.get(name)
        if tool.spec.effect != "read":
            raise ForeplanError(
                f'only "read" tools can be called here, and "{name}" is "{tool.spec.effect}"\n'
                "  Call it from a step of the plan."
            )
        environment = place.env.get(environments.NAME_VARIABLE) if place else None
        return (await tool.call(args, variables=environments.variables(self._config, environment))).output

    async def prepare(self, name: str, args: dict[str, Json]) -> Prepared:
        """The arguments that the tool will get, after its validators and defaults. Raises `Failed`."""
        return await (await self.get(name)).prepare(args)

    async def returned(self, name: str, value: Json) -> Json:
        """An output that a person gives for a call, typed as the tool's own would be."""
        try:
            tool = await self.get(name)
            return await tool.returned(value)
        except Retry as error:
            raise ForeplanError(str(error)) from None
        except ValueError as error:
            form = f", which fits {clip(values.dumps(tool.spec.returns), 600)}" if tool.spec.returns else ""
            raise ForeplanError(
                f'{clip(values.dumps(value))} is not something that tool "{name}" returns: {error}\n'
                f"  Give the call's real output as JSON{form}."
            ) from None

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
                redact = secrets_of(self._config).redact
                self._servers[name] = Server(name, self._config.mcp[name], self._root, redact)
            self._served[name] = self._servers[name].tools(self._config.policy)
        return self._served[name]

    def _load(self) -> dict[str, FunctionTool]:
        if self._functions is None:
            written = loading.load(self._config.tools, self._root, self)
            tools = loading.by_name(written) | loading.by_name(self._given)
            self._functions = {
                name: FunctionTool(it, self._root, self._opened_in) for name, it in tools.items()
            }
        return self._functions


def _unlock() -> None:
    """A thread that was loading tools at a fork is not there to let go of the lock."""
    for toolbox in _toolboxes:
        toolbox._lock = threading.RLock()


_toolboxes: weakref.WeakSet[Toolbox] = weakref.WeakSet()
os.register_at_fork(after_in_child=_unlock)


def _may_name(pattern: str, server: str) -> bool:
    """Whether a name, which in a policy may have wildcards, could be one of a server's tools."""
    start = re.split(r"[*?\[]", pattern)[0]
    return start.startswith(f"{server}.") or (start != pattern and server.startswith(start))
