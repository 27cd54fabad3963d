"""What every agent is given, and what it gives back."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from foreplan.core.config import AgentConfig
from foreplan.core.protocols import Place, Trace
from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Json, Role
from foreplan.plan.values.reading import loads_at


@dataclass(frozen=True)
class ReadTool:
    """One of the project's `read` tools, lent to an agent."""

    spec: ToolSpec
    call: Callable[[dict[str, Json]], Awaitable[Json]]


@dataclass(frozen=True)
class Task:
    role: Role
    instructions: str  # the stable prefix, which providers cache
    prompt: str
    place: Place
    trace: Trace
    writes: tuple[str, ...] = ()  # empty is read-only
    schema: dict[str, Json] | None = None  # asked of the reply; the caller still validates it
    grammar: dict[str, Json] | None = None  # like `schema`, but sent only to a server that enforces it
    examples: Sequence[tuple[str, str]] = ()  # earlier turns: the user's, then the assistant's
    tools: Sequence[ReadTool] = ()
    survey: bool = True  # may read the project's files
    # A step's last `Usage.conversation`, or {} before its first. None: nothing will resume this task.
    conversation: dict[str, Json] | None = None

    async def confined(self, command: Sequence[str] = (), model: str | None = None) -> Task:
        """The task for an agent's program, in the sandbox if there is one. It keeps its own login."""
        if (confine := self.place.confine) is None:
            return self
        return replace(self, place=await asyncio.to_thread(confine, self.place, command, model or ""))

    def brief(self) -> str:
        """The whole task as one redacted text, for an agent that takes nothing else."""
        parts = [self.instructions]
        for question, answer in self.examples:
            parts.append(
                f"<example>\n<request>\n{question}\n</request>\n<reply>\n{answer}\n</reply>\n</example>"
            )
        if self.schema is not None:
            parts.append(ask_for_json(self.schema))
        return self.trace.redact("\n\n".join(part for part in (*parts, self.prompt) if part))


class Agent(Protocol):
    """Does one task. Failures travel as the exceptions of `errors`."""

    name: str

    async def work(self, task: Task) -> str:
        """The final text."""


def named_key(settings: AgentConfig) -> str | None:
    """The key in the variable that `api_key_env` names, if it names one."""
    key = os.environ.get(settings.api_key_env, "").strip() if settings.api_key_env else None
    if key == "":
        name = settings.use or settings.model
        raise ForeplanError(f"{name} needs a key\n  Set {settings.api_key_env}, which api_key_env names.")
    return key


def ask_for_json(schema: dict[str, Json]) -> str:
    return f"Your final reply must be JSON that fits this schema, and nothing else:\n{values.dumps(schema)}"


def find_json(text: str) -> Json:
    """The JSON object or array in a reply: all of it, else the last fenced one, else the longest."""
    fenced = re.findall(r"^[ \t]*```(?:json)?[ \t\r]*\n(.*?)^[ \t]*```", text, re.M | re.S | re.I)
    for candidate in (text, *reversed(fenced)):
        try:
            if isinstance(value := values.loads(candidate), dict | list):
                return value
        except ValueError:
            continue

    opening = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"\[\]{]|true|false|null)')
    found: list[tuple[int, Json]] = []
    position = 0
    while match := opening.search(text, position):
        try:
            value, position = loads_at(text, match.start())
        except RecursionError:
            raise ValueError("the reply's JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            # A piece of a broken object must not pass for the whole reply.
            if text[match.start()] == "{" or "{" in text[match.start() : error.pos]:
                if not found or error.pos - match.start() > max(size for size, _ in found):
                    raise ValueError(f"the reply's JSON is not valid: {error}") from None
                break
            position = max(error.pos, match.start() + 1)
        else:
            found.append((position - match.start(), value))
    if not found:
        raise ValueError("the reply holds no JSON object or array")
    return max(reversed(found), key=lambda pair: pair[0])[1]
