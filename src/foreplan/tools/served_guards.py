"""The probe, the undo and the key that foreplan.toml gives to a tool of an MCP server."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from foreplan.core.config import McpConfig, McpProbe, McpTool, McpUndo
from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import Failed, ForeplanError
from foreplan.plan import conditions, references, values
from foreplan.plan.catalogue import Prepared
from foreplan.plan.durations import seconds
from foreplan.plan.model import Json
from foreplan.plan.words import clip, suggest
from foreplan.settings.servers import ROOTS, references_in
from foreplan.tools.deferred import ToolError
from foreplan.tools.functions import Strayed
from foreplan.tools.served import Reported, ServerTool


class GuardedTool(ServerTool):
    def __init__(self, plain: ServerTool, guards: McpTool, others: Mapping[str, ServerTool]) -> None:
        parameters, undo = plain.spec.parameters, guards.undo
        if guards.key:  # Foreplan fills in the key, so a plan may not give it
            parameters = parameters | {
                "properties": {name: it for name, it in _properties(plain).items() if name != guards.key},
                "required": [name for name in parameters.get("required", ()) if name != guards.key],
            }
        spec = replace(
            plain.spec,
            parameters=parameters,
            undo=undo is not None,
            probe=guards.probe is not None,
            undo_reads_output=undo is not None
            and any(it.root == "output" for it in references_in(undo.args)),
        )
        super().__init__(spec, plain._send, plain._rules)
        self._guards, self._others = guards, others

    async def call(
        self,
        args: dict[str, Json],
        attempt: Attempt | None = None,
        strayed: Strayed | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Outcome:
        if attempt is None:
            return await super().call(args)
        probe, undo, names = self._guards.probe, self._guards.undo, {"args": args, "key": attempt.key}
        if attempt.phase == "undo" and undo:
            try:
                given = references.resolve(undo.args, names | {"output": attempt.output}, roots=ROOTS)
            except references.BadReference as error:
                raise Failed(f'the undo of tool "{self.spec.name}" cannot be filled in: {error}') from None
            return await self._others[undo.tool].call(given)
        if attempt.phase == "probe" and probe:
            if (outcome := await self._ask(probe, names)).result == "absent" and seconds(probe.settle):
                await asyncio.sleep(seconds(probe.settle))
                outcome = await self._ask(probe, names)
            return outcome
        if not (probe and strayed and self.spec.effect == "once"):
            return await super().call(args, attempt)
        # A server may go on with a cancelled call, and until that ends the probe would wrongly find nothing.
        acting = asyncio.ensure_future(super().call(args, attempt))
        try:
            return await asyncio.shield(acting)
        except asyncio.CancelledError:
            strayed(attempt, _followed(acting))
            raise

    def _completed(self, sent: dict[str, Json], attempt: Attempt | None) -> dict[str, Json]:
        return sent | {self._guards.key: attempt.key} if self._guards.key and attempt else sent

    def _bind(self, args: dict[str, Json]) -> Prepared:
        if self._guards.key in args:
            raise Failed(
                f'wrong arguments for tool "{self.spec.name}": Foreplan fills in "{self._guards.key}"'
            )
        return super()._bind(args)

    async def _ask(self, probe: McpProbe, names: dict[str, Json]) -> Outcome:
        """Raises only `ToolError`, since other errors would be read as saying that nothing happened."""
        try:
            given = references.resolve(probe.args, names, roots=ROOTS)
            reply = (await self._others[probe.tool].call(given)).output
        except Reported as error:
            reads = any(name == "error" for name, _ in conditions.variables(probe.absent))
            if reads and _holds(probe.absent, names | {"reply": None, "error": error.said}):
                return Outcome("absent")
            raise
        except Exception as error:
            raise ToolError(str(error)) from None
        names = names | {"reply": reply, "error": ""}
        found, absent = _holds(probe.found, names), _holds(probe.absent, names)
        if found == absent:
            which = "both found and absent hold" if found else "neither found nor absent holds"
            raise ToolError(f"{which} for the reply of {probe.tool}: {clip(values.dumps(reply), 500)}")
        if absent:
            return Outcome("absent")
        if probe.output is not None:
            with suppress(ValueError):  # the call has happened, even if its output cannot be read
                return Outcome(
                    "ok", await self.returned(references.resolve(probe.output, names, roots=ROOTS))
                )
        return Outcome("ok", output_known=False)


def guard(server: str, config: McpConfig, tools: Mapping[str, ServerTool]) -> dict[str, ServerTool]:
    """The server's tools that have a probe, an undo or a key. They are checked now, not in a rollback."""
    plain = {name.removeprefix(f"{server}."): tool for name, tool in tools.items()}
    guarded: dict[str, ServerTool] = {}
    for name, guards in config.tools.items():
        place = f"foreplan.toml: mcp.{server}.tools.{name}"
        tool = _named(place, name, plain)
        if guards.key:
            _require_argument(f"{place}.key", tool, guards.key)
        for phase, call in (("undo", guards.undo), ("probe", guards.probe)):
            if call is not None:
                _check(f"{place}.{phase}", call, tool, _named(f"{place}.{phase}", call.tool, plain))
        guarded[tool.spec.name] = GuardedTool(tool, guards, plain)
    return guarded


def _check(place: str, call: McpUndo, guarded: ServerTool, called: ServerTool) -> None:
    if isinstance(call, McpProbe) and called.spec.effect != "read":
        raise ForeplanError(
            f'{place} calls "{call.tool}", which may change things\n'
            f'  If it only reads, add {call.tool} = "read" to the server\'s effects.'
        )
    for name in call.args:
        _require_argument(place, called, name)
    if missing := [name for name in called.spec.parameters.get("required", ()) if name not in call.args]:
        raise ForeplanError(f'{place} does not give "{missing[0]}" to "{call.tool}"\n  Add it to its args.')
    for reference in references_in(call.args):
        if reference.root == "args" and reference.path:
            _require_argument(place, guarded, str(reference.path[0]))


def _named(place: str, name: str, tools: Mapping[str, ServerTool]) -> ServerTool:
    if name not in tools:
        raise ForeplanError(f'{place}: the server has no tool "{name}"\n  {suggest(name, tools, "tools")}')
    return tools[name]


def _require_argument(place: str, tool: ServerTool, name: str) -> None:
    known = _properties(tool)
    if known and name not in known and not tool.spec.parameters.get("additionalProperties"):
        remedy = suggest(name, known, "arguments")
        raise ForeplanError(f'{place}: tool "{tool.spec.name}" has no argument "{name}"\n  {remedy}')


def _properties(tool: ServerTool) -> dict[str, Json]:
    return dict(tool.spec.parameters.get("properties") or {})


def _holds(condition: str, names: Mapping[str, Json]) -> bool:
    try:
        return conditions.holds(condition, names)
    except conditions.BadCondition as error:
        raise ToolError(str(error)) from None


def _followed(task: asyncio.Future[Outcome]) -> Future[Outcome]:
    """The task's outcome, for other threads."""
    late: Future[Outcome] = Future()

    def pass_on(_: object) -> None:
        if error := ToolError("the call was cut off") if task.cancelled() else task.exception():
            late.set_exception(error)
        else:
            late.set_result(task.result())

    task.add_done_callback(pass_on)
    return late
