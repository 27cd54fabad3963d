"""What a tool, an undo or a probe takes and gives, read from its annotations."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from foreplan.errors import ForeplanError
from foreplan.tools.define import Context, Tool

UNUSABLE = (PydanticUserError, NameError, AttributeError, TypeError)  # how an annotation can fail


class Signature:
    def __init__(self, function: Callable[..., Any], label: str) -> None:
        self.function = function.function if isinstance(function, Tool) else function
        self.label = label
        self.is_async = inspect.iscoroutinefunction(self.function) or inspect.isasyncgenfunction(
            self.function
        )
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

    def takes(self, name: str) -> bool:
        return self.open or name in self.named

    def hint(self, annotation: Any) -> Any:
        """One annotation, resolved alone so that one which cannot be does not spoil the rest."""
        if annotation is inspect.Parameter.empty:
            return Any
        plain = inspect.unwrap(getattr(self.function, "func", self.function))
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return typing.get_type_hints(holder, getattr(plain, "__globals__", {}), include_extras=True)["it"]

    def adapter(self, annotation: Any) -> TypeAdapter[Any] | None:
        """An adapter for a result's annotation. None if it is `Any`, or a type that pydantic cannot use."""
        with suppress(*UNUSABLE):
            if (hint := self.hint(annotation)) is not Any:
                return TypeAdapter(hint)
        return None
