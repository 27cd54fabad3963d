"""The tools that the built-in agent gets for one task. Other agents are lent those of the project."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import partial

from foreplan import processes
from foreplan.agents.command import place_for
from foreplan.agents.files import Files
from foreplan.agents.protocol import ReadTool, Task
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.schemas import mismatch
from foreplan.plan.secrets import mask

MAX_RESULT = 40_000  # characters
CHOICES = ("anyOf", "oneOf", "allOf")
TEXT = {"type": "string"}
GLOB = {"type": "string", "description": "A folder or a glob, such as src/**/*.py. Default: every file."}


@dataclass(frozen=True)
class AgentTool:
    description: str
    parameters: dict[str, Json]
    call: Callable[[dict[str, Json]], Awaitable[str]]

    @property
    def offered(self) -> dict[str, Json]:
        """The schema for the model. Calls are still held to `parameters`.

        Providers reject every tool if one has a choice of shapes at its top, so that is put in words.
        """
        shapes = {key: self.parameters[key] for key in CHOICES if key in self.parameters}
        if not shapes:
            return self.parameters
        plain = {key: value for key, value in self.parameters.items() if key not in shapes}
        variants: dict[str, list[Json]] = {}
        for shape in (it for choice in shapes.values() for it in choice if isinstance(it, dict)):
            holder, _, name = str(shape.get("$ref", "")).removeprefix("#/").partition("/")
            for field, schema in plain.get(holder, {}).get(name, shape).get("properties", {}).items():
                if schema not in variants.setdefault(field, []):
                    variants[field].append(schema)
        fields = {
            field: found[0] if len(found) == 1 else {"anyOf": found} for field, found in variants.items()
        }
        about = f"{plain.get('description', '')} The arguments must also fit: {values.dumps(shapes)}"
        return plain | {"properties": fields | plain["properties"], "description": about.strip()}


class Kit:
    def __init__(self, task: Task, hide: Collection[str]) -> None:
        self._task, self._hide = task, hide
        self.tools: dict[str, AgentTool] = {}
        files = Files(task.place.folder.resolve(), task.writes, task.trace.redact)
        if task.survey or task.writes:
            self._own(files.list_files, "List the project's files.", [], glob=GLOB)
            about = "Find the lines that match a regular expression (RE2 syntax)."
            self._own(files.search, about, ["pattern"], pattern=TEXT, glob=GLOB)
            about = "Read a file of the project, from `line` on. Paths are relative to the project."
            self._own(files.read_file, about, ["path"], path=TEXT, line={"type": "integer"})
        if task.writes:
            about = "Create a file, or replace all of it."
            self._own(files.write_file, about, ["path", "content"], path=TEXT, content=TEXT)
            about = "Replace `old`, which must occur exactly once in the file, with `new`."
            self._own(files.edit_file, about, ["path", "old", "new"], path=TEXT, old=TEXT, new=TEXT)
            about = "Run a shell command in the project's folder. It is ended after `seconds` (default 600)."
            self._own(self.shell, about, ["command"], command=TEXT, seconds={"type": "number"})
        for tool in task.tools:
            # Providers allow few characters in a name, and it may clash with one of ours.
            name = stem = re.sub(r"[^A-Za-z0-9_-]", "_", tool.spec.name)[:58]
            if name in self.tools:
                name = f"{stem}_{len(self.tools)}"
            renamed = f"The project's tool {tool.spec.name}. " * (name != tool.spec.name)
            about = f"{renamed}{tool.spec.description}".strip()
            parameters = {"type": "object", "properties": {}, **tool.spec.parameters}
            self.tools[name] = AgentTool(task.trace.redact(about), parameters, partial(_told, tool))

    async def use(self, name: str, arguments: str) -> str:
        """Make a call, and give the text for the model. A failure is told to the model, and never raised."""
        trace = self._task.trace
        trace.log(f"{name} {trace.redact(arguments)[:200]}")
        try:
            if name not in self.tools:
                raise ValueError(f"there is no tool {name}; there are: {', '.join(self.tools) or 'none'}")
            args = values.loads(arguments)
            if problem := mismatch(self.tools[name].parameters, args):
                raise ValueError(problem)
            text = await self.tools[name].call(args)
        except Exception as error:
            text = f"Error: {str(error) or type(error).__name__}"
            trace.log(trace.redact(text)[:400])
        text = trace.redact(text).encode(errors="replace").decode()
        if (excess := len(text) - MAX_RESULT) > 0:
            text = f"{text[: MAX_RESULT // 2]}\n[{excess} characters left out]\n{text[-MAX_RESULT // 2 :]}"
        return text

    async def shell(self, command: str, seconds: float = 600) -> str:
        try:
            async with asyncio.timeout(seconds):
                done = await processes.run(
                    ["/bin/sh", "-c", command],
                    place_for(self._task),
                    log=self._task.trace.log,
                    hide=self._hide,
                )
        except TimeoutError:
            raise ValueError(f"the command was ended after {seconds:g} seconds") from None
        return "\n".join(filter(None, (done.stdout.rstrip(), done.stderr.rstrip(), f"[exit {done.code}]")))

    def _own(
        self, function: Callable[..., Json], about: str, required: list[str], **properties: Json
    ) -> None:
        async def call(args: dict[str, Json]) -> Json:
            args = values.public(args)
            if inspect.iscoroutinefunction(function):
                return await function(**args)
            if function.__name__ in ("write_file", "edit_file"):
                return function(**args)  # a thread could go on to write after the attempt is cancelled
            return await asyncio.to_thread(function, **args)

        shape = {"properties": properties, "required": required, "additionalProperties": False}
        self.tools[function.__name__] = AgentTool(about, {"type": "object", **shape}, call)


async def _told(tool: ReadTool, args: dict[str, Json]) -> str:
    return mask(values.text(await tool.call(args)))
