"""From a planner's reply to a plan: read in either form, and for a revision merged into its base."""

import json
import re

from foreplan.agents.protocol import find_json
from foreplan.errors import Diagnostic
from foreplan.plan.model import ACTIONS, Json
from foreplan.plan.plan import Plan, read_data, read_text
from foreplan.planning import groups

OF_THE_ACTION = (*ACTIONS, "args", "signal", "effect", "undo", "probe", "owner")
LISTS_BY_ID = ("steps", "assumptions", "questions")


def read_reply(reply: str, base: Plan | None) -> tuple[Plan | None, list[Diagnostic]]:
    """The plan as far as it can be read, and what is wrong with its form."""
    if (markdown := _markdown(reply)) is not None:
        reading = read_text(markdown)
        return reading.plan, reading.diagnostics
    try:
        draft = find_json(reply)
        if not isinstance(draft, dict):
            raise ValueError("the reply is a list, not an object")
        partial = base is not None and ("title" not in draft or "remove" in draft)
        draft, problems = groups.expand(draft, [step.id for step in base.steps] if base and partial else ())
        if base and partial:
            draft = _merge(base.to_data(), draft)
    except ValueError as error:
        remedy = "Reply with one JSON object, as described."
        return None, [Diagnostic(code="reply", message=str(error), remedy=remedy)]
    reading = read_data(draft)
    return reading.plan, problems + reading.diagnostics


def _markdown(reply: str) -> str | None:
    """The Markdown plan in a reply, without the talk before it or the fence around it."""
    title = re.search(r"^(?:(`{3,}|~{3,})\w*\s*\n)?(?=\ufeff?# )", reply, re.M)
    if title is None or not re.search(r"^## +steps\b", reply, re.M | re.I):
        return None
    text = reply[title.end() :]
    closings = list(re.finditer(rf"^{title[1]}\s*$", text, re.M)) if title[1] else []
    return text[: closings[-1].start()] if closings else text


def _merge(plan: dict[str, Json], changes: dict[str, Json]) -> dict[str, Json]:
    changes = {key: value for key, value in changes.items() if value not in (None, [])}
    remove = _list(changes, "remove", str)
    known = {_key(item) for name in LISTS_BY_ID for item in plan.get(name, ())}
    if unknown := [name for name in remove if name not in known]:
        raise ValueError(f"`remove` names {json.dumps(unknown[0])}, which is not in the plan")
    for name in LISTS_BY_ID:
        old = plan.get(name, [])
        # An id may be both a step's and an assumption's: it removes the first that has it.
        items = {_key(item): item for item in old if _key(item) not in remove}
        remove = [key for key in remove if key not in {_key(item) for item in old}]
        changed = _list(changes, name, dict)
        if len({_key(change) for change in changed}) < len(changed):
            raise ValueError(f"two entries of `{name}` have the same id")
        items |= {_key(change): _overlay(items.get(_key(change), {}), change) for change in changed}
        plan[name] = list(items.values())
    decided = plan.get("decisions", [])
    plan["decisions"] = decided + [text for text in _list(changes, "decisions", str) if text not in decided]
    fresh = {str(section.get("title")): section for section in _list(changes, "sections", dict)}
    plan["sections"] = [*(fresh.pop(old["title"], old) for old in plan.get("sections", ())), *fresh.values()]
    return plan | changes


def _list(changes: dict[str, Json], name: str, kind: type) -> list[Json]:
    items = changes.pop(name, [])
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        raise ValueError(f"`{name}` must be a list of {'strings' if kind is str else 'objects'}")
    return items


def _key(item: dict[str, Json]) -> str:
    return str(item.get("id") or item.get("text"))


def _overlay(old: dict[str, Json], change: dict[str, Json]) -> dict[str, Json]:
    """What a change leaves out or leaves null is kept, so that no gate is lost by omission."""
    change = {field: value for field, value in change.items() if value is not None}
    if any(change.get(action) and action not in old for action in ACTIONS) and old.keys() & set(ACTIONS):
        old = {field: value for field, value in old.items() if field not in OF_THE_ACTION}
    return {field: value for field, value in (old | change).items() if value not in ("", [])}
