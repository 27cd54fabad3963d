"""The rows of an inputs file, one for each run of a batch."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from foreplan.cli.common import decoded
from foreplan.errors import Diagnostic, ForeplanError
from foreplan.plan import inputs, values
from foreplan.plan.model import Json, Plan, canonical
from foreplan.plan.words import clip, suggest

_SHOWN = 50  # problems; a wrong column would otherwise bury the rest
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,200 and 1.200 may each be either number
# The whole part, its separator of thousands, and the decimals after the other mark: 1 200,5 or 1,200.5
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\2\d{3})*|[+-]?\d+)(?:(?!\2)[.,](\d+))?")
_FILL = "or give the input a default in the plan."


def read_rows(path: Path, plan: Plan) -> list[dict[str, Json]]:
    """Each row's inputs, from CSV or JSON Lines. Raises ForeplanError with all that is wrong."""
    if not plan.inputs:
        raise ForeplanError(f'The plan has no inputs for {path} to fill. Declare them under "## Inputs".')
    reader = _Reader(path, plan)
    text = _text(path)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json") or text.lstrip().startswith("{")
    rows, seen = [], dict[str, int]()
    for line, given in reader.objects(text) if is_json else reader.table(text):
        row = reader.bind(line, given)
        if row is None:
            continue
        if (first := seen.setdefault(canonical(row), line)) != line:
            reader.problem(
                line, f"this row repeats line {first}", "Remove one: equal inputs name the same run."
            )
        rows.append(row)
    if not rows and not reader.problems:
        reader.problem(None, "there are no rows to run", "Add a row for each run.")
    if problems := sorted(reader.problems, key=lambda problem: problem.line or 0):
        more = [f"... and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
        raise ForeplanError("\n".join([*map(str, problems[:_SHOWN]), *more]))
    return rows


def _text(path: Path) -> str:
    remedy = 'Save it as "CSV UTF-8".'
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ForeplanError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ForeplanError(f"{path}: error: this is a workbook, not text\n  {remedy}")
    text = decoded(path, data, remedy)
    if "\0" in text:
        raise ForeplanError(f"{path}: error: this is not UTF-8 text\n  {remedy}")
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")


class _Reader:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        self.inputs = {item.name: item for item in plan.inputs}
        self.folded = {_fold(name): name for name in self.inputs}
        self.problems: list[Diagnostic] = []
        self.absent: set[str] = set()

    def problem(self, line: int | None, message: str, remedy: str) -> None:
        self.problems.append(
            Diagnostic(code="bad-row", message=message, remedy=remedy, path=str(self.path), line=line)
        )

    def bind(self, line: int, given: dict[str, Json]) -> dict[str, Json] | None:
        # `bind` would suggest --input for these, which is no remedy here.
        missing = [name for name, item in self.inputs.items() if name not in given and item.default is None]
        for name in missing:
            if name not in self.absent:
                self.problem(line, f'"{name}" has no value', f"Fill it in, {_FILL}")
        plan = self.plan
        if missing:
            plan = plan.model_copy(update={"inputs": [x for x in plan.inputs if x.name not in missing]})
        try:
            row = inputs.bind(plan, given)
        except ForeplanError as error:
            for message in str(error).split("\n"):
                self.problem(line, message, "")
            return None
        return None if missing else row

    def name(self, written: str) -> str | None:
        return written if written in self.inputs else self.folded.get(_fold(written))

    def objects(self, text: str) -> Iterator[tuple[int, dict[str, Json]]]:
        remedy = 'Write one object on each line, such as {"' + self.plan.inputs[0].name + '": ...}.'
        for line, written in enumerate(text.split("\n"), 1):
            if not (written := written.strip("\ufeff \t")):
                continue
            if written in ("[", "{"):
                self.problem(line, "this JSON spans several lines", remedy)
                return
            try:
                row = values.loads(written)
            except ValueError as error:
                self.problem(line, f"this is not valid JSON: {error}", remedy)
                continue
            if not isinstance(row, dict):
                self.problem(line, "this is not a JSON object", remedy)
                continue
            given = {self.name(key) or key: value for key, value in row.items()}
            if len(given) < len(row):
                self.problem(line, "two keys name the same input", "Remove one.")
            if given.keys() >= self.inputs.keys():  # as with spare columns
                given = {name: given[name] for name in self.inputs}
            nullable = {name for name, item in self.inputs.items() if item.type == "json"}
            yield line, {key: value for key, value in given.items() if value is not None or key in nullable}

    def header(self, text: str, delimiters: str) -> tuple[int, str] | None:
        """The header's line, and the delimiter: those that give the most names of inputs."""
        found = []
        for rank, delimiter in enumerate(delimiters):
            for line, cells in islice(_records(text, delimiter), 10):
                if isinstance(cells, list):
                    named = sum(self.name(cell) is not None for cell in cells)
                    found.append((-named, line, -len(cells), rank))
        named, line, _, rank = min(found, default=(0, 1, 0, 0))
        if named:
            return line, delimiters[rank]
        remedy = f"Begin the file with a row that names them: {','.join(self.inputs)}"
        self.problem(line, "there is no header that names the plan's inputs", remedy)
        return None

    def table(self, text: str) -> Iterator[tuple[int, dict[str, Json]]]:
        delimiters = ",;\t|"
        if hint := re.match(r'"?sep=([^\w\n" ])"?[,;\t]*\n', text, re.I):
            delimiters, text = hint[1], "\n" + text[hint.end() :]
        if not (found := self.header(text, delimiters)):
            return
        start, delimiter = found
        header: list[str] = []
        names: list[str | None] = []
        rows = []
        for line, cells in _records(text, delimiter):
            if isinstance(cells, csv.Error):
                remedy = 'Close each quoted value, and write a " inside one as "".'
                self.problem(line, f"this row is not valid CSV: {cells}", remedy)
            elif line == start:
                header, names = cells, self._columns(line, cells)
            elif line < start and sum(map(bool, cells)) > 1:  # a lone cell is a title
                self.problem(
                    line, f"this row is above the header on line {start}", "Remove it, or move it down."
                )
            elif line > start and cells != header:
                rows.append((line, cells))
        # A missing column is the header's problem, not each row's.
        self.absent = {name for name in self.inputs if name not in names}
        if rows and re.fullmatch(r"(?:grand )?totals?:?|sum", next(filter(None, rows[-1][1])), re.I):
            self.problem(
                rows.pop()[0], "this looks like a row of totals", "Remove it, or move it up if it is a run."
            )
        # Only commas between columns, and none in the numbers, show that a point is a decimal point.
        numeric = [at for at, name in enumerate(names) if name and self.inputs[name].type == "number"]
        commas = any(
            re.search(r",\d+$", cell) for _, cells in rows for at, cell in enumerate(cells) if at in numeric
        )
        points = delimiter == "," and len(header) > 1 and not commas
        for line, cells in rows:
            if stray := [cell for at, cell in enumerate(cells) if cell and not any(header[at : at + 1])]:
                remedy = f"Name its column, or put quotes round a value that holds {delimiter!r}."
                self.problem(line, f'"{clip(stray[0])}" is in no column of the header', remedy)
                continue
            named = zip(names, cells, strict=False)
            yield line, {name: self._cell(line, name, cell, points) for name, cell in named if name and cell}

    def _columns(self, line: int, header: list[str]) -> list[str | None]:
        names = [self.name(cell) for cell in header]
        absent = [name for name in self.inputs if name not in names]
        for at, (cell, name) in enumerate(zip(header, names, strict=True)):
            # A spare column does no harm, unless it may have been meant for an input that has none.
            if cell and not name and absent:
                remedy = f"{suggest(cell, absent, 'inputs with no column')} Rename or remove the column."
                self.problem(line, f'the column "{clip(cell)}" is not an input of the plan', remedy)
            elif name and name in names[:at]:
                self.problem(line, f'two columns give "{name}"', "Remove one.")
        for name, item in self.inputs.items():
            if name not in names and item.default is None:
                self.problem(line, f'no column gives "{name}"', f"Add one, {_FILL}")
        return names

    def _cell(self, line: int, name: str, cell: str, points: bool) -> str:
        """The value that a spreadsheet shows this way."""
        kind = self.inputs[name].type or "string"
        if formula := re.fullmatch(r'="([^"]*)"', cell):  # how exports keep the zeros of 007
            cell = formula[1]
        if re.fullmatch(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|#+)", cell):
            self.problem(
                line, f'"{name}" is the spreadsheet error {cell}', "Mend the cell and save it again."
            )
        elif kind == "string" and re.fullmatch(r"\d[.,]\d+E\+\d\d", cell):
            remedy = "Format the column as text, enter the value again and save."
            self.problem(line, f'"{name}" is {cell}, a long id that a spreadsheet has rounded', remedy)
        elif kind == "number":
            cell = cell.replace("−", "-")
            if _AMBIGUOUS.fullmatch(cell) and not (points and "." in cell):
                whole, decimal = re.sub("[.,]", "", cell), cell.replace(",", ".")
                message = f'"{name}" is {cell}, which could mean {whole} or {decimal}'
                self.problem(line, message, f"Write {whole}, or {decimal}0 for the decimal.")
                return whole
            if not _AMBIGUOUS.fullmatch(cell) and (number := _GROUPED.fullmatch(cell)):
                return re.sub(r"[^\d+-]", "", number[1]) + (f".{number[3]}" if number[3] else "")
        return cell


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each row that is not blank, or its fault, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = [cell.strip().strip("\ufeff\u200b") for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield line, error
        else:
            if any(cells):
                yield line, cells


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
