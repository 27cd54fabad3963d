"""Reads a Markdown plan into the JSON form, noting each part's line. A gate never passes as prose."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from foreplan.errors import Diagnostic
from foreplan.plan import syntax, values
from foreplan.plan.model import MAX_STEPS, Json
from foreplan.plan.outline import Block, Line, blocks, step_heading, unfenced
from foreplan.plan.source import Location, Source
from foreplan.plan.syntax import (
    BULLET,
    COMMANDS,
    FIELD,
    LISTS,
    NOTHING,
    PATHS,
    REPEATABLE,
    SYNONYMS,
    key,
    unquote,
)
from foreplan.plan.words import BOOLEANS, STRAIGHT_QUOTES, clip, nearest, suggest

ENTRIES = {  # for each section of named entries: the key of the name, the key of the text, the fields
    "inputs": ("name", "description", ("type", "default")),
    "assumptions": ("id", "text", ("check", "tool", "args", "expect", "affects", "else")),
    "questions": ("id", "text", ("blocks", "answer")),
}
_PATH_LIST = re.compile(r'\[\s*(?:["`].*|[^\[\]]*[,./*][^\[\]]*|)\]', re.S)
_AS_PROSE = "If it is only prose, reword it or start the line with a backslash."


@dataclass(slots=True)
class Value:
    text: str
    number: int
    fenced: bool = False
    wrapped: bool = False


def parse(text: str, source: Source) -> tuple[dict[str, Json] | None, list[Diagnostic]]:
    """The JSON form of as much as can be read (None if this is no plan at all), and the problems."""
    parser = Parser(source)
    return parser.plan(text), parser.problems


class Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.problems: list[Diagnostic] = []
        self.data: dict[str, Json] = {}
        self.step: str | None = None

    def error(self, number: int, code: str, message: str, remedy: str) -> None:
        self.problems.append(self.source.problem(number, code, message, remedy, self.step))

    def stray(self, number: int, name: str, place: str) -> None:
        message = f'this line reads as the field "{name}", but is not in a field list'
        self.error(number, "stray-field", message, f'Write it as "- {name}: ..." {place}. {_AS_PROSE}')

    def outline(self, text: str) -> list[tuple[str, Block]] | None:
        """The blocks, or None if there are too many steps, which is cheap to find before reading any."""
        found, steps = [], 0
        for section, block in blocks(text, self.error):
            found.append((section, block))
            steps += block.level == 3
            if steps > MAX_STEPS:
                message = f"the plan has more steps than the limit of {MAX_STEPS:,}"
                self.error(block.number, "limit", message, "Split it into several plans.")
                return None
        return found

    def plan(self, text: str) -> dict[str, Json] | None:
        if (outline := self.outline(text)) is None:
            return None
        for section, block in outline:
            self.step = None
            lines = block.lines
            while lines and (not lines[-1].text or syntax.RULE.match(lines[-1].text)):
                lines.pop()
            if block.level == 2:
                self.source.lines.setdefault((section,), block.number)
            if block.level == 3:
                self.read_step(block)
            elif section == "":
                self.read_head(block)
            elif section == "other":
                self.add_section(block.title.removeprefix("\\"), self.prose(lines), block.number)
            elif section == "goal":
                goal = Value(self.prose(lines).strip(), block.number, fenced=True)
                self.store(self.data, (), "goal", [goal], block.number)
            elif section == "acceptance":
                self.read_acceptance(lines)
            elif section == "steps":
                self.data.setdefault("steps", [])
                self.add_note("Notes on the steps", lines)
            else:
                self.read_entries(section, lines)
        self.step = None
        if "title" not in self.data:
            self.error(
                1, "no-title", "the plan has no title", 'Start the file with a line such as "# Add login".'
            )
            self.data["title"] = "Untitled"
        if "steps" not in self.data:
            remedy = 'Add "## Steps", and under it a heading such as "### build: Build it" for each step.'
            self.error(1, "no-steps", 'the plan has no "## Steps" section', remedy)
            return None
        return self.data

    def read_head(self, block: Block) -> None:
        if block.level and "title" in self.data:
            self.error(block.number, "second-title", "the plan has a second title", f'Use "##". {_AS_PROSE}')
        elif block.level:
            self.data["title"] = block.title
            self.source.lines[()] = block.number
        lines, notes = block.lines, []
        at = 0
        while at < len(lines):
            text = lines[at].text
            bullet = BULLET.match(text)
            match = FIELD.match(text[bullet.end() :] if bullet else text.lstrip())
            name, rest = (key(match[2]), match[3]) if match else ("", "")
            if name == "goal":
                value, at = self.value(lines, at, rest, lazy=True)
                self.store(self.data, (), "goal", [value], value.number)
                continue
            end = self.fields(lines, at, self.data, (), ("on_failure", "output")) if match and bullet else at
            if end == at:
                if name == "output" and "{{" in rest:
                    self.stray(lines[at].number, name, "directly under the title")
                notes.append(lines[at])
            at = max(end, at + 1)
        self.add_note("Notes", notes)

    def read_step(self, block: Block) -> None:
        name, title = step_heading(block.title)[:2]
        steps = self.data["steps"]
        if not syntax.is_id(name):
            remedy = 'Write it as "### ID: Title", where ID has only letters, digits, _ and -.'
            self.error(block.number, "bad-id", f'the heading "{clip(block.title)}" gives no step id', remedy)
            name = f"line-{block.number}"
        self.step = name
        step = {"id": name, "title": title} if title else {"id": name}
        where = ("steps", len(steps))
        steps.append(step)
        self.source.lines[where] = block.number
        end = self.fields(block.lines, 0, step, where, syntax.STEP_FIELDS)
        if end < len(block.lines):
            step["instructions"] = self.prose(block.lines[end:])

    def read_acceptance(self, lines: Sequence[Line]) -> None:
        acceptance = self.data.setdefault("acceptance", {})
        at = 0
        while (at := self.fields(lines, at, acceptance, ("acceptance",), sorted(REPEATABLE))) < len(lines):
            if lines[at].text:
                remedy = 'Write "- accept: CRITERION", "- check: `COMMAND`" or "- expect: `CONDITION`".'
                self.error(
                    lines[at].number, "stray-text", "nothing would verify this line of Acceptance", remedy
                )
            at += 1

    def read_entries(self, section: str, lines: Sequence[Line]) -> None:
        """A section that is a list: one entry for each outermost bullet."""
        entries, notes = self.data.setdefault(section, []), []
        name_key, text_key, known = ENTRIES.get(section, ("", "", ()))
        at = 0
        while at < len(lines):
            line = lines[at]
            bullet = BULLET.match(line.text)
            if not bullet or (section in ("questions", "inputs") and _is_nothing(line.text[bullet.end() :])):
                notes.append(line)
                at += 1
                continue
            where, text = (section, len(entries)), line.text[bullet.end() :]
            self.source.lines[where] = line.number
            name, rest = entry_head(text) if known else (None, text)
            if not text.startswith("`") and (meant := misplaced(section, text)):
                remedy = f"Indent it under the entry that it belongs to. {_AS_PROSE}"
                self.error(line.number, "stray-field", f'this reads as the field "{meant}"', remedy)
            if name is None and section == "inputs":
                name, rest = unquote(text), ""
            value, end = self.value(lines, at, rest, lazy=True)
            for wrapped in lines[at + 1 : end]:
                field = FIELD.match(wrapped.text.lstrip())
                if field and key(field[2]) in known and key(field[2]) not in syntax.STEP_FIELDS:
                    self.stray(wrapped.number, key(field[2]), "under its entry")
            text = value.text if value.fenced else unquote(value.text)
            if name is None and not value.fenced and text == value.text and syntax.is_escaped(text):
                text = text[1:]
            if not known:
                entries.append(text)
                at = end
                continue
            if name is None and section == "questions":
                name = f"q{len(entries) + 1}"
            entry: dict[str, Json] = {text_key: text} if name is None else {name_key: name, text_key: text}
            entries.append(entry)
            at = self.fields(lines, end, entry, where, known, under=syntax.indent(line.text))
            if default := entry.get("default"):
                as_json = entry.get("type") == "json"
                entry["default"] = self.json("default", default) if as_json else _quoted(default.text)
        self.add_note(f"Notes on {section.replace('_', ' ')}", notes)

    def fields(
        self,
        lines: Sequence[Line],
        at: int,
        into: dict[str, Json],
        where: Location,
        known: Collection[str],
        under: int = -1,
    ) -> int:
        """Read a field list that starts at `at`, indented more than `under`. Gives the index after it."""
        start = at
        while True:
            end = at
            while at < len(lines) and not lines[at].text:
                at += 1
            if at == len(lines):
                return at
            line = lines[at]
            bullet = BULLET.match(line.text)
            if not bullet or line.fenced is not None or (under >= 0 and syntax.indent(line.text) <= under):
                return end
            match = FIELD.match(line.text, bullet.end())
            name = key(match[2]) if match else ""
            in_list = start < end == at or under >= 0  # right after a field, or indented under an entry
            if match and name in known:
                value, at = self.value(lines, at, match[3])
                found = [value]
                if not value.text and not value.fenced and (name in LISTS or name in REPEATABLE):
                    found, at = self.nested(lines, at, syntax.indent(line.text))
                self.store(into, where, name, found, line.number)
            elif match and (in_list or syntax.is_id(match[2]) or SYNONYMS.get(name) in known):
                meant = SYNONYMS[name] if SYNONYMS.get(name) in known else name
                remedy = suggest(meant, known, "fields here")
                if not nearest(name, known):
                    remedy += " If it is prose, put a sentence between it and the fields."
                self.error(line.number, "unknown-field", f'there is no field "{clip(match[2])}" here', remedy)
                at = self.value(lines, at, match[3])[1]
            elif in_list:
                remedy = 'Write it as "- NAME: VALUE", or leave a blank line between the fields and prose.'
                self.error(
                    line.number, "stray-text", "this line is in a field list but is not a field", remedy
                )
                at += 1
            else:
                return end

    def nested(self, lines: Sequence[Line], at: int, depth: int) -> tuple[list[Value], int]:
        """The values of a list field that are given as bullets under it."""
        found = []
        while at < len(lines) and (bullet := BULLET.match(lines[at].text)):
            if syntax.indent(lines[at].text) <= depth or syntax.reads_as_field(lines[at].text):
                break
            value, at = self.value(lines, at, lines[at].text[bullet.end() :])
            found.append(value)
        return found, at

    def value(self, lines: Sequence[Line], at: int, text: str, lazy: bool = False) -> tuple[Value, int]:
        """The value that starts with `text` on a line: wrapped over more lines, or fenced under it."""
        first = lines[at]
        if first.fenced is not None:
            return Value(unfenced(first), first.number, fenced=True), at + 1
        at += 1
        if not text:
            below = at + 1 if at < len(lines) and not lines[at].text else at
            if below < len(lines) and lines[below].fenced is not None and not BULLET.match(lines[below].text):
                return Value(unfenced(lines[below]), first.number, fenced=True), below + 1
        parts = [text]
        while at < len(lines) and (line := lines[at]).text and line.fenced is None:
            if BULLET.match(line.text) or not (lazy or syntax.indent(line.text) > syntax.indent(first.text)):
                break
            parts.append(self.prose([line]).strip())
            at += 1
        return Value(" ".join(parts).strip(), first.number, wrapped=len(parts) > 1 + (not text)), at

    def store(
        self, into: dict[str, Json], where: Location, name: str, found: list[Value], number: int
    ) -> None:
        if name in into and name not in LISTS and name not in REPEATABLE:
            remedy = f"Keep either this or line {self.source.line(*where, name)}."
            self.error(number, "repeated-field", f'"{name}" is given twice', remedy)
            return
        self.source.lines.setdefault((*where, name), number)
        if name not in LISTS and not (found and all(value.text or value.fenced for value in found)):
            self.error(number, "empty-field", f'"{name}" has no value', "Give it one, or remove the line.")
            return
        for value in found:
            if name in LISTS or name in REPEATABLE:
                for text in self.items(name, value) if name in LISTS else self.texts(name, value):
                    self.source.lines[(*where, name, len(into.setdefault(name, [])))] = value.number
                    into[name].append(text)
            else:
                [value.text] = self.texts(name, value)
                into[name] = self.scalar(name, value)

    def items(self, name: str, value: Value) -> list[str]:
        """The entries of a list field."""
        text = value.text
        if _is_nothing(text) and name not in ("affects", "blocks"):  # for those two, empty means all
            return []
        if syntax.is_id(text):
            return [text]
        # In paths, brackets may be part of a name: `[id]`, or `[lang]/[id]`.
        if text.startswith("[") and text.endswith("]") and (name not in PATHS or _PATH_LIST.fullmatch(text)):
            text = text[1:-1]
        found = []
        for item in (item for row in text.split("\n") for item in syntax.items(row)):
            bare = unquote(item)
            if bare == item and "`" in item:
                message = f'"{clip(item)}" in "{name}" is not one entry'
                self.error(
                    value.number, "bad-value", message, "Put a comma, and nothing else, between entries."
                )
            else:
                found.append(_quoted(item) if bare == item else bare)
        return found

    def texts(self, name: str, value: Value) -> list[str]:
        """A value without its backticks. Only `check` may have several on one line."""
        text = value.text
        if value.fenced:
            return [text]
        if (bare := unquote(text)) != text:
            return [bare]
        if name in COMMANDS and (value.wrapped or text.startswith("`")):
            parts = syntax.items(text)
            if name == "check" and all(unquote(part) != part for part in parts):
                return [unquote(part) for part in parts]
            remedy = "Put the whole command, and nothing else, in backticks or in a fenced block."
            self.error(value.number, "bad-value", f'it is unclear where the command in "{name}" ends', remedy)
            return ["true"]
        return [text]

    def scalar(self, name: str, value: Value) -> Json:
        """What text stands for in a field. What does not convert is left for the model to refuse."""
        text, word = value.text, value.text.lower().strip("*_.\"' ")
        if name == "output" or (name in ("args", "returns") and text != "null"):
            return self.json(name, value)
        if name in ("confirm", "always"):
            return BOOLEANS.get(word, text)
        if name == "answer":
            return BOOLEANS.get(text.lower(), _quoted(text))
        if name == "default":
            return value  # read once the input's type is known
        return word if name in ("role", "effect", "type", "else", "on_failure") else text

    def json(self, name: str, value: Value) -> Json:
        with suppress(ValueError):
            return values.loads(value.text)
        try:
            return values.loads(value.text.translate(STRAIGHT_QUOTES).replace("\xa0", " "))
        except ValueError as error:
            if name == "output" and not re.match(r"\[|\{(?!\{)", value.text):
                return value.text
            remedy = 'Put keys, text and references in double quotes: {"id": "{{ inputs.id }}"}.'
            self.error(value.number, "bad-json", f'"{name}" is not valid JSON: {error}', remedy)
            self.source.unread.add((self.step, name))
            return None

    def prose(self, lines: Sequence[Line]) -> str:
        kept = []
        for line in lines:
            text = line.text
            if line.fenced is None and syntax.is_escaped(text):
                text = text.replace("\\", "", 1)
            elif text and line.fenced is None and (name := syntax.reads_as_field(text)):
                self.stray(line.number, name, "directly under the heading")
            kept += [text, *(line.fenced or ())]
        return "\n".join(kept)

    def add_note(self, title: str, lines: Sequence[Line]) -> None:
        """Keep prose that has no place of its own, so that it is digested and shown to agents."""
        if (text := self.prose(lines)).strip():
            self.add_section(title, text, lines[0].number)

    def add_section(self, title: str, text: str, number: int) -> None:
        sections = self.data.setdefault("sections", [])
        self.source.lines["sections", len(sections)] = number
        sections.append({"title": title, "text": text})


def entry_head(text: str) -> tuple[str | None, str]:
    """The name that an entry starts with, if it has one, and the rest."""
    match = re.match(r"(\*\*|`|)([^\s:：*`]+)(?:\1\s?[:：]|[:：]\1)(?:\s+|$|(?<=：))(.*)", text)
    return (match[2], match[3]) if match and syntax.is_id(match[2]) else (None, text)


def misplaced(section: str, text: str) -> str | None:
    """The field that an outermost bullet was probably meant to be."""
    name, rest = entry_head(text)
    name = key(name or "")
    if section == "inputs":
        is_type = name == "type" and rest in ("string", "number", "boolean", "json")
        return name if is_type or name == "default" else None
    if section in ENTRIES and name in ENTRIES[section][2]:
        return name
    meant = None if text.startswith("\\") else syntax.reads_as_field(text)
    return meant if meant in ("confirm", "check", "expect", "accept") else None


def _is_nothing(text: str) -> bool:
    return text.lower().strip("*_.() ") in NOTHING


def _quoted(text: str) -> str:
    """Text, or what it spells if it is a JSON string."""
    if text.startswith('"'):
        with suppress(ValueError):
            return str(values.loads(text))
    return text
