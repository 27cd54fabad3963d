"""The values that one run gives to a plan's inputs."""

import re
from collections.abc import Mapping
from contextlib import suppress

from foreplan.errors import ForeplanError
from foreplan.plan import values as json_values
from foreplan.plan.model import Json, Plan
from foreplan.plan.words import BOOLEANS, clip, suggest

_EXPECTED = {
    "string": "text",
    "number": "a number such as 1200 or 0.5, with no separator of thousands",
    "boolean": "yes or no",
    "json": "JSON",
}


def bind(plan: Plan, values: Mapping[str, Json]) -> dict[str, Json]:
    """Every input's value, in its declared type. Raises ForeplanError with all that is wrong."""
    names = [item.name for item in plan.inputs]
    problems = [
        f'The plan has no input "{clip(name)}". {suggest(name, names, "inputs")}'
        for name in values
        if name not in names
    ]
    bound = {}
    for item in plan.inputs:
        if item.name not in values and item.default is None:
            about = f" ({clip(item.description.rstrip('.'))})" if item.description else ""
            problems.append(f'The input "{item.name}"{about} is missing. Give --input {item.name}=VALUE.')
            continue
        try:
            given = item.name in values
            value = values[item.name] if given else item.default
            bound[item.name] = convert(value, item.type, typed=not given)
        except ValueError as error:
            problems.append(f'The input "{item.name}" {error}.')
    if problems:
        raise ForeplanError("\n".join(problems))
    return bound


def convert(value: Json, kind: str | None, *, typed: bool = False) -> Json:
    """A value as an input of this type. Unless `typed`, text for a `json` input is parsed."""
    kind = kind or "string"
    detail = ""
    try:
        result = value
        if isinstance(value, str):
            text = value.strip()
            if kind == "boolean":
                result = {**BOOLEANS, "1": True, "0": False}.get(text.lower())
            elif kind == "number" and re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
                result = float(text)
                with suppress(ValueError):
                    result = int(text)
            elif kind == "json" and not typed:
                result = json_values.loads(text)
        elif kind == "string" and type(value) is int:
            result = str(value)
        if kind == "number" and type(result) is float and result.is_integer() and abs(result) < 2**53:
            result = int(result)  # 12 and 12.0 name the same run
        fits = {"string": (str,), "number": (int, float), "boolean": (bool,)}.get(kind)
        if fits is None or type(result) in fits:
            return json_values.checked(result)
    except ValueError as error:
        detail = f" ({error})"
    raise ValueError(f"must be {_EXPECTED[kind]}, not {clip(repr(value))}{detail}")
