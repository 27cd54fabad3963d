"""All that commands print. Text is data: control characters are spelt out, and nothing is read as markup.

This module imports nothing heavy, since `--help` and `status` print through it.
"""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TextIO, TypeAlias

from foreplan.errors import Diagnostic
from foreplan.plan.words import printable

FAILED, REFUSED, WAITING, INTERRUPTED = 1, 2, 3, 130

Piece: TypeAlias = str | tuple[str, str]  # text, or text and its style: words from _CODES
Line: TypeAlias = Sequence[Piece]

_CODES = {"bold": 1, "dim": 2, "reverse": 7, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_reserved: list[int] = []  # under --json, the real stdout, until the one document has been written to it


def prepare(json: bool) -> None:
    """Under --json, all else that is written to stdout goes to stderr, be it by a tool or its children."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    if json:
        sys.stdout.flush()
        _reserved.append(os.dup(1))
        os.dup2(2, 1)
        sys.stdout = sys.stderr


def emit(document: Any, *, as_written: bool = False) -> None:
    """Print the command's one JSON document. A plan goes `as_written`: a mask could hide what will run."""
    from foreplan.plan import secrets, values

    indent = 2 if _reserved and os.isatty(_reserved[0]) else None
    text = values.dumps(document if as_written else secrets.shown(document), indent=indent) + "\n"
    if not _reserved:
        sys.stdout.write(text)
        return
    with open(_reserved.pop(), "w") as stdout:
        stdout.write(text)


def emit_error(message: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
    if _reserved:
        emit({"ok": False, "error": message, "diagnostics": [asdict(problem) for problem in diagnostics]})


def safe(text: str) -> str:
    """Text that cannot move the cursor, recolour the screen or hide a part of itself."""
    return text if text.isprintable() else "\n".join(map(printable, text.expandtabs(4).split("\n")))


def spans(line: Line) -> list[tuple[str, str]]:
    return [(safe(piece), "") if isinstance(piece, str) else (safe(piece[0]), piece[1]) for piece in line]


def render(line: Line, stream: TextIO) -> str:
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return "".join(
        f"\x1b[{';'.join(str(_CODES[word]) for word in style.split())}m{text}\x1b[0m"
        if colour and style
        else text
        for text, style in spans(line)
    )


def say(*line: Piece) -> None:
    """Print a line of the command's result."""
    sys.stdout.write(render(line, sys.stdout) + "\n")


def tell(*line: Piece) -> None:
    """Print a line of progress or advice, on stderr. If nobody is listening, the work goes on."""
    with suppress(OSError):
        sys.stdout.flush()
    try:
        sys.stderr.write(render(line, sys.stderr) + "\n")
    except OSError:
        discard(2)


def discard(fd: int) -> None:
    """Drop what is written to a stream whose reader has gone, or Python would fail on it as it exits."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), fd)


def say_all(lines: Iterable[Line]) -> None:
    for line in lines:
        say(*line)


def complain(error: Exception) -> str:
    """Print an error, and give its words."""
    from foreplan.plan.secrets import mask

    text = mask(str(error))
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    tell("" if " error: " in " " + text.partition("\n")[0] else ("error: ", "bold red"), text)
    return text


def problems(diagnostics: Iterable[Diagnostic], write: Callable[..., None] = say) -> None:
    for problem in diagnostics:
        place, word, rest = str(problem).partition(f"{problem.severity}:")
        write(place, (word, "bold red" if problem.severity == "error" else "yellow"), rest)


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
