"""A *shape* is what is known of a value before a plan runs, as a JSON Schema. {} means nothing is known."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from foreplan.plan.model import Json

Shape: TypeAlias = dict[str, Json]
Missing: TypeAlias = Callable[[Shape, str], None]  # called for a key that a shape does not declare

_WORDS = {"array": "a list", "object": "an object", "string": "text", "boolean": "true or false"}
_WORDS |= {"number": "a number", "integer": "a number"}
_DEEPEST = 8


def of_schema(schema: Json, root: Json = None, depth: int = 0) -> Shape:
    """Reduce a schema to its types and keys, following `$ref`. "X or null" counts as X."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    root = schema if root is None else root
    if isinstance(target := schema.get("$ref"), str):
        defined = root.get("$defs") if target.startswith("#/$defs/") else None
        return of_schema(defined.get(target[8:]), root, depth + 1) if isinstance(defined, dict) else {}
    if isinstance(options := schema.get("anyOf"), list):
        real = [option for option in options if option != {"type": "null"}]
        return of_schema(real[0], root, depth + 1) if len(real) == 1 else {}
    kind, keys = schema.get("type"), schema.get("properties")
    if kind == "array":
        return list_of({} if "prefixItems" in schema else of_schema(schema.get("items"), root, depth + 1))
    if isinstance(keys, dict) and keys:
        found = {key: of_schema(inner, root, depth + 1) for key, inner in keys.items()}
        return object_of(found, closed=schema.get("additionalProperties") is False)
    return {"type": kind} if isinstance(kind, str) and kind in _WORDS else {}


def list_of(item: Shape) -> Shape:
    return {"type": "array", "items": item}


def object_of(keys: dict[str, Shape], *, closed: bool = True) -> Shape:
    return {"type": "object", "properties": keys, "additionalProperties": not closed}


def item_of(shape: Shape) -> Shape:
    return shape.get("items") or {}


def follow(shape: Shape, path: Iterable[str | int], missing: Missing) -> Shape:
    for key in path:
        if shape.get("type") == "array" and isinstance(key, int):
            shape = item_of(shape)
        elif str(key) in shape.get("properties", ()):
            shape = shape["properties"][str(key)]
        else:
            if "properties" in shape or (shape.get("type") not in (None, "object") and isinstance(key, str)):
                missing(shape, str(key))
            return {}
    return shape


def in_words(shape: Shape) -> str:
    return _WORDS[shape["type"]]


def clash(given: Shape, wanted: Shape) -> bool:
    """Whether no value can have both shapes. Scalars never clash, since text may spell a number."""
    kinds = given.get("type"), wanted.get("type")
    if kinds == ("array", "array"):
        return clash(item_of(given), item_of(wanted))
    return None not in kinds and kinds[0] != kinds[1] and not {"array", "object"}.isdisjoint(kinds)
