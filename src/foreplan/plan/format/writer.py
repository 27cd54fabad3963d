"""Writes a plan as Markdown that reads back as the same plan, whatever its text holds."""

from collections.abc import Iterator, Mapping

from foreplan.plan.format import syntax
from foreplan.plan.format.parser import ENTRIES, entry_head, misplaced
from foreplan.plan.format.syntax import (
    BULLET,
    COMMANDS,
    FENCE,
    FIELD,
    HEADING,
    LISTS,
    PATHS,
    REPEATABLE,
)
from foreplan.plan.model import NOTHING, Json
from foreplan.plan.values import dumps
from foreplan.plan.words import BOOLEANS, backticks, code_span


def render(plan: Mapping[str, Json]) -> str:
    return "\n\n".join(filter(None, _paragraphs(plan))) + "\n"


def _paragraphs(plan: Mapping[str, Json]) -> Iterator[str]:
    yield f"# {plan['title']}"
    if "goal" in plan:
        yield _labelled("Goal:", plan["goal"], "")
    yield _fields({name: plan[name] for name in syntax.HEAD_FIELDS if name in plan})
    for section in ("inputs", "assumptions", "out_of_scope", "questions", "decisions"):
        if section in plan:
            heading = f"## {section.replace('_', ' ').capitalize()}"
            yield "\n".join([heading, *(_entry(section, entry) for entry in plan[section])])
    for other in plan.get("sections", ()):
        title = other["title"]
        reserved = syntax.key(title) in syntax.SECTIONS or title.startswith("\\")
        yield ("## \\" if reserved else "## ") + title
        yield _prose(other.get("text", ""))
    yield "## Steps"
    for number, step in enumerate(plan["steps"], 1):
        heading = f"### {number}. [ ] {step['id']}" + (f": {step['title']}" if "title" in step else "")
        fields = _fields({name: value for name, value in step.items() if name in syntax.STEP_FIELDS})
        yield f"{heading}\n{fields}".rstrip("\n")
        yield _prose(step.get("instructions", ""))
    if "acceptance" in plan:
        yield f"## Acceptance\n{_fields(plan['acceptance'])}".rstrip("\n")


def _entry(section: str, entry: Json) -> str:
    name_key, text_key, known = ENTRIES.get(section, ("", "", ()))
    name, text = (entry.get(name_key), entry.get(text_key, "")) if known else (None, entry)
    if name is not None:
        rest = _labelled(":", text, "  ") if text else ":"
        head = f"- `{name}`{rest}" if misplaced(section, name + rest.split("\n")[0]) else f"- {name}{rest}"
    elif "\n" in text:
        head = "- " + _fence(text, "  ").lstrip()
    else:
        named = bool(known) and entry_head(text)[0] is not None
        unsafe = named or misplaced(section, text) or syntax.is_escaped(text) or FENCE.match(f"- {text}")
        head = (
            f"- {code_span(text, 2)}"
            if unsafe or syntax.RULE.match(f"- {text}")
            else _labelled("-", text, "  ")
        )
    fields = _fields(
        {key: entry[key] for key in known if key in entry}, "  ", entry.get("type") if known else None
    )
    return f"{head}\n{fields}" if fields else head


def _fields(fields: Mapping[str, Json], margin: str = "", kind: str | None = None) -> str:
    lines = []
    for name, value in fields.items():
        label = f"{margin}- {name}:"
        if name in LISTS:
            lines.append(f"{label} {', '.join(_item(name, item) for item in value)}")
            continue
        for item in value if name in REPEATABLE else [value]:
            code = name in COMMANDS or name in syntax.EXPRESSIONS or name in ("args", "returns", "output")
            lines.append(_labelled(label, _spelt(name, item, kind), f"{margin}  ", code))
    return "\n".join(lines)


def _item(name: str, item: Json) -> str:
    if name == "choices":
        item = _spelt("default", item, None)
    plain = name not in PATHS and syntax.is_id(item) and item.lower() not in NOTHING
    return item if plain else code_span(item)


def _spelt(name: str, value: Json, kind: str | None) -> str:
    if isinstance(value, bool) and name != "output" and kind != "json":
        return "yes" if value else "no"
    if isinstance(value, str):
        odd = not value.isprintable() or value != value.strip() or value[:1] in ("", '"')
        if name == "output":
            quoted = odd or not value.startswith("{{")
        elif name == "answer":
            quoted = odd or value.lower() in BOOLEANS
        else:
            quoted = name == "default" and (odd or kind == "json")
        if not quoted:
            return value
    text = dumps(value)
    return text if len(text) <= 100 else dumps(value, indent=2)


def _labelled(label: str, text: str, margin: str, code: bool = False) -> str:
    if "\n" in text:
        return f"{label}\n{_fence(text, margin)}"
    plain = text and not code and syntax.unquote(text) == text and not text.startswith("//")
    return f"{label} {text if plain else code_span(text)}"


def _fence(text: str, margin: str) -> str:
    lines = text.split("\n")
    plan_like = syntax.swallowed(["```", *(line.lstrip() for line in lines)], 0, len(lines) + 1)
    ticks = backticks(text, 4 if plan_like else 3)
    return "\n".join(line and margin + line for line in [ticks, *lines, ticks])


def _prose(text: str) -> str:
    """Text with a backslash before each line that would be read as structure."""
    lines = text.split("\n")
    at = 0
    while at < len(lines):
        line = lines[at]
        end = syntax.fence_end(lines, at) if FENCE.match(line) else None
        if end and not syntax.swallowed(lines, at, end):
            at = end + 1
            continue
        if _needs_escape(line, first=at == 0, last=at == len(lines) - 1):
            core = line.lstrip()
            lines[at] = line.removesuffix(core) + "\\" + core
        at += 1
    return "\n".join(lines)


def _needs_escape(line: str, *, first: bool, last: bool) -> bool:
    core, bullet = line.lstrip(), BULLET.match(line)
    if core.startswith("\\"):
        return syntax.is_escaped(line)
    if FENCE.match(line) or HEADING.match(line) or core.startswith("<!--") or syntax.reads_as_field(core):
        return True
    joins_fields = first and bullet and FIELD.match(line, bullet.end())
    return bool(joins_fields or (last and syntax.RULE.match(line)))
