"""Dependency manifests and lock files: which they are, and what they lead to outside the project."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from foreplan.plan.globs import covers
from foreplan.workspace import files
from foreplan.workspace.git import Git

# Each kind of manifest, and the lock files that a change to it rewrites.
_LOCKS = {
    "package.json": (
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
        "bun.lockb",
    ),
    "pyproject.toml": ("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock"),
    "Pipfile": ("Pipfile.lock",),
    "Cargo.toml": ("Cargo.lock",),
    "go.mod": ("go.sum", "go.work.sum"),
    "Gemfile": ("Gemfile.lock",),
    "mix.exs": ("mix.lock",),
    "composer.json": ("composer.lock",),
    "pubspec.yaml": ("pubspec.lock",),
    "deno.json": ("deno.lock",),
}
_MANIFEST_OF = {lock: manifest for manifest, locks in _LOCKS.items() for lock in locks}
_WITH_PATHS = (
    *_LOCKS,
    "go.work",
    "pnpm-workspace.yaml",
    "*requirements*.txt",
    "*.gradle*",
    "pom.xml",
    "tsconfig*.json",
)
_UPWARD = r"(\.\./)+[^][:space:]\"'`,;:<>(){}*#[]+"


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _LOCKS or path.endswith((".gemspec", "pnpm-workspace.yaml"))


def is_lock(path: str) -> bool:
    return posixpath.basename(path) in _MANIFEST_OF


def in_scope(writes: Collection[str], path: str) -> bool:
    """Whether a step may change a file, given from the project's root.

    No pattern can name a lock file above the project, so a step that may write the manifest may write that
    too.
    """
    above = re.fullmatch(r"(?:\.\./)+([^/]+)", path)
    if above and (manifest := _MANIFEST_OF.get(above[1])):
        named = any(posixpath.basename(pattern) == manifest for pattern in writes)
        return named or covers(writes, manifest)
    return covers(writes, path)


def siblings(git: Git, commands: Iterable[str], prefix: str) -> list[str]:
    """The paths next to the repository that manifests and commands name, such as `../toolkit`."""
    search = ("grep", "-zoIE", "--no-color", "--no-line-number", "--no-column", "-e", _UPWARD, "--")
    found = git.run(*search, *(f":(glob)**/{name}" for name in _WITH_PATHS), ok=(0, 1))[1]
    named = [line.partition("\0")[::2] for line in found.split("\n")[:-1]]
    named += ((prefix, path) for command in commands for path in re.findall(r"(?:\.\./)+[\w.@/-]+", command))
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(file), path)) for file, path in named)
    firsts = {match[0] for path in paths if (match := re.match(r"(\.\./)+(?!\.\.$)[^/]+", path))}
    # Leave out folders that contain the checkout: a link to one would lead a lane's programs into it.
    return sorted(path for path in firsts if _is_beside(git.folder, files.real(git.folder / path)))


def _is_beside(top: Path, path: Path) -> bool:
    return path.exists() and not top.is_relative_to(path)
