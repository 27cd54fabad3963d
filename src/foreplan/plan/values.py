"""JSON values from outside, held to what can be stored, digested and walked."""

import json
import math
from collections import Counter
from typing import Any

MAX_DEPTH = 100
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} deep, which is the limit"


def checked(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy made only of JSON's own types. Raises ValueError."""
    if isinstance(value, str):
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise ValueError("the text holds half of a surrogate pair, which is not Unicode")
        return value
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if not isinstance(value, dict | list | tuple):
        raise ValueError(f"{value!r:.60} is not a JSON value")
    if not depth:
        raise ValueError(_TOO_DEEP)
    if not isinstance(value, dict):
        return [checked(item, depth - 1) for item in value]
    if not all(isinstance(key, str) for key in value):
        raise ValueError("the keys of a JSON object must be text")
    return {checked(key): checked(item, depth - 1) for key, item in value.items()}


def loads(text: str) -> Any:
    """Parse JSON, refusing a repeated key, since a reader could approve the value that loses."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError(f'the key "{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is given twice')
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)
