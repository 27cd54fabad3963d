"""What one line of a Markdown plan looks like. The parser and the writer share these rules.

The format is read by lines, not as CommonMark, which would take a misplaced gate for prose.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from foreplan.plan.model import COMPUTED, Step, field_names
from foreplan.plan.words import nearest

STEP_FIELDS = [name for name in field_names(Step) if name not in ("id", "title", "instructions")]
HEAD_FIELDS = ("on_failure", "overlap", "check", "output")
# Prose that looks like one of these fields is an error. Never add a new field here: plans that the release
# accepts would then be refused.
_RESERVED = {"tool", "run", "role", "ask", "args", "needs", "after", "always", "when", "writes", "uses"}
_RESERVED |= {"produces", "returns", "check", "expect", "accept", "confirm", "effect", "undo", "probe"}
_RESERVED |= {"owner", "effort", "retries", "timeout", "waive", "queue", "on_failure"}
EXPRESSIONS = {"when", "expect", *COMPUTED}
# Fields outside `_RESERVED`. Existing plans may open their prose with such a word, as in "- (Value): 3", so
# these count as fields only if written plainly or inside a field list.
LATER = set(STEP_FIELDS) - _RESERVED
COMMANDS = {"run", "check", "undo", "probe"}
LISTS = {"needs", "after", "writes", "uses", "produces", "affects", "blocks", "choices", "approvers"}
REPEATABLE = {"check", "expect", "accept"}
SECTIONS = {"goal", "inputs", "assumptions", "out_of_scope", "questions", "decisions", "steps", "acceptance"}
PATHS = {"writes", "produces"}
# Other tools' names for a field. They are refused, but with the right remedy, and never taken for prose.
SYNONYMS = {
    **dict.fromkeys(["depends", "depends_on", "dependencies", "blocked_by", "requires"], "needs"),
    **dict.fromkeys(["approve", "approval", "needs_approval", "requires_approval"], "confirm"),
    **dict.fromkeys(["needs_confirmation", "requires_confirmation"], "confirm"),
    **dict.fromkeys(["if", "only_if", "condition"], "when"),
    "acceptance_criteria": "accept",
}
_GATES = ("confirm", "check", "expect", "accept", "when", "needs", "after", "writes", "on_failure")

_BULLET_SIGN = r"(?:[-*+•–]|\d{1,9}[.)])"
BULLET = re.compile(rf"\s*{_BULLET_SIGN}(?:\s+|$)")
SPACES = " \xa0\u2007\u202f"  # including the no-break spaces that come with pasted text
HEADING = re.compile(f"[{SPACES}]" + r"{0,3}(#{1,3}(?=\s|$)|#{2,3}(?=\w))\s*(.*)")
RULE = re.compile(r"\s*([-*_])(?:\s*\1){2,}\s*$")
FENCE = re.compile(rf"(\s*+(?:{_BULLET_SIGN}\s++)?)(`{{3,}}+(?=[^`]*$)|~{{3,}}+)(.*)")
# `name: value`, where the name may be bold, italic or code, with the colon inside or outside.
FIELD = re.compile(r"(\*{1,2}|_{1,2}|`|)([^\s:：*`][^:：*`]{0,200}?)(?:\1\s*[:：]|[:：]\1)(?!//)\s*(.*)")
# Anything like a field: decoration, a short name, then `: x`, `= x`, `| x`, a code span or a lone yes.
_LOOSE = re.compile(
    r"(?:\[[xX]\]|[\W\d_])*+([^\W\d_][\w -]{1,22}?)[*_`\"';,.\s]{0,8}([:=|].*|`.*`|\b(?:yes|true)\W*)$", re.I
)
_ITEM = re.compile(r"(?:(?<!`)(`++).*?(?<!`)\1(?!`)|\{[^{}]*+\}|[^,，、])+")
_CONFIRM = re.compile(r"\bconfirm[*_`]*+\s*+[:=-][\s*_`]*+(?:yes|true)\b", re.I)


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


def swallowed(lines: Sequence[str], start: int, end: int) -> int | None:
    """The index of a line in a fence that reads as a gate or a step. Longer fences may hold such text.

    Two fences that are both left open read as one, and what lies between them would pass as prose. A label
    such as `markdown` is no excuse, since people put it on any example.
    """
    opener = FENCE.match(lines[start])
    assert opener
    if len(opener[2]) > 3:
        return None
    under_step = False
    for at in range(start + 1, end):
        line = lines[at]
        if not line.strip():
            continue
        heading = HEADING.match(line)
        if heading and heading[1] == "##" and key(heading[2]) in ("questions", "assumptions", "acceptance"):
            return at
        if BULLET.match(line) and indent(line) < len(opener[1]) + 4:
            name = reads_as_field(line)
            if name in _GATES or (name and under_step):
                return at
        under_step = heading is not None and heading[1] == "###"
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
    written, rest = match.groups()
    name, sign = key(written), rest[0]
    if name == "confirm":
        return None if sign == "`" else name
    if name in _RESERVED:
        assigned = sign == ":" or (sign == "=" and name in _GATES)
        lacks_colon = sign == "`" and written in ("check", "expect") and BULLET.match(line)
        return name if assigned or lacks_colon else None
    gate = _near_gate(name)
    if gate == "confirm":
        return gate if re.fullmatch(r"\W*(yes|true)\W*", rest, re.I) else None
    return gate if sign == ":" and written.islower() and name != "except" else None


@lru_cache(maxsize=1024)
def _near_gate(name: str) -> str | None:
    if name.startswith("confirm") or SYNONYMS.get(name) == "confirm":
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
    if not text.startswith("`"):
        return text
    ticks = len(text) - len(text.lstrip("`"))
    if len(text) > 2 * ticks and len(text) - len(text.rstrip("`")) == ticks:
        inner = text[ticks:-ticks]
        if "`" not in inner or ticks not in map(len, re.findall("`+", inner)):
            return inner.strip()
    return text


def items(text: str) -> list[str]:
    """A list split at its commas, but for those in backticks or braces."""
    return [item for match in _ITEM.finditer(text) if (item := match[0].strip())]
