"""`for_each` in a planner's reply: steps that are written once, and copied for each item.

Where the items are written out, the copies are plain steps, so that a person approves each call as it will be
made. Where they are an expression, the group's steps each take it as their own `for_each`, which pairs them.
"""

import re
from collections.abc import Collection, Mapping

from foreplan.errors import Diagnostic
from foreplan.plan import conditions, references
from foreplan.plan.model import MAX_STEPS, Json
from foreplan.plan.values import dumps

FORM = '{"for_each": [TEXT, ...], "in_turn": true or false, "steps": [STEP, ...]}'
_KEYS = ("for_each", "in_turn", "steps")
# Not commands or conditions, where an item would become code.
_TAKE_ITEMS = ("args", "title", "instructions", "ask", "accept", "writes", "produces", "uses", "signal")
_EDGES = ("needs", "after", "affects", "blocks")
_ITEM = re.compile(r"\{\{\s*item\s*\}\}")
_ANY_ITEM = re.compile(r"\{\{\s*item\b")
_STEP = r"""\bsteps(?:\.|\[['"]))([\w-]+)"""
_IN_ARGS, _IN_CONDITION = re.compile(rf"(\{{\{{\s*{_STEP}"), re.compile(rf"({_STEP}")
_READS = dict.fromkeys(("args", "wait", "signal"), _IN_ARGS)
_READS |= dict.fromkeys(("when", "expect", "value"), _IN_CONDITION)


def expand(draft: dict[str, Json], kept: Collection[str] = ()) -> tuple[dict[str, Json], list[Diagnostic]]:
    """The draft with each group replaced by its copies. `kept` names the steps that it is merged with."""
    if not _all(draft.get("steps"), dict):
        return draft, []
    entries = [step for entry in draft["steps"] for step in _paired(entry)]
    taken = {*kept, *(str(entry.get("id")) for entry in entries if not _is_group(entry))}
    steps: list[Json] = []
    copies: dict[str, list[str]] = {}  # by the id that they were written with
    problems = []
    for number, entry in enumerate(entries, 1):
        if not _is_group(entry):
            steps.append(entry)
            stray = not entry.get("for_each") and _ANY_ITEM.search(str(entry.get("args")))
            fault = "uses {{ item }} outside any group" if stray else None
        elif fault := _fault(entry, taken, MAX_STEPS - len(steps)):
            steps += _salvaged(entry)
        else:
            steps += _copies(entry, copies)
        if fault:
            message = f"entry {number} of `steps` {fault}"
            problems.append(Diagnostic(code="group", message=message, remedy=f"A group is {FORM}."))
    # Outside its group, a step's id stands for all its copies.
    lists = {name: draft[name] for name in ("assumptions", "questions") if _all(draft.get(name), dict)}
    rewired = {
        name: [_rewired(it, copies) for it in found] for name, found in (lists | {"steps": steps}).items()
    }
    return draft | rewired, problems


def _is_group(entry: dict[str, Json]) -> bool:
    return "for_each" in entry and ("steps" in entry or not isinstance(entry["for_each"], str | None))


def _paired(entry: dict[str, Json]) -> list[Json]:
    """The steps of a group whose items are known only at run time. Any other entry stays as it is."""
    if isinstance(entry.get("for_each"), list) and "id" in entry and "steps" not in entry:
        return [entry | {"for_each": dumps(entry["for_each"])}]  # one step, and JSON is CEL
    shared = {key: value for key, value in entry.items() if key not in ("steps", "in_turn")}
    late = isinstance(entry.get("for_each"), str) and shared.keys() <= {"for_each", "max_items"}
    if not late or "{{" in entry["for_each"] or entry.get("in_turn") or not _all(entry.get("steps"), dict):
        return [entry]
    nested = any("for_each" in step for step in entry["steps"])
    return [entry] if nested else [shared | step for step in entry["steps"]]


def _fault(group: dict[str, Json], taken: set[str], room: int) -> str | None:
    items, steps = group["for_each"], group.get("steps", [])
    if stray := [key for key in group if key not in _KEYS]:
        return f"is a group, and cannot have `{stray[0]}`; its steps can"
    if not _all(items, str | int | float):
        return "needs in `for_each` a list of texts or numbers or, with no `in_turn`, CEL without braces"
    if len(set(map(str, items))) < len(items):
        return "has an item twice in `for_each`"
    if not isinstance(group.get("in_turn", False), bool):
        return "needs true or false in `in_turn`"
    if not _all(steps, dict) or not _all([step.get("id") for step in steps], str):
        return "needs a list in `steps`, each with an `id`; groups do not nest"
    if len(items) * len(steps) > room:
        return f"makes more than the limit of {MAX_STEPS:,} steps"
    labels = _labels(items)
    for step in steps:
        if not taken.isdisjoint([step["id"], *(f"{step['id']}_{label}" for label in labels)]):
            return f'has a step "{step["id"]}", whose id or a copy\'s is used outside the group'
        for name, value in step.items():
            if _ANY_ITEM.search(_ITEM.sub("", str(value)) if name in _TAKE_ITEMS else str(value)):
                return f'misuses the item in `{name}` of "{step["id"]}"; put just "{{{{ item }}}}" in `args`'
    return None


def _salvaged(group: dict[str, Json]) -> list[Json]:
    """A faulty group's steps as they stand, so that a repair which drops one of their gates is noticed."""
    found, groups = [], [group]
    for entry in groups:
        shared = {key: value for key, value in entry.items() if key not in _KEYS}
        inner = [shared | step for step in entry["steps"]] if _all(entry.get("steps"), dict) else [shared]
        groups += [step for step in inner if "for_each" in step]
        found += [step for step in inner if "for_each" not in step and "id" in step]
    return found


def _labels(items: list[Json]) -> list[str]:
    labels = [re.sub(r"[^A-Za-z0-9]+", "_", str(item)).strip("_")[:24] for item in items]
    distinct = all(labels) and len(set(labels)) == len(labels)
    return labels if distinct else [f"item{number}" for number in range(1, len(items) + 1)]


def _copies(group: dict[str, Json], copies: dict[str, list[str]]) -> list[Json]:
    items, steps = group["for_each"], group["steps"]
    made: list[Json] = []
    for item, label in zip(items, _labels(items), strict=True):
        ids = {step["id"]: f"{step['id']}_{label}" for step in steps}
        earlier = [step["id"] for step in made[-len(steps) :]] if group.get("in_turn") else []
        for step in steps:
            copy = {name: _filled(name, value, item, ids) for name, value in step.items()}
            copy = _rewired(copy, {old: [new] for old, new in ids.items()}) | {"id": ids[step["id"]]}
            if isinstance(copy.get("title"), str) and copy["title"] == step["title"]:
                copy["title"] += f" ({item})"
            first = _sources(copy).isdisjoint(ids.values())  # the others follow through it
            if earlier and first and isinstance(after := copy.get("after", []), list):
                copy["after"] = [*after, *earlier]
            copies.setdefault(step["id"], []).append(copy["id"])
            made.append(copy)
    return made


def _filled(field: str, value: Json, item: Json, ids: Mapping[str, str]) -> Json:
    """A copy of a field's value that is about one item, and refers to that item's steps."""
    if isinstance(value, dict):
        return {key: _filled(field, part, item, ids) for key, part in value.items()}
    if isinstance(value, list):
        return [_filled(field, part, item, ids) for part in value]
    if not isinstance(value, str):
        return value
    if field == "args" and _ITEM.fullmatch(value):
        return item
    if pattern := _READS.get(field):
        value = pattern.sub(lambda found: found[1] + ids.get(found[2], found[2]), value)
    return _ITEM.sub(lambda _: str(item), value)


def _sources(step: dict[str, Json]) -> set[str]:
    when, needs = step.get("when"), step["needs"] if _all(step.get("needs"), str) else ()
    read = references.mentions(step.get("args")) + conditions.mentions(when if isinstance(when, str) else "")
    return {name for root, name in read if root == "steps"}.union(needs)


def _rewired(part: dict[str, Json], copies: Mapping[str, list[str]]) -> dict[str, Json]:
    edges = {name: part[name] for name in _EDGES if _all(part.get(name), str)}
    return part | {name: [new for id in ids for new in copies.get(id, [id])] for name, ids in edges.items()}


def _all(values: Json, kind: Json) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
