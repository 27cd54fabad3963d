"""Fitting lines to the screen. Nothing here drops text: what is too long goes on to the next line."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable
from contextlib import suppress

from foreplan.cli.output import Line, Piece, safe

DOT: Piece = (" · ", "dim")
WIDEST = 110  # longer lines are hard to follow
MARKS = {
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "running": ("▸", "cyan"),
    "waiting": ("?", "yellow"),
    "in_doubt": ("!", "bold yellow"),
    "interrupted": ("‖", "yellow"),
    "cancelled": ("✗", "dim"),
    "undone": ("↩", "magenta"),
    "skipped": ("–", "dim"),
    "waived": ("–", "dim"),
    "pending": ("·", "dim"),
}


def columns() -> int | None:
    """None if the output is not a screen."""
    for fd in (1, 2):
        with suppress(OSError):
            return max(40, min(os.get_terminal_size(fd).columns or 80, WIDEST))
    return None


def length(line: Line) -> int:
    return sum(len(safe(piece if isinstance(piece, str) else piece[0])) for piece in line)


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    return [
        part for piece in pieces if (piece if isinstance(piece, str) else piece[0]) for part in (DOT, piece)
    ][1:]


def hanging(lead: Line, text: str, style: str = "") -> list[Line]:
    """Text after a lead. Its further lines are indented, so that none can pass for one of Foreplan's own."""
    indent, width = length(lead), columns()
    rows = safe(text).split("\n")
    if width is not None:
        if indent > width // 2:
            return [lead, *hanging([" " * 8], text, style)]
        rows = [
            part
            for row in rows
            for part in textwrap.wrap(row, width - indent, break_on_hyphens=False) or [""]
        ]
    return [[*(lead if number == 0 else [" " * indent]), (row, style)] for number, row in enumerate(rows)]


def labelled(label: str, text: str, indent: int = 11) -> list[Line]:
    """A row of a summary, or nothing if there is no text."""
    return hanging([(f"  {label}".ljust(indent), "dim")], text) if text else []


def packed(lead: Line, facts: Iterable[tuple[str, str]]) -> list[Line]:
    """Labelled facts, as many to a line as fit."""
    lines: list[Line] = []
    indent, width, open = [" " * length(lead)], columns() or 80, False
    for label, text in facts:
        tag: Piece = (f"{label} " if label else "", "dim")
        if open and "\n" not in text and length([*lines[-1], DOT, tag, text]) <= width:
            lines[-1] = [*lines[-1], DOT, tag, text]
        else:
            rows = hanging([*(indent if lines else lead), tag], text)
            lines, open = lines + rows, len(rows) == 1
    return lines


def spread(left: Line, right: Line) -> list[Line]:
    """Two parts at the two edges: on one line, if they fit."""
    width = columns() or 80
    gap = width - length(left) - length(right)
    if gap >= 2 or not right:
        return [[*left, " " * gap * bool(right), *right]]
    return [left, [" " * (width - length(right)), *right]]
