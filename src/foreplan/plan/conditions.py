"""Conditions, in the Common Expression Language (CEL).

Names are found from the tokens alone, so that only checking or evaluating pays for loading CEL.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from threading import Lock
from typing import Any

from foreplan.plan.model import Json
from foreplan.plan.references import ROOTS, SKIPPED
from foreplan.plan.words import clip

_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|[bB]?(?:"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\w+|\S""",
    re.DOTALL,
)
_WORDS = {"true", "false", "null", "in", "int", "uint", "double", "bool", "string", "bytes", "list", "map"}
_WORDS |= {"null_type", "type"}
_MACROS = {"all", "exists", "exists_one", "map", "filter"}
_LOCK = Lock()  # the parser is shared, and keeps the text that it is working on


class BadCondition(ValueError):
    """A condition that is malformed, or that gives neither true nor false."""


def _tokens(expr: str) -> list[str]:
    """The tokens, padded at both ends. They stop at a string that is left open, shown as a lone quote."""
    tokens = [""]
    for match in _TOKEN.finditer(expr):
        if match[0] in ("'", '"') or (match[0] in ("''", '""') and expr.startswith(match[0][0], match.end())):
            return [*tokens, '"', "", "", ""]
        if not match[0].startswith("//"):
            tokens.append(match[0])
    return [*tokens, "", "", ""]


@lru_cache(maxsize=4096)
def variables(expr: str) -> tuple[tuple[str, str | None], ...]:
    """Each variable that a condition reads, with the literal key that follows it, if one does."""
    tokens = _tokens(expr)
    bound = {tokens[at + 2] for at, token in enumerate(tokens) if token in _MACROS and tokens[at + 1] == "("}
    found: dict[tuple[str, str | None], None] = {}
    for at, token in enumerate(tokens):
        if not token.isidentifier() or token in _WORDS or (token in bound and token not in ROOTS):
            continue
        sign, key, close = tokens[at + 1 : at + 4]
        if tokens[at - 1] == "." or sign == "(":
            continue
        if sign == "." and close != "(":
            found[token, key] = None
        elif sign == "[" and close == "]" and key.startswith(("'", '"')):
            found[token, key[1:-1]] = None
        else:
            found[token, None] = None
    return tuple(found)


def mentions(expr: str) -> list[tuple[str, str]]:
    """The (root, name) of each step, input and answer that a condition reads."""
    return [(root, name) for root, name in variables(expr) if root in ROOTS and name is not None]


def flaw(expr: str) -> str | None:
    """Why a condition can never be evaluated, if that shows without its values."""
    try:
        _program(expr)
    except BadCondition as error:
        return str(error)
    from celpy.evaluation import base_functions

    tokens = _tokens(expr)
    if tokens[1].startswith(("'", '"')) and not tokens[2]:
        return "it is all in quotes, and so is only text"
    for at, token in enumerate(tokens):
        called = token.isidentifier() and tokens[at + 1] == "("
        if called and token not in base_functions and token not in {*_MACROS, "has", "dyn", "in"}:
            return f"CEL has no function {token}()"
    return None


def holds(expr: str, names: Mapping[str, Json]) -> bool:
    """Evaluate a condition. Raises BadCondition unless it gives true or false."""
    from celpy import celtypes

    program = _program(expr)
    read = variables(expr)
    try:
        # Convert only what is read: `steps` may hold 100,000 outputs.
        values = {}
        for root in {root for root, _ in read if root in names}:
            value, keys = names[root], [key for name, key in read if name == root]
            if isinstance(value, Mapping) and None not in keys:
                value = {key: value[key] for key in keys if key in value}
            values[root] = _to_cel(value, celtypes)
        result = program.evaluate(values)
    except Exception as error:  # the library lets many kinds escape
        raise BadCondition(f"`{expr}` cannot be evaluated: {_reason(error)}") from None
    if not isinstance(result, bool | celtypes.BoolType):
        raise BadCondition(f"`{expr}` gives neither true nor false; compare the value with something")
    return bool(result)


def _reason(error: Exception) -> str:
    text = str(error.args[0]) if error.args else type(error).__name__
    if "overload" in text:
        return "a key is missing, or a value is null or of the wrong type for what is done with it"
    return re.split(r" \(in (?:activation|container)", text)[0][:200]


def _to_cel(value: Json, types: Any) -> Any:
    if value is None or value is SKIPPED:
        return None
    if isinstance(value, bool):
        return types.BoolType(value)
    if isinstance(value, int | float):
        return types.IntType(value) if type(value) is int and abs(value) < 2**63 else types.DoubleType(value)
    if isinstance(value, str):
        return types.StringType(value)
    if isinstance(value, Mapping):
        return types.MapType({types.StringType(key): _to_cel(item, types) for key, item in value.items()})
    return types.ListType([_to_cel(item, types) for item in value])


@lru_cache(maxsize=1024)
def _program(expr: str) -> Any:
    import celpy

    if '"' in _tokens(expr):  # the parser can take exponential time to find this out
        raise BadCondition(f"`{clip(expr)}` leaves a quotation mark open")
    with _LOCK:
        environment, operators = _environment()
        try:
            return environment.program(environment.compile(expr), operators)
        except celpy.CELParseError as error:  # type: ignore[attr-defined]
            where = f" at column {error.column}" if error.column and error.column > 0 else ""
            raise BadCondition(f"`{expr}` is not valid CEL{where}") from None


@cache
def _environment() -> tuple[Any, dict[str, Callable[..., Any]]]:
    """CEL, with operators that treat 1 and 1.0 alike, since JSON does not tell them apart."""
    import celpy
    from celpy import celtypes
    from celpy.evaluation import CELEvalError, base_functions

    def plain(value: Any) -> Any:
        if isinstance(value, bool | celtypes.BoolType):
            return ("bool", bool(value))
        if isinstance(value, dict):
            return {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, int | float):
            return float(value) if isinstance(value, float) else int(value)
        return str.__str__(value) if isinstance(value, str) else value

    def equality(same: bool) -> Callable[[Any, Any], Any]:
        def compare(a: Any, b: Any) -> Any:
            for side in (a, b):
                if isinstance(side, CELEvalError):
                    return side
            x, y = plain(a), plain(b)
            # "17" != 17 is an error, not true: a gate must not open because of a mistaken type.
            if None not in (x, y) and type(x) is not type(y) and {type(x), type(y)} != {int, float}:
                return CELEvalError("no such overload")
            return celtypes.BoolType((x == y) == same)

        return compare

    def widening(name: str) -> Callable[[Any, Any], Any]:
        def apply(a: Any, b: Any) -> Any:
            if {type(a), type(b)} == {celtypes.IntType, celtypes.DoubleType}:
                a, b = celtypes.DoubleType(a), celtypes.DoubleType(b)
            elif celtypes.BoolType in (type(a), type(b)) and type(a) is not type(b):
                return CELEvalError("no such overload")
            result = base_functions[name](a, b)
            return celtypes.DoubleType(result) if type(result) is float else result

        return apply

    def member(item: Any, among: Any) -> Any:
        if isinstance(item, CELEvalError) or not isinstance(among, list):
            return base_functions["_in_"](item, among)
        return celtypes.BoolType(plain(item) in plain(among))

    operators = {f"_{sign}_": widening(f"_{sign}_") for sign in ("<", "<=", ">", ">=", "+", "-", "*", "/")}
    return celpy.Environment(), {**operators, "_==_": equality(True), "_!=_": equality(False), "_in_": member}
