"""Splits a Markdown plan at its headings, minding fences and comments."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from foreplan.plan.format import syntax
from foreplan.plan.format.syntax import FENCE, HEADING, SPACES, key
from foreplan.plan.words import clip

Report = Callable[[int, str, str, str], None]  # takes a line, a code, a message and a remedy

_BOX = r"(?:\[(?P<{}>[" + SPACES + r"xX✓✔~-]?)\]\s*)?"
_STEP = re.compile(
    _BOX.format("early") + r"(?:\d+(?:\.\d+)*[.)]\s*)??" + _BOX.format("box") + r"(?!\d+[.)]|\[)(?P<rest>.*)"
)


class Line(NamedTuple):
    number: int
    text: str
    fenced: Sequence[str] | None = None  # for a fence's opening line: the lines after it, through the close


class Block(Struct):
    """A heading, and the lines up to the next one."""

    level: int
    title: str
    number: int
    lines: list[Line] = field(default_factory=list)


def lines(text: str, error: Report) -> Iterator[Line]:
    """The file's lines without comments. A whole fenced block counts as one line."""
    rows = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    at = 0
    while at < len(rows):
        line = rows[at].rstrip()
        end: int | None
        if line.lstrip().startswith("<!--"):
            end = _comment_end(rows, at)
            if end is None:
                error(at + 1, "unclosed-comment", "this comment is never closed", "End a line with -->.")
                end = at
            elif rest := rows[end].partition("-->")[2].strip():
                yield Line(end + 1, rest)
        elif ("```" in line or "~~~" in line) and (fence := FENCE.match(line)):
            end = syntax.fence_end(rows, at)
            if end is None:
                remedy = f"End it with a line of {clip(fence[2])}, or the fields after it would be lost."
                error(at + 1, "unclosed-fence", "this fence is never closed", remedy)
                end = at
            elif lost := syntax.swallowed(rows, at, end):
                message = f"this fence runs on over line {lost + 1}, which reads as part of the plan"
                remedy = (
                    f"Close it before that line. If it is only an example, fence it with {fence[2][0] * 4}."
                )
                error(at + 1, "unclosed-fence", message, remedy)
            yield Line(at + 1, line, rows[at + 1 : end + 1])
        else:
            end = at
            yield Line(at + 1, line)
        at = end + 1


def _comment_end(lines: Sequence[str], start: int) -> int | None:
    for at in range(start, len(lines)):
        if at > start and "<!--" in lines[at]:
            break
        if "-->" in lines[at]:
            # An arrow in later prose, as in "A --> B", must not close a comment that was left open.
            return at if at == start or not lines[at].partition("-->")[2].strip() else None
    return None


def blocks(text: str, error: Report = lambda *problem: None) -> Iterator[tuple[str, Block]]:
    """Each block, with the key of the section that it is in."""
    section, block = "", Block(0, "", 1)
    for line in lines(text, error):
        heading = HEADING.match(line.text) if "#" in line.text else None
        if not heading or (len(heading[1]) == 3 and section != "steps"):
            block.lines.append(line)
            continue
        yield section, block
        block = Block(len(heading[1]), heading[2], line.number)
        if block.level < 3:
            known = key(block.title) in syntax.SECTIONS and not block.title.startswith("\\")
            section = "" if block.level == 1 else key(block.title) if known else "other"
    yield section, block


def step_heading(heading: str) -> tuple[str, str, int | None]:
    """A step's id and title, and the position inside its tick box if that is empty."""
    match = _STEP.match(heading)
    if not match:
        return "", "", None
    box = next((match.start(name) for name in ("early", "box") if (match[name] or "").isspace()), None)
    rest = match["rest"].strip()
    name, *title = re.split("[:：]", rest, maxsplit=1)
    if name.startswith("**") and not name.endswith("**"):  # `**id: Title**` or `**id:** Title`
        title = [part.replace("**", "", 1) for part in title]
    return name.strip(f"*`{SPACES}"), "".join(title).strip(), box


def is_ticked(heading: str) -> bool:
    match = _STEP.match(heading)
    return match is not None and any(match[name] in ("x", "X", "✓", "✔") for name in ("early", "box"))


def unfenced(line: Line) -> str:
    fence = FENCE.match(line.text)
    margin = re.compile(rf"^[ \t]{{0,{len(fence[1]) if fence else 0}}}")
    return "\n".join(margin.sub("", text) for text in (line.fenced or ())[:-1]).strip()
