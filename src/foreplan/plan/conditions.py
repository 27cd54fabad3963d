"""Conditions, in the Common Expression Language (CEL).

Names are found from the tokens alone, so that only checking or evaluating pays for loading CEL.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from foreplan.plan.cel.budget import FAILED as FAILED
from foreplan.plan.cel.budget import NOW as NOW
from foreplan.plan.cel.budget import Undecided, Unknown
from foreplan.plan.model import Json
from foreplan.plan.references import ROOTS, SKIPPED
from foreplan.plan.words import clip

# A comment, a raw string, a string, a word, or any other character.
_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|[bB]?(?:"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\w+|\S""",
    re.DOTALL,
)
_WORDS = {"true", "false", "null", "in", "int", "uint", "double", "bool", "string", "bytes", "list", "map"}
_WORDS |= {"null_type", "type"}
# As in cel/functions.py, which is slow to import.
_MACROS = {"all", "exists", "exists_one", "map", "filter", "sortBy", "minBy", "maxBy", "groupBy"}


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


@lru_cache(maxsize=4096)
def _paths(expr: str) -> tuple[tuple[str, tuple[str | int, ...]], ...]:
    """Each path such as `args.items[0].price`, as it is written and as its keys."""
    tokens, roots, found = _tokens(expr), {root for root, _ in variables(expr)}, {}
    for start, root in enumerate(tokens):
        if root not in roots or tokens[start - 1] == ".":
            continue
        at, keys = start + 1, list[str | int]([root])
        while True:
            sign, key, close = tokens[at : at + 3]
            if sign == "." and key and close != "(":
                at, keys = at + 2, [*keys, key]
            elif sign == "[" and close == "]" and (key.isdecimal() or key.startswith(("'", '"'))):
                at, keys = at + 3, [*keys, int(key) if key.isdecimal() else key[1:-1]]
            else:
                break
        found["".join(tokens[start:at])] = tuple(keys)
    return tuple(found.items())


def readings(expr: str, names: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
    """The paths that an expression names, with their values. Those that have none are left out."""
    for path, keys in _paths(expr):
        with suppress(LookupError, TypeError, Unknown):
            value: Json = names
            for key in keys:
                value = None if isinstance(value, str) else value  # a secret must not be shown by the letter
                value = value[key]
            yield path, None if value is SKIPPED else value


def mentions(expr: str) -> list[tuple[str, str]]:
    """The (root, name) of each step, input and answer that a condition reads."""
    return [(root, name) for root, name in variables(expr) if root in ROOTS and name is not None]


@lru_cache(maxsize=4096)
def failures(expr: str) -> tuple[str, ...]:
    """The ids that the expression passes to `failed('ID')`."""
    tokens = _tokens(expr) if "failed" in expr else []
    calls = (at for at, token in enumerate(tokens) if token == "failed" and tokens[at + 1] == "(")
    named = (tokens[at - 2] if tokens[at - 1] == "." else tokens[at + 2] for at in calls)
    return tuple(dict.fromkeys(text.lstrip("rR").strip("'\"") for text in named if text.endswith(("'", '"'))))


@lru_cache(maxsize=4096)
def spelling(expr: str) -> str:
    """A normal form of an expression, which ignores spaces, comments and the quotes round a word."""
    return " ".join(re.sub(r'^"([\w -]*)"$', r"'\1'", token) for token in _tokens(expr))


def reads_clock(expr: str) -> bool:
    return "now" in expr and ("now", "(") in pairwise(_tokens(expr))


@lru_cache(maxsize=4096)
def expression_flaw(expr: str) -> str | None:
    """Why an expression can never be evaluated, if that shows without its values."""
    from foreplan.plan.cel.compiler import program

    tokens = _tokens(expr)
    if '"' in tokens:  # the parser can take exponential time to find this out
        return f"`{clip(expr)}` leaves a quotation mark open"
    try:
        program(expr)
    except ValueError as error:
        return f"`{clip(expr, 500)}` {error}"
    return None


def flaw(expr: str) -> str | None:
    """Like `expression_flaw`, for an expression that must give true or false."""
    if problem := expression_flaw(expr):
        return problem
    tokens = _tokens(expr)
    only_text = tokens[1].startswith(("'", '"')) and not tokens[2]
    return f"`{expr}` is all in quotes, and so is only text" if only_text else None


def divides_whole_numbers(expr: str) -> bool:
    """Whether an expression may divide one whole number by another."""
    if "/" not in expr or "/" not in _tokens(expr) or expression_flaw(expr):
        return False
    from foreplan.plan.cel import compiler

    return compiler.divides_whole_numbers(expr)


def evaluate(expr: str, names: Mapping[str, Json]) -> Json:
    """An expression's value. A quotient that never ends is rounded to 34 digits. Raises BadCondition."""
    return _run(expr, names, condition=False)


def holds(expr: str, names: Mapping[str, Json]) -> bool:
    """Evaluate a condition. Raises BadCondition unless it gives true or false."""
    if type(result := _run(expr, names, condition=True)) is not bool:
        raise BadCondition(f"`{expr}` gives neither true nor false; compare the value with something")
    return result


def _run(expr: str, names: Mapping[str, Json], *, condition: bool) -> Json:
    from foreplan.plan.cel.running import run

    if problem := expression_flaw(expr):
        raise BadCondition(problem)
    try:
        return run(expr, names, condition=condition)
    except Unknown:
        raise
    except Undecided as error:
        raise BadCondition(f"`{expr}` cannot be evaluated: {error}") from None
