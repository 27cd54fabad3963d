"""Values in the forms that programs, people and hashes need."""

import _json
import json
import math
from collections.abc import Callable
from decimal import Context, Decimal
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from foreplan.plan.values.kinds import CONTAINERS, MAX_DIGITS, Number, Sealed, Whole, is_plain, mapped

_PLAIN = {type(None), bool, int, float, str}


def public(value: Any) -> Any:
    """A value in JSON's own types, but for a number that no float holds, which stays a Decimal.

    A tool's Decimal and a time are text. The result may be `value` itself.
    """
    return value if type(value) in _PLAIN or is_plain(value) else mapped(value, _public)


def public_copy(value: Any) -> Any:
    """Like `public`, but always a copy, since a user's code may change what it is given."""
    return mapped(value, _public)


def _public(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Whole):
        return int(value)
    if isinstance(value, Number):
        return near if Decimal(repr(near := float(value))) == value else value
    return str(value) if isinstance(value, (Sealed, Decimal)) else to_jsonable_python(value)


def text(value: Any) -> str:
    """A value as a command's variable or within a longer text. No number has an exponent."""
    if isinstance(value, str):
        return value
    if not isinstance(value, CONTAINERS):
        spelt = _spelt_out(value)
        return spelt if isinstance(spelt, str) else dumps(spelt)
    if is_plain(value) and "e-" not in (written := dumps(value)) and "e+" not in written:
        return written
    return dumps(mapped(value, _spelt_out))


def _spelt_out(value: Any) -> Any:
    if isinstance(value, float):
        if not math.isfinite(value):
            return json.dumps(value)
        return Number(repr(value)) if "e" in repr(value) else value
    if isinstance(value, Decimal):
        return value if isinstance(value, Number) else _digits(value)
    return _public(value)


def _digits(number: Decimal) -> str:
    return format(number, "f") if abs(number.adjusted()) < MAX_DIGITS else str(number)


def dumps(value: Any, *, indent: int | None = None, compact: bool = False, in_order: bool = False) -> str:
    """Strict JSON with every digit. Infinity and NaN, which JSON lacks, are written as strings.

    `compact` leaves out spaces, and sorts keys unless they are to stay `in_order`.
    """
    return _write(value, _encoder(indent, compact, compact and not in_order), _as_written)


def _as_written(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value if isinstance(value, Number) else _public(value)


def canonical(value: Any, *, ascii: bool = False) -> str:
    """JSON in which equal data has one spelling. Stored digests, keys and run ids rest on it.

    Infinity and NaN are bare words, so that they differ from the texts that spell them.
    """
    return _write(value, _CANONICAL[ascii], _as_hashed)


def _as_hashed(value: Any) -> Any:
    if isinstance(value, Sealed):
        return json.dumps([value.kind, *value.parts])
    if isinstance(value := _public(value), Number):
        return Number(value.normalize(Context(prec=len(value.as_tuple().digits))))
    return value


class _Canonical(json.JSONEncoder):
    """Builds its C encoder once. The base class does so for each value, which costs thrice the writing."""

    def __init__(self, ascii: bool) -> None:
        super().__init__(separators=(",", ":"), sort_keys=True)
        quote = json.encoder.encode_basestring_ascii if ascii else json.encoder.encode_basestring
        self._chunks = _json.make_encoder(None, self.default, quote, None, ":", ",", True, False, True)

    def encode(self, o: Any) -> str:
        return "".join(self._chunks(o, 0))


_CANONICAL = {ascii: _Canonical(ascii) for ascii in (False, True)}


@cache
def _encoder(indent: int | None, compact: bool, sort: bool) -> json.JSONEncoder:
    separators = (",", ":") if compact else None
    return json.JSONEncoder(
        indent=indent, separators=separators, sort_keys=sort, ensure_ascii=False, allow_nan=False
    )


def _write(value: Any, encoder: json.JSONEncoder, spell: Callable[[Any], Any], margin: str = "\n") -> str:
    """Write JSON. The standard encoder can't write a Decimal as a number, so it gets only other parts."""
    try:
        written = encoder.encode(value)
    except (TypeError, ValueError):
        pass
    else:
        return written.replace("\n", margin) if encoder.indent else written
    if not isinstance(value, CONTAINERS):
        value = spell(value)
        return _digits(value) if isinstance(value, Number) else encoder.encode(value)
    inner = margin + " " * int(encoder.indent or 0)
    if isinstance(value, dict):
        pairs = [(str(spell(key)), item) for key, item in value.items()]
        if encoder.sort_keys:
            pairs.sort(key=lambda pair: pair[0])
        items = [
            encoder.encode(k) + encoder.key_separator + _write(v, encoder, spell, inner) for k, v in pairs
        ]
    else:
        items = [_write(item, encoder, spell, inner) for item in value]
    start, end = "{}" if isinstance(value, dict) else "[]"
    if encoder.indent:
        return f"{start}{inner}{(',' + inner).join(items)}{margin}{end}"
    return start + encoder.item_separator.join(items) + end
