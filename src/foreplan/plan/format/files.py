"""Reads a plan's file or text, in either form, as plain data. Writes the file back."""

import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from foreplan.errors import Diagnostic, PlanError
from foreplan.plan import values
from foreplan.plan.encoding import decode
from foreplan.plan.format import outline
from foreplan.plan.format.parser import Parser
from foreplan.plan.format.source import Location, Source
from foreplan.plan.model import MAX_STEPS, Json

MAX_BYTES = 32 * 2**20
# Each line of Markdown, and each value of JSON, costs far more memory than its bytes.
MAX_LINES, MAX_VALUES = 2_000_000, 4_000_000
# Matches up to the next JSON value, which follows a comma or an opening bracket outside any string. Before
# Python 3.11.5, a possessive group keeps what its failed last try consumed; `|(?!)` gives it back.
_UP_TO_A_VALUE = r'(?:[^"\[{,]++|"(?:[^"\\]++|\\.|(?!))*+"|[\[{]\s*+[\]}]|(?!))*+[\[{,]'


@dataclass(frozen=True)
class Parsed:
    """A plan in its JSON form, whose fields are not checked yet. `data` is None if it could not be read."""

    data: dict[str, Json] | None
    source: Source
    diagnostics: list[Diagnostic]


def parse_file(path: Path) -> Parsed:
    name = str(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            return _over_limit(name, "32 MiB")
        decoded = decode(data, name)
    except OSError as error:
        return _refused(name, (), "unreadable", f"cannot read the plan: {error.strerror}", "Check the path.")
    except PlanError as error:
        return Parsed(None, Source(name), error.diagnostics)
    parsed = parse_text(decoded.text, name)
    return replace(parsed, diagnostics=[decoded.notice, *parsed.diagnostics]) if decoded.notice else parsed


def parse_text(text: str, path: str | None = None) -> Parsed:
    if len(text) > MAX_BYTES:
        return _over_limit(path, "32 MiB")
    text = text.lstrip("\ufeff")
    is_json = (path or "").lower().endswith(".json") or re.match(r"\s*\{", text)
    return _parse_json(text, path) if is_json else _parse_markdown(text, path)


def _parse_json(text: str, path: str | None) -> Parsed:
    may_be_over = sum(map(text.count, ",[{")) >= MAX_VALUES
    if may_be_over and re.match(f"(?:{_UP_TO_A_VALUE}){{{MAX_VALUES}}}+", text):
        return _over_limit(path, f"{MAX_VALUES:,} JSON values")
    try:
        return parse_data(values.loads(text), Source(path, json_text=text))
    except ValueError as error:
        line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
        return _refused(path, line, "bad-json", f"the plan is not valid JSON: {reason}", "Correct the JSON.")


def _parse_markdown(text: str, path: str | None) -> Parsed:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        return _over_limit(path, f"{MAX_LINES:,} lines")
    parser = Parser(source := Source(path))
    data = parser.parse(text)
    parsed = Parsed(None, source, []) if data is None else parse_data(data, source)
    return replace(parsed, diagnostics=parser.problems + parsed.diagnostics)


def parse_data(data: Json, source: Source | None = None) -> Parsed:
    source = source or Source()
    if not isinstance(data, dict):
        remedy = 'Write {"title": "...", "steps": [{"id": "..."}]}.'
        return _refused(source.path, (), "bad-value", "the plan is not a JSON object", remedy)
    data = {key: value for key, value in data.items() if key != "$schema"}
    steps = data.get("steps")
    if isinstance(steps, list | tuple) and len(steps) > MAX_STEPS:
        message = f"the plan has {len(steps):,} steps, and the limit is {MAX_STEPS:,}"
        return _refused(source.path, (), "limit", message, "Split it into several plans.")
    return Parsed(data, source, [])


def _refused(path: str | None, where: Location | int, code: str, message: str, remedy: str) -> Parsed:
    source = Source(path)
    return Parsed(None, source, [source.problem(where, code, message, remedy)])


def _over_limit(path: str | None, limit: str) -> Parsed:
    remedy = "Move bulky data into files that the steps read, or split the plan."
    return _refused(path, (), "limit", f"the plan is larger than the limit of {limit}", remedy)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, _saved_as_before(path, text) if os.path.isfile(path) else text.encode())


def write_bytes(path: Path, data: bytes) -> None:
    """Replace a file in one move, so that no reader sees half a plan. Raises PlanError."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".foreplan-{secrets.token_hex(6)}.tmp"
    try:
        if target.exists() and not target.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        message = f"cannot write the plan: {error.strerror}"
        problem = Source(str(path)).problem((), "unwritable", message, "Choose another path.")
        raise PlanError([problem]) from None


def _saved_as_before(path: Path, text: str) -> bytes:
    """The text in the encoding that the file has, if it reads back the same, and else in UTF-8."""
    with suppress(OSError, PlanError, UnicodeEncodeError):
        data = decode(path.read_bytes(), str(path)).encode(text)
        if decode(data, str(path)).text == text:
            return data
    return text.encode()


def ticked(data: bytes, ids: Collection[str]) -> bytes:
    """A plan's file, with these steps' boxes ticked and every other byte as it was. Raises PlanError."""
    decoded, wanted = decode(data, ""), set(ids)
    if not re.search(r"\[\s\]", decoded.text):
        return data
    rows = re.split(r"(?<=\n)|(?<=\r)(?!\n)", decoded.text)
    for _, block in outline.blocks(decoded.text):
        name, _, box = outline.step_heading(block.title) if block.level == 3 else ("", "", None)
        if box is not None and name in wanted:
            row = rows[block.number - 1]
            at = row.rindex(block.title) + box
            rows[block.number - 1] = f"{row[:at]}x{row[at + 1 :]}"
    return decoded.encode("".join(rows))
