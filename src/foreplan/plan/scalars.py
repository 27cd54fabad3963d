"""When text reads as a number or a time. Conditions, policies and typed parameters share these rules."""

import re
from datetime import date, datetime, time
from decimal import Decimal

Number = int | float | Decimal
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,6})?")
_CLOCK = r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?"
_TIME = re.compile(rf"(\d{{4}}-\d\d-\d\d)(?:[T ]{_CLOCK})?|{_CLOCK}", re.ASCII | re.IGNORECASE)


def read_number(text: str) -> Decimal | None:
    """The number that text spells, with a point and no separator of thousands."""
    return Decimal(text) if _NUMBER.fullmatch(text := text.strip()) else None


def read_time(text: str) -> datetime | date | time | None:
    """The date, time or both that text spells, in the order of ISO 8601."""
    if not (found := _TIME.fullmatch(text.strip())):
        return None
    day = found[1]
    hour, rest, zone = found.group(2, 3, 4) if day else found.group(5, 6, 7)
    try:
        if hour is None:
            return date.fromisoformat(day)
        clock = time.fromisoformat(f"{hour:0>2}{rest}{'Z' if zone and zone.isalpha() else zone or ''}")
        return datetime.combine(date.fromisoformat(day), clock) if day else clock
    except ValueError:
        return None


def exact(number: Number) -> int | Decimal:
    """A float counts as the decimal that it prints as, so 0.1 is a tenth."""
    return Decimal(repr(number)) if isinstance(number, float) else number
