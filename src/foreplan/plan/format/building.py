"""Builds a model from parsed data, and words each of pydantic's errors as a diagnostic with its line."""

from contextlib import suppress
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from foreplan.errors import Diagnostic
from foreplan.plan import model
from foreplan.plan.format.source import Location, Source
from foreplan.plan.model import Json
from foreplan.plan.words import clip, suggest

P = TypeVar("P", bound=model.Part)

_PARTS: dict[str | int, type[model.Part]] = {
    "steps": model.Step,
    "inputs": model.Input,
    "assumptions": model.Assumption,
    "questions": model.Question,
    "sections": model.Section,
    "acceptance": model.Acceptance,
}
_EXPECTED = {"bool": "yes or no", "int": "a whole number", "string": "text", "tuple": "a list"}
_EXPECTED |= {"dict": "a JSON object", "model": "a JSON object", "greater": "0 or more"}


def build(whole: type[P], data: dict[str, Json], source: Source) -> tuple[P | None, list[Diagnostic]]:
    """Each value that pydantic refuses is reported and left out, so that the rest can still be checked."""
    problems: dict[Location, Diagnostic] = {}
    # A refused value may leave a required field missing, which the next round fills.
    for attempt in range(4):
        try:
            return whole.model_validate(data), list(problems.values())
        except ValidationError as refusal:
            errors = refusal.errors(include_url=False)
        if not attempt:
            for error in errors:
                problems.setdefault(_field(error["loc"]), _explain(error, whole, data, source))
            data = {key: _editable(value) for key, value in data.items()}
        for error in errors:
            _leave_out(data, error)
        if "steps" not in data:
            break
    return None, list(problems.values())


def _field(location: Location) -> Location:
    """The part of a location that ends at a field."""
    if not location or location[0] not in _PARTS:
        return location[:1]
    return location[:2] if location[0] == "acceptance" else location[:3]


def _editable(value: Json) -> Json:
    if isinstance(value, list | tuple):
        return [dict(item) if isinstance(item, dict) else item for item in value]
    return dict(value) if isinstance(value, dict) else value


def _leave_out(data: Json, error: ErrorDetails) -> None:
    with suppress(LookupError, TypeError, ValueError):
        *trail, last = _field(error["loc"])
        for key in trail:
            data = data[key]
        if isinstance(data, list):
            data[int(last)] = {}  # keeps the later entries at their lines
        elif error["type"] == "missing" and last != "steps":
            data[last] = f"unnamed-{trail[-1] if trail else 'plan'}"
        else:
            del data[last]


def _explain(error: ErrorDetails, whole: type[model.Part], data: Json, source: Source) -> Diagnostic:
    where = _field(error["loc"])
    name = next((key for key in reversed(where) if isinstance(key, str)), "plan")
    owner, step = "the plan", None
    if len(where) > 1:
        owner = f"entry {where[1] + 1} of {where[0]}" if isinstance(where[1], int) else "the acceptance"
        with suppress(LookupError, TypeError):
            if where[0] == "steps" and isinstance(found := data["steps"][where[1]]["id"], str):
                owner, step = f'step "{clip(found)}"', found
    source.unread.add((step, name))
    if error["type"] == "extra_forbidden":
        known = model.field_names(_PARTS[where[0]] if len(where) > 1 else whole)
        message = f'{owner} has an unknown field "{clip(name)}"'
        return source.problem(where, "unknown-field", message, suggest(name, known, "fields"), step)
    if error["type"] == "missing":
        return source.problem(where, "missing-field", f'{owner} has no "{name}"', "Add it.", step)
    context, given = error.get("ctx", {}), error["input"]
    if "error" in context:
        return source.problem(
            where, "bad-value", f'"{name}" in {owner}: {context["error"]}', "Correct it.", step
        )
    expected = context.get("expected") or _EXPECTED.get(error["type"].split("_")[0], "another value")
    shown = clip(repr(given)) if isinstance(given, str | int | float | None) else f"a {type(given).__name__}"
    in_list = error["loc"] and isinstance(error["loc"][-1], int)
    remedy = f"Make {'each entry' if in_list else 'it'} {expected}."
    return source.problem(where, "bad-value", f'"{name}" in {owner} cannot be {shown}', remedy, step)
