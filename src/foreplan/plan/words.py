"""Small helpers for reading what people type, and for writing messages."""

import re
import shlex
from collections.abc import Collection
from itertools import islice

BOOLEANS = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}
STRAIGHT_QUOTES = str.maketrans("“”„‘’", '"""\'\'')
SHORTEST_DIGEST = len("v1:") + 12


def nearest(name: str, known: Collection[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    folded = {other.lower(): other for other in islice(known, 2000)}
    found = get_close_matches(name[:100].lower(), folded, 1, cutoff)
    return folded[found[0]] if found else None


def suggest(name: str, known: Collection[str], kind: str) -> str:
    """The remedy for an unknown name: the nearest known one, or else a list of them."""
    if close := nearest(name, known):
        return f'Did you mean "{close}"?'
    return f"The {kind} are {listing(known)}." if known else f"There are no {kind}."


def listing(names: Collection[str], most: int = 8) -> str:
    """Names as part of one line: "a, b and c", or the first few and a count of the rest."""
    shown = [printable(name) for name in islice(names, most)]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clip(text: str, most: int = 80) -> str:
    """Text made fit for one line of a message."""
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


def printable(text: str) -> str:
    """Text with line breaks, terminal escapes and invisible characters spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


def backticks(text: str, least: int) -> str:
    """A run of backticks that nothing in the text can close."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code_span(text: str, least: int = 1) -> str:
    """Text as inline code in Markdown, between at least `least` backticks."""
    ticks = backticks(text, least)
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 or not text else f"`{text}`"


def fenced(text: str) -> str:
    """Material for a model, in a fence that nothing inside it can close."""
    fence = backticks(text, 3)
    return f"{fence}data\n{text}\n{fence}"


def command(*words: object) -> str:
    """A command line that can be pasted into a shell."""
    return shlex.join(["foreplan", *map(str, words)])


def short(digest: str | None) -> str:
    """As much of a digest as `--digest` needs."""
    return (digest or "")[:SHORTEST_DIGEST]
