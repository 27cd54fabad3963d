"""Tells a check that fails because the work is not done yet from one that could never pass here."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from foreplan.plan.globs import covers
from foreplan.workspace import files, manifests

_PROGRAM = re.compile(
    r"sh: (?:(?:line )?\d+: )?(\S+): (?:command )?not found"
    r"|^(?:make|env|/usr/bin/env)(?:\[\d+\])?: \W?([\w./-]+)\W?: "
    r"(?:No such file or directory|Command not found)"
    r"|Failed to spawn: `(\S+)`|no such (?:sub)?command: `(\S+)`|[Cc]ommand not found: (\S+)"
    r'|Command "(\S+)" not found',
    re.M,
)
_PYTHON = re.compile(r"(ModuleNotFoundError|python[\d.]*): No module named '?([\w.]+)")
_NODE = re.compile(r"Cannot find (?:module|package) '([^'./][^']*)'")
_TOOLS = {"pytest", "mypy", "ruff", "flake8", "pylint", "black", "isort", "pyright", "coverage", "tox", "nox"}
_SETUP = "under [workspace] in foreplan.toml"


class Causes:
    """Reads a failed check's output for a missing program or package.

    `copy` is the folder in which the check ran, `checkout` is the user's folder, and `to_come` is what the
    plan's steps may write.
    """

    def __init__(self, copy: Path, checkout: Path, to_come: Sequence[str]) -> None:
        self._copy, self._checkout, self._to_come = copy, checkout, to_come

    def find(self, output: str) -> str | None:
        """The line that shows what is missing, and the remedy. None if the work may supply it."""
        searches = ((_PROGRAM, self._program), (_PYTHON, self._python), (_NODE, self._node))
        for pattern, remedy in searches:
            named = {found[found.lastindex or 0]: found for found in pattern.finditer(output)}
            for name, found in named.items():
                if advice := remedy(name):
                    start = output.rfind("\n", 0, found.start()) + 1
                    line = output[start : start + 300].partition("\n")[0]
                    return f"{line.strip()}\n{advice}"
        return None

    def awaits_script(self, errors: str) -> bool:
        """Whether the shell could not run a script that the plan is to write."""
        missing = re.search(r"(\S*/\S+): ((command )?not found|No such file|Permission denied)", errors)
        return bool(missing and covers(self._to_come, missing[1]))

    def _program(self, name: str) -> str | None:
        if "/" in name and covers(self._to_come, os.path.relpath(self._copy / name, self._copy)):
            return None
        return self._left_out([name] if "/" in name else []) or _install(name)

    def _python(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        paths = [
            posixpath.join(folder, stem + end) for folder in self._folders for end in (".py", "/__init__.py")
        ]
        if advice := self._left_out(paths):
            return advice
        if found := next((path for path in paths if (self._copy / path).exists()), None):
            return f"{found} is there, but cannot be imported. Install the project with setup {_SETUP}."
        if name in _TOOLS or self._declared(name):
            return _install(name)
        return None if self._may_come(paths) else _install(name)

    def _node(self, name: str) -> str | None:
        package = "/".join(name.split("/")[: 1 + name.startswith("@")])
        if self._declared(package):
            return _install(package)
        # An alias such as @/new or src/new may name a file that is to come.
        aliased = "/" in name and bool(self._to_come)
        return None if aliased or self._may_come([]) else _install(package)

    def _left_out(self, paths: Sequence[str]) -> str | None:
        for path in paths:
            absent = (self._checkout / path).exists() and not (self._copy / path).exists()
            if absent and path not in self._to_come:
                return (
                    f"{path} is in your checkout, but is not committed. "
                    f"Commit it, or supply it with copy or setup {_SETUP}."
                )
        return None

    def _may_come(self, paths: Sequence[str]) -> bool:
        """Whether the plan may write one of these files, or add a dependency."""
        names = {posixpath.basename(path).removesuffix(".py") for path in paths if "__init__" not in path}
        named = any(names & set(re.split(r"[/.]", pattern)) for pattern in self._to_come)
        adds = any(map(_lists_dependencies, self._to_come))
        return named or adds or any(covers(self._to_come, path) for path in paths)

    def _declared(self, name: str) -> bool:
        """Whether a manifest has it as a dependency already."""
        spelt = re.escape(name).replace("_", "[-_]")
        listed = re.compile(rf"""(?im)^(?!\s*name\b)(?:.*["'])?{spelt}(?:["']\s*[:,\]]|\s*[<>=~\[]|["']?$)""")
        return any(
            listed.search(files.text(self._copy / path)) for path in self._files if _lists_dependencies(path)
        )

    @cached_property
    def _files(self) -> list[str]:
        return list(files.walk(self._copy))

    @cached_property
    def _folders(self) -> list[str]:
        """The folders from which Python might import: those that are not packages themselves."""
        folders = {
            "",
            *(str(up) for path in self._files if path.endswith(".py") for up in Path(path).parents[:-1]),
        }
        return sorted(
            folder for folder in folders if not (folder and (self._copy / folder / "__init__.py").exists())
        )


def _lists_dependencies(path: str) -> bool:
    return manifests.is_manifest(path) or bool(re.search(r"requirements[^/]*\.txt$|setup\.(py|cfg)$", path))


def _install(name: str) -> str:
    return f"{name} is not installed where checks run. Install it, or have setup {_SETUP} do so."
