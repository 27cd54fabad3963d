"""The CEL library, adapted to JSON. It is slow to import, so only `conditions` does, and late."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial, update_wrapper
from threading import Lock
from typing import Any

import celpy
from celpy.celparser import CELParseError
from celpy.celtypes import BoolType, DoubleType, IntType, ListType, MapType, StringType
from celpy.evaluation import CELEvalError, base_functions

from foreplan.plan.model import Json
from foreplan.plan.references import SKIPPED

_LOCK = Lock()  # the parser is shared, and keeps the text that it is working on


def has_function(name: str) -> bool:
    return name in base_functions or name in ("has", "dyn", "in")


@lru_cache(maxsize=1024)
def program(expr: str) -> Any:
    """Raises ValueError, with what is wrong with the expression."""
    with _LOCK:
        environment = _environment()
        try:
            return environment.program(environment.compile(expr), _OPERATORS)
        except CELParseError as error:
            where = f" at column {error.column}" if error.column and error.column > 0 else ""
            raise ValueError(f"is not valid CEL{where}") from None


def holds(expr: str, values: Mapping[str, Json]) -> bool:
    """Raises ValueError, with what is wrong with the expression."""
    compiled = program(expr)
    try:
        result = compiled.evaluate({name: _from_json(value) for name, value in values.items()})
    except Exception as error:  # the library lets many kinds escape
        raise ValueError(f"cannot be evaluated: {_reason(error)}") from None
    if not isinstance(result, bool | BoolType):
        raise ValueError("gives neither true nor false; compare the value with something")
    return bool(result)


@cache
def _environment() -> celpy.Environment:
    return celpy.Environment()


def _reason(error: Exception) -> str:
    text = str(error.args[0]) if error.args else type(error).__name__
    if "overload" in text:
        return "a key is missing, or a value is null or of the wrong type for what is done with it"
    return re.split(r" \(in (?:activation|container)", text)[0][:200]


def _from_json(value: Json) -> Any:
    if value is None or value is SKIPPED:
        return None
    if isinstance(value, bool):
        return BoolType(value)
    if isinstance(value, int | float):
        return IntType(value) if type(value) is int and abs(value) < 2**63 else DoubleType(value)
    if isinstance(value, str):
        return StringType(value)
    if isinstance(value, Mapping):
        return MapType({StringType(key): _from_json(item) for key, item in value.items()})
    return ListType([_from_json(item) for item in value])


def _plain(value: Any) -> Any:
    """A value that Python compares as JSON would: 1 is 1.0, but is not true."""
    if isinstance(value, bool | BoolType):
        return ("bool", bool(value))
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, int | float):
        return float(value) if isinstance(value, float) else int(value)
    return str.__str__(value) if isinstance(value, str) else value


def _comparable(x: Any, y: Any) -> bool:
    """If not, "17" != 17 is an error and not true: a gate must not open because of a mistaken type."""
    return x is None or y is None or type(x) is type(y) or {type(x), type(y)} == {int, float}


def _equality(same: bool, a: Any, b: Any) -> Any:
    for side in (a, b):
        if isinstance(side, CELEvalError):
            return side
    x, y = _plain(a), _plain(b)
    return BoolType((x == y) == same) if _comparable(x, y) else CELEvalError("no such overload")


def _widened(name: str, a: Any, b: Any) -> Any:
    if {type(a), type(b)} == {IntType, DoubleType}:
        a, b = DoubleType(a), DoubleType(b)
    elif BoolType in (type(a), type(b)) and type(a) is not type(b):
        return CELEvalError("no such overload")
    result = base_functions[name](a, b)
    return DoubleType(result) if type(result) is float else result


def _member(item: Any, among: Any) -> Any:
    if isinstance(among, str):  # the library would look among its characters
        return CELEvalError('"in" takes a list or an object; for text, write TEXT.contains(PART)')
    if isinstance(item, CELEvalError) or not isinstance(among, list):
        return base_functions["_in_"](item, among)
    x, others = _plain(item), _plain(among)
    if others and not any(_comparable(x, y) for y in others):
        return CELEvalError("no such overload")
    return BoolType(x in others)


def _named(function: Callable[..., Any], *args: Any) -> Callable[..., Any]:
    """The library reads an operator's `__name__` to report a wrong type."""
    return update_wrapper(partial(function, *args), function)


# CEL keeps whole numbers and decimals apart, and JSON does not.
_OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"_{sign}_": _named(_widened, f"_{sign}_") for sign in ("<", "<=", ">", ">=", "+", "-", "*", "/")},
    "_==_": _named(_equality, True),
    "_!=_": _named(_equality, False),
    "_in_": _member,
}
