"""`for_each` in a planner's reply: steps that are written once, and copied for each item.

A plan has no loops. The copies are plain steps, so that a person approves each call as it will be made.
"""

import re
from collections.abc import Mapping

from foreplan.plan import conditions, references
from foreplan.plan.model import MAX_STEPS, Json

_ITEM = re.compile(r"\{\{\s*item\s*\}\}")
_STEP = re.compile(r"""(\bsteps(?:\.|\[['"]))([\w-]+)""")
_EDGES = ("needs", "after", "affects", "blocks")
_FORM = 'write a group as {"for_each": [TEXT, ...], "in_turn": true or false, "steps": [STEP, ...]}'


def expand(draft: dict[str, Json]) -> dict[str, Json]:
    """The draft with each group replaced by its copies. Raises ValueError."""
    if not isinstance(draft.get("steps"), list):
        return draft
    steps: list[Json] = []
    copies: dict[str, list[str]] = {}  # by the id that they were written with
    for entry in draft["steps"]:
        if isinstance(entry, dict) and "for_each" in entry:
            steps += _copies(entry, copies, MAX_STEPS - len(steps))
        elif isinstance(entry, dict) and _ITEM.search(str(entry.get("args"))):
            raise ValueError(f"a step uses {{{{ item }}}} outside any group; {_FORM}")
        else:
            steps.append(entry)
    if not copies:
        return draft
    # Outside its group, a step's id stands for all its copies.
    parts = {name: draft[name] for name in ("assumptions", "questions") if isinstance(draft.get(name), list)}
    return draft | {
        name: [_rewired(part, copies) for part in found] for name, found in (parts | {"steps": steps}).items()
    }


def _copies(group: dict[str, Json], copies: dict[str, list[str]], room: int) -> list[Json]:
    items, steps, in_turn = group["for_each"], group.get("steps", []), group.get("in_turn", False)
    if not (
        group.keys() <= {"for_each", "in_turn", "steps"}
        and isinstance(in_turn, bool)
        and _all(items, str | int | float)
        and _all(steps, dict)
        and _all([step.get("id") for step in steps], str)
    ):
        raise ValueError(_FORM)
    if len(items) * len(steps) > room:
        raise ValueError(f"its groups make more than the limit of {MAX_STEPS:,} steps")
    labels = [re.sub(r"[^A-Za-z0-9]+", "_", str(item)).strip("_")[:24] for item in items]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [str(number) for number in range(1, len(items) + 1)]
    made: list[Json] = []
    for item, label in zip(items, labels, strict=True):
        ids = {step["id"]: f"{step['id']}_{label}" for step in steps}
        earlier = [step["id"] for step in made[-len(steps) :]] if in_turn else []
        for step in steps:
            copy = _rewired(_filled(step, item, ids), {old: [new] for old, new in ids.items()})
            copy["id"] = ids[step["id"]]
            if isinstance(copy.get("title"), str) and copy["title"] == step["title"]:
                copy["title"] += f" ({item})"
            first = _sources(copy).isdisjoint(ids.values())  # the others follow through it
            if earlier and first and isinstance(after := copy.get("after", []), list):
                copy["after"] = [*after, *earlier]
            copies.setdefault(step["id"], []).append(copy["id"])
            made.append(copy)
    return made


def _all(values: Json, kind: Json) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _sources(step: dict[str, Json]) -> set[str]:
    when, needs = step.get("when"), step.get("needs")
    read = references.mentions(step.get("args")) + (
        conditions.mentions(when) if isinstance(when, str) else []
    )
    return {name for root, name in read if root == "steps"}.union(step["needs"] if _all(needs, str) else ())


def _filled(value: Json, item: Json, ids: Mapping[str, str]) -> Json:
    """A copy that is about one item, and refers to that item's steps."""
    if isinstance(value, dict):
        return {key: _filled(part, item, ids) for key, part in value.items()}
    if isinstance(value, list):
        return [_filled(part, item, ids) for part in value]
    if not isinstance(value, str):
        return value
    if _ITEM.fullmatch(value):
        return item
    text = _STEP.sub(lambda found: found[1] + ids.get(found[2], found[2]), value)
    return _ITEM.sub(lambda _: str(item), text)


def _rewired(part: Json, copies: Mapping[str, list[str]]) -> Json:
    if not isinstance(part, dict):
        return part
    edges = {name: part[name] for name in _EDGES if _all(part.get(name), str)}
    return part | {name: [new for id in ids for new in copies.get(id, [id])] for name, ids in edges.items()}
