"""The values that one run gives to a plan's inputs."""

from collections.abc import Mapping

from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask
from foreplan.plan.values import convert, text
from foreplan.plan.words import clip, listing, suggest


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
            value = values.get(item.name, item.default)
            bound[item.name] = convert(value, item.type, typed=item.name not in values)
            if not item.allows(bound[item.name]):
                choices = listing([str(choice) for choice in item.choices], 20)
                raise ValueError(f'cannot be "{clip(str(value))}": its choices are {choices}')
        except ValueError as error:
            problems.append(f'The input "{item.name}" {error}.')
    if problems:
        raise ForeplanError(mask("\n".join(problems)))
    return bound


def bind_some(plan: Plan, values: Mapping[str, Json], defaults: bool = False) -> dict[str, Json]:
    """As `bind`, for just the inputs that are given, and perhaps those that have `defaults`."""
    some = tuple(it for it in plan.inputs if it.name in values or (defaults and it.default is not None))
    misnamed = values.keys() - {item.name for item in some}
    return bind(plan if misnamed else plan.model_copy(update={"inputs": some}), values)


def run_flags(environment: str | None, inputs: Mapping[str, Json] | None = None) -> list[str]:
    """The words that give a command line an environment and inputs."""
    given = (("--input", f"{name}={text(value)}") for name, value in (inputs or {}).items())
    return [*(["--env", environment] if environment else []), *(word for pair in given for word in pair)]
