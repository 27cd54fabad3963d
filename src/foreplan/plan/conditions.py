"""Conditions, in the Common Expression Language (CEL).

Names are found from the tokens alone, so that only checking or evaluating pays for loading CEL.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from foreplan.plan.model import Json
from foreplan.plan.references import ROOTS
from foreplan.plan.words import clip

# A comment, a raw string, a string, a word, or any other character.
_TOKEN = re.compile(
    r"""//[^\n]*|[bB]?[rR](?:"{3}.*?"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')"""
    r"""|[bB]?(?:"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\w+|\S""",
    re.DOTALL,
)
_WORDS = {"true", "false", "null", "in", "int", "uint", "double", "bool", "string", "bytes", "list", "map"}
_WORDS |= {"null_type", "type"}
_MACROS = {"all", "exists", "exists_one", "map", "filter"}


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


@lru_cache(maxsize=4096)
def flaw(expr: str) -> str | None:
    """Why a condition can never be evaluated, if that shows without its values."""
    from foreplan.plan import cel

    tokens = _tokens(expr)
    if '"' in tokens:  # the parser can take exponential time to find this out
        return f"`{clip(expr)}` leaves a quotation mark open"
    try:
        cel.program(expr)
    except ValueError as error:
        return f"`{expr}` {error}"
    if tokens[1].startswith(("'", '"')) and not tokens[2]:
        return f"`{expr}` is all in quotes, and so is only text"
    for token, following in pairwise(tokens):
        if token.isidentifier() and following == "(" and token not in _MACROS and not cel.has_function(token):
            return f"CEL has no function {token}()"
    return None


def holds(expr: str, names: Mapping[str, Json]) -> bool:
    """Evaluate a condition. Raises BadCondition unless it gives true or false."""
    from foreplan.plan import cel

    if problem := flaw(expr):
        raise BadCondition(problem)
    read = variables(expr)
    values = {}
    for root in {root for root, _ in read if root in names}:
        value, keys = names[root], [key for name, key in read if name == root]
        # Pass on only what is read: `steps` may hold 100,000 outputs.
        if isinstance(value, Mapping) and None not in keys:
            value = {key: value[key] for key in keys if key in value}
        values[root] = value
    try:
        return cel.holds(expr, values)
    except ValueError as error:
        raise BadCondition(f"`{expr}` {error}") from None
