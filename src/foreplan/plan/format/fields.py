"""Reads the field lists of a Markdown plan, and the prose round them, in which no field may hide."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec import Struct

from foreplan.errors import Diagnostic
from foreplan.plan import values
from foreplan.plan.format import syntax
from foreplan.plan.format.outline import Line, unfenced
from foreplan.plan.format.source import Location, Source
from foreplan.plan.format.syntax import (
    BULLET,
    COMMANDS,
    FIELD,
    LISTS,
    PATHS,
    REPEATABLE,
    SYNONYMS,
    key,
    unquote,
)
from foreplan.plan.model import Json, is_nothing
from foreplan.plan.words import BOOLEANS, STRAIGHT_QUOTES, clip, nearest, suggest

_PATH_LIST = re.compile(r'\[\s*(?:["`].*|[^\[\]]*[,./*][^\[\]]*|)\]', re.S)
AS_PROSE = "If it is only prose, reword it or start the line with a backslash."


class Value(Struct):
    text: str
    number: int
    fenced: bool = False
    wrapped: bool = False


class FieldReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.problems: list[Diagnostic] = []
        self.step: str | None = None  # the one being read

    def error(self, number: int, code: str, message: str, remedy: str) -> None:
        self.problems.append(self.source.problem(number, code, message, remedy, self.step))

    def misplaced_field(self, number: int, name: str, place: str) -> None:
        message = f'this line reads as the field "{name}", but is not in a field list'
        self.error(number, "stray-field", message, f'Write it as "- {name}: ..." {place}. {AS_PROSE}')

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
            if match and name in known and (in_list or name not in syntax.LATER or syntax.is_id(match[2])):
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
        if is_nothing(text) and name not in ("affects", "blocks", "choices"):  # for those, empty means all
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
                found.append(quoted(bare) if bare == item or name == "choices" else bare)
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
        """Convert a field's text to its type. Text that does not convert is left for pydantic to refuse."""
        text, word = value.text, value.text.lower().strip(f"*_.\"'{syntax.SPACES}")
        if name == "output" or (name in ("args", "returns") and text != "null"):
            return self.json(name, value)
        if name in ("confirm", "always", "optional", "verifies", "not_starter"):
            return BOOLEANS.get(word, text)
        if name == "answer":
            return BOOLEANS.get(text.lower(), quoted(text))
        if name == "default":
            return value  # read once the input's type is known
        return word if name in ("role", "effect", "type", "else", "on_failure", "overlap") else text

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
                self.misplaced_field(line.number, name, "directly under the heading")
            kept += [text, *(line.fenced or ())]
        return "\n".join(kept)


def quoted(text: str) -> str:
    """The text, unquoted if it is a JSON string."""
    if text.startswith('"'):
        with suppress(ValueError):
            return str(values.loads(text))
    return text
