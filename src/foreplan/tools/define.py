"""What the author of a tool writes against."""

from __future__ import annotations

import enum
import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Final, Generic, ParamSpec, SupportsIndex, TypeVar, overload

from foreplan.errors import ForeplanError

if TYPE_CHECKING:
    from foreplan.plan.kinds import Effect

P = ParamSpec("P")
R = TypeVar("R")


class _Absent(enum.Enum):
    ABSENT = "ABSENT"

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = _Absent.ABSENT
"""What a probe returns when it is sure that the effect did not happen."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Given to a tool, an undo or a probe that has a parameter `ctx`."""

    key: str = ""  # the same for every attempt of this call: hand it on as an idempotency key
    run: str = ""
    step: str = ""
    attempt: int = 1
    folder: Path = field(default_factory=Path)  # where to write: the step's lane if it has `writes`
    # The process's environment variables, with those of the run's environment laid over them.
    env: Mapping[str, str] = field(
        default_factory=lambda: MappingProxyType(os.environ), repr=False, compare=False
    )
    log: Callable[[str], None] = field(default=lambda text: None, repr=False, compare=False)


class Tool(Generic[P, R]):
    """A function that plans may call. It can still be called as the plain function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        effect: Effect = "once",
        undo: Callable[..., Any] | None = None,
        probe: Callable[..., Any] | None = None,
        name: str | None = None,
    ) -> None:
        if not callable(function):
            raise ForeplanError(
                f"@tool needs a function, not {function!r}\n"
                '  Give its options by keyword, as in @tool(effect="read").'
            )
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = name or getattr(function, "__name__", None) or ""
        self.effect, self.undo, self.probe = effect, undo, probe
        if not re.fullmatch(r"[\w.-]+", self.name):
            raise ForeplanError(
                f'"{self.name}" cannot be the name of a tool\n'
                '  Give it one of letters, digits, "_", "-" and ".", as in @tool(name="send_offer").'
            )
        if effect not in ("read", "idempotent", "once"):
            raise ForeplanError(
                f'tool "{self.name}" has the effect {effect!r}\n  Use "read", "idempotent" or "once".'
            )
        for label, given in (("undo", undo), ("probe", probe)):
            if given is not None and not callable(given):
                raise ForeplanError(f'the {label} of tool "{self.name}" must be a function, not {given!r}')
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ForeplanError(f'tool "{self.name}" is a generator\n  Make it return a list.')
        if inspect.isgeneratorfunction(probe) or inspect.isasyncgenfunction(probe):
            raise ForeplanError(
                f'the probe of tool "{self.name}" is a generator\n  Make it return the output, or ABSENT.'
            )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool[..., R]:
        """Bind like a method, so that an object can offer tools."""
        if instance is None or not inspect.isfunction(self.function):
            return self

        def bound(function: Any) -> Any:
            name = getattr(function, "__name__", "")
            is_method = inspect.getattr_static(type(instance), name, None) is function
            return getattr(instance, name) if function is not None and is_method else function

        method = self.function.__get__(instance, owner)
        return Tool(
            method, effect=self.effect, undo=bound(self.undo), probe=bound(self.probe), name=self.name
        )

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle by name, as the function would have, so that a process pool can be given it."""
        name = getattr(self, "__qualname__", "")
        named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if named else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<tool {self.name} ({self.effect})>"


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    effect: Effect = "once",
    undo: Callable[..., Any] | None = None,
    probe: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Tool[P, R]: ...
@overload
def tool(
    *,
    effect: Effect = "once",
    undo: Callable[..., Any] | None = None,
    probe: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    effect: Effect = "once",
    undo: Callable[..., Any] | None = None,
    probe: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """Make a function a tool. Its annotations give the schema, and its docstring the description.

    `effect` is "read", "idempotent" (safe to repeat with the same `ctx.key`) or "once". `undo` reverses
    a call, given its `output` and arguments. `probe` says, after a crash, whether a call happened: it
    returns the output, or `ABSENT`, and raises if it cannot tell.
    """
    make = functools.partial(Tool, effect=effect, undo=undo, probe=probe, name=name)
    return make if function is None else make(function)
