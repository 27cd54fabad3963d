"""Infers the shape of an expression's result from the shapes of its names. Where unsure, it gives {}."""

from collections.abc import Callable, Mapping

from foreplan.plan import shapes
from foreplan.plan.cel.compiler import Tree, bare, listed, literal, parse
from foreplan.plan.cel.functions import MACROS
from foreplan.plan.model import Json
from foreplan.plan.shapes import Missing, Shape

_GIVES = {
    **dict.fromkeys(["size", "int", "double", "round", "floor", "ceil", "indexOf"], "number"),
    **dict.fromkeys(["string", "join", "lower", "upper", "trim", "replace", "substring"], "string"),
    **dict.fromkeys(["all", "exists", "exists_one", "has", "contains", "matches", "failed"], "boolean"),
    **dict.fromkeys(["flatten", "keys", "values", "entries", "split"], "array"),
    **dict.fromkeys(["groupBy", "merge"], "object"),
}
_SAME = {"filter", "sortBy", "sort", "reverse", "slice", "distinct"}
_ONE = {"first", "last", "minBy", "maxBy"}
_LITERALS = {bool: "boolean", int: "number", float: "number", str: "string"}


def infer(expr: str, named: Callable[[str, str], Shape], item: Shape, missing: Missing) -> Shape:
    """`named(root, name)` is the shape of a step or an input. The expression must be well formed."""
    return _Inference(named, missing).shape(parse(expr), {"item": item})


class _Inference:
    def __init__(self, named: Callable[[str, str], Shape], missing: Missing) -> None:
        self._named, self._missing = named, missing

    def shape(self, node: Tree, bound: Mapping[str, Shape]) -> Shape:
        node = bare(node)
        parts = node.children
        match node.data:
            case "literal":
                kind = _LITERALS.get(type(_constant(node)))
                return {"type": kind} if kind else {}
            case "ident":
                return bound.get(str(parts[0]), {})
            case "member_dot":
                return self._member(parts[0], str(parts[1]), bound)
            case "member_index" if type(key := _constant(parts[1])) in (str, int):
                return self._member(parts[0], key, bound)
            case "member_dot_arg":
                return self._call(str(parts[1]), [parts[0], *listed(parts[2:])], bound)
            case "ident_arg":
                return self._call(str(parts[0]), listed(parts[1:]), bound)
            case "list_lit":
                items = [self.shape(part, bound) for part in listed(parts)]
                return shapes.list_of(items[0] if items and items.count(items[0]) == len(items) else {})
            case "map_lit":
                keys = [_constant(key) for key in listed(parts)[::2]]
                found = [self.shape(part, bound) for part in listed(parts)[1::2]]
                named = all(isinstance(key, str) for key in keys)
                return shapes.object_of(dict(zip(keys, found, strict=True))) if named else {"type": "object"}
        for part in parts:
            if hasattr(part, "data"):
                self.shape(part, bound)
        return {"type": "boolean"} if node.data in ("relation", "conditionalor", "conditionaland") else {}

    def _member(self, whole: Tree, key: str | int, bound: Mapping[str, Shape]) -> Shape:
        whole = bare(whole)
        if whole.data == "ident" and (root := str(whole.children[0])) not in bound:
            return self._named(root, str(key))
        return shapes.follow(self.shape(whole, bound), [key], self._missing)

    def _call(self, name: str, arguments: list[Tree], bound: Mapping[str, Shape]) -> Shape:
        if name == "has":  # don't check the argument, whose key may rightly be absent
            return {"type": "boolean"}
        first = self.shape(arguments[0], bound) if arguments else {}
        if name in MACROS:
            bound = {**bound, str(bare(arguments[1]).children[0]): shapes.item_of(first)}
        others = [self.shape(argument, bound) for argument in arguments[1:]]
        if name in _SAME or name == "map":
            return shapes.list_of(others[-1] if name == "map" else shapes.item_of(first))
        if name in _ONE:
            return shapes.item_of(first)
        return {"type": _GIVES[name]} if name in _GIVES else {}


def _constant(node: Tree) -> Json:
    node = bare(node)
    return literal(node.children[0].type, str(node.children[0])) if node.data == "literal" else None
