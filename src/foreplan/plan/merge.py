"""Carrying a change that was made to one version of a plan over to another."""

from __future__ import annotations

from foreplan.errors import PlanError
from foreplan.plan import values
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan


class _Clash(Exception):
    pass


def merge(base: Plan, changed: Plan, onto: Plan) -> Plan | None:
    """Three-way merge: apply to `onto` what `changed` did to `base`. None if both changed one part.

    A step is never merged field by field, since nobody would have written or read the result.
    """
    fields = [plan.to_data() for plan in (base, changed, onto)]
    steps = [{step["id"]: step for step in data.pop("steps")} for data in fields]
    try:
        merged = _merge_entries(steps[0], steps[1], steps[2])
        order = [id for id in _order(steps[0], steps[1], steps[2]) if id in merged]
        rest = _merge_entries(fields[0], fields[1], fields[2])
        return Plan.from_dict(rest | {"steps": [merged[id] for id in order]})
    except (_Clash, PlanError):
        return None


def _merge_entries(base: dict[str, Json], changed: dict[str, Json], onto: dict[str, Json]) -> dict[str, Json]:
    merged = {}
    for key in onto | changed:
        was, ours, theirs = (values.dumps(side.get(key), compact=True) for side in (base, changed, onto))
        if len({was, ours, theirs}) == 3:
            raise _Clash
        if key in (side := onto if ours == was else changed):
            merged[key] = side[key]
    return merged


def _order(base: dict[str, Json], changed: dict[str, Json], onto: dict[str, Json]) -> list[str]:
    """The order of the side that moved steps, with each of the other's new steps after its predecessor."""
    moved = [id for id in changed if id in base] != [id for id in base if id in changed]
    leading, other = (changed, onto) if moved else (onto, changed)
    following: dict[str | None, list[str]] = {}
    anchor = None
    for id in other:
        if id in leading:
            anchor = id
        else:
            following.setdefault(anchor, []).append(id)
    return [*following.get(None, ()), *(it for id in leading for it in (id, *following.get(id, ())))]
