"""Functions that add up, order and take apart lists and objects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cmp_to_key, reduce

from foreplan.plan import values
from foreplan.plan.cel.arithmetic import add, fraction
from foreplan.plan.cel.budget import CHARACTERS, Undecided, spend
from foreplan.plan.cel.comparing import order
from foreplan.plan.cel.kinds import as_number, described, exported, spelt, wrong_type
from foreplan.plan.model import Json

Key = Callable[[Json], Json]


def as_list(value: Json, name: str) -> Sequence[Json]:
    if isinstance(value, Mapping):
        raise Undecided(f"{name}() takes a list; for an object, write OBJECT.values().{name}()")
    if not isinstance(value, list | tuple):
        raise wrong_type(f"{name}()", value)
    spend(len(value))
    return value


def _as_object(value: Json, name: str) -> Mapping[Json, Json]:
    if not isinstance(value, Mapping):
        raise wrong_type(f"{name}()", value)
    spend(len(value))
    return value


def _sum(items: Json) -> Json:
    """Texts that read as numbers are added, and never joined."""
    terms = as_list(items, "sum")
    spend(4 * len(terms))
    if terms and all(isinstance(term, timedelta) for term in terms):
        return sum(terms, timedelta())
    for term in terms:
        if as_number(term) is None:
            raise Undecided(f"sum() takes numbers, and one item is {described(term)}; filter it out first")
    return reduce(add, terms, 0)


def _compare(a: Json, b: Json) -> int:
    """Lists compare item by item, so that a list of keys lets the second break the first's ties."""
    spend(5)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return next(filter(None, map(_compare, a, b)), len(a) - len(b))
    return order(a, b)


_ORDERED = cmp_to_key(_compare)


def sort_by(items: Json, key: Key) -> list[Json]:
    return sorted(as_list(items, "sortBy"), key=lambda item: _ORDERED(key(item)))


def _some(items: Sequence[Json], name: str) -> Sequence[Json]:
    if not items:
        raise Undecided(f"{name}() is given an empty list; test its size() first")
    return items


def min_by(items: Json, key: Key) -> Json:
    return min(_some(as_list(items, "minBy"), "minBy"), key=lambda item: _ORDERED(key(item)))


def max_by(items: Json, key: Key) -> Json:
    return max(_some(as_list(items, "maxBy"), "maxBy"), key=lambda item: _ORDERED(key(item)))


def group_by(items: Json, key: Key) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for item in as_list(items, "groupBy"):
        if isinstance(name := key(item), list | tuple | Mapping):
            raise wrong_type("a key", name)
        groups.setdefault(spelt(exported(name)), []).append(item)
    return groups


def _candidates(name: str, first: Json, others: Sequence[Json]) -> Sequence[Json]:
    return [first, *others] if others else _some(as_list(first, name), name)


def _end(items: Json, name: str, at: int) -> Json:
    return _some(items if isinstance(items, list | tuple) else as_list(items, name), name)[at]


def _flatten(items: Json) -> list[Json]:
    """Flatten by one level. A null, such as a skipped step's output, adds nothing."""
    flat: list[Json] = []
    for item in as_list(items, "flatten"):
        if item is not None:
            flat += as_list(item, "flatten") if isinstance(item, list | tuple) else [item]
    return flat


def _distinct(items: Json) -> list[Json]:
    def spelling(leaf: Json) -> Json:  # so that 1, 1.0 and 1.00 are one number
        number = None if isinstance(leaf, str) else as_number(leaf)
        return leaf if number is None else ["number", *map(str, _ratio(number))]

    first: dict[str, Json] = {}
    for item in as_list(items, "distinct"):
        written = values.canonical(values.mapped(exported(item), spelling))
        spend(10 + len(written) // CHARACTERS)
        first.setdefault(written, item)
    return list(first.values())


def _ratio(number: Json) -> Iterable[int]:
    return fraction(number).as_integer_ratio()


def whole(value: Json, name: str) -> int:
    if (number := as_number(value)) is None or fraction(number).denominator != 1:
        raise Undecided(f"{name}() takes a whole number, and is given {described(value)}")
    return int(number)


def _slice(items: Json, start: Json, end: Json = None) -> list[Json]:
    stop = None if end is None else whole(end, "slice")
    return list(as_list(items, "slice")[whole(start, "slice") : stop])


def _entries(value: Json) -> list[Json]:
    return [{"key": key, "value": item} for key, item in _as_object(value, "entries").items()]


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "sum": _sum,
    "min": lambda first, *others: min(_candidates("min", first, others), key=_ORDERED),
    "max": lambda first, *others: max(_candidates("max", first, others), key=_ORDERED),
    "sort": lambda items: sorted(as_list(items, "sort"), key=_ORDERED),
    "reverse": lambda items: list(reversed(as_list(items, "reverse"))),
    "first": lambda items: _end(items, "first", 0),
    "last": lambda items: _end(items, "last", -1),
    "slice": _slice,
    "flatten": _flatten,
    "distinct": _distinct,
    "keys": lambda value: list(_as_object(value, "keys")),
    "values": lambda value: list(_as_object(value, "values").values()),
    "entries": _entries,
    "merge": lambda value, other: {**_as_object(value, "merge"), **_as_object(other, "merge")},
}
