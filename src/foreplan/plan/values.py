"""JSON values from outside, held to what can be stored, digested and walked."""

import json
import math
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from foreplan.plan.words import BOOLEANS, clip

MAX_DEPTH = 100
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} deep, which is the limit"
_EXPECTED = {
    "string": "text",
    "number": "a number such as 1200 or 0.5, with no separator of thousands",
    "boolean": "yes or no",
    "json": "JSON",
}


class TooDeep(ValueError):
    pass


def checked(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A copy made only of JSON's own types. Raises ValueError."""
    if isinstance(value, str):
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise ValueError("the text holds half of a surrogate pair, which is not Unicode")
        return value
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if not isinstance(value, (dict, list, tuple)):
        raise ValueError(f"{value!r:.60} is not a JSON value")
    if not depth:
        raise TooDeep(_TOO_DEEP)
    if not isinstance(value, dict):
        return [checked(item, depth - 1) for item in value]
    copy = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise ValueError("the keys of a JSON object must be text")
        copy[key if key.isascii() else checked(key)] = checked(item, depth - 1)
    return copy


def loads(text: str) -> Any:
    """Parse JSON, refusing a repeated key, since a reader could approve the value that loses."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise TooDeep(_TOO_DEEP) from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError(f'the key "{Counter(key for key, _ in pairs).most_common(1)[0][0]}" is given twice')
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def convert(value: Any, kind: str | None, *, typed: bool = False) -> Any:
    """A value as an input of this type. Unless `typed`, text for a `json` input is parsed."""
    kind = kind or "string"
    detail = ""
    try:
        result = value
        if isinstance(value, str):
            text = value.strip()
            if kind == "boolean":
                result = {**BOOLEANS, "1": True, "0": False}.get(text.lower())
            elif kind == "number" and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
                result = float(text)
                with suppress(ValueError):
                    result = int(text)
            elif kind == "json" and not typed:
                result = loads(text)
        elif kind == "string" and type(value) is int:
            result = str(value)
        if kind == "number" and type(result) is float and result.is_integer() and abs(result) < 2**53:
            result = int(result)  # 12 and 12.0 name the same run
        fits = {"string": (str,), "number": (int, float), "boolean": (bool,)}.get(kind)
        if fits is None or type(result) in fits:
            return checked(result)
    except ValueError as error:
        detail = f" ({error})"
    raise ValueError(f"must be {_EXPECTED[kind]}, not {clip(repr(value))}{detail}")
