"""What is known of a call's arguments before the plan runs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from foreplan.errors import Failed
from foreplan.plan import references, schemas
from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.cel.budget import Unknown
from foreplan.plan.model import Json

_SAMPLES: dict[str, Json] = {"string": "1", "integer": 1, "number": 1, "boolean": True, "null": None}
_SAMPLES |= {"array": [], "object": {}, "date": "2000-01-01", "date-time": "2000-01-01T00:00:00Z"}


class Foreseen(Mapping[str, Json]):
    """A call's arguments before the run. Reading one that is not yet settled raises Unknown."""

    def __init__(self, known: dict[str, Json], unsettled: set[str] | None) -> None:
        self.known, self.unsettled = known, unsettled  # with None, any other name may yet appear

    def lacks(self, name: str) -> bool:
        return name not in self.known and self.unsettled is not None and name not in self.unsettled

    def __getitem__(self, name: str) -> Json:
        if name in self.known or self.lacks(name):
            return self.known[name]
        raise Unknown

    def __iter__(self) -> Iterator[str]:
        if self.unsettled is None:
            raise Unknown
        return iter((*self.known, *self.unsettled))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def foresee(spec: ToolSpec | None, written: dict[str, Json]) -> Foreseen:
    """What the tool will get, after its defaults. Its validators are the user's code, and do not run yet."""
    referring = {name for name, value in written.items() if references.mentions(value)}
    literal = {name: value for name, value in written.items() if name not in referring}
    if spec is None or not (spec.bind or spec.prepares):
        return Foreseen(literal, referring)
    taken = schemas.arguments(spec.parameters)
    possible = None if taken is None else {*taken, *written}
    if spec.bind is None:
        return Foreseen({}, possible)
    # With no validator, no argument depends on another, so any value that fits may stand for a reference.
    shapes = spec.parameters.get("properties", {})
    with suppress(Failed):
        bound = spec.bind(literal | {name: _sample(shapes.get(name)) for name in referring}).args
        return Foreseen({name: value for name, value in bound.items() if name not in referring}, referring)
    numbers = {name: value for name, value in literal.items() if _stays(value, shapes.get(name))}
    return Foreseen(numbers, possible and possible - numbers.keys())


def _sample(shape: Json) -> Json:
    if not isinstance(shape, dict):
        return "1"
    if options := shape.get("anyOf"):
        return _sample(options[-1])
    if choices := shape.get("enum"):
        return choices[0]
    return _SAMPLES.get(str(shape.get("format")), _SAMPLES.get(str(shape.get("type")), "1"))


def _stays(value: Json, shape: Json) -> bool:
    """Whether binding surely leaves a value as it is."""
    numeric = isinstance(shape, dict) and shape.get("type") in ("integer", "number", "boolean")
    return numeric and not isinstance(value, str) and not schemas.mismatch(shape, value)
