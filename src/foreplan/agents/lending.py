"""Lending the project's `read` tools to an agent that is a program: an MCP server on loopback."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from foreplan.agents.protocol import Task
from foreplan.processes.threads import preload

SERVER = "foreplan"
TOKEN = "FOREPLAN_TOOLS_TOKEN"  # a variable, since any user can read a command line


@dataclass(frozen=True)
class Loan:
    """The address of the MCP server that offers the tools, and the token that it asks for."""

    url: str
    token: str
    tools: Sequence[str]

    def env(self) -> dict[str, str]:
        hosts = [*filter(None, map(os.environ.get, ("NO_PROXY", "no_proxy"))), "127.0.0.1"]
        direct = "*" if "*" in hosts else ",".join(dict.fromkeys(hosts))  # in a list, * matches nothing
        return {TOKEN: self.token, "NO_PROXY": direct, "no_proxy": direct}

    def bridge(self) -> list[str]:
        """The command of a program that offers the tools on stdio. It needs no file that a sandbox hides."""
        source = Path(__file__).with_name("stdio_bridge.py").read_text()
        return [os.path.realpath(sys.executable), "-I", "-S", "-c", source, self.url]

    def owns(self, name: str) -> bool:
        """Whether a name is that of a lent tool, in any of the ways in which agents spell one."""
        tool = f"(?:{'|'.join(map(re.escape, self.tools))})"
        spelling = rf"(?:mcp[._]+)?{SERVER}[-._/]+{tool}|{tool} \({SERVER} MCP Server\)(?::.*)?"
        return re.fullmatch(spelling, name, re.S) is not None


@asynccontextmanager
async def lend(task: Task) -> AsyncIterator[Loan | None]:
    if not task.tools:
        yield None
        return
    await preload("foreplan.agents.tool_server")
    from foreplan.agents.tool_server import serve

    async with serve(task, SERVER) as (url, token, tools):
        yield Loan(url, token, tools)
