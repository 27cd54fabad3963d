"""Importing tool files, and the modules that lie beside them.

Python has one module for each name, but two folders of tools may each have a `settings.py`. So each folder
is also a package, `foreplan.tools.files.HASH`. Once a name in a folder is taken by a module from elsewhere,
the imports of that folder's own files are led into its package. Other code is not affected.

A tool file is always a module of that package, named `STEM@NUMBER`. A process that a tool spawns can
import it by that name: doing so imports this module, and the folder is on the `sys.path` that it inherits.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib
import importlib.util
import itertools
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

__path__: list[str] = []  # makes this module the parent of the folders' packages

_folders: dict[Path, list[Path]] = {}  # each folder of tools, with the other folders of its project
_crowded: set[Path] = set()  # the folders in which a module's name is taken by a module from elsewhere
_plain_import: Any = None
_plain_import_module = importlib.import_module


def adopt(folders: Sequence[Path]) -> None:
    """Let the files in one project's folders import their neighbours."""
    global _plain_import
    for folder in folders:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # last, so that a project's file never hides a library
        _folders[folder] = [other for other in folders if other != folder]
    for folder in folders:
        if any(_is_taken(name, folder) for name in _names_in(folder)):
            _crowded.add(folder)
    _home.cache_clear()
    _resolved.cache_clear()
    if _plain_import is None and (_crowded or len(_folders) > 1):
        _plain_import, builtins.__import__ = builtins.__import__, _import
        importlib.import_module = _import_module


def load_file(path: Path) -> ModuleType:
    """Run a file afresh, as a module of its own."""
    names = (f"{_package(path.parent)}.{_stem(path)}@{number}" for number in itertools.count(1))
    name = next(name for name in names if name not in sys.modules)
    spec = _file_spec(name, path)
    # Dataclasses, pydantic and pickle look a class's module up.
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        _NoBytecode(name, str(path)).exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load_module(name: str, folder: Path) -> ModuleType:
    return importlib.import_module(_resolved(name.partition(".")[0], folder) + name)


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    if level or not (prefix := _prefix(name, globals or _caller())):
        return _plain_import(name, globals, locals, fromlist, level)
    module = _plain_import(prefix + name, None, None, fromlist)
    return module if fromlist else sys.modules[prefix + name.partition(".")[0]]


def _import_module(name: str, package: str | None = None) -> ModuleType:
    return _plain_import_module(_prefix(name, _caller()) + name, package)


def _caller() -> Mapping[str, Any]:
    """The globals of whoever called the function that calls this. C code may have no frame under it."""
    frame = sys._getframe(1).f_back
    return frame.f_globals if frame else {}


def _prefix(name: str, importer: Mapping[str, Any]) -> str:
    file, top = importer.get("__file__"), name.partition(".")[0]
    folder = _home(file, str(importer.get("__name__"))) if isinstance(file, str) else None
    # A file may be named after the library that it imports.
    return _resolved(top, folder) if folder and file != str(folder / f"{top}.py") else ""


@cache
def _home(file: str, module: str) -> Path | None:
    """The folder of tools that a module was imported from, if any."""
    path = Path(file)
    for folder in path.parents:
        if folder in _folders:
            top = path.relative_to(folder).parts[0].removesuffix(".py")
            if module.startswith(f"{_package(folder)}.") or module.partition(".")[0] == top:
                return folder
    return None


@cache
def _resolved(name: str, home: Path) -> str:
    """The prefix with which a file in `home` imports its own module `name`: a package, or nothing."""
    below = [Path(entry) for entry in sys.path if Path(entry).is_relative_to(home)]
    added = [folder for folder in below if folder not in _folders and not _is_installed(folder, home)]
    for folder in (home, *added, *_folders.get(home, ())):
        if _spec_in(name, folder):
            # A spawned process installs these import hooks only if it imports a module of the package.
            unloaded = folder in _crowded and name not in sys.modules and not _is_library(name)
            if unloaded or _is_taken(name, folder):
                _folders.setdefault(folder, [home])
                return f"{_package(folder)}."
            break
    return ""


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return [stem for name in os.listdir(folder) if (stem := name.removesuffix(".py")).isidentifier()]
    return []


def _spec_in(name: str, folder: Path) -> ModuleSpec | None:
    return PathFinder.find_spec(name, [str(folder)]) if name.isidentifier() else None


def _usual(name: str) -> list[Path]:
    """Where a plain import of this name leads: a file, or the folders of a package with no `__init__.py`."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
    return [Path(place).resolve() for place in places]


def _is_taken(name: str, folder: Path) -> bool:
    """Whether a plain import would miss this folder's module for one that is not a library."""
    if name == "__main__" or (own := _spec_in(name, folder)) is None or _is_library(name):
        return False
    usual = _usual(name)
    if own.origin:
        return bool(usual) and usual != [Path(own.origin).resolve()]
    # A folder with no `__init__.py` may be no package at all, so it wins only over another tool folder.
    holders = [place.parents[place.name == "__init__.py"] for place in usual]
    rivals = holders if folder in _crowded else holders[:1]
    return any(holder != folder for holder in rivals) and all(holder in _folders for holder in holders)


def _is_library(name: str) -> bool:
    return name in sys.stdlib_module_names or name == "foreplan" or any(map(_is_installed, _usual(name)))


def _is_installed(path: Path, below: Path | None = None) -> bool:
    parts = (path.relative_to(below) if below else path).parts
    return "site-packages" in parts or "dist-packages" in parts


def _package(folder: Path) -> str:
    return f"{__name__}.{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"


def _stem(path: Path) -> str:
    return path.name.removesuffix(".py").replace(".", "_")


def _file_spec(name: str, path: Path) -> ModuleSpec:
    spec = ModuleSpec(name, _NoBytecode(name, str(path)), origin=str(path))
    spec.has_location = True
    return spec


class _NoBytecode(SourceFileLoader):
    """Reads the source each time, and leaves nothing in the user's checkout."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent == __name__:
            known = (*_folders, *map(Path, sys.path))
            if folder := next((folder for folder in known if _package(folder) == name), None):
                if folder not in _folders:
                    adopt([folder])
                spec = ModuleSpec(name, None, is_package=True)
                spec.submodule_search_locations = [str(folder)]
                return spec
        elif path and "@" in last and parent.rpartition(".")[0] == __name__:
            files = sorted(Path(path[0]).iterdir(), key=lambda file: file.suffix != ".py")
            if file := next((f for f in files if _stem(f) == last.rpartition("@")[0] and f.is_file()), None):
                return _file_spec(name, file)
        return None


sys.meta_path.append(_Finder)
