"""Python functions as tools: annotations to schemas, JSON to arguments, and results back to JSON."""

from __future__ import annotations

import asyncio
import inspect
import re
import reprlib
import typing
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired, TypeAlias

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from foreplan.core.protocols import Attempt
from foreplan.errors import Failed, ForeplanError
from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Json
from foreplan.plan.values import checked
from foreplan.tools import threads
from foreplan.tools.define import ABSENT, Context, Tool

Strayed: TypeAlias = Callable[[Attempt, "Future[Json]"], None]  # told of a thread that outlives its call
_WHOLE = r"(0|-?[1-9][0-9]*)(\.0+)?"


class ToolError(Exception):
    """A tool stopped in a way that says nothing of whether it acted."""


class _Signature:
    """What a function takes."""

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self.function = function.function if isinstance(function, Tool) else function
        self.label = label
        self.is_async = inspect.iscoroutinefunction(self.function)
        signature = inspect.signature(self.function)
        self.returns = signature.return_annotation
        self.named: dict[str, inspect.Parameter] = {}
        self.context: str | None = None
        self.open = False  # it takes **args
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise ForeplanError(f'{label} takes "{name}" by position only\n  Remove the "/".')
            if parameter.kind is parameter.VAR_KEYWORD:
                self.open = True
            elif name == "ctx" or parameter.annotation in (Context, "Context", "foreplan.Context"):
                self.context = name
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                self.named[name] = parameter

    def hint(self, annotation: Any) -> Any:
        """One annotation, resolved alone so that one which cannot be does not spoil the rest."""
        if annotation is inspect.Parameter.empty:
            return Any
        plain = inspect.unwrap(getattr(self.function, "func", self.function))
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return typing.get_type_hints(holder, getattr(plain, "__globals__", {}), include_extras=True)["it"]

    def adapter(self, annotation: Any) -> TypeAdapter[Any] | None:
        """The type of a result, if it says anything. Results need not have one that pydantic knows."""
        with suppress(PydanticUserError, NameError, AttributeError, TypeError):
            if (hint := self.hint(annotation)) is not Any:
                return TypeAdapter(hint)
        return None


class FunctionTool:
    def __init__(self, tool: Tool[..., Any]) -> None:
        self.tool = tool
        label = f'tool "{tool.name}"'
        self._act = _Signature(tool.function, label)
        self._others = {
            phase: _Signature(function, f"the {phase} of {label}")
            for phase, function in (("undo", tool.undo), ("probe", tool.probe))
            if function is not None
        }
        # Found now, not in the crash or the rollback that first needs them.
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
        returns = None
        if adapter := self._act.adapter(self._act.returns):
            with suppress(PydanticUserError):
                returns = adapter.json_schema(mode="serialization")
        parameters = self._arguments.json_schema()
        for part in (parameters, *parameters.get("properties", {}).values()):
            part.pop("title", None)
        return ToolSpec(
            name=self.tool.name,
            description=inspect.getdoc(self.tool.function) or "",
            parameters=parameters,
            returns=returns,
            effect=self.tool.effect,
            undo="undo" in self._others,
            probe="probe" in self._others,
        )

    @cached_property
    def _arguments(self) -> TypeAdapter[dict[str, Any]]:
        fields: dict[str, Any] = {}
        for name, parameter in self._act.named.items():
            default = parameter.default
            try:
                hint = self._act.hint(parameter.annotation)
                if hint not in (str, int, float, bool, Any):
                    TypeAdapter(hint).json_schema()
            except (PydanticUserError, NameError, AttributeError, TypeError) as error:
                cause = str(error).split(". ")[0].splitlines()[0]
                raise ForeplanError(
                    f'{self._act.label} cannot take "{name}" from a plan: {cause}\n  Use a JSON type, '
                    "or a dataclass or pydantic model that is defined or imported at the top of the module."
                ) from None
            if hint in (int, int | None):
                hint = Annotated[hint, BeforeValidator(_plainly_spelt)]
            if isinstance(default, FieldInfo):
                hint = Annotated[hint, default]
            elif default is None or isinstance(default, str | int | float):
                hint = Annotated[hint, Field(default=default)]
            elif default is not parameter.empty:  # it might differ between processes, and schemas are pinned
                hint = NotRequired[hint]
            fields[name] = hint
        shape = typing.cast(Any, TypedDict)("Arguments", fields)
        config = ConfigDict(extra="allow" if self._act.open else "forbid", allow_inf_nan=False)
        return TypeAdapter(with_config(config)(shape))

    async def call(
        self, args: dict[str, Json], attempt: Attempt | None = None, strayed: Strayed | None = None
    ) -> Json:
        """Call the tool, or its undo or probe if the attempt is in that phase. A probe may give ABSENT."""
        try:
            values = self._arguments.validator.validate_python(checked(args))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise Failed(f"wrong arguments for {self._act.label}: {'; '.join(faults)}") from None
        except Exception as error:  # from a validator of the tool's own
            raise Failed(f"wrong arguments for {self._act.label}: {error}") from None
        target = self._act
        if attempt is not None and attempt.phase in ("undo", "probe"):
            if attempt.phase not in self._others:
                raise ForeplanError(f"{self._act.label} has no {attempt.phase}")
            target = self._others[attempt.phase]
            values = self._passed_on(values, target, attempt)
        if target.context:
            values[target.context] = _context(attempt)

        try:
            if target.is_async:
                return self._json(await target.function(**values), attempt)
            return await self._on_thread(target, values, attempt, strayed)
        except (SystemExit, ForeplanError) as error:
            raise _stopped(error) from error
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _stopped(error) from error  # something that the tool awaited was cancelled, not the step

    async def _on_thread(
        self, target: _Signature, values: dict[str, Any], attempt: Attempt | None, strayed: Strayed | None
    ) -> Json:
        loop = asyncio.get_running_loop()

        def work() -> Json:
            try:
                result = target.function(**values)
                if inspect.iscoroutine(result):  # an async function under a plain decorator
                    result = asyncio.run(result)
            except BaseException as error:
                if isinstance(error, Exception) and not isinstance(error, StopIteration | ForeplanError):
                    raise
                raise _stopped(error) from error
            return self._json(result, attempt, loop)

        future = threads.submit(work)
        try:
            return await asyncio.wrap_future(future)
        except TimeoutError:
            return future.result()  # raises the tool's own: asyncio's copy has lost the traceback
        except asyncio.CancelledError:
            if not future.cancel() and attempt and strayed:
                strayed(attempt, future)
            raise

    def _passed_on(self, values: dict[str, Any], target: _Signature, attempt: Attempt) -> dict[str, Any]:
        """What an undo or a probe takes of the arguments that the tool saw, and of its output."""
        values = {name: parameter.default for name, parameter in self._act.named.items()} | values
        if attempt.phase == "undo":
            values["output"] = checked(attempt.output)
            own = target.adapter(target.named["output"].annotation) if "output" in target.named else None
            if adapter := own or self._act.adapter(self._act.returns):
                with suppress(ValidationError):  # a person who settled the step may have given anything
                    values["output"] = adapter.validate_python(values["output"])
        return {name: value for name, value in values.items() if target.open or name in target.named}

    def _vet_finding(self, value: bool | None) -> None:
        """A probe that means "not found" by this must not be taken to have found the output."""
        if (adapter := self._act.adapter(self._act.returns)) is None:
            raise ToolError(f"it gave {value}; return ABSENT for that, or annotate what the tool returns")
        try:
            adapter.validate_python(value, strict=True)
        except ValidationError:
            raise ToolError(f"it gave {value}, which is neither the tool's output nor ABSENT") from None

    def _json(
        self, value: Any, attempt: Attempt | None, loop: asyncio.AbstractEventLoop | None = None
    ) -> Json:
        if attempt and attempt.phase == "probe" and (value is None or value is False):
            self._vet_finding(value)
        if value is None or type(value) in (bool, int):
            return value
        if value is ABSENT and attempt and attempt.phase == "probe":
            return value
        try:
            return checked(to_jsonable_python(value, inf_nan_mode="null"))
        except Exception as error:
            problem = f"{self._act.label} returned something that is not JSON ({error})"
        if attempt is None or self.tool.effect == "read":
            raise Failed(f"{problem}\n  Return plain data, a dataclass or a pydantic model.")
        # It has acted, so the step must end with a receipt whatever it returned.
        _relay(attempt.trace.note, loop)(f"{problem}, so its output holds a description instead")
        try:
            return checked(to_jsonable_python(value, inf_nan_mode="null", fallback=repr))
        except Exception:
            return reprlib.repr(value).encode(errors="replace").decode()


def _plainly_spelt(value: Json) -> Json:
    """A policy counts "007" apart from 7, so the two must not reach a tool as one number."""
    if isinstance(value, bool) or (isinstance(value, str) and not re.fullmatch(_WHOLE, value.strip())):
        raise ValueError(f"{value!r:.60} is not a plain whole number")
    return value


def _stopped(error: BaseException) -> ToolError:
    """For exceptions that would end the engine, or be read as saying that nothing happened."""
    return ToolError(f"the tool raised {error!r}")


def _context(attempt: Attempt | None) -> Context:
    if attempt is None:
        return Context()
    log = _relay(attempt.trace.log)
    return Context(
        key=attempt.key,
        run=attempt.run,
        step=attempt.id,
        attempt=attempt.number,
        folder=attempt.place.folder,
        log=log,
    )


def _relay(
    write: Callable[[str], None], loop: asyncio.AbstractEventLoop | None = None
) -> Callable[[str], None]:
    """A trace belongs to its event loop, and tools write from any thread."""
    home = loop or asyncio.get_running_loop()

    def relay(text: str) -> None:
        if asyncio._get_running_loop() is home:
            write(str(text))
        else:
            with suppress(RuntimeError):  # a thread may outlive the loop
                home.call_soon_threadsafe(write, str(text))

    return relay
