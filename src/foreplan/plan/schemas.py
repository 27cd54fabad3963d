"""Values against JSON Schemas. Loading the validator is slow, so plain cases are settled without it."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from foreplan.plan import references, values
from foreplan.plan.model import Json
from foreplan.plan.words import BOOLEANS, clip, listing, suggest

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float, Decimal, values.Number, values.Whole),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_PLAIN = {"type", "properties", "required", "additionalProperties", "items", "anyOf"}
_PLAIN |= {"title", "description", "default", "examples", "format", "$schema", "$defs"}
_OPEN = {"patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if"}
_ABOUT_SHAPE = {"type", "required", "additionalProperties", "minItems", "maxItems"}


def mismatch(schema: Json, value: Json) -> str | None:
    """How a value departs from a schema, or None if it fits."""
    return "; ".join(mismatches(schema, value)[:5]) or None


def reading(schema: Json, answer: bool | str) -> Json:
    """Fit a person's answer to `returns`: as given if that fits, or else parsed as a boolean or JSON."""
    if schema is None:
        return answer
    readings: list[Json] = [answer]
    if isinstance(answer, bool):
        readings.append("yes" if answer else "no")
    else:
        readings.append(BOOLEANS.get(answer.lower(), answer))
        with suppress(ValueError):
            readings.append(values.checked(values.loads(answer)))
    return next((value for value in readings if not mismatch(schema, value)), answer)


def mismatches(schema: Json, value: Json, *, templated: bool = False) -> list[str]:
    """Each way in which a value departs. If `templated`, a reference stands for any value."""
    if _plainly_fits(schema, value, templated):
        return []
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = values.mapped(schema, _exact)
    try:
        # An empty registry keeps a `$ref` from being fetched over the network.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        exact = values.mapped(value, _exact)
        errors = list(validator.iter_errors(exact))
        if as_text := {id(amount) for amount in _wanted_as_text(errors)}:
            exact = values.mapped(exact, lambda leaf: leaf.text if id(leaf) in as_text else leaf)
            errors = list(validator.iter_errors(exact))
        return [_spell(error) for error in errors if not (templated and _may_vanish(error))]
    except Exception as error:  # a broken schema fails in many ways
        return [f"the schema cannot be used: {flaw(schema) or error}"]


class _Amount(values.Number):
    """A tool's Decimal: a number to a schema, unless the schema asks for a string there."""

    text: str


def _exact(leaf: Json) -> Json:
    """Make a number exact for the validator, since in floats 19.99 is no multiple of 0.01."""
    if type(leaf) is Decimal and leaf.is_finite():
        amount = _Amount(leaf)
        amount.text = str(leaf)
        return amount
    leaf = values.public(leaf)
    if type(leaf) is float and math.isfinite(leaf):
        return int(Decimal(repr(leaf))) if leaf.is_integer() else values.Number(repr(leaf))
    return leaf


def _wanted_as_text(errors: Iterable[Any]) -> Iterator[_Amount]:
    for error in errors:
        if isinstance(error.instance, _Amount) and (
            (error.validator == "type" and "string" in error.validator_value)
            or (error.validator == "enum" and error.instance.text in error.validator_value)
            or (error.validator == "const" and error.instance.text == error.validator_value)
        ):
            yield error.instance
        yield from _wanted_as_text(error.context)


def arguments(schema: Json) -> Collection[str] | None:
    """The arguments that a tool takes, or None if it may take others too. By default it takes no others."""
    closed = schema.get("additionalProperties", False) is False and not _OPEN & schema.keys()
    return schema.get("properties") if closed else None


def argument_problems(schema: Json, args: dict[str, Json]) -> list[tuple[str, str]]:
    """What is wrong with a tool's arguments as a plan writes them, each with its remedy."""
    known = schema.get("properties") or {}
    unknown = [] if arguments(schema) is None else [name for name in args if name not in known]
    problems = [(f'it takes no argument "{clip(n)}"', suggest(n, known, "arguments")) for n in unknown]
    if unknown:
        args = {name: value for name, value in args.items() if name in known}
    for problem in mismatches(schema, args, templated=True):
        takes = listing(known, 20) or "none"
        problems.append((problem, f"Correct args. The tool takes {takes}."))
    return problems


def flaw(schema: Json) -> str | None:
    """Why something is not a JSON Schema, if it is not."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(values.public(schema))
    except SchemaError as error:
        return _spell(error)
    except (TypeError, AttributeError, RecursionError) as error:
        return str(error)
    keywords = {*Draft202012Validator.VALIDATORS, *_PLAIN}
    if isinstance(schema, dict) and schema and keywords.isdisjoint(schema):
        return 'it has no keyword such as "type" or "properties", so any value would fit'
    return None


def _spell(error: Any) -> str:
    message = error.message if len(error.message) < 240 else f"{error.message[:100]}…{error.message[-120:]}"
    place = error.json_path.removeprefix("$").removeprefix(".")
    return f"{place}: {message}" if place else str(message)


def _may_vanish(error: Any) -> bool:
    """Whether an error might vanish once references are resolved."""
    value = error.instance
    if references.is_whole(value):
        return True
    if error.context:
        closed = {branch.relative_schema_path[0] for branch in error.context if not _may_vanish(branch)}
        return len(closed) < len(error.validator_value)
    return error.validator not in _ABOUT_SHAPE and bool(references.mentions(value))


def _plainly_fits(schema: Json, value: Json, templated: bool) -> bool:
    """True only if the value surely fits; False leaves the question to the validator."""
    if schema is True or (templated and type(value) is str and "{{" in value and references.is_whole(value)):
        return True
    if type(schema) is not dict or not _PLAIN.issuperset(schema):
        return False
    kind = schema.get("type")
    if kind is not None and (type(kind) is not str or type(value) not in _TYPES.get(kind, ())):
        return False
    if "anyOf" in schema and not any(_plainly_fits(one, value, templated) for one in schema["anyOf"]):
        return False
    if type(value) is dict:
        known, other = schema.get("properties", {}), schema.get("additionalProperties", True)
        for key, item in value.items():
            if not _plainly_fits(known.get(key, other), item, templated):
                return False
        required = schema.get("required", [])
        return type(required) is list and all(map(value.__contains__, required))
    if type(value) is list and "items" in schema:
        return all(_plainly_fits(schema["items"], item, templated) for item in value)
    return True
