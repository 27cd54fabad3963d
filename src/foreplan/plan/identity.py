"""Whether two arguments refer to the same thing, for policies.

A wrong match would let a call through `after`, so `identical` is strict. A missed match would let a call
through `max_calls` and `never_after`, so `folded`, which those count by, is lenient.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from unicodedata import category, normalize

from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.scalars import Number, exact, read_number, read_time
from foreplan.plan.values import canonical

_UUID = r"(?:urn:uuid:|\{)?" + "-?".join(f"([0-9a-f]{{{size}}})" for size in (8, 4, 4, 4, 12)) + r"\}?"
_CODE = re.compile(r"0\d|.*\de\d")  # 007 and 12e45 are more likely ids than amounts


def identity(value: Json) -> str:
    """One spelling for values that a tool would take as the same, such as 17, 17.0 and "17"."""
    return _spelt(value, _strict)


def folded(value: Json) -> str:
    """The identity for counting. It also ignores letter case, Unicode form and how a number is written."""
    return _spelt(value, _lenient)


def identical(ours: Json, theirs: Json) -> bool:
    """Strictly the same. Text may spell a number or a time, but "1.10" is not the text "1.1"."""
    if isinstance(ours, str) != isinstance(theirs, str):
        text, other = (ours, theirs) if isinstance(ours, str) else (theirs, ours)
        if isinstance(other, Number | date | time) and (read := _read(text.lower())) is not None:
            return identity(read) == identity(other)
    return identity(ours) == identity(theirs)


def _spelt(value: Json, text: Callable[[str], str]) -> str:
    if isinstance(value, str):
        return text(value.strip())
    if type(value) is int and abs(value) < 10**40:
        return str(value)
    if isinstance(value, dict):
        return canonical({key: _spelt(item, text) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return canonical([_spelt(item, text) for item in value])
    if value is None or isinstance(value, bool):
        return canonical(value)
    if isinstance(value, Number):
        return _number(Decimal(exact(value)))
    if isinstance(value, datetime) and value.tzinfo is not None and 1 < value.year < 9999:
        value = value.astimezone(UTC)
    return value.isoformat() if isinstance(value, date | time) else text(str(values.public(value)))


def _number(value: Decimal) -> str:
    if not value.is_finite():
        return str(value).lower()
    if not value:
        return "0"
    if abs(value.adjusted()) > 100:
        digits, _, power = f"{value:e}".partition("e")
        return f"{digits.rstrip('0').rstrip('.')}e{power}"
    text = f"{value:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _strict(text: str) -> str:
    if 32 <= len(text) <= 45 and (found := re.fullmatch(_UUID, text, re.IGNORECASE)):
        return "-".join(found.groups()).lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if ".0" in text else text


def _lenient(text: str) -> str:
    if not text.isascii():  # pasted text brings zero-width spaces and marks of direction along
        text = "".join(letter for letter in text if category(letter) != "Cf").strip()
    text = _strict(normalize("NFKC", normalize("NFKC", text).casefold()))
    return text if (read := _read(text)) is None else identity(read)


def _read(text: str) -> Decimal | date | time | None:
    if (number := read_number(text)) is not None:
        return None if _CODE.match(text) else number
    return read_time(text)
