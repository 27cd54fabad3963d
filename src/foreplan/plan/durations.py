"""Lengths of time, as people write them."""

import re
from functools import lru_cache

_UNITS = {
    name: size
    for size, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w wk week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"\d+(?:\.\d+)?|\.\d+"
_TERM = rf"({_NUMBER})\s*([a-z]+)"
_LONGEST = 100 * 365 * 86400


@lru_cache(maxsize=4096, typed=True)
def seconds(duration: str | int | float) -> float:
    """The seconds in `90`, `"90s"`, `"20 min"` or `"1h 30m"`. Raises ValueError."""
    text = str(duration).strip().lower().removeprefix("~").strip()
    total: float = -1
    if type(duration) in (int, float):
        total = duration  # type: ignore[assignment]
    elif re.fullmatch(_NUMBER, text):
        total = float(text)
    elif len(text) < 100 and re.fullmatch(rf"(?:{_TERM}[\s,.]*?)+", text):
        terms = re.findall(_TERM, text)
        if all(unit in _UNITS for _, unit in terms):
            total = sum(float(number) * _UNITS[unit] for number, unit in terms)
    if not 0 <= total <= _LONGEST:
        raise ValueError(f'"{duration}" is not a duration such as 90s, 20m or 2h')
    return float(total)


def spell(seconds: float) -> str:
    """The two largest units of a duration: `0.4s`, `45s`, `1m 30s`, `2h`."""
    seconds = max(seconds, 0.0)  # the clock may have been set back between two events
    if seconds < 10:
        return f"{round(seconds, 1 if seconds >= 0.1 else 3):g}s"
    if round(seconds) < 3600:
        units, counts = "ms", divmod(round(seconds), 60)
    elif round(seconds / 60) < 24 * 60:
        units, counts = "hm", divmod(round(seconds / 60), 60)
    else:
        units, counts = "dh", divmod(round(seconds / 3600), 24)
    return " ".join(f"{count}{unit}" for count, unit in zip(counts, units, strict=True) if count)
