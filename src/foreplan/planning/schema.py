"""The shape of a reply: the part of the plan's JSON form that this project allows.

It is for servers that can hold a small model to it. Replies are judged by validation, not by this.
It has optional fields and open objects, so it must not be sent in a provider's strict mode.
"""

from foreplan.plan.catalogue import ToolSpec
from foreplan.plan.model import Json
from foreplan.planning.survey import Means, plain

MAX_STEPS = 20  # every list is bounded, or a small model repeats itself until it is cut off
MAX_ITEMS = 200  # of a group, unless the planner is given a longer list
MAX_TYPED_TOOLS = 24  # beyond this, a variant for each tool costs more than it saves

TEXT = {"type": "string"}
ID = {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,40}$"}
REFERENCE = {"type": "string", "pattern": '^[{][{] (item|(item|steps|inputs|answers)[.][^ {}"]+) [}][}]$'}
CONDITION = {
    "type": "string",
    "pattern": '^([!(]*((size|has)[(])?(steps|inputs|answers|item|failed)[^"\\\\]+)?$',
}
# What every tool's variant would otherwise repeat.
PARTS: dict[str, Json] = {
    "id": ID,
    "ids": {"type": "array", "items": ID, "maxItems": MAX_STEPS},
    "texts": {"type": "array", "items": TEXT, "maxItems": 8},
    "reference": REFERENCE,
}


def _part(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _list(items: Json, most: int = 8) -> Json:
    return {"type": "array", "items": items, "maxItems": most}


def _object(required: dict[str, Json], **optional: Json) -> Json:
    return {
        "type": "object",
        "properties": required | optional,
        "required": list(required),
        "additionalProperties": False,
    }


def _arguments(tool: ToolSpec) -> Json:
    schema = plain(tool.parameters)
    if "properties" not in schema:
        return {"type": "object"}
    either = {
        name: value if value in (TEXT, {}) else {"anyOf": [value, _part("reference")]}
        for name, value in schema["properties"].items()
    }
    return {"additionalProperties": False, **schema, "properties": either}


def reply_schema(means: Means, *, revision: bool, longest_list: int = 0) -> dict[str, Json]:
    checks = {"check": _part("texts")} if means.run else {}
    criteria = {"accept": _part("texts")} if "reviewer" in means.roles else {}
    files = {"writes": _list(TEXT, 40), "produces": _list(TEXT, 40), **checks, **criteria}
    # Required, or a small model that has to choose among optional fields fills in one after another.
    usual = {"needs": _part("ids"), "when": {"anyOf": [CONDITION, {"type": "null"}]}, "effort": TEXT}
    rare = {"after": _part("ids"), "expect": _part("texts"), "confirm": {"type": "boolean"}}
    rare |= {"always": {"type": "boolean"}, "optional": {"type": "boolean"}, "uses": _part("texts")}
    rare |= {"timeout": TEXT, "retries": {"type": "integer"}}
    rare |= {"for_each": TEXT, "max_items": {"type": "integer"}}
    if revision:  # so that it can keep them
        rare |= {"approvers": _part("texts"), "not_starter": {"type": "boolean"}}
    returns = {"returns": {"type": "object"}}

    def step(action: dict[str, Json], **more: Json) -> Json:
        if revision:
            return _object({"id": _part("id")}, title=TEXT, **action, **usual, **more, **rare)
        return _object({"id": _part("id"), "title": TEXT, **action, **usual}, **more, **rare)

    steps = []
    if len(means.tools) > MAX_TYPED_TOOLS:
        names = {"type": "string", "enum": [tool.name for tool in means.tools]}
        steps.append(step({"tool": names, "args": {"type": "object"}}))
    else:
        steps += [step({"tool": {**TEXT, "enum": [t.name]}, "args": _arguments(t)}) for t in means.tools]
    if means.roles:
        owner = {"owner": {**TEXT, "enum": list(means.owners)}} if means.owners else {}
        steps.append(
            step(
                {"role": {**TEXT, "enum": list(means.roles)}, "instructions": TEXT},
                **owner,
                **files,
                **returns,
            )
        )
    if means.run:
        effect = {**TEXT, "enum": ["read", "idempotent", "once"]}
        safety = {"effect": effect, "undo": TEXT, "probe": TEXT}
        steps.append(step({"run": TEXT}, args={"type": "object"}, **safety, **files, **returns))
    if means.ask:
        steps.append(step({"ask": TEXT}, args={"type": "object"}, owner=TEXT, **returns))
    steps += [step({"value": TEXT}), step({"wait": TEXT}, signal=TEXT)]

    items = _list({"type": ["string", "number"]}, max(MAX_ITEMS, longest_list)) | {"minItems": 1}
    inner = _list({"anyOf": steps}, MAX_STEPS) | {"minItems": 1}
    group = _object({"for_each": items, "in_turn": {"type": "boolean"}, "steps": inner})
    body = _list({"anyOf": [*steps, group]}, MAX_STEPS)
    kind = {**TEXT, "enum": ["string", "number", "boolean", "json"]}
    rest = {
        "output": TEXT,
        "on_failure": {**TEXT, "enum": ["replan", "stop", "undo"]},
        **({"overlap": {**TEXT, "enum": ["hold", "merge"]}} if means.files else {}),
        "inputs": _list(_object({"name": _part("id")}, description=TEXT, type=kind, default={})),
        "assumptions": _list(_object({"id": _part("id"), "text": TEXT}, **checks, affects=_part("ids"))),
        "questions": _list(_object({"id": _part("id"), "text": TEXT}, blocks=_part("ids"))),
        "out_of_scope": _part("texts"),
        "decisions": _part("texts"),
        "sections": _list(_object({"title": TEXT, "text": TEXT}), 3),
        **({"acceptance": _object({}, **checks, **criteria)} if checks or criteria else {}),
    }
    if revision:  # an imported plan that is being refined may change in many steps at once
        reply = _object({"steps": body | {"maxItems": 200}}, remove=_list(TEXT, 200), goal=TEXT, **rest)
    else:
        reply = _object({"title": TEXT, "goal": TEXT, "steps": body | {"minItems": 1}}, **rest)
    return {**reply, "$defs": PARTS}
