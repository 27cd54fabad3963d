"""Checks outputs from a person or a probe against a tool's return type, and rebuilds objects for undo."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from foreplan.plan import scalars, values
from foreplan.plan.model import Json
from foreplan.tools.forms import Forms
from foreplan.tools.validation import Type, faults

_OWN = ("value_error", "assertion_error")  # how a validator that a user wrote says no


class Returns:
    """A tool's return annotation."""

    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._type = Type(adapter)
        self.nothing = adapter.core_schema["type"] == "none"

    def schema(self) -> dict[str, Json] | None:
        with suppress(PydanticUserError):
            return self._type.adapter.json_schema(mode="serialization")
        return None

    def is_exactly(self, thing: Any) -> bool:
        """Whether the tool could return this very object, with no conversion."""
        try:
            return bool(self._type.adapter.validate_python(thing, strict=True) == thing)
        except Exception:
            return False

    def output(self, value: Json) -> Json:
        """Convert a value to the output that the tool itself would have given. Raises ValueError."""
        if isinstance(value, bool) and not self.is_exactly(value):
            raise ValueError(f"it does not return {values.text(value)}")
        return values.of(self.result(value))

    def result(self, output: Json) -> Any:
        """Rebuild the object that the tool returned from its recorded output. Raises ValueError.

        An output has been through the type's validators, so they are left out if they would change it.
        """
        readings, problem = [], ""
        for read in (self._type.validate, self._type.restore):
            try:
                thing = read(output)
                thing = self._forms.rebuild(*self._forms.flatten(thing, output), thing)
            except Exception as error:
                problem = problem or faults(error)
                if not isinstance(error, ValidationError) or any(it["type"] in _OWN for it in error.errors()):
                    break
                continue
            if not self._has_code or not (changes := _changes(values.of(thing, []), output)):
                return thing
            readings.append((changes, thing))
        if not readings:
            raise ValueError(problem)
        return min(readings, key=lambda reading: reading[0])[1]

    @cached_property
    def _has_code(self) -> bool:
        return any(self._type.functions())

    @cached_property
    def _forms(self) -> Forms:
        return Forms(self._type)


def _changes(one: Json, other: Json) -> int:
    """The number of places in which two values differ. A key that only one has does not count."""
    if isinstance(one, dict) and isinstance(other, dict):
        return sum(_changes(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return abs(len(one) - len(other)) + sum(map(_changes, one, other))
    one, other = values.text(one), values.text(other)
    number = scalars.read_number(one)
    return int(one != other and (number is None or number != scalars.read_number(other)))
