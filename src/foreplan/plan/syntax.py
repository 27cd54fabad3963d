"""What one line of a Markdown plan looks like. The parser and the writer share these rules.

The format is read by lines, not as CommonMark, which would take a misplaced gate for prose.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from foreplan.plan.model import Step, field_names
from foreplan.plan.words import nearest

STEP_FIELDS = [name for name in field_names(Step) if name not in ("id", "title", "instructions")]
COMMANDS = {"run", "check", "undo", "probe"}
LISTS = {"needs", "after", "writes", "uses", "produces", "affects", "blocks"}
REPEATABLE = {"check", "expect", "accept"}
SECTIONS = {"goal", "inputs", "assumptions", "out_of_scope", "questions", "decisions", "steps", "acceptance"}
_GATES = ("confirm", "check", "expect", "accept", "when", "needs", "after", "writes", "on_failure")

_MARK = r"(?:[-*+•–]|\d{1,9}[.)])"
BULLET = re.compile(rf"\s*{_MARK}(?:\s+|$)")
HEADING = re.compile(r" {0,3}(#{1,3}(?=\s|$)|#{2,3}(?=\w))\s*(.*)")
RULE = re.compile(r"\s*([-*_])(?:\s*\1){2,}\s*$")
FENCE = re.compile(rf"(\s*+(?:{_MARK}\s++)?)(`{{3,}}+(?=[^`]*$)|~{{3,}}+)(.*)")
# `name: value`, where the name may be bold, italic or code, with the colon inside or outside.
FIELD = re.compile(r"(\*{1,2}|_{1,2}|`|)([^\s:：*`][^:：*`]{0,200}?)(?:\1\s*[:：]|[:：]\1)(?!//)\s*(.*)")
_LOOSE = re.compile(
    r"(?:\[[xX]\]|[\W\d_])*+([^\W\d_][\w -]{1,20}?)[*_`\"';,.\s]{0,8}([:=|].*|`.*`|\b(?:yes|true)\W*)$", re.I
)
_CONFIRM = re.compile(r"\bconfirm[*_`]*+\s*+[:=-][\s*_`]*+(?:yes|true)\b", re.I)


def split(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """A field's or section's name, less its case, spacing and decoration."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).lower()))


def is_id(name: str) -> bool:
    return bool(name) and f"_{name}".replace("-", "_").isidentifier()


def fence_end(lines: Sequence[str], start: int) -> int | None:
    """The index of the line that closes a fence, or None if it is left open."""
    opener = FENCE.match(lines[start])
    assert opener
    depth = len(opener[1].expandtabs(4))
    for at in range(start + 1, len(lines)):
        line = lines[at]
        if opener[2] in line and (other := FENCE.match(line)) and other[2].startswith(opener[2]):
            if indent(line) < depth + 4:
                # A second opener means that this fence would be closed by another's end.
                return None if other[3].strip() or other[1].strip() else at
        elif depth >= 2 and line.startswith(("## ", "### ", "- ")):
            return None
    return None


def reads_as_field(line: str) -> str | None:
    """The field that a line of prose could be taken for, however it is mistyped or decorated."""
    if not line.isascii():
        line = "".join(c for c in unicodedata.normalize("NFKC", line) if unicodedata.category(c) != "Cf")
    if _CONFIRM.search(line):
        return "confirm"
    match = _LOOSE.match(line[:400])
    if not match:
        return None
    name, mark = key(match[1]), match[2][0]
    if name in STEP_FIELDS or name == "on_failure":
        if mark == ":" or (name in _GATES and mark == "=") or name == "confirm":
            return None if name == "confirm" and mark == "`" else name
        return name if mark == "`" and match[1] in ("check", "expect") and BULLET.match(line) else None
    gate = _near_gate(name)
    if gate == "confirm":
        return gate if re.search(r"^\W*(yes|true)\W*$", match[2], re.I) else None
    return gate if mark == ":" and match[1].islower() and name != "except" else None


@lru_cache(maxsize=1024)
def _near_gate(name: str) -> str | None:
    if name.startswith("confirm"):
        return "confirm"
    return nearest(name, _GATES, 0.8) or next((gate for gate in _GATES if sorted(gate) == sorted(name)), None)


def is_escaped(line: str) -> bool:
    """Whether a line starts with a backslash that is there to keep the rest from being read."""
    core = line.lstrip()
    if not core.startswith("\\"):
        return False
    core = core.lstrip("\\")
    return bool(re.match(r"[-#*+`~<_]", core) or BULLET.match(core) or reads_as_field(core))


def unquote(text: str) -> str:
    """A value without the backticks round it, if it is all one code span."""
    ticks = len(text) - len(text.lstrip("`"))
    if ticks and len(text) > 2 * ticks and len(text) - len(text.rstrip("`")) == ticks:
        inner = text[ticks:-ticks]
        if "`" not in inner or ticks not in map(len, re.findall("`+", inner)):
            return inner.strip()
    return text


def items(text: str) -> list[str]:
    """A list split at its commas, but for those in backticks or braces."""
    found = [match[0].strip() for match in _ITEM.finditer(text)]
    return [item for item in found if item]


_ITEM = re.compile(r"(?:(?<!`)(`++).*?(?<!`)\1(?!`)|\{[^{}]*+\}|[^,，、])+")
