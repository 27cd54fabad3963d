"""The kinds of value that Python lacks, and how to walk a value."""

import marshal
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

MAX_DEPTH = 100
MAX_DIGITS = 4300  # the most that Python converts between an int and text
REDACTED = "[redacted]"
CONTAINERS = (dict, list, tuple)  # the types of value that hold other values


class TooDeep(ValueError):
    def __str__(self) -> str:
        return f"JSON is nested more than {MAX_DEPTH} deep, which is the limit"


class Number(Decimal):
    """A written number that a float would spell otherwise, such as 1.10 or 0.123456789012345678.

    In JSON it is a number, whereas a tool's own Decimal is a string.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class Whole(Number):
    """A number input such as 12.00, which programs get as an int, and which names the same run as 12."""

    __slots__ = ()


class SecretReference(NamedTuple):
    """Stands in for a secret in stored data, and says how to find its value again."""

    variable: str
    form: str  # which line of the value, and how it was escaped
    check: str  # a short hash, which tells whether the value has changed


class Sealed:
    """A text, key, number or time with its secrets taken out. No user data can be mistaken for one.

    It is not a dataclass, which `asdict` would take apart.
    """

    __slots__ = ("kind", "parts")

    def __init__(self, parts: tuple[str | SecretReference, ...], kind: str) -> None:
        self.parts, self.kind = parts, kind

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sealed) and (self.parts, self.kind) == (other.parts, other.kind)

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else REDACTED for part in self.parts)


# What a tool returned as a `SecretStr` or the like. It is never stored, so nothing can restore it.
WITHHELD = Sealed(("**********",), "withheld")
DESCRIBED = "described"  # the kind of what stands in for a part of a tool's result that is not data


def is_plain(value: Any) -> bool:
    """Whether a value has only JSON's own types."""
    try:
        marshal.dumps(value, 2)  # it refuses every other kind of value, far faster than a walk in Python
    except ValueError:
        return False
    return True


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to each key, and to each value that is not a list or a dict."""
    if isinstance(value, dict):
        return {change(key): mapped(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [mapped(item, change) for item in value]
    return change(value)
