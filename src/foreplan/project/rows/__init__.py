"""The rows of a batch, from a CSV file, a JSON Lines file or a program. Each is read whole, or refused."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from foreplan.errors import ForeplanError
from foreplan.plan import values
from foreplan.plan.encoding import decode
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.project.rows.collector import Collector, Rows, fold
from foreplan.project.rows.table import read_table

__all__ = ["Rows", "given_rows", "read_rows"]


def read_rows(path: Path, plan: Plan) -> Rows:
    """Raises ForeplanError with all that is wrong."""
    collector, remedy = Collector(plan, path), 'Save it as "CSV UTF-8".'
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ForeplanError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ForeplanError(f"{path}: error: this is a workbook, not text\n  {remedy}")
    decoded = decode(data, str(path), remedy)
    if decoded.notice:
        collector.notices.append(decoded.notice)
    text = re.sub(r"\r+\n|\r", "\n", decoded.text).rstrip("\x1a")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{"):
        _read_objects(collector, text)
    else:
        read_table(collector, text)
    return collector.finish()


def given_rows(rows: Iterable[Mapping[str, Json]], plan: Plan) -> Rows:
    """As `read_rows`, for mappings in memory. They are numbered from 1."""
    collector = Collector(plan, None)
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) and all(isinstance(key, str) for key in row):
            _add_object(collector, number, row)
        else:
            collector.problem(number, "this is not a mapping of input names to values", "Give a dict.")
    return collector.finish()


def _read_objects(collector: Collector, text: str) -> None:
    remedy = 'Write one object on each line, such as {"' + next(iter(collector.inputs)) + '": ...}.'
    for line, written in enumerate(text.split("\n"), 1):
        if not (written := written.strip("\ufeff \t")):
            continue
        if written in ("[", "{"):
            collector.problem(line, "this JSON spans several lines", remedy)
            return
        try:
            row = values.loads(written)
        except ValueError as error:
            collector.problem(line, f"this is not valid JSON: {error}", remedy)
            continue
        if isinstance(row, dict):
            _add_object(collector, line, row)
        else:
            collector.problem(line, "this is not a JSON object", remedy)


def _add_object(collector: Collector, line: int, row: Mapping[str, Json]) -> None:
    inputs = collector.inputs
    given = {collector.name(key) or key: value for key, value in row.items()}
    if len(given) < len(row):
        collector.problem(line, "two keys name the same input", "Remove one.")
    unused = {}
    if given.keys() >= inputs.keys():  # otherwise a spare key may be a misspelt input
        unused = {fold(key): str(v) for key, v in given.items() if key not in inputs and v not in (None, "")}
        given = {name: given[name] for name in inputs}
    nullable = {name for name, item in inputs.items() if item.type == "json"}
    collector.add(line, {key: v for key, v in given.items() if v is not None or key in nullable}, unused)
