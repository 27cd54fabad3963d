"""Pins: a hash of each thing outside the plan, such as a tool or an agent, that decides what it will do.

An approval stores its pins, and is stale once any differs. So changing how a pin is computed would make every
stored approval stale.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, combinations, islice

from foreplan.core.config import Config
from foreplan.core.events import Pins
from foreplan.core.hashing import fingerprint
from foreplan.plan import conditions, reads
from foreplan.plan.catalogue import ToolSpec, agents_of, tools_of
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.values import canonical

_BOUNDS: tuple[str, ...] = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_BOUNDS += ("minLength", "maxLength", "minItems", "maxItems")
MOST_FOREBEARS = 2000  # every choice among 10 optional arguments, or any three of 22

# By (current pin, approved pin): whether the tool has only gained optional arguments since its approval.
_grown: dict[tuple[str, str], bool] = {}
_signatures: dict[str, tuple[ToolSpec, Json]] = {}  # the latest of each name, since every start needs them


def pins(plan: Plan, config: Config, tools: Mapping[str, ToolSpec], approved: Pins | None = None) -> Pins:
    found = {}
    every = config.workspace.sandbox is True  # the rest of confinement is pinned by `confinement.pins`
    for name in tools_of(plan):
        spec, server = tools.get(name), config.mcp.get(name.partition(".")[0])
        key = f"tool:{name}"
        reached: Json = server and (server.command, server.url, server.env, server.headers)
        if server and (guards := server.tools.get(name.partition(".")[2])):
            reached = (*reached, guards.model_dump(exclude_defaults=True))
        found[key] = fingerprint(spec and _signature(spec), reached)
        if spec and (earlier := (approved or {}).get(key, found[key])) != found[key]:
            known = (found[key], earlier)
            if known not in _grown:
                _grown[known] = earlier in (fingerprint(_signature(it), reached) for it in _forebears(spec))
            found[key] = earlier if _grown[known] else found[key]
    for role, owner in agents_of(plan):
        roles = config.roles
        name = owner or roles.get(role) or roles.get("executor") or roles.get("planner") or ""
        agent = config.agents.get(name)
        program: object = None if ":" in name else name
        if agent:
            program = ("acp", agent.acp) if agent.acp else (agent.command, agent.use, agent.base_url)
        found[f"agent:{owner}" if owner else f"role:{role}"] = fingerprint(program or None)
    if any(step.kind.sandboxed or step.check for step in plan.steps):
        found["sandbox"] = fingerprint(every)
    if any(step.writes for step in plan.steps):
        apart = {"sandbox_read", "sandbox_write", "sandbox_env", *([] if every else ["sandbox"])}
        found["workspace"] = fingerprint(config.workspace.model_dump(exclude_defaults=True, exclude=apart))
    if any(map(conditions.divides_whole_numbers, _conditions(plan))):
        found["division"] = "exact"  # an approval without this was given while `/` dropped the remainder
    return found


def environment_pins(config: Config, name: str | None) -> Pins:
    if name is None:
        return {}
    table = config.environments.get(name)
    return {
        f"variables:{name}": fingerprint(table and table.variables),  # as written, so a secret may rotate
        f"environment:{name}": fingerprint(table and (table.confirm, table.after)),
    }


def _conditions(plan: Plan) -> Iterator[str]:
    for step in plan.steps:
        yield from reads.expressions(step)
    for assumption in plan.assumptions:
        yield from assumption.expect
    yield from plan.acceptance.expect if plan.acceptance else ()


def _forebears(spec: ToolSpec) -> Iterator[ToolSpec]:
    """Guess the tool's earlier forms by dropping optional arguments, likeliest first.

    A pin is only a hash, so guessing is the only way to tell that a tool has merely gained arguments.
    """
    arguments = _of(spec.parameters, "properties", dict)
    optional = [name for name in arguments if name not in _of(spec.parameters, "required", list)]
    sizes = range(1, len(optional) + 1)
    others = chain.from_iterable(combinations(optional, size) for size in sizes)
    for added in chain((optional[-size:] for size in sizes), islice(others, MOST_FOREBEARS)):
        kept = {name: schema for name, schema in arguments.items() if name not in added}
        yield replace(spec, parameters=spec.parameters | {"properties": kept})


def _signature(spec: ToolSpec) -> Json:
    if (known := _signatures.get(spec.name)) is None or known[0] is not spec:
        shapes = _shape(spec.parameters), _shape(spec.returns)
        known = _signatures[spec.name] = spec, (*shapes, spec.effect, spec.undo, spec.probe)
    return known[1]


def _shape(root: Json) -> str:
    """A schema's names, types, choices, bounds and plain defaults.

    The rest is wording, or differs between versions of whatever wrote the schema, or between processes.
    """
    definitions = _of(root, "definitions", dict) | _of(root, "$defs", dict)
    seen: dict[str, str] = {}

    def shape(schema: Json) -> str:
        schema = _as(schema, dict)
        if (name := _of(schema, "$ref", str).rpartition("/")[2]) in definitions:
            if name not in seen:
                seen[name] = "itself"
                seen[name] = shape(definitions[name])
            return seen[name]
        options = [shape(it) for key in ("anyOf", "oneOf", "allOf") for it in _of(schema, key, list)]
        choices = [schema["const"]] if "const" in schema else _of(schema, "enum", list)
        members = [_of(schema, key, dict) for key in ("items", "additionalProperties")]
        return fingerprint(
            sorted(map(str, _of(schema, "type", list) or [schema.get("type")])),
            {key: (shape(it), _default(it)) for key, it in sorted(_of(schema, "properties", dict).items())},
            sorted(map(str, _of(schema, "required", list))),
            [shape(it) for it in _of(schema, "prefixItems", list)],
            [shape(it) if it else None for it in members],
            sorted(options),
            sorted(map(canonical, choices)),
            [schema.get(bound) for bound in _BOUNDS],
        )

    return shape(root)


def _default(schema: Json) -> Json:
    """The default, unless it is a collection or has a format, such as a time: those may vary by process."""
    default = _as(schema, dict).get("default")
    formatted = any("format" in _as(it, dict) for it in (schema, *_of(schema, "anyOf", list)))
    return None if formatted or isinstance(default, list | dict) else default


def _of(schema: Json, key: str, kind: type) -> Json:
    return _as(_as(schema, dict).get(key), kind)


def _as(value: Json, kind: type) -> Json:
    """The value, or an empty `kind` if it has another type: a server may send anything as a schema."""
    return value if isinstance(value, kind) else kind()
