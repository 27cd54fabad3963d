"""A function's arguments: their schema, what its validators and defaults make of them, and its objects."""

from __future__ import annotations

import enum
import re
import typing
from decimal import Decimal
from typing import Annotated, Any, NotRequired

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, with_config
from pydantic.fields import FieldInfo
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from foreplan.errors import Failed, ForeplanError
from foreplan.plan.catalogue import Prepared
from foreplan.plan.model import Json
from foreplan.tools.forms import AS_IS, MISSING, Forms, aliases, needs_again
from foreplan.tools.signature import UNUSABLE, Signature
from foreplan.tools.validation import StandIn, Type, faults

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(\.0+)?")


class Arguments:
    """Validates a function's arguments, and makes its objects again from what the journal holds.

    The form of a call's arguments has three keys, each present only if it is needed.

    `parts` holds each argument's form, `defaults` names those that are the function's own default
    objects, and `given` holds the arguments before validation, if a part must be made again from them.
    """

    def __init__(self, signature: Signature) -> None:
        self._label = signature.label
        self._type = Type(_adapter(signature))
        self._forms = Forms(self._type)
        self._aliases = aliases(next(n for n in reversed(self._type.nodes) if n["type"] == "typed-dict"))
        self._names = {alias: name for name, alias in self._aliases.items()}
        self._defaults = {
            name: parameter.default
            for name, parameter in signature.named.items()
            if parameter.default is not parameter.empty and not _in_schema(parameter.default)
        }
        self._fields = {
            name: parameter.default
            for name, parameter in signature.named.items()
            if isinstance(parameter.default, FieldInfo) and not parameter.default.is_required()
        }
        nested = (node["default"] for node in self._type.nodes if "default" in node)
        # Whether `prepare` runs no code of the user's, and gives the same in any process.
        self.pure = all(function is _plainly_spelt for function in self._type.functions()) and all(
            map(_constant, (*self._defaults.values(), *nested))
        )

    def schema(self) -> dict[str, Json]:
        schema = self._type.adapter.json_schema()
        for part in (schema, *schema.get("properties", {}).values()):
            part.pop("title", None)
        return schema

    def prepare(self, args: dict[str, Json]) -> Prepared:
        """Apply the validators and the defaults. Raises `Failed`."""
        try:
            return self._flatten(self._type.validate(args), args)
        except (Exception, SystemExit) as error:
            raise self._wrong(error) from None

    def objects(self, args: dict[str, Json], form: dict[str, Json] | None) -> dict[str, Any]:
        """What to call the function with. With no form, the arguments have yet to be validated."""
        if form == {} and not (self._aliases or self._fields):  # no argument needs rebuilding
            return dict(args)
        try:
            again: dict[str, Any] = {}
            if form is None:
                again = self._type.validate(args)
                args, form = self._flatten(again, args)
            elif "given" in form:
                again = self._type.validate(form["given"])
            return self._rebuild(args, form, again)
        except (Exception, SystemExit) as error:
            raise self._wrong(error) from None

    def _flatten(self, objects: dict[str, Any], given: dict[str, Json]) -> Prepared:
        args, parts = {}, {}
        form: dict[str, Json] = {}
        for name, thing in (objects | {n: d for n, d in self._defaults.items() if n not in objects}).items():
            key = self._aliases.get(name, name)
            if type(thing) in AS_IS:
                args[key] = thing
                continue
            value, part = self._forms.flatten(thing, given.get(key, MISSING))
            if needs_again(part):
                if name not in objects:
                    continue  # the function supplies it
                form["given"] = given
            elif name not in objects:
                form.setdefault("defaults", []).append(name)
            if value is not MISSING:
                args[key] = value
            if part:
                parts[key], form["parts"] = part, parts
        return Prepared(args, form)

    def _rebuild(self, args: dict[str, Json], form: dict[str, Json], again: dict[str, Any]) -> dict[str, Any]:
        parts = form.get("parts", {})
        objects = {}
        for key in args | parts:
            name = self._names.get(key, key)
            objects[name] = self._forms.rebuild(args.get(key), parts.get(key), again.get(name, MISSING))
        for name in self._defaults.keys() & form.get("defaults", ()):
            key = self._aliases.get(name, name)
            if self._forms.flatten(self._defaults[name]) == (args[key], parts.get(key)):
                # The very object, since the function may keep state in it.
                objects[name] = self._defaults[name]
        # The parameter was added after the call was prepared.
        for name in self._fields.keys() - objects.keys():
            objects[name] = self._fields[name].get_default(call_default_factory=True, validated_data=objects)
        return objects

    def _wrong(self, error: BaseException) -> Failed:
        return Failed(f"wrong arguments for {self._label}: {faults(error)}")


def _adapter(signature: Signature) -> TypeAdapter[dict[str, Any]]:
    fields: dict[str, Any] = {}
    for name, parameter in signature.named.items():
        default = parameter.default
        try:
            hint = signature.hint(parameter.annotation)
            if hint not in (str, int, float, bool, Any):
                TypeAdapter(hint).json_schema()
        except UNUSABLE as error:
            cause = str(error).split(". ")[0].splitlines()[0]
            raise ForeplanError(
                f'{signature.label} cannot take "{name}" from a plan: {cause}\n  Use a JSON type, '
                "or a dataclass or pydantic model that is defined or imported at the top of the module."
            ) from None
        if hint in (int, int | None):
            hint = Annotated[hint, BeforeValidator(_plainly_spelt)]
        if _in_schema(default):
            hint = Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]
        elif default is not parameter.empty:
            hint = NotRequired[hint]
        fields[name] = hint
    shape = typing.cast(Any, TypedDict)("Arguments", fields)
    config = ConfigDict(extra="allow" if signature.open else "forbid", allow_inf_nan=False)
    return TypeAdapter(with_config(config)(shape))


def _in_schema(default: Any) -> bool:
    """Whether a default may go in the schema. Schemas are pinned, and others may differ between processes."""
    return default is None or isinstance(default, FieldInfo | str | int | float)


def _constant(default: Any) -> bool:
    if type(default) in (list, dict, set):
        return not default
    if type(default) in (tuple, frozenset):
        return all(map(_constant, default))
    return default is None or isinstance(default, str | int | float | Decimal | enum.Enum)


def _plainly_spelt(value: Json) -> Json:
    """A policy counts "007" apart from 7, so the two must not reach a tool as one number."""
    if isinstance(value, StandIn) and isinstance(value, str) and isinstance(value.exact, Decimal):
        return value.exact
    if isinstance(value, bool) or (isinstance(value, str) and not _WHOLE.fullmatch(value.strip())):
        raise ValueError(f"{value!r:.60} is not a plain whole number")
    return value
