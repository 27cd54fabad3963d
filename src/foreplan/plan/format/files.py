"""Plans to and from text and files, in either form."""

import os
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from foreplan.errors import Diagnostic, PlanError, errors_in
from foreplan.plan import model, values
from foreplan.plan.encoding import decode, report
from foreplan.plan.format import outline
from foreplan.plan.format.parser import Parser
from foreplan.plan.format.source import Location, Source
from foreplan.plan.model import Json, Plan
from foreplan.plan.words import clip, suggest

MAX_BYTES = 32 * 2**20
# Each line of Markdown, and each value of JSON, costs far more memory than its bytes.
MAX_LINES, MAX_VALUES = 2_000_000, 4_000_000
# Matches up to the next JSON value, which follows a comma or an opening bracket outside any string. Before
# Python 3.11.5, a possessive group keeps what its failed last try consumed; `|(?!)` gives it back.
_UP_TO_A_VALUE = r'(?:[^"\[{,]++|"(?:[^"\\]++|\\.|(?!))*+"|[\[{]\s*+[\]}]|(?!))*+[\[{,]'
_PARTS: dict[str | int, type[model.Part]] = {
    "steps": model.Step,
    "inputs": model.Input,
    "assumptions": model.Assumption,
    "questions": model.Question,
    "sections": model.Section,
    "acceptance": model.Acceptance,
}
_EXPECTED = {"bool": "yes or no", "int": "a whole number", "string": "text", "tuple": "a list"}
_EXPECTED |= {"dict": "a JSON object", "model": "a JSON object", "greater": "0 or more"}


@dataclass(frozen=True)
class Reading:
    """What could be read. With errors, `plan` is only a best effort, for finding further problems."""

    plan: Plan | None
    source: Source
    diagnostics: list[Diagnostic]

    def require(self) -> Plan:
        """The plan, if it was read in full. Logs a guess at its encoding. Raises PlanError."""
        if self.plan is None or errors_in(self.diagnostics):
            raise PlanError(self.diagnostics)
        for problem in self.diagnostics:
            if problem.code == "guessed-encoding":
                report(problem)
        return self.plan


def read_file(path: Path) -> Reading:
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
        return Reading(None, Source(name), error.diagnostics)
    reading = read_text(decoded.text, name)
    if decoded.notice:
        return Reading(reading.plan, reading.source, [decoded.notice, *reading.diagnostics])
    return reading


def read_text(text: str, path: str | None = None) -> Reading:
    if len(text) > MAX_BYTES:
        return _over_limit(path, "32 MiB")
    text = text.lstrip("\ufeff")
    is_json = (path or "").lower().endswith(".json") or re.match(r"\s*\{", text)
    return _read_json(text, path) if is_json else _read_markdown(text, path)


def _read_json(text: str, path: str | None) -> Reading:
    may_be_over = sum(map(text.count, ",[{")) >= MAX_VALUES
    if may_be_over and re.match(f"(?:{_UP_TO_A_VALUE}){{{MAX_VALUES}}}+", text):
        return _over_limit(path, f"{MAX_VALUES:,} JSON values")
    try:
        return read_data(values.loads(text), Source(path, json_text=text))
    except ValueError as error:
        line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
        return _refused(path, line, "bad-json", f"the plan is not valid JSON: {reason}", "Correct the JSON.")


def _read_markdown(text: str, path: str | None) -> Reading:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        return _over_limit(path, f"{MAX_LINES:,} lines")
    parser = Parser(source := Source(path))
    data = parser.parse(text)
    reading = Reading(None, source, []) if data is None else read_data(data, source)
    problems = sorted(parser.problems + reading.diagnostics, key=lambda problem: problem.line or 0)
    return Reading(reading.plan, source, problems)


def read_data(data: Json, source: Source | None = None) -> Reading:
    """Read the JSON form. Each part that pydantic refuses is reported and left out."""
    source = source or Source()
    if not isinstance(data, dict):
        remedy = 'Write {"title": "...", "steps": [{"id": "..."}]}.'
        return _refused(source.path, (), "bad-value", "the plan is not a JSON object", remedy)
    data = {key: value for key, value in data.items() if key != "$schema"}
    steps = data.get("steps")
    if isinstance(steps, list | tuple) and len(steps) > model.MAX_STEPS:
        message = f"the plan has {len(steps):,} steps, and the limit is {model.MAX_STEPS:,}"
        return _refused(source.path, (), "limit", message, "Split it into several plans.")
    problems: dict[Location, Diagnostic] = {}
    # A refused value may leave a required field missing, which the next round fills.
    for attempt in range(4):
        try:
            return Reading(Plan.model_validate(data), source, list(problems.values()))
        except ValidationError as refusal:
            errors = refusal.errors(include_url=False)
        if not attempt:
            for error in errors:
                problems.setdefault(_field(error["loc"]), _explain(error, data, source))
            data = {key: _editable(value) for key, value in data.items()}
        for error in errors:
            _leave_out(data, error)
        if "steps" not in data:
            break
    return Reading(None, source, list(problems.values()))


def _field(location: Location) -> Location:
    """The part of a location that ends at a field."""
    if not location or location[0] not in _PARTS:
        return location[:1]
    return location[:2] if location[0] == "acceptance" else location[:3]


def _editable(value: Json) -> Json:
    if isinstance(value, list | tuple):
        return [dict(item) if isinstance(item, dict) else item for item in value]
    return dict(value) if isinstance(value, dict) else value


def _leave_out(data: Json, error: ErrorDetails) -> None:
    with suppress(LookupError, TypeError, ValueError):
        *trail, last = _field(error["loc"])
        for key in trail:
            data = data[key]
        if isinstance(data, list):
            data[int(last)] = {}  # keeps the later entries at their lines
        elif error["type"] == "missing" and last != "steps":
            data[last] = f"unnamed-{trail[-1] if trail else 'plan'}"
        else:
            del data[last]


def _explain(error: ErrorDetails, data: Json, source: Source) -> Diagnostic:
    where = _field(error["loc"])
    name = next((key for key in reversed(where) if isinstance(key, str)), "plan")
    owner, step = "the plan", None
    if len(where) > 1:
        owner = f"entry {where[1] + 1} of {where[0]}" if isinstance(where[1], int) else "the acceptance"
        with suppress(LookupError, TypeError):
            if where[0] == "steps" and isinstance(found := data["steps"][where[1]]["id"], str):
                owner, step = f'step "{clip(found)}"', found
    source.unread.add((step, name))
    if error["type"] == "extra_forbidden":
        known = model.field_names(_PARTS[where[0]] if len(where) > 1 else Plan)
        message = f'{owner} has an unknown field "{clip(name)}"'
        return source.problem(where, "unknown-field", message, suggest(name, known, "fields"), step)
    if error["type"] == "missing":
        return source.problem(where, "missing-field", f'{owner} has no "{name}"', "Add it.", step)
    context, given = error.get("ctx", {}), error["input"]
    if "error" in context:
        return source.problem(
            where, "bad-value", f'"{name}" in {owner}: {context["error"]}', "Correct it.", step
        )
    expected = context.get("expected") or _EXPECTED.get(error["type"].split("_")[0], "another value")
    shown = clip(repr(given)) if isinstance(given, str | int | float | None) else f"a {type(given).__name__}"
    in_list = error["loc"] and isinstance(error["loc"][-1], int)
    remedy = f"Make {'each entry' if in_list else 'it'} {expected}."
    return source.problem(where, "bad-value", f'"{name}" in {owner} cannot be {shown}', remedy, step)


def _refused(path: str | None, where: Location | int, code: str, message: str, remedy: str) -> Reading:
    source = Source(path)
    return Reading(None, source, [source.problem(where, code, message, remedy)])


def _over_limit(path: str | None, limit: str) -> Reading:
    remedy = "Move bulky data into files that the steps read, or split the plan."
    return _refused(path, (), "limit", f"the plan is larger than the limit of {limit}", remedy)


def write_plan(path: Path, plan: Plan) -> None:
    as_json = path.suffix.lower() == ".json"
    text = values.dumps(plan.to_data(), indent=2) + "\n" if as_json else plan.to_markdown()
    write_text(path, text)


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
