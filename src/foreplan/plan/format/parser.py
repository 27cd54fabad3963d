"""Reads a Markdown plan into the JSON form, noting each part's line.

A line that looks like a misplaced field is an error, so that no gate is silently taken for prose.
"""

import re
from collections.abc import Sequence

from foreplan.plan.format import syntax
from foreplan.plan.format.fields import AS_PROSE, FieldReader, Value, quoted
from foreplan.plan.format.outline import Block, Line, blocks, is_ticked, step_heading
from foreplan.plan.format.source import Source
from foreplan.plan.format.syntax import BULLET, FIELD, key, unquote
from foreplan.plan.model import MAX_STEPS, Json, is_nothing
from foreplan.plan.words import clip

ENTRIES = {  # for each section of named entries: the key of the name, the key of the text, the fields
    "inputs": ("name", "description", ("type", "default", "choices")),
    "assumptions": ("id", "text", ("check", "tool", "args", "expect", "affects", "else", "timeout")),
    "questions": ("id", "text", ("blocks", "answer")),
}
_ACCEPTANCE = ("accept", "args", "check", "expect")


class Parser(FieldReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.data: dict[str, Json] = {}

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

    def parse(self, text: str) -> dict[str, Json] | None:
        """The JSON form of all that can be read, or None if this is no plan. Errors go to `problems`."""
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
            self.error(block.number, "second-title", "the plan has a second title", f'Use "##". {AS_PROSE}')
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
            end = self.fields(lines, at, self.data, (), syntax.HEAD_FIELDS) if match and bullet else at
            if end == at:
                if name == "output" and "{{" in rest:
                    self.misplaced_field(lines[at].number, name, "directly under the title")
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
        if "[" in block.title and is_ticked(block.title):
            self.source.ticked.add(name)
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
        while (at := self.fields(lines, at, acceptance, ("acceptance",), _ACCEPTANCE)) < len(lines):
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
            if not bullet or (section in ("questions", "inputs") and is_nothing(line.text[bullet.end() :])):
                notes.append(line)
                at += 1
                continue
            where, text = (section, len(entries)), line.text[bullet.end() :]
            self.source.lines[where] = line.number
            name, rest = entry_head(text) if known else (None, text)
            if not text.startswith("`") and (meant := misplaced(section, text)):
                remedy = f"Indent it under the entry that it belongs to. {AS_PROSE}"
                self.error(line.number, "stray-field", f'this reads as the field "{meant}"', remedy)
            if name is None and section == "inputs":
                name, rest = unquote(text), ""
            value, end = self.value(lines, at, rest, lazy=True)
            for wrapped in lines[at + 1 : end]:
                field = FIELD.match(wrapped.text.lstrip())
                if field and key(field[2]) in known and key(field[2]) not in syntax.STEP_FIELDS:
                    self.misplaced_field(wrapped.number, key(field[2]), "under its entry")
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
                entry["default"] = self.json("default", default) if as_json else quoted(default.text)
        self.add_note(f"Notes on {section.replace('_', ' ')}", notes)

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
    if section == "assumptions" and name == "timeout":  # which is also a natural id for an assumption
        return name if re.fullmatch(r"`?[\d.]+ ?[a-z]*`?", rest) else None
    if section in ENTRIES and name in ENTRIES[section][2]:
        return name
    meant = None if text.startswith("\\") else syntax.reads_as_field(text)
    return meant if meant in ("confirm", "check", "expect", "accept") else None
