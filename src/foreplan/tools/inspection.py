"""Finds out whether a tool reads `ctx.env`, and which packages and variables it uses instead."""

from __future__ import annotations

import ast
import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from foreplan.tools.signature import Signature

_FROM_SHELL = re.compile(r"\b(?:environ(?:\.get)?|getenv)\W+(\w+)")
_SETTING = re.compile(r"^\s+(\w+):", re.M)  # a field of pydantic's BaseSettings, which the shell fills
_INSTALLED = re.compile(r"\b(site|dist)-packages\b")


def shell_bound(parts: Iterable[Signature]) -> tuple[bool, set[str]]:
    """Whether a tool, its undo or its probe ignores `ctx.env`, and the names that tie them to the shell.

    Those are the variables that each reads from the shell, and all that one which ignores `ctx.env` mentions.
    """
    ignores, names = False, set[str]()
    for part in parts:
        functions = _reached(inspect.unwrap(getattr(part.function, "func", part.function)))
        names.update(*map(_variables, functions))
        if not (part.context and any(map(_reads_env, functions))):
            ignores = True
            names.update(*map(_mentions, functions), *map(_imported_variables, functions[:1]))
    return ignores, names


def _reached(function: Callable[..., Any]) -> list[FunctionType]:
    """The function, and the project's own that it names: directly, or in a module, a class or an object."""
    function = getattr(function, "__func__", function)
    found = [function] if isinstance(function, FunctionType) else []
    for current in found:
        used = _names(current)
        for it in _globals(current):
            if isinstance(it, ModuleType):
                members = [member for name, member in vars(it).items() if name in used]
            else:
                members = [it]
            for member in members:
                kind = member if isinstance(member, type) else type(member)
                methods = (method for name, method in vars(kind).items() if name in {*used, "__init__"})
                found += (new for new in (member, *methods) if _is_own(new) and new not in found)
    return found


def _is_own(it: object) -> bool:
    if not isinstance(it, FunctionType) or _INSTALLED.search(it.__code__.co_filename):
        return False
    return (it.__module__ or "").partition(".")[0] not in sys.stdlib_module_names


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for it in code.co_consts:
        if isinstance(it, CodeType):
            yield from _codes(it)


def _names(function: FunctionType) -> set[str]:
    return {name for code in _codes(function.__code__) for name in code.co_names}


def _globals(function: FunctionType) -> list[Any]:
    return [function.__globals__[name] for name in _names(function) & function.__globals__.keys()]


def _mentions(function: FunctionType) -> set[str]:
    """The names in a function's code, with the package of each global."""
    origins = (
        it if isinstance(it, FunctionType | type | ModuleType) else type(it) for it in _globals(function)
    )
    modules = (it.__name__ if isinstance(it, ModuleType) else it.__module__ or "" for it in origins)
    return _names(function) | {module.partition(".")[0] for module in modules}


def _reads_env(function: FunctionType) -> bool:
    """Whether it reads `.env` of a local, such as `ctx`. `settings.env` and `self.env` are something else."""
    return any(
        (read.opname, read.argval) == ("LOAD_ATTR", "env")
        and re.match(r"\w*(FAST|DEREF)", of.opname)
        and of.argval != "self"
        for code in _codes(function.__code__)
        for of, read in pairwise(dis.get_instructions(code))
    )


def _variables(function: FunctionType) -> set[str]:
    """The environment variables that a function reads, directly or through a module-level name."""
    try:
        text, lines = inspect.getsource(function), inspect.findsource(function)[0]
    except OSError:
        return set()
    used = _names(function)
    text += "".join(line for line in lines if re.split(r"\W", line, maxsplit=1)[0] in used)
    return set(_FROM_SHELL.findall(text))


def _imported_variables(function: FunctionType) -> set[str]:
    """The variables that are read in the project's modules which a function's file imports."""
    files, found = [Path(function.__code__.co_filename)], set[str]()
    for file in files:
        with suppress(OSError, SyntaxError):
            text = file.read_text(errors="replace")
            found.update(_FROM_SHELL.findall(text) if file is not files[0] else ())
            found.update(map(str.upper, _SETTING.findall(text)) if "BaseSettings" in text else ())
            files += (it for it in _imports(file, ast.parse(file.read_bytes())) if it not in files)
    return found


def _imports(file: Path, tree: ast.AST) -> Iterator[Path]:
    folders = [it for it in file.parents if not _INSTALLED.fullmatch(it.name)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = getattr(node, "module", None) or ""
            for name in filter(None, (package, *(f"{package}.{it.name}" for it in node.names))):
                stems = (folder.joinpath(*name.split(".")) for folder in folders)
                paths = (it for stem in stems for it in (stem.with_suffix(".py"), stem / "__init__.py"))
                yield from filter(Path.is_file, paths)
