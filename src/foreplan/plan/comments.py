"""Carries a file's comments over to a revision of its plan, since a `Plan` does not hold comments."""

import re
from collections import defaultdict
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

from foreplan.errors import PlanError
from foreplan.plan.encoding import decode
from foreplan.plan.format import outline
from foreplan.plan.format.files import write_text
from foreplan.plan.plan import Plan, read_text


def save_revision(path: Path, plan: Plan) -> None:
    """Write the plan over an earlier version of it. Raises PlanError."""
    old = ""
    with suppress(OSError, PlanError):
        old = decode(path.read_bytes(), str(path)).text if path.suffix.lower() != ".json" else ""
    if "<!--" not in old:
        plan.save(path)
        return
    rows, comments = _split(old)
    new = plan.to_markdown()
    text = _woven(rows, comments, new.splitlines())
    found = read_text(text).plan
    if found is None or found.digest != plan.digest:  # a comment changed the plan, as inside a fence
        text = "\n".join([new, *(line for lines in comments.values() for line in lines), ""])
    write_text(path, text)


def _split(text: str) -> tuple[list[str], dict[int, list[str]]]:
    """Split a file into its lines of content, and the comments that stand before each, by index."""
    read: dict[int, str] = {}
    for line in outline.lines(text, lambda *problem: None):
        read.update(enumerate((line.text, *(line.fenced or ())), line.number))
    rows, comments = list[str](), defaultdict[int, list[str]](list)
    for number, row in enumerate(re.split(r"\r\n?|\n", text), 1):
        said = read.get(number, "").rstrip()
        if number not in read or said != row.rstrip():
            comments[len(rows)].append(row.rstrip().removesuffix(said).rstrip())
        if said:
            rows.append(said)
    return rows, comments


def _woven(old: list[str], comments: dict[int, list[str]], new: list[str]) -> str:
    """Put each comment back before the line that it preceded, or before that line's replacement."""
    filled = [at for at, row in enumerate(new) if row.strip()] + [len(new)]
    matcher = SequenceMatcher(None, list(map(_gist, old)), [_gist(new[at]) for at in filled[:-1]])
    places = {len(old): len(new)}
    for tag, start, end, to, _ in matcher.get_opcodes():
        places |= {at: filled[to + (at - start) * (tag == "equal")] for at in range(start, end)}
    for at in sorted(comments, reverse=True):
        new[places[at] : places[at]] = comments[at]
    return "\n".join([*new, ""])


def _gist(row: str) -> str:
    """A line without its step number, tick box, spaces and emphasis, for matching across versions."""
    return re.sub(r"(?<=^###) \d+\.|\[[ xX]\]|[\s`*]", "", row)
