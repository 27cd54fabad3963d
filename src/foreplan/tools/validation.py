"""Validating values against a Python type, with no digit or time zone lost on the way.

Validators and untyped parameters expect JSON's own types, so pydantic is given those. Where that form
leaves something out, such as the last zero of 12.50, it is a subclass that remembers the exact value,
which a Decimal or datetime field then takes instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

from pydantic import TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema

from foreplan.plan import scalars, values
from foreplan.plan.model import Json

Node: TypeAlias = dict[str, Any]  # of a pydantic core schema

_JSON = {type(None), bool, int, float, str}
_NOT_SCHEMAS = {"default", "metadata", "serialization", "function", "expected", "members", "config"}
_EMPTY = (list, dict, set, frozenset, tuple)


class StandIn:
    """A JSON value that remembers the exact value which it stands for."""

    exact: Json


class _Text(StandIn, str): ...


class _Float(StandIn, float): ...


class _Int(StandIn, int): ...


_STAND_INS: dict[type, type[StandIn]] = {str: _Text, float: _Float, int: _Int}


def _offered(value: Json) -> Any:
    if type(value) in _JSON or type(public := values.public(value)) not in _STAND_INS:
        return value
    stand_in = _STAND_INS[type(public)](public)  # type: ignore[call-arg]
    stand_in.exact = value
    return stand_in


def _exact_if(kind: str) -> Callable[[Any], Any]:
    def exact(value: Any) -> Any:
        held = value.exact if isinstance(value, StandIn) else value
        if kind == "decimal" and isinstance(held, Decimal):
            return Decimal(held)
        return held if type(held).__name__ == kind else value

    return exact


def _unrounded(value: Any) -> Any:
    if type(value) is float or (type(value) is int and abs(value) <= 2**53):
        return value
    number = scalars.read_number(value) if isinstance(value, str) else value
    if isinstance(number, int | Decimal) and (written := Decimal(number)).is_finite():
        near = float(written)
        if written not in (Decimal(repr(near)), Decimal(near)):
            raise ValueError(f"a float would round {written!s:.60} to {near!r}: take a Decimal, or round it")
    return value


_GUARDS = {"float": _unrounded, **{kind: _exact_if(kind) for kind in ("decimal", "datetime", "time")}}


def _guarded(node: Node) -> Any:
    if (guard := _GUARDS.get(node["type"])) is None:
        return node
    return core_schema.no_info_before_validator_function(guard, node, ref=node.pop("ref", None))


def _as_passed_on(node: Node) -> Any:
    """Accept serialization aliases too, since outputs use them.

    Otherwise such a field would get its default.
    """
    fields = node.get("fields") if node["type"] in ("model-fields", "dataclass-args", "typed-dict") else ()
    named = fields if isinstance(fields, dict) else {field["name"]: field for field in fields or ()}
    if any("serialization_alias" in field for field in named.values()):
        paths = {name: _paths(field.get("validation_alias") or name) for name, field in named.items()}
        taken = {path[0] for choices in paths.values() for path in choices if len(path) == 1}
        for name, field in named.items():
            if (alias := field.get("serialization_alias")) and alias not in taken:
                field["validation_alias"] = [*paths[name], [alias]]
    return _guarded(node)


def _paths(alias: Any) -> list[list[str | int]]:
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def _as_written(node: Node) -> Any:
    """Drop the user's validators from a node, for data from an object that has passed them already."""
    node.pop("post_init", None)
    if "serialization_alias" in node:
        node["validation_alias"] = node["serialization_alias"]
    if node["type"] in ("function-before", "function-after", "function-wrap"):
        function = node["function"]["function"]
        own = (getattr(function, "__module__", None) or "").partition(".")[0] == "pydantic"
        if not own and not isinstance(function, type):
            return node["schema"] | ({"ref": node["ref"]} if "ref" in node else {})
    return _guarded(node)


def _rewritten(part: Any, change: Callable[[Node], Any]) -> Any:
    """A copy of a schema, with `change` applied to each node, innermost first."""
    if type(part) in (list, tuple):
        return type(part)(_rewritten(item, change) for item in part)
    if type(part) is not dict:
        return part
    if not isinstance(part.get("type"), str):  # fields or choices, by name
        return {key: _rewritten(item, change) for key, item in part.items()}
    return change({k: item if k in _NOT_SCHEMAS else _rewritten(item, change) for k, item in part.items()})


class Type:
    """One annotation, as pydantic understands it."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self.adapter = adapter

    def validate(self, value: Json) -> Any:
        """The objects that a value stands for. They may hold stand-ins, which `forms` takes out."""
        return self._full.validate_python(values.mapped(value, _offered))

    def restore(self, value: Json) -> Any:
        """Like `validate`, but without the validators that users wrote."""
        return self._bare.validate_python(values.mapped(value, _offered))

    @cached_property
    def nodes(self) -> list[Node]:
        found: list[Node] = []

        def note(node: Node) -> Node:
            found.append(node)
            return node

        _rewritten(self.adapter.core_schema, note)
        return found

    def functions(self) -> Iterator[Any]:
        """All the Python code that validating may run, but for the making of an empty collection."""
        for node in self.nodes:
            if function := node.get("function"):
                yield function["function"] if isinstance(function, dict) else function
            if (factory := node.get("default_factory", list)) not in _EMPTY:
                yield factory
            if node.get("post_init") or node.get("custom_init") or node.get("missing"):
                yield node["cls"]
            if callable(node.get("discriminator")):
                yield node["discriminator"]

    @cached_property
    def _full(self) -> SchemaValidator:
        return self._validator(_as_passed_on)

    @cached_property
    def _bare(self) -> SchemaValidator:
        return self._validator(_as_written)

    def _validator(self, change: Callable[[Node], Any]) -> SchemaValidator:
        # By default a model's own validator would be used in place of its changed schema.
        options: dict[str, Any] = {"_use_prebuilt": False}
        return SchemaValidator(_rewritten(self.adapter.core_schema, change), **options)


def faults(error: BaseException) -> str:
    """Why validation failed, on one line. A user's validator may raise anything."""
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    found = []
    for fault in error.errors():
        place = re.sub(r"function-before\[\w+\(\), (\w+)\]", r"\1", ".".join(map(str, fault["loc"])))
        found.append(f"{place}: {fault['msg']}".removeprefix(": "))
    return "; ".join(found).replace("\n", " ")
