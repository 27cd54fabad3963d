"""Functions on text. Each calls `spend` before building its result, so a huge one is never built."""

from collections.abc import Callable

from foreplan.plan.cel.budget import CHARACTERS, Undecided, spend
from foreplan.plan.cel.kinds import NUMBERS, as_text, spelt
from foreplan.plan.cel.lists import as_list, whole
from foreplan.plan.model import Json


def _split(text: Json, separator: Json) -> list[str]:
    text, separator = as_text(text, "split()"), as_text(separator, "split()")
    spend(text.count(separator))
    return list(text.split(separator) if separator else text)


def _join(items: Json, separator: Json = "") -> str:
    parts = [spelt(it) if type(it) in NUMBERS else as_text(it, "join()") for it in as_list(items, "join")]
    between = as_text(separator, "join()")
    spend(len(parts) * len(between) // CHARACTERS)
    return between.join(parts)


def _replace(text: Json, old: Json, new: Json) -> str:
    whole_text, old, new = (as_text(part, "replace()") for part in (text, old, new))
    spend(whole_text.count(old) * len(new) // CHARACTERS)
    return whole_text.replace(old, new)


def _substring(text: Json, start: Json, end: Json = None) -> str:
    first, last = whole(start, "substring"), None if end is None else whole(end, "substring")
    if first < 0 or (last is not None and last < first):
        raise Undecided("substring() takes a start of 0 or more, and an end that is not before it")
    return as_text(text, "substring()")[first:last]


def _ascii(change: Callable[[bytes], bytes], name: str) -> Callable[[Json], str]:
    return lambda text: change(as_text(text, name).encode()).decode()


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "lower": lambda text: as_text(text, "lower()").lower(),
    "upper": lambda text: as_text(text, "upper()").upper(),
    "lowerAscii": _ascii(bytes.lower, "lowerAscii()"),
    "upperAscii": _ascii(bytes.upper, "upperAscii()"),
    "trim": lambda text: as_text(text, "trim()").strip(),
    "split": _split,
    "join": _join,
    "replace": _replace,
    "substring": _substring,
    "indexOf": lambda text, part: as_text(text, "indexOf()").find(as_text(part, "indexOf()")),
}
