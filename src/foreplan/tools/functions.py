"""Calling a Python function as a tool, or its undo or its probe."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from msgspec import Struct

from foreplan.core.protocols import Attempt, Outcome
from foreplan.errors import Failed, ForeplanError
from foreplan.plan import values
from foreplan.plan.catalogue import Prepared, ToolSpec
from foreplan.plan.model import Json
from foreplan.plan.words import listing
from foreplan.processes.loops import on_host
from foreplan.tools import deferred, folders
from foreplan.tools.arguments import Arguments
from foreplan.tools.deferred import ToolError
from foreplan.tools.define import ABSENT, Context, Tool
from foreplan.tools.results import Returns
from foreplan.tools.signature import Signature

Strayed: TypeAlias = Callable[[Attempt, "Future[Outcome]"], None]  # told of a thread that outlives its call
_NOTHING = Outcome()
_FOLDER_UNKNOWN = (
    "it finds nothing from here, but Foreplan 0.1.0 made the call, and did not record in which folder. "
    "If the tool keeps files under a relative path, look in the folder where the run was started."
)


class FunctionTool:
    def __init__(self, tool: Tool[..., Any], folder: Path, opened_in: str | None = None) -> None:
        self.tool, self._folder, self._opened_in = tool, str(folder), opened_in
        label = f'tool "{tool.name}"'
        self._act = Signature(tool.function, label)
        self._others = {
            phase: Signature(function, f"the {phase} of {label}")
            for phase, function in (("undo", tool.undo), ("probe", tool.probe))
            if function is not None
        }
        # Check the signatures now, not in the crash or the rollback that first needs them.
        for phase, other in self._others.items():
            given = {*self._act.named, "output"} if phase == "undo" else self._act.named
            for name, parameter in other.named.items():
                if name not in given and parameter.default is parameter.empty and not self._act.open:
                    raise ForeplanError(
                        f'{other.label} needs "{name}", which is not an argument of the tool\n'
                        f"  It can take ctx, {', '.join(sorted(given))} and **args."
                    )
        if tool.undo is not None and "output" in self._act.named:
            raise ForeplanError(
                f'{label} has an argument "output", the name under which its undo gets the result\n'
                "  Rename the argument."
            )

    @cached_property
    def spec(self) -> ToolSpec:
        arguments, undo = self._arguments, self._others.get("undo")
        return ToolSpec(
            name=self.tool.name,
            description=inspect.getdoc(self.tool.function) or "",
            parameters=arguments.schema(),
            returns=self._returns.schema() if self._returns else None,
            effect=self.tool.effect,
            undo=undo is not None,
            probe="probe" in self._others,
            undo_reads_output=undo is not None and undo.takes("output"),
            shell_bound=self._shell_bound,
            bind=arguments.prepare if arguments.pure else None,
            prepares=not arguments.pure,
        )

    def _shell_bound(self) -> tuple[bool, set[str]]:
        from foreplan.tools.inspection import shell_bound

        return shell_bound((self._act, *self._others.values()))

    @cached_property
    def _arguments(self) -> Arguments:
        return Arguments(self._act)

    @cached_property
    def _returns(self) -> Returns | None:
        adapter = self._act.adapter(self._act.returns)
        return Returns(adapter) if adapter else None

    @cached_property
    def _undone(self) -> Returns | None:
        """The type in which the undo wants the output."""
        undo = self._others["undo"]
        own = undo.adapter(undo.named["output"].annotation) if "output" in undo.named else None
        return Returns(own) if own else self._returns

    async def prepare(self, args: dict[str, Json]) -> Prepared:
        if self._arguments.pure:
            return self._arguments.prepare(args)
        return await folders.on_thread(self._folder, lambda: self._arguments.prepare(args))

    async def returned(self, value: Json) -> Json:
        """Raises ValueError if the tool could not have given this output."""
        if (returns := self._returns) is None:
            return value
        return await folders.on_thread(self._folder, lambda: returns.output(value))

    async def call(
        self,
        args: dict[str, Json],
        attempt: Attempt | None = None,
        strayed: Strayed | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Call the tool, or its undo or probe if the attempt is in that phase.

        `variables` are for a call that has no attempt.
        """
        outcome = await self._call(self._folder, args, attempt, strayed, variables)
        # Only a call that 0.1.0 made has no form. It ran in the shell's folder, so the probe looks there too.
        if outcome.result != "absent" or attempt is None or attempt.form is not None:
            return outcome
        if self._opened_in not in (None, self._folder):
            outcome = await self._call(str(self._opened_in), args, attempt, strayed, variables)
        return Outcome("unknown", reason=_FOLDER_UNKNOWN) if outcome.result == "absent" else outcome

    def _call(
        self,
        folder: str,
        args: dict[str, Json],
        attempt: Attempt | None,
        strayed: Strayed | None,
        variables: Mapping[str, str] | None,
    ) -> Awaitable[Outcome]:
        target = self._act
        if attempt is not None and attempt.phase in ("undo", "probe"):
            if attempt.phase not in self._others:
                raise ForeplanError(f"{self._act.label} has no {attempt.phase}")
            target = self._others[attempt.phase]
        call = _Call(self, target, args, attempt, variables or {}, asyncio.get_running_loop())
        if not target.is_async:
            if_cut_off = partial(strayed, attempt) if strayed and attempt else None
            return folders.on_thread(
                folder, call.on_thread, if_cut_off, bool(attempt and attempt.trace.alone())
            )
        if self._arguments.pure and target is self._act:
            return on_host(folders.on_loop(folder, call.on_loop, call.keywords()))
        return call.with_users_validators(folder)

    def _passed_on(self, made: dict[str, Any], target: Signature, attempt: Attempt) -> dict[str, Any]:
        """What an undo or a probe takes of the arguments that the tool saw, and of its output."""
        made = {name: parameter.default for name, parameter in self._act.named.items()} | made
        if attempt.phase == "undo" and target.takes("output"):
            made["output"] = values.public_copy(attempt.output)
            if self._undone:
                with suppress(ValueError):  # a tool need not return what its annotation says
                    made["output"] = self._undone.result(attempt.output)
        return {name: value for name, value in made.items() if target.takes(name)}

    def _outcome(self, result: Any, attempt: Attempt | None, loop: asyncio.AbstractEventLoop) -> Outcome:
        if attempt and attempt.phase == "probe":
            return self._finding(result)
        if result is None:
            return _NOTHING
        lost: list[str] = []
        output = values.of(result, lost)
        if lost:
            problem = f"{self._act.label} returned something that is not JSON ({listing(lost, 3)})"
            if attempt is None or self.tool.effect == "read":
                raise Failed(f"{problem}\n  Return plain data, a dataclass or a pydantic model.")
            # The tool has acted, so the step must end with a receipt whatever the tool returned.
            _relay(attempt.trace.note, loop)(f"{problem}, so its output holds a description in that place")
        return Outcome("ok", output)

    def _finding(self, found: Any) -> Outcome:
        """What a probe's result says of the call."""
        if found is ABSENT:
            return Outcome("absent")
        returns = self._returns
        if returns is None and (found is None or found is False):
            raise ToolError(f"it gave {found}; return ABSENT for that, or annotate what the tool returns")
        output = values.of(found, [])
        if returns is None:
            return Outcome("ok", output_known=False) if output is True else Outcome("ok", output)
        if returns.is_exactly(found):
            return Outcome("ok", output)
        with suppress(ValueError):
            return Outcome("ok", returns.output(output))
        if not output:  # such as None or no rows, which may well mean "not found"
            raise ToolError(f"it gave {found!r:.60}, which is neither the tool's output nor ABSENT")
        return Outcome("ok", output_known=returns.nothing)

    def _context(
        self, attempt: Attempt | None, variables: Mapping[str, str], loop: asyncio.AbstractEventLoop
    ) -> Context:
        env = MappingProxyType(ChainMap(dict(attempt.place.env if attempt else variables), os.environ))
        if attempt is None:
            return Context(folder=Path(self._folder), env=env)
        return Context(
            key=attempt.key,
            run=attempt.run,
            step=attempt.id,
            attempt=attempt.number,
            folder=attempt.place.folder,
            env=env,
            log=_relay(attempt.trace.log, loop),
        )


class _Call(Struct):
    """One call of a tool's function, its undo or its probe."""

    tool: FunctionTool
    target: Signature
    args: dict[str, Json]
    attempt: Attempt | None
    variables: Mapping[str, str]
    loop: asyncio.AbstractEventLoop  # the loop that the attempt's trace belongs to

    def keywords(self) -> dict[str, Any]:
        tool, target, attempt = self.tool, self.target, self.attempt
        made = tool._arguments.objects(self.args, attempt.form if attempt else None)
        if attempt and target is not tool._act:
            made = tool._passed_on(made, target, attempt)
        if target.context:
            made[target.context] = tool._context(attempt, self.variables, self.loop)
        return made

    def on_thread(self) -> Outcome:
        made = self.keywords()
        if self.attempt and not self.attempt.trace.permitted():
            return Outcome("unsent")
        try:
            result = deferred.finished_here(self.target.function(**made))
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(error, StopIteration | ForeplanError):
                raise
            raise _stopped(error) from error
        return self.tool._outcome(result, self.attempt, self.loop)

    async def on_loop(self, made: dict[str, Any]) -> Outcome:
        if self.attempt and not self.attempt.trace.permitted():
            return Outcome("unsent")
        try:
            result = await deferred.finished(self.target.function(**made))
            return self.tool._outcome(result, self.attempt, self.loop)
        except (SystemExit, ForeplanError) as error:
            raise _stopped(error) from error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _stopped(error) from error  # what the tool awaited was cancelled, and not the step

    async def with_users_validators(self, folder: str) -> Outcome:
        """Call an async function, after running the user's validators on a thread, since they may block."""
        made = await folders.on_thread(folder, self.keywords)
        return await on_host(folders.on_loop(folder, self.on_loop, made))


def _stopped(error: BaseException) -> ToolError:
    """Wrap an exception that would end the engine, or be read as saying that nothing happened."""
    return ToolError(f"the tool raised {error!r}")


def _relay(write: Callable[[str], None], home: asyncio.AbstractEventLoop) -> Callable[[str], None]:
    """Make `write` safe to call from any thread, by sending each call to the loop that owns the trace."""

    def relay(text: str) -> None:
        if asyncio._get_running_loop() is home:
            write(str(text))
        else:
            with suppress(RuntimeError):  # a thread may outlive the loop
                home.call_soon_threadsafe(write, str(text))

    return relay
