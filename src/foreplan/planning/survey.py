"""What the planner may use, and a compact, read-only overview of the project."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import get_args

from foreplan.agents.files import Files
from foreplan.plan.catalogue import Catalogue, Rule, ToolSpec
from foreplan.plan.commands import programs
from foreplan.plan.model import Json, Role
from foreplan.plan.policy import describe, subjects
from foreplan.workspace.detect import guess

TREE_SIZE = 4000  # characters; with the rest, a small project fits a context of 8k tokens
HEAD_SIZE = 1500
LONG_RESULT = 200
GUIDES = ("readme.md", "readme.rst", "readme.txt", "readme", "agents.md", "claude.md")


@dataclass(frozen=True)
class Means:
    """The actions that `allow` leaves to a plan."""

    tools: Sequence[ToolSpec]
    roles: Sequence[Role]
    run: bool
    ask: bool
    owners: Sequence[str]

    @staticmethod
    def of(catalogue: Catalogue) -> Means:
        allows = catalogue.allows
        tools = [tool for name, tool in catalogue.tools.items() if allows(f"tool:{name}")]
        roles = [role for role in get_args(Role) if allows(f"role:{role}")]
        return Means(tools, roles, allows("run"), allows("ask"), catalogue.agents)

    @property
    def files(self) -> bool:
        """Whether a plan could read the project's files. If not, neither may its planner."""
        return self.run or any(role != "planner" for role in self.roles)

    @property
    def lists(self) -> bool:
        """Whether a step could give a list: a tool's result has one or is not declared, or any other step."""
        return self.files or self.ask or any(_may_list(plain(tool.returns)) for tool in self.tools)


def _may_list(shape: Json, whole: bool = True) -> bool:
    """Whether a result holds a list or a map, or is as a `whole` of unknown shape."""
    if "anyOf" in shape:
        return any(_may_list(option, whole) for option in shape["anyOf"])
    if shape.get("properties"):
        return any(_may_list(field, whole=False) for field in shape["properties"].values())
    kind, is_map = shape.get("type", "object"), isinstance(shape.get("additionalProperties"), dict)
    return "array" in kind or is_map or (whole and "object" in kind)


def cut(text: str, size: int) -> str:
    """Keeps both ends, since a failure's cause is as often last as first."""
    if len(text) <= size:
        return text
    return f"{text[: size // 2]} [... {len(text) - size} characters left out ...] {text[-(size // 2) :]}"


def plain(schema: Json, root: Json = None, depth: int = 8) -> dict[str, Json]:
    """A schema's bare shape, with its definitions inlined, so that it can stand inside another."""
    root = root or schema
    if not isinstance(schema, dict) or depth == 0:
        return {}
    if "$ref" in schema:
        definitions = root.get("$defs") or root.get("definitions") or {}
        return plain(definitions.get(schema["$ref"].rpartition("/")[2]), root, depth - 1)
    shape = {key: schema[key] for key in ("type", "enum", "const", "required") if key in schema}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        shape["anyOf"] = [plain(option, root, depth - 1) for option in options]
    if "properties" in schema:
        shape["properties"] = {k: plain(v, root, depth - 1) for k, v in schema["properties"].items()}
    if schema.get("type") == "array":
        shape["items"] = plain(schema.get("items"), root, depth - 1)
    if "additionalProperties" in schema:
        others = schema["additionalProperties"]
        shape["additionalProperties"] = plain(others, root, depth - 1) or others is not False
    return shape


def _type(shape: Json) -> str:
    if "enum" in shape or "const" in shape:
        return " | ".join(json.dumps(value) for value in shape.get("enum") or [shape.get("const")])
    if "anyOf" in shape:
        return " | ".join(map(_type, shape["anyOf"]))
    if shape.get("properties"):
        return f"{{{_fields(shape)}}}"
    if isinstance(shape.get("additionalProperties"), dict):
        return f"{{KEY: {_type(shape['additionalProperties'])}}}"
    if "items" in shape:
        return f"[{_type(shape['items'])}]"
    kind = shape.get("type", "any")
    return kind if isinstance(kind, str) else " | ".join(kind)


def _fields(shape: Json) -> str:
    return ", ".join(
        f"{name}{'' if name in shape.get('required', ()) else '?'}: {_type(value)}"
        for name, value in shape.get("properties", {}).items()
    )


def signature(tool: ToolSpec, spelt: dict[str, str] | None = None) -> str:
    """`spelt` has the long results that earlier signatures have given, each with its tool."""
    result = _type(plain(tool.returns)) if tool.returns else "null"
    if spelt is not None and len(result) > LONG_RESULT and spelt.setdefault(result, tool.name) != tool.name:
        result = f"the same as {spelt[result]}"
    notes = [
        f"{name}: {value['description']}"
        for name, value in tool.parameters.get("properties", {}).items()
        if isinstance(value, dict) and "description" in value
    ]
    return (
        f"{tool.name}({_fields(plain(tool.parameters))}){'' if result == 'null' else f' -> {result}'} "
        f"[{tool.effect}{', can be undone' if tool.undo else ''}] "
        + cut(" ".join(" ".join([tool.description, *notes]).split()), 600)
    ).rstrip()


def tree(files: Sequence[str]) -> str:
    """A line for each folder; a large project shows fewer names, then fewer levels."""
    for depth, names in ((99, 40), (99, 12), (4, 6), (3, 4), (2, 4), (1, 12)):
        listed: dict[str, list[str]] = {}
        more: Counter[str] = Counter()
        for path in sorted(files):
            *parents, name = path.split("/")
            folder = "/".join(parents[:depth]) or "."
            shown = listed.setdefault(folder, [])
            if len(parents) <= depth and len(shown) < (names if parents else 40):
                shown.append(name)
            else:
                more[folder] += 1
        text = "\n".join(
            " ".join([f"{folder}/:", *shown, *([f"(+{more[folder]} files)"] if more[folder] else [])])
            for folder, shown in sorted(listed.items())
        )
        if len(text) <= TREE_SIZE:
            break
    return cut(text, TREE_SIZE)


def of_files(
    folder: Path, catalogue: Catalogue, redact: Callable[[str], str], but: str = ""
) -> dict[str, str]:
    """Sections about the project's files, by heading. It sees what the built-in agent would."""
    files = Files(folder.resolve(), (), redact)
    names = files.visible("**", but)
    tests = (_offered(command, catalogue) for command in guess(folder).check)
    sections = {"Files": tree(names), "Test commands": "\n".join(tests)}
    for name in names:
        if name.lower() in GUIDES:
            with suppress(OSError, ValueError):
                sections[f"The start of {name}"] = files.read_file(name)[:HEAD_SIZE].strip()
    return sections


def _offered(command: str, catalogue: Catalogue) -> str:
    """A plan that names a missing program is refused, unless a set-up may supply it."""
    missing = next((it for it in programs(command) if not catalogue.has_program(it)), None)
    if missing is None or catalogue.setup:
        return command
    return f"`{command}` cannot run here, since {missing} is not installed. Check the work without it."


def of_catalogue(catalogue: Catalogue, means: Means) -> dict[str, str]:
    """Sections about the tools, the policy and the agents, by heading."""
    offered, spelt = {tool.name for tool in means.tools}, dict[str, str]()
    return {
        "Agents that may own a step": ", ".join(means.owners) if means.roles else "",
        "Tools": "\n".join(f"- {signature(tool, spelt)}" for tool in means.tools),
        "Policy": _policy([rule for rule in catalogue.rules if any(map(rule.governs, offered))], catalogue),
    }


def _policy(rules: Sequence[Rule], catalogue: Catalogue) -> str:
    """Rules that are about the same subjects stand under one line that names them."""
    lines = []
    for about, alike in groupby(sorted(rules, key=subjects), subjects):
        lines += [f"These hold {about}:"] if about else []
        lines += [_rule(rule, catalogue) for rule in alike]
    return "\n".join(lines)


def _rule(rule: Rule, catalogue: Catalogue) -> str:
    met = [f" An earlier step has called {name}." for name in rule.after if catalogue.called_upstream(name)]
    return f"- {describe(rule, with_subjects=False)}{''.join(met)}"
