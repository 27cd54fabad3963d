"""The paths that a step may change.

A pattern covers what it matches, and all under that. Brackets match both literally and as a class of
characters, because `app/[id].ts` is far more often a file's name than a pattern.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from unicodedata import normalize

_MAGIC = re.compile(r"[*?\[\]{}\\]")


@lru_cache(maxsize=4096)
def _parts(pattern: str) -> tuple[str, ...]:
    parts = [part for part in normalize("NFC", pattern).split("/") if part not in ("", ".")]
    while parts and parts[-1] == "**":
        parts.pop()
    return tuple(parts)


def root(pattern: str) -> tuple[str, ...]:
    """The leading literal segments. Two patterns can overlap only if one's root starts the other's."""
    parts = _parts(pattern)
    return parts[: next((at for at, part in enumerate(parts) if _MAGIC.search(part)), len(parts))]


@lru_cache(maxsize=1024)
def _matcher(pattern: str) -> Any:
    from wcmatch import glob

    forms = {pattern, re.sub(r"(?<!\\)([\[\]])", r"\\\1", pattern)}
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    return glob.compile([*forms, *(f"{form}/**" for form in forms)], flags=flags)


def flaw(pattern: str) -> str | None:
    """Why a pattern cannot name files of the project, if it cannot."""
    if pattern.startswith(("/", "~/")) or ".." in _parts(pattern) or re.match(r"[A-Za-z]:[\\/]", pattern):
        return "is outside the project"
    if _parts(pattern)[:1] == (".git",):
        return "is inside git's own folder"
    if pattern.startswith("!"):
        return "is an exclusion, and patterns can only include"
    if re.search(r"\\[\w.]", pattern):
        return "has \\ between its folders"
    if len(pattern) > 1000:
        return "is over 1,000 characters long"
    if "{" in pattern:
        try:
            _matcher(pattern)
        except Exception:  # the library's error for this is private
            return "has too many alternatives"
    return None


def exactly(path: str) -> str | None:
    """The pattern for this file alone, if there can be one."""
    pattern = "./" * path.startswith(("!", "~/")) + _MAGIC.sub(r"\\\g<0>", path)
    sound = path == path.strip() and path.isprintable() and not flaw(pattern)
    return pattern if sound and covers([pattern], path) else None


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether a file, given from the project's root, is among those that the patterns name."""
    segments = tuple(part for part in normalize("NFC", path).split("/") if part not in ("", "."))
    if ".." in segments:
        return False
    for pattern in patterns:
        parts = _parts(pattern)
        if segments[: len(parts)] == parts:
            return True
        if _MAGIC.search(text := "/".join(parts)) and _matcher(text).match("/".join(segments)):
            return True
    return False


def overlap(a: str, b: str) -> bool:
    """Whether some file may be covered by both. When unsure, it may."""
    for x, y in zip(_parts(a), _parts(b), strict=False):
        if any("**" in part or part.count("{") != part.count("}") for part in (x, y)):
            return True
        if x != y and not _may_meet(x, y):
            return False
    return True


def _may_meet(x: str, y: str) -> bool:
    xs, ys = _MAGIC.split(x), _MAGIC.split(y)
    if len(xs) == 1 or len(ys) == 1:
        return covers([y], x) if len(xs) == 1 else covers([x], y)
    heads = xs[0].startswith(ys[0]) or ys[0].startswith(xs[0])
    return heads and (xs[-1].endswith(ys[-1]) or ys[-1].endswith(xs[-1]))


def within(inner: str, outers: Iterable[str]) -> bool:
    """Whether all that `inner` covers is covered by one of `outers`. When unsure, it is not."""
    parts, literal = _parts(inner), "/".join(root(inner))
    for outer in outers:
        ceiling = _parts(outer)
        if parts[: len(ceiling)] == ceiling or (literal and covers([outer], literal)):
            return True
        # `src/**/*.py` holds `src/auth/*.py`: the same start, and the same last segment.
        if ceiling[-2:-1] == ("**",) and len(parts) >= len(ceiling) - 1:
            start = ceiling[:-2]
            if parts[: len(start)] == start and parts[-1] == ceiling[-1]:
                return True
    return False
