"""Finds out whether a tool reads `ctx.env`, and if not, which packages and variables it uses instead."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from foreplan.tools.signature import Signature

_FROM_SHELL = re.compile(r"\b(?:environ(?:\.get)?|getenv)\W+(\w+)")


def shell_bound(parts: Iterable[Signature]) -> set[str] | None:
    """The names used by each of a tool, its undo and its probe that ignores `ctx.env`. None if none does."""
    found: set[str] | None = None
    for part in parts:
        function = inspect.unwrap(getattr(part.function, "func", part.function))
        names = _names(function)
        if not (part.context and "env" in names):
            found = (found or set()) | names
    return found


def _names(function: Callable[..., Any]) -> set[str]:
    """The names in a function's code and in the functions that it names, with the package of each global."""
    function = getattr(function, "__func__", function)
    names: set[str] = set()
    seen = [function] if isinstance(function, FunctionType) else []
    for current in seen:
        used = _own_names(current.__code__)
        names |= used | _variables(current)
        for it in (current.__globals__[name] for name in used & current.__globals__.keys()):
            origin = it if isinstance(it, FunctionType | type) else type(it)
            module = it.__name__ if isinstance(it, ModuleType) else origin.__module__ or ""
            names.add(module.partition(".")[0])
            if (
                isinstance(it, FunctionType)
                and it not in seen
                and "site-packages" not in it.__code__.co_filename
            ):
                seen.append(it)
    return names


def _variables(function: FunctionType) -> set[str]:
    """The environment variables that a function reads, directly or through a module-level name."""
    try:
        text, lines = inspect.getsource(function), inspect.findsource(function)[0]
    except OSError:
        return set()
    used = _own_names(function.__code__)
    text += "".join(line for line in lines if re.split(r"\W", line, maxsplit=1)[0] in used)
    return set(_FROM_SHELL.findall(text))


def _own_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_own_names(it) for it in code.co_consts if isinstance(it, CodeType)))
