"""The project's files as the built-in agent may see and change them."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from foreplan.errors import ForeplanError, PlanError
from foreplan.plan import globs
from foreplan.plan.encoding import ENCODINGS, Decoded, decode
from foreplan.plan.values import REDACTED

MAX_BYTES = 4 << 20
_ENCODINGS = [*ENCODINGS, "latin_1"]  # which shows any text's ASCII, and keeps its other bytes as they are
MAX_RESULTS = 300
PAGE = 30_000  # characters
ENV_FILES = ("--exclude=.env", "--exclude=.env.*", "--exclude=!.env.example")


@dataclass
class Files:
    """Methods raise ValueError or OSError, in words meant for the model."""

    folder: Path  # resolved
    writes: Sequence[str]
    redact: Callable[[str], str]  # applied before any cut, which could split a secret

    def list_files(self, glob: str = "**") -> str:
        return _capped(iter(self.visible(glob)), "No file matches.")

    def search(self, pattern: str, glob: str = "**") -> str:
        # Linear time, whatever pattern the model writes.
        import re2  # type: ignore[import-untyped]

        options = re2.Options()
        options.log_errors = False
        try:
            regex = re2.compile(pattern, options)
        except re2.error as error:
            raise ValueError(f"the pattern is not a valid regular expression: {error}") from None

        def matches() -> Iterator[str]:
            for name in self.visible(glob):
                try:
                    text = self._text(self.folder / name)
                except (OSError, ValueError):
                    continue
                for number, line in enumerate(text.splitlines(), 1):
                    if regex.search(line):
                        yield f"{name}:{number}: {line.strip()[:200]}"

        return _capped(matches(), "No line matches.")

    def read_file(self, path: str, line: int = 1) -> str:
        lines = self._text(self._existing(path)).splitlines(keepends=True)
        start, size = max(int(line), 1) - 1, 0
        for index in range(start, len(lines)):
            size += len(lines[index])
            if size > PAGE and index > start:
                return (
                    "".join(lines[start:index]) + f"[{len(lines)} lines in all; go on from line {index + 1}]"
                )
        return "".join(lines[start:]) or f"[the file has {len(lines)} lines]"

    def write_file(self, path: str, content: str) -> str:
        target = self._writable(path)
        before = _decoded(target) if target.is_file() else Decoded("")
        if REDACTED in content and self.redact(before.text) != before.text:
            raise ValueError(f"{REDACTED} hides a secret in {path}; use edit_file, which leaves it there")
        data = _encoded(content, before, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(data)
        return f"Wrote {path}." if before.codec == "utf_8" else f"Wrote {path}, in {before.codec} as it was."

    def edit_file(self, path: str, old: str, new: str) -> str:
        target = self._writable(path)
        text = (before := _decoded(target)).text
        if "\r\n" in text and text.count("\r\n") == text.count("\n"):
            old, new = (it.replace("\r\n", "\n").replace("\n", "\r\n") for it in (old, new))
        if (count := text.count(old)) != 1:
            raise ValueError(f"`old` must occur exactly once in {path}, and it occurs {count} times")
        target.write_bytes(_encoded(text.replace(old, new), before, path))
        return f"Edited {path}."

    def _text(self, path: Path) -> str:
        if path.stat().st_size > MAX_BYTES or "\0" in (text := _decoded(path).text):
            raise ValueError("the file is binary, or too large to read")
        return self.redact(text)

    def _name(self, path: str) -> str | None:
        """Where a path leads, through any links; None if that is out of bounds."""
        target = Path(os.path.realpath(self.folder / path))
        if not target.is_relative_to(self.folder):
            return None
        if state := os.environ.get("FOREPLAN_STATE"):
            root = Path(state).expanduser().resolve()
            if target.is_relative_to(root) and not self.folder.is_relative_to(root):
                return None
        name = target.relative_to(self.folder)
        return None if {".git", ".foreplan"} & {part.lower() for part in name.parts} else name.as_posix()

    def visible(self, glob: str, but: str = "") -> list[str]:
        """Names that start with `but` are left out."""
        listed = _unignored(self.folder, but)
        chosen = listed if glob in ("", ".", "**") else (n for n in listed if globs.covers([glob], n))
        return sorted(name for name in chosen if self._name(name) in listed)

    def _existing(self, path: str) -> Path:
        name = self._name(path)
        if name is None or name not in _unignored(self.folder):
            raise ValueError(f"{path} is not among the project's files: it is missing, ignored or outside")
        return self.folder / name

    def _writable(self, path: str) -> Path:
        name = self._name(path)
        if name is None or not globs.covers(self.writes, name):
            raise ValueError(f"{path} is out of scope; this step may change only: {', '.join(self.writes)}")
        return self._existing(name) if (self.folder / name).exists() else self.folder / name


def _decoded(path: Path) -> Decoded:
    try:
        return decode(path.read_bytes(), path.name, encodings=_ENCODINGS)
    except PlanError:
        raise ValueError(f"{path.name} is binary, or is UTF-16 with no byte-order mark") from None


def _encoded(text: str, before: Decoded, path: str) -> bytes:
    """A file's new text, in the encoding that the file has."""
    try:
        return before.encode(text)
    except UnicodeEncodeError as error:
        if before.codec == "utf_8":
            raise
        letter = error.object[error.start]
        raise ValueError(f"{path} is not UTF-8, and cannot hold {letter!r}; convert it first") from None


def _capped(lines: Iterator[str], otherwise: str) -> str:
    kept = list(islice(lines, MAX_RESULTS))
    more = ["[there are more; narrow the glob or the pattern]"] if next(lines, None) else []
    return "\n".join(kept + more) or otherwise


def _unignored(folder: Path, but: str = "") -> set[str]:
    """The files under a folder that git would not ignore."""
    listing = ("ls-files", "-z", "--exclude-standard")
    if _git(folder, "check-ignore", "-q", ".").returncode == 1:  # in a repository, and not ignored by it
        names = _names(folder, *listing, "--others", *ENV_FILES) | _names(folder, *listing, "--cached")
        names -= _names(folder, *listing, "--cached", "--ignored")
    else:
        # An empty repository elsewhere lets git read the .gitignore files here too.
        with tempfile.TemporaryDirectory() as empty:
            _git(folder, "init", "-q", "--bare", "--template=", empty)
            names = _names(
                folder, f"--git-dir={empty}", "--work-tree=.", *listing, "--others", "--exclude=.*"
            )
    files = set()
    for name in names:
        if but and name.startswith(but):
            continue
        path = folder / name
        if path.is_file():
            files.add(name)
        elif not path.is_symlink() and (path / ".git").exists():  # a submodule or a nested repository
            files |= {f"{name.rstrip('/')}/{inner}" for inner in _unignored(path)}
    return files


def _names(folder: Path, *args: str) -> set[str]:
    done = _git(folder, *args)
    if done.returncode != 0:
        raise OSError(f"git cannot list the files: {os.fsdecode(done.stderr).strip()}")
    return set(os.fsdecode(done.stdout).split("\0")) - {""}


def _git(folder: Path, *args: str) -> subprocess.CompletedProcess[bytes]:
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith("GIT_CONFIG")}
    # This runs outside the sandbox, so it must not start a program that the repository names.
    command = ["git", "-c", "core.fsmonitor=false", *args]
    try:
        return subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError as error:
        raise ForeplanError(f"the agent cannot list files: {error}\n  Is git installed?") from None
