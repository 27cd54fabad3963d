"""Turns an expression into nested closures, which read the values where they lie and copy nothing.

Only the CEL library's grammar is used. Its parser is slow to load, so `conditions` imports this module late.
"""

import inspect
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from threading import Lock
from typing import Any

from lark import UnexpectedInput

from foreplan.plan.cel import arithmetic
from foreplan.plan.cel.budget import BUDGET, FAILED, NOW, TooCostly, Undecided, Unknown, spend
from foreplan.plan.cel.comparing import equal, key_in, member, order
from foreplan.plan.cel.functions import FUNCTIONS, MACROS, Body, settle, truth
from foreplan.plan.cel.grammar import parser
from foreplan.plan.cel.kinds import Type, as_number, compact, described, spelt, wrong_type
from foreplan.plan.model import Json
from foreplan.plan.references import SKIPPED
from foreplan.plan.words import clip, listing, nearest

Tree = Any  # the parser's node: a rule's name in `data`, and its `children`
Scope = dict[str, Json]
Program = Callable[[Scope], Json]

_LOCK = Lock()  # the parser is shared
# Matches a no-break space, which pasted text often has. Group 1 skips strings and comments.
_ODD_SPACE = re.compile(r"""(//.*|("{3}|'{3}|["'])(?:\\.|[^\\])*?\2)|[\xa0\u2007\u202f]""")
_WRAPPERS = {"expr", "conditionalor", "conditionaland", "relation", "addition", "multiplication", "unary"}
_WRAPPERS |= {"member", "primary", "paren_expr"}
_CONSTANTS: dict[str, Json] = {"true": True, "false": False, "null": None, "uint": Type("int")}
_CONSTANTS |= {name: Type(name) for name in ("int", "double", "bool", "string", "bytes", "list", "map")}
_CONSTANTS |= {name: Type(name) for name in ("null_type", "type")}
_ESCAPE = re.compile(r"""\\(?:[abfnrtv"'`?\\]|[0-3][0-7]{2}|[xX]\w{2}|u\w{4}|U\w{8})""")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def _ordering(test: Callable[[Json, Json], Json]) -> Callable[[Json, Json], Json]:
    return lambda a, b: test(a, b) if type(a) is int and type(b) is int else test(order(a, b), 0)


_OPERATORS: dict[str, Callable[[Json, Json], Json]] = {
    "relation_lt": _ordering(operator.lt),
    "relation_le": _ordering(operator.le),
    "relation_gt": _ordering(operator.gt),
    "relation_ge": _ordering(operator.ge),
    "relation_eq": equal,
    "relation_ne": lambda a, b: not equal(a, b),
    "relation_in": member,
    "addition_add": arithmetic.add,
    "addition_sub": arithmetic.subtract,
    "multiplication_mul": arithmetic.multiply,
    "multiplication_div": arithmetic.divide,
    "multiplication_mod": arithmetic.remainder,
}


@lru_cache(maxsize=4096)
def program(expr: str) -> Program:
    """Raises ValueError, with what is wrong with the expression."""
    try:
        return _compile(parse(expr))
    except RecursionError:
        raise ValueError("is nested too deeply") from None


def parse(expr: str) -> Tree:
    try:
        with _LOCK:
            return parser().parse(_ODD_SPACE.sub(lambda match: match[1] or " ", expr))
    except UnexpectedInput as error:
        where = f" at column {error.column}" if error.column and error.column > 0 else ""
        raise ValueError(f"is not valid CEL{where}") from None


def divides_whole_numbers(expr: str) -> bool:
    """Whether the expression has a `/` with neither side surely a double. Raises ValueError."""
    return any(
        node.children[0].data == "multiplication_div" and not _is_double(node)
        for node in parse(expr).find_data("multiplication")
    )


def _is_double(node: Tree) -> bool:
    node = bare(node)
    first = node.children[0] if node.children else None
    if node.data in ("addition", "multiplication"):
        return _is_double(node.children[0].children[0]) or _is_double(node.children[1])
    return (node.data, first) == ("ident_arg", "double") or getattr(first, "type", "") == "FLOAT_LIT"


def bare(node: Tree) -> Tree:
    """Unwrap a node, which the grammar wraps once for every level of precedence."""
    while node.data in _WRAPPERS and len(node.children) == 1:
        node = node.children[0]
    return node


def _compile(node: Tree) -> Program:
    node = bare(node)
    parts = node.children
    match node.data:
        case "literal":
            constant = literal(parts[0].type, str(parts[0]))
            return lambda scope: constant
        case "ident" | "dot_ident":
            return _variable(str(parts[0]))
        case "member_dot":
            return _field(_compile(parts[0]), str(parts[1]))
        case "member_index":
            return _binary(_item, *parts)
        case "relation" | "addition" | "multiplication":
            return _binary(_OPERATORS[parts[0].data], parts[0].children[0], parts[1])
        case "conditionalor" | "conditionaland":
            return _logic(node)
        case "unary":
            operand = _compile(parts[1])
            if parts[0].data == "unary_not":
                return lambda scope: not truth(operand(scope))
            return lambda scope: arithmetic.negate(operand(scope))
        case "expr":
            test, then, otherwise = map(_compile, parts)
            return lambda scope: then(scope) if truth(test(scope)) else otherwise(scope)
        case "ident_arg" | "dot_ident_arg":
            return _call(str(parts[0]), listed(parts[1:]))
        case "member_dot_arg":
            build = _macro if parts[1] in MACROS else _call
            return build(str(parts[1]), [parts[0], *listed(parts[2:])])
        case "list_lit":
            items = [_compile(item) for item in listed(parts)]
            return lambda scope: [item(scope) for item in items]
        case "map_lit":
            entries = [_compile(item) for item in listed(parts)]
            return lambda scope: _object([entry(scope) for entry in entries])
    raise ValueError("builds a message, which a plan has no use for; write an object as {'key': value}")


def listed(optional: list[Tree]) -> list[Tree]:
    return list(optional[0].children) if optional else []


def literal(kind: str, text: str) -> Json:
    if kind in ("BOOL_LIT", "NULL_LIT"):
        return _CONSTANTS[text]
    if kind in ("INT_LIT", "UINT_LIT", "FLOAT_LIT"):
        if len(text) > arithmetic.MAX_DIGITS or re.search(r"^[^x]*[eE][+-]?\d{7}", text):
            raise ValueError(f"has a number of more than {arithmetic.MAX_DIGITS:,} digits")
        if kind == "FLOAT_LIT":
            return compact(Decimal(text))
        return int(text.rstrip("uU"), 16 if "x" in text else 10)
    quoted = text.lstrip("bBrR")
    prefix = text[: len(text) - len(quoted)].lower()
    quotes = 3 if len(quoted) >= 6 and quoted[:3] in ("'''", '"""') else 1
    inside = quoted[quotes:-quotes]
    if "b" in prefix:  # in a bytes literal, each escape stands for one byte
        inside = inside.encode().decode("latin-1")
    try:
        inside = inside if "r" in prefix else _ESCAPE.sub(_unescaped, inside)
        return inside.encode("latin-1") if "b" in prefix else inside
    except (ValueError, OverflowError):
        raise ValueError(f"has a wrong escape in {clip(text)}; write a backslash as \\\\") from None


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[0][1:]
    if len(code) == 1:
        return _ESCAPED.get(code, code)
    return chr(int(code, 8) if code[0].isdigit() else int(code[1:], 16))


def _variable(name: str) -> Program:
    def read(scope: Scope) -> Json:
        if name in scope:
            return scope[name]
        if name in _CONSTANTS:
            return _CONSTANTS[name]
        raise Undecided(f'"{name}" is not defined')

    return read


def _field(parent: Program, name: str) -> Program:
    def read(scope: Scope) -> Json:
        value = parent(scope)
        if type(value) is dict and name in value:
            return None if (found := value[name]) is SKIPPED else found
        return _item(value, name)

    return read


def _item(whole: Json, key: Json) -> Json:
    if isinstance(whole, Mapping):
        try:
            found = whole[key_in(whole, key)]
        except KeyError:
            keys = f"; its keys are {listing([str(key) for key in whole])}" if 0 < len(whole) <= 20 else ""
            raise Undecided(f'an object has no key "{clip(spelt(key))}"{keys}') from None
        return None if found is SKIPPED else found
    if isinstance(key, str):
        raise Undecided(f'{described(whole)} has no key "{clip(key)}"')
    if not isinstance(whole, list | tuple | str) or (at := as_number(key)) is None:
        raise wrong_type("an index", whole, key)
    if not -len(whole) <= at < len(whole) or at != int(at):
        raise Undecided(f"{described(whole)} of size {len(whole):,} has no item {clip(spelt(key))}")
    return whole[int(at)]


def _object(entries: list[Json]) -> dict[Json, Json]:
    keys = entries[::2]
    for key in keys:
        if not isinstance(key, str | int):
            raise wrong_type("a key", key)
    if len(made := dict(zip(keys, entries[1::2], strict=True))) < len(keys):
        raise Undecided("an object is given the same key twice")
    return made


def _binary(apply: Callable[[Json, Json], Json], first: Tree, second: Tree) -> Program:
    left, right = _compile(first), _compile(second)
    return lambda scope: apply(left(scope), right(scope))


def _logic(node: Tree) -> Program:
    kind, terms = node.data, []
    while node.data == kind and len(node.children) == 2:  # a long chain must not recurse
        node, last = node.children
        terms.append(_compile(last))
    terms = [_compile(node), *reversed(terms)]
    decisive = kind == "conditionalor"
    return lambda scope: settle(decisive, terms, lambda term: term(scope))


def _call(name: str, arguments: list[Tree]) -> Program:
    if name == "has" and len(arguments) == 1:
        return _has(arguments[0])
    if (name, len(arguments)) == ("now", 0):
        return _now
    if name == "failed":
        return _failed(arguments)
    if name in MACROS:
        raise ValueError(f"calls {name}() wrongly; write LIST.{name}(x, EXPRESSION)")
    if name not in FUNCTIONS and name != "has":
        meant = nearest(name, [*FUNCTIONS, *MACROS], 0.7)
        raise ValueError(
            f"calls {name}(), but CEL has no function {name}()" + f"; try {meant}()" * bool(meant)
        )
    try:
        function = FUNCTIONS[name]
        inspect.signature(function).bind(*arguments)
    except (KeyError, TypeError):
        raise ValueError(f"gives {name}() the wrong number of arguments") from None
    compiled = [_compile(argument) for argument in arguments]
    return lambda scope: function(*[argument(scope) for argument in compiled])


def _now(scope: Scope) -> Json:
    if NOW not in scope:
        raise Undecided('now() is known only to a "value" step, which records it')
    return scope[NOW]


def _failed(arguments: list[Tree]) -> Program:
    """Compile `failed('ID')`. The id must be a literal, because it adds an edge to the plan's graph."""
    given = bare(arguments[0]) if len(arguments) == 1 else None
    id = _compile(given)({}) if given is not None and given.data == "literal" else None
    if not isinstance(id, str):
        raise ValueError("calls failed() wrongly; write failed('ID'), with a step's id in quotes")

    def failed(scope: Scope) -> Json:
        if FAILED not in scope:
            raise Undecided("failed() is known only to a step")
        return scope[FAILED](id)

    return failed


def _has(path: Tree) -> Program:
    """False if any key on the path is absent."""
    read = _compile(path)

    def has(scope: Scope) -> bool:
        try:
            read(scope)
        except Unknown:
            raise
        except Undecided:
            spend(20)
            return False
        return True

    return has


def _macro(name: str, arguments: list[Tree]) -> Program:
    macro = MACROS[name]
    if len(arguments) - 2 not in macro.expressions or bare(arguments[1]).data != "ident":
        raise ValueError(f"calls {name}() wrongly; write LIST.{name}(x, EXPRESSION)")
    source, variable = _compile(arguments[0]), str(bare(arguments[1]).children[0])
    bodies = [(_compile(tree), _weight(tree)) for tree in arguments[2:]]

    def run(scope: Scope) -> Json:
        if not isinstance(items := source(scope), list | tuple | Mapping):
            raise wrong_type(f"{name}()", items)
        return macro.apply(items, *[_bound(body, weight, variable, scope) for body, weight in bodies])

    return run


def _weight(tree: Tree) -> int:
    """The operations in one evaluation of an expression, apart from those that its values cause."""
    return sum(node.data not in _WRAPPERS for node in tree.iter_subtrees())


def _bound(body: Program, weight: int, variable: str, outer: Scope) -> Body:
    scope, budget = dict(outer), BUDGET.get()

    def apply(item: Json) -> Json:
        budget.left -= weight
        if budget.left < 0:
            raise TooCostly
        scope[variable] = item
        return body(scope)

    return apply
