"""Taking validated objects apart into values, and putting them together again without validating.

A validator need not be safe to run twice, and a default may differ each time, so a tool's objects are
made from what the journal holds. The values are what people and policies see. Their *form* says the
rest. It is None for a value that is its own object, and otherwise a dict:

    is      the kind of object: a word of `Forms.rebuild`, or a class of the tool's annotations
    parts   the forms of its members, by key or position, where they have one
    keys    for a mapping, the value and form of each key that is not text
    names   for a model or a dataclass, the attribute behind each key that is an alias
    unset, extra, hidden    its fields that were not given, those beyond its own, and its other attributes

An object with no value form, such as a client, is of the kind "again": it is taken from a second
validation of the arguments as they were given, of which nothing else is kept. So is a secret that the
plan did not hold, which must stay out of the journal.
"""

from __future__ import annotations

import base64
import dataclasses
import enum
import importlib
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any, TypeAlias

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import to_jsonable_python

from foreplan.core.hashing import fingerprint
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.tools.validation import Node, StandIn, Type

Form: TypeAlias = dict[str, Json] | None

MISSING: Any = object()  # nothing was given for this part, or there is nothing to show of it
AS_IS = {type(None), bool, int, float, str, Decimal, values.Number, date, datetime, time, timedelta}
_SERIES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_SECRETS: dict[str, Any] = {kind.__name__: kind for kind in (SecretStr, SecretBytes, Secret)}
_STANDARD = {"builtins", "fractions", "ipaddress", "pathlib", "pydantic", "pydantic_core", "re", "uuid"}


class Changed(Exception):
    """The objects can no longer be made as they were."""


class Forms:
    """Takes apart and rebuilds the objects of one annotated type."""

    def __init__(self, kind: Type) -> None:
        self._classes: dict[str, Any] = {}
        self._names: dict[type, str] = {}
        self._aliases: dict[type, dict[str, str]] = {}
        for node in kind.nodes:
            if node["type"] in ("model", "dataclass", "enum", "named-tuple"):
                self._learn(node["cls"], aliases(node))
        for cls in list(self._names):  # a validator may choose a subclass
            for subclass in () if cls is BaseModel else _subclasses(cls):
                self._learn(subclass, self._aliases[cls])

    def _learn(self, cls: type, known_as: dict[str, str]) -> None:
        if cls not in self._names:
            name = f"class {cls.__qualname__}"  # without its module, whose name depends on the folder
            while name in self._classes:
                name += "'"
            self._classes[name], self._names[cls], self._aliases[cls] = cls, name, known_as

    def flatten(self, thing: Any, given: Json = MISSING) -> tuple[Json, Form]:
        """An object's value and form. `given` is what it was made from, as far as that can be told."""
        try:
            return self._flatten(thing, given, 1)
        except values.TooDeep:  # the object may contain itself
            return given, {"is": "again"}

    def _flatten(self, thing: Any, given: Json, depth: int) -> tuple[Json, Form]:
        kind = type(thing)
        if kind in AS_IS:
            return thing, None
        if depth > values.MAX_DEPTH + 1:
            raise values.TooDeep
        if isinstance(thing, StandIn):
            return thing.exact, {"is": "public"}
        if name := self._names.get(kind):
            return self._instance(thing, name, given, depth)
        if _SERIES.get(kind.__name__) is kind and getattr(thing, "maxlen", None) is None:
            return self._series(thing, kind.__name__, given, depth)
        if kind.__name__ == "ValidatorIterator":  # what pydantic makes of an Iterable
            return self._series(list(thing), "iterator", given, depth)
        if _MAPPINGS.get(kind.__name__) is kind:
            return self._mapping(thing, given, depth)
        if _SECRETS.get(kind.__name__) is kind:
            value, form = self._flatten(thing.get_secret_value(), given, depth + 1)
            if given is not MISSING and values.text(value) == values.text(given) and not needs_again(form):
                return value, {"is": kind.__name__, "of": form}
            return given, {"is": "again"}
        return _standard(thing) or _opaque(thing, given)

    def _series(self, items: Any, kind: str, given: Json, depth: int) -> tuple[Json, Form]:
        ordered = kind not in ("set", "frozenset")
        if not (ordered and isinstance(given, list) and len(given) == len(items)):
            given = [MISSING] * len(items)
        pairs = [self._flatten(item, source, depth + 1) for item, source in zip(items, given, strict=True)]
        if not ordered:
            if any(needs_again(form) for _, form in pairs):
                return _opaque(items, MISSING)
            pairs.sort(key=lambda pair: values.canonical(pair[0]))  # the same in every process
        parts = {str(at): form for at, (_, form) in enumerate(pairs) if form}
        shown = [None if value is MISSING else value for value, _ in pairs]
        return shown, _form(kind, parts=parts) if parts or kind != "list" else None

    def _mapping(self, items: Any, given: Json, depth: int) -> tuple[Json, Form]:
        named, keys = {}, {}
        for key, item in items.items():
            name = key
            if type(key) is not str:
                value, form = self._flatten(key, MISSING, depth + 1)
                if needs_again(form):
                    return _opaque(items, given)
                keys[name := values.text(value)] = [value, form]
            named[name] = item
        if len(named) < len(items):
            return _opaque(items, given)
        shown, parts = self._members(named, given, depth)
        plain = type(items) is dict and not parts and not keys
        return shown, None if plain else _form(type(items).__name__, parts=parts, keys=keys)

    def _members(self, items: dict[str, Any], given: Json, depth: int) -> tuple[Json, dict[str, Form]]:
        sources = given if isinstance(given, dict) else {}
        shown: dict[str, Json] = {}
        parts: dict[str, Form] = {}
        for key, item in items.items():
            value, form = self._flatten(item, sources.get(key, MISSING), depth + 1)
            if value is not MISSING:
                shown[key] = value
            if form:
                parts[key] = form
        return shown, parts

    def _instance(self, thing: Any, name: str, given: Json, depth: int) -> tuple[Json, Form]:
        if isinstance(thing, tuple) and not isinstance(thing, enum.Enum):
            return self._series(thing, name, given, depth)
        if isinstance(thing, enum.Enum):
            value, form = self._flatten(thing.value, given, depth + 1)
            if needs_again(form):
                return thing.name, {"is": name, "by_name": True}
            return value, _form(name, of=form)
        held = _attributes(thing)
        model = isinstance(thing, BaseModel)
        fields = list(type(thing).model_fields) if model else [f.name for f in dataclasses.fields(thing)]
        extra = (thing.model_extra or {}) if model else {}
        known_as = self._aliases[type(thing)]
        members = {known_as.get(field, field): held.pop(field) for field in fields if field in held}
        if members.keys() & extra.keys():
            return _opaque(thing, given)
        root = isinstance(thing, RootModel)
        shown, parts = self._members(members | extra, {"root": given} if root else given, depth)
        hidden, hidden_parts = self._members({k: v for k, v in held.items() if k not in extra}, None, depth)
        return shown.get("root", MISSING) if root else shown, _form(
            name,
            parts=parts,
            names={alias: field for field, alias in known_as.items()},
            unset=[field for field in fields if model and field not in thing.model_fields_set],
            extra=list(extra),
            hidden=[hidden, hidden_parts] if hidden or hidden_parts else None,
        )

    def rebuild(self, value: Json, form: Form, again: Any = MISSING) -> Any:
        """The object that was taken apart.

        `again` is the same part of a second validation, if one is needed.
        """
        if form is None:
            return values.copy(value) if isinstance(value, list | dict) else value
        kind, parts = form["is"], form.get("parts", {})
        if kind == "public":
            return values.public(value)
        if kind == "again":
            if again is MISSING or ("mark" in form and form["mark"] != _mark(again)):
                raise Changed(f"its validators now give another {type(again).__name__} than they did")
            return again
        if kind == "base64":
            return base64.b64decode(value)
        if kind == "standard":
            return _adapter(form["module"], form["name"]).validate_python(value)
        if kind in _SECRETS:
            return _SECRETS[kind](self.rebuild(value, form["of"]))
        if kind in _SERIES or kind == "iterator":
            return _SERIES.get(kind, iter)(self._items(value, parts, again))
        if kind in _MAPPINGS:
            keys = {name: self.rebuild(*key) for name, key in form.get("keys", {}).items()}
            others = dict(again) if isinstance(again, dict) else {}
            others |= {name: others[key] for name, key in keys.items() if key in others}
            members = self._entries(value, parts, others)
            return _MAPPINGS[kind]({keys.get(name, name): item for name, item in members.items()})
        if (cls := self._classes.get(kind)) is None:
            raise Changed(f"they were made with the {kind}, which its annotations no longer name")
        if issubclass(cls, enum.Enum):
            return cls[value] if "by_name" in form else cls(self.rebuild(value, form.get("of")))
        if issubclass(cls, tuple):
            return tuple.__new__(cls, self._items(value, parts, again))
        return self._assembled(cls, value, form, _attributes(again) if type(again) is cls else {})

    def _items(self, value: list[Json], parts: dict[str, Form], again: Any) -> list[Any]:
        others = dict(enumerate(again)) if isinstance(again, list | tuple | deque | Iterator) else {}
        return [
            self.rebuild(item, parts.get(str(at)), others.get(at, MISSING)) for at, item in enumerate(value)
        ]

    def _entries(self, value: Json, parts: dict[str, Form], again: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self.rebuild(value.get(key), parts.get(key), again.get(key, MISSING))
            for key in value | parts
        }

    def _assembled(self, cls: Any, value: Json, form: dict[str, Json], again: dict[str, Any]) -> Any:
        names = form.get("names", {})
        others = again | {alias: again[name] for alias, name in names.items() if name in again}
        shown = {"root": value} if issubclass(cls, RootModel) else value
        members = self._entries(shown, form.get("parts", {}), others)
        extra = {key: members.pop(key) for key in form.get("extra", ())}
        state = {names.get(key, key): item for key, item in members.items()}
        given = {*state, *extra}.difference(form.get("unset", ()))
        hidden, hidden_parts = form.get("hidden", ({}, {}))
        state |= self._entries(hidden, hidden_parts, again)
        if issubclass(cls, BaseModel):
            private = {name: state.pop(name) for name in cls.__private_attributes__ if name in state}
            state = {
                "__dict__": state,
                "__pydantic_fields_set__": given,
                "__pydantic_extra__": extra if extra or cls.model_config.get("extra") == "allow" else None,
                "__pydantic_private__": private if cls.__private_attributes__ else None,
            }
            if issubclass(cls, RootModel):  # these are shared by the class unless it needs its own
                state = {name: part for name, part in state.items() if part is not None}
        thing = object.__new__(cls)
        for name, item in state.items():
            object.__setattr__(thing, name, item)
        return thing


def needs_again(form: Form) -> bool:
    if form is None:
        return False
    inner = (*form.get("parts", {}).values(), *form.get("hidden", ({}, {}))[1].values())
    return form["is"] == "again" or any(map(needs_again, inner))


def aliases(node: Node) -> dict[str, str]:
    """What a plan calls each field of a class that has another name in Python."""
    if node.get("config", {}).get("validate_by_alias") is False or node.get("root_model"):
        return {}
    while "schema" in node:
        node = node["schema"]
    fields = node.get("fields", {})
    found = {}
    for name, field in fields.items() if isinstance(fields, dict) else ((f["name"], f) for f in fields):
        alias = field.get("validation_alias") or []
        paths = [[alias]] if isinstance(alias, str) else [path for path in alias if isinstance(path, list)]
        found[name] = next((path[0] for path in paths if len(path) == 1), name)
    distinct = len(set(found.values())) == len(found)
    return {name: alias for name, alias in found.items() if alias != name and distinct}


def _form(kind: str, **details: Json) -> Form:
    return {"is": kind} | {name: detail for name, detail in details.items() if detail}


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _attributes(thing: Any) -> dict[str, Any]:
    if isinstance(thing, BaseModel):
        return (thing.model_extra or {}) | vars(thing) | (thing.__pydantic_private__ or {})
    fields = {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if hasattr(thing, f.name)}
    return fields | getattr(thing, "__dict__", {})


@cache
def _adapter(module: str, name: str) -> TypeAdapter[Any]:
    if module not in _STANDARD:
        raise Changed(f"{module}.{name} is not a standard type")
    return TypeAdapter(getattr(importlib.import_module(module), name))


def _standard(thing: Any) -> tuple[Json, Form] | None:
    """The value and form of a path, a UUID, a URL or the like, which can be rebuilt from its text."""
    module, name = type(thing).__module__.partition(".")[0], type(thing).__name__
    with suppress(Exception):
        adapter = _adapter(module, name)
        value = to_jsonable_python(thing)
        if isinstance(value, str) and type(back := adapter.validate_python(value)) is type(thing):
            return (value, {"is": "standard", "module": module, "name": name}) if back == thing else None
    return (base64.b64encode(thing).decode(), {"is": "base64"}) if type(thing) is bytes else None


def _opaque(thing: Any, given: Json) -> tuple[Json, Form]:
    """The value and form of an object that cannot be taken apart, and so must be validated again."""
    if given is MISSING:  # a default, which is the tool's own business
        return MISSING, {"is": "again"}
    shown = given
    if not isinstance(thing, Iterator):  # reading would use it up
        with suppress(ValueError):
            shown = values.of(thing)
    return shown, {"is": "again", "mark": _mark(thing)}


def _mark(thing: Any) -> str:
    """A fingerprint that tells, as far as possible, whether a second validation gave the same object."""
    if not isinstance(thing, Iterator):
        with suppress(ValueError):
            return fingerprint(values.of(thing))
    return fingerprint(re.sub(r"0x[0-9a-f]+|<\S+ object", "", ascii(thing)))
