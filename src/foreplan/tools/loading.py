"""Finding the tools in the files and modules that a project lists."""

from __future__ import annotations

import inspect
import sys
import traceback
import weakref
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from foreplan.errors import ForeplanError
from foreplan.tools import files, folders
from foreplan.tools.define import Tool


def load(entries: Sequence[str], root: Path, owner: object) -> list[Tool[..., Any]]:
    """The tools of each entry. A file's module lasts as long as `owner`."""
    if not entries:
        return []
    paths = {entry: _path(entry, root) for entry in entries}
    files.adopt(list(dict.fromkeys(path.parent if path else root for path in paths.values())))
    found = []
    for entry, path in paths.items():
        module = _module(entry, path, root)
        if path:
            weakref.finalize(owner, sys.modules.pop, module.__name__, None).atexit = False
        if not (tools := [value for value in vars(module).values() if isinstance(value, Tool)]):
            raise ForeplanError(f'"{entry}" has no tools\n  Mark its functions with @tool, from foreplan.')
        found += tools
    return found


def by_name(tools: Sequence[Tool[..., Any]]) -> dict[str, Tool[..., Any]]:
    named: dict[str, Tool[..., Any]] = {}
    for tool in tools:
        # One definition can arrive twice: from its own file, and from another that imports it.
        first = named.setdefault(tool.name, tool)
        if _origin(first) != _origin(tool):
            raise ForeplanError(
                f'two tools are named "{tool.name}": {_origin(first)} and {_origin(tool)}\n'
                '  Rename one, as in @tool(name="other").'
            )
    return named


def _origin(tool: Tool[..., Any]) -> str:
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    if code is None or "<locals>" in code.co_qualname or inspect.ismethod(tool.function):
        return repr(tool.function)
    return f"{code.co_filename}:{code.co_firstlineno}"


def _path(entry: str, root: Path) -> Path | None:
    path = (root / entry).resolve() if entry.endswith(".py") or "/" in entry else None
    if path and not path.is_file():
        raise ForeplanError(
            f'foreplan.toml lists "{entry}" under tools, but there is no file {path}\n'
            "  Give a Python file's path from the project's folder, or a module's name."
        )
    return path


def _module(entry: str, path: Path | None, root: Path) -> ModuleType:
    try:
        with folders.inside(str(root)):  # a module may open its files as it is imported
            return files.load_file(path) if path else files.load_module(entry, root)
    except (Exception, SystemExit) as error:
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        own = [f"{file.removeprefix(f'{root}/')}:{line}: " for file, line in frames if Path(file) == path]
        cause = str(error) if isinstance(error, ForeplanError) else f"{type(error).__name__}: {error}"
        remedy = (
            "Correct it, install what it imports beside Foreplan, or take it out of tools in foreplan.toml."
        )
        message = f'{"".join(own[-1:])}cannot load the tools of "{entry}": {cause}'
        raise ForeplanError(message if "\n  " in cause else f"{message}\n  {remedy}") from error
