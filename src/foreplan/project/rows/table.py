"""A table as spreadsheets save it and people type it.

A line is left out only if it cannot be a row. One that could be read in two ways is refused.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from foreplan.errors import ForeplanError
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.plan.words import clip, count, suggest
from foreplan.project.rows.collector import OR_A_DEFAULT, Collector, fold

TITLE = ""  # among a row's unused columns, the name for the lines above the header
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,200 and 1.200 may each be either number
# The whole part, its separator of thousands, and the decimals after the other mark: 1 200,5 or 1,200.5
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\2\d{3})*|[+-]?\d+)(?:(?!\2)[.,](\d+))?")
_RULE = re.compile(r"[-=+:| ─┼]+")  # as Markdown and database clients draw under a header
_REMARK = re.compile(r"\(\d+ rows?(?: affected)?\)|(?:#|//|--) .*", re.S)
_SUBTOTAL = re.compile(r"(?:sub-?|sub |grand )totals?:?", re.I)
_TOTAL = re.compile(r"totals?:?|sum", re.I)


def read_table(collector: Collector, text: str) -> None:
    delimiters = ",;\t|"
    if hint := re.match(r'"?sep=([^\w\n" ])"?[,;\t]*\n', text, re.I):
        delimiters, text = hint[1], "\n" + text[hint.end() :]
    if not (found := _find_header(collector, text, delimiters)):
        return
    start, delimiter = found
    records = {}
    for line, cells in _records(text, delimiter):
        if isinstance(cells, csv.Error):
            remedy = 'Close each quoted value, and write a " inside one as "".'
            collector.problem(line, f"this row is not valid CSV: {cells}", remedy)
        else:
            records[line] = cells
    _Table(collector, records, start, delimiter).read()


def _find_header(collector: Collector, text: str, delimiters: str) -> tuple[int, str] | None:
    """Find the line and the delimiter that give the most names of inputs. That line is the header."""
    found = []
    for rank, delimiter in enumerate(delimiters):
        for line, cells in islice(_records(text, delimiter), 10):
            if isinstance(cells, list):
                named = {collector.name(cell) for cell in cells} - {None}
                found.append((-len(named), line, -len(cells), rank))
    most, line, _, rank = min(found, default=(0, 1, 0, 0))
    if most:
        return line, delimiters[rank]
    remedy = f"Begin the file with a row that names them: {','.join(collector.inputs)}"
    collector.problem(line, "there is no header that names the plan's inputs", remedy)
    return None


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


class _Table:
    def __init__(self, collector: Collector, records: dict[int, list[str]], start: int, delimiter: str):
        self.collector, self.start, self.delimiter = collector, start, delimiter
        self.header = records[start]
        self.names = [collector.name(cell) for cell in self.header]
        self.width = max(at for at, cell in enumerate(self.header, 1) if cell)
        self.above = {line: cells for line, cells in records.items() if line < start}
        below = {line: cells for line, cells in records.items() if line > start}
        self.rows = {line: cells for line, cells in below.items() if not self._is_layout(line, cells)}
        self.numeric = [
            at for at, name in enumerate(self.names) if name and collector.inputs[name].type == "number"
        ]
        # Whether rows leave out their empty last cells, so that a row's length says little.
        self.ragged = any(1 < len(cells) < self.width for cells in self.rows.values())
        # Only commas between columns, and none in the numbers, show that a point is a decimal point.
        numbers = (cells[at] for cells in self.rows.values() for at in self.numeric if at < len(cells))
        commas = any(re.search(r",\d+$", cell) for cell in numbers)
        self.points = delimiter == "," and len(self.header) > 1 and not commas

    def read(self) -> None:
        self._check_header()
        title = self._title()
        last = max(self.rows, default=0)
        for line, cells in self.rows.items():
            if fault := self._not_a_row(cells, line == last) or self._misplaced(cells):
                self.collector.problem(line, *fault)
                continue
            given, unused = dict[str, Json](), {TITLE: title} if title else {}
            for column, name, cell in zip(self.header, self.names, cells, strict=False):
                if cell and name:
                    given[name], fault = self._value(name, cell)
                    if fault:
                        self.collector.problem(line, *fault)
                elif cell:
                    unused[fold(column)] = f"{unused.get(fold(column), '')} {cell}".lstrip()
            self.collector.add(line, given, unused)

    def _is_layout(self, line: int, cells: list[str]) -> bool:
        """The rule under the header, or the header again, as where two files were joined."""
        if line == self.start + 1 and _is_rule(cells):
            return True
        return sum(map(bool, cells)) > 1 and _words(cells) == _words(self.header)

    def _check_header(self) -> None:
        collector, line = self.collector, self.start
        absent = [name for name in collector.inputs if name not in self.names]
        collector.without_column = set(absent)
        for at, (cell, name) in enumerate(zip(self.header, self.names, strict=True)):
            # A spare column does no harm, unless it may have been meant for an input that has none.
            if cell and not name and absent:
                remedy = f"{suggest(cell, absent, 'inputs with no column')} Rename or remove the column."
                collector.problem(line, f'the column "{clip(cell)}" is not an input of the plan', remedy)
            elif name and name in self.names[:at]:
                collector.problem(line, f'two columns give "{name}"', "Remove one.")
        for name in absent:
            if collector.inputs[name].default is None:
                collector.problem(line, f'no column gives "{name}"', f"Add one, {OR_A_DEFAULT}")

    def _title(self) -> str:
        """The title above the header.

        A data row up there is refused, since sorting a sheet together with its header moves rows above it.
        """
        titles = []
        undelimited = self.width > 1 and all(len(cells) >= self.width for cells in self.rows.values())
        for line, cells in self.above.items():
            filled = [cell for cell in cells if cell]
            if _is_rule(cells):
                continue
            if len(filled) == 1 and ((undelimited and len(cells) == 1) or self._reading(cells) is None):
                self.collector.notice(line, f'"{clip(filled[0])}" is taken for a title, and is not run')
                titles += filled
            else:
                message = f"this row is above the header on line {self.start}"
                self.collector.problem(line, message, "Move it down if it is to be run, or else remove it.")
        return " ".join(titles)

    def _not_a_row(self, cells: list[str], last: bool) -> tuple[str, str] | None:
        filled = [cell for cell in cells if cell]
        if _SUBTOTAL.fullmatch(filled[0]) or (last and _TOTAL.fullmatch(filled[0])):
            return "this looks like a row of totals", "Remove it, or move it up if it is a run."
        if _is_rule(cells) or (len(cells) == 1 and _REMARK.fullmatch(filled[0])):
            return f'"{clip(filled[0])}" does not look like a row', "Remove the line."
        if set(map(self.collector.name, filled)) >= set(self.names) - {None}:
            return "this looks like a second header", f"Keep only the one on line {self.start}."
        return None

    def _misplaced(self, cells: list[str]) -> tuple[str, str] | None:
        """Why the row's cells may not be in their own columns."""
        header, delimiter = self.header, self.delimiter
        quote = f"Put quotes round a value that holds {delimiter!r}"
        if stray := [cell for at, cell in enumerate(cells) if cell and not any(header[at : at + 1])]:
            return f'"{clip(stray[0])}" is in no column of the header', f"{quote}, or name its column."
        if any("\n" in cell and delimiter in (cell[0], cell[-1]) for cell in cells):
            return 'a lone " joins this row to a later one', 'Write the value out, or a quote as """".'
        size = f"this row has {count(len(cells), 'cell')}, and the header has {len(header)}"
        if len(cells) > len(header):
            return size, f"{quote}, or remove the spare {delimiter!r}."
        if len(cells) < self.width and self._may_be_shifted(cells):
            return size, f"Add a {delimiter!r} for each empty cell, or remove the line if it is no row."
        for at in self.numeric if self.ragged and delimiter == "," else ():
            joined = ",".join(cells[at : at + 2])
            if at + 1 not in self.numeric and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}(\.\d+)?", joined):
                return (
                    f"{joined} may be one number or two cells",
                    f"{quote}, or give every row all its cells.",
                )
        return None

    def _may_be_shifted(self, cells: list[str]) -> bool:
        """Whether a short row would also be valid with its missing cells elsewhere than at the end."""
        if len(cells) == 1 and not self.ragged:
            return True  # a lone cell is as likely to be a footnote
        gap, plain = [""] * (self.width - len(cells)), self._reading(cells)
        others = (self._reading([*cells[:at], *gap, *cells[at:]]) for at in range(len(cells)))
        return any(other not in (None, plain) for other in others)

    def _reading(self, cells: list[str]) -> dict[str, Json] | None:
        """The inputs that these cells would give, if they can be a row."""
        named = zip(self.names, cells, strict=False)
        try:
            return bind(self.collector.plan, {n: self._value(n, cell)[0] for n, cell in named if n and cell})
        except ForeplanError:
            return None

    def _value(self, name: str, cell: str) -> tuple[str, tuple[str, str] | None]:
        """Undo a spreadsheet's formatting of a cell. Gives the value, and any (problem, remedy)."""
        kind = self.collector.inputs[name].type or "string"
        if formula := re.fullmatch(r'="([^"]*)"', cell):  # how exports keep the zeros of 007
            cell = formula[1]
        if re.fullmatch(r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|#+)", cell):
            return cell, (f'"{name}" is the spreadsheet error {cell}', "Mend the cell and save it again.")
        if kind == "string" and re.fullmatch(r"\d[.,]\d+E\+\d\d", cell):
            remedy = "Format the column as text, enter the value again and save."
            return cell, (f'"{name}" is {cell}, a long id that a spreadsheet has rounded', remedy)
        if kind == "number":
            cell = cell.replace("−", "-")
            if _AMBIGUOUS.fullmatch(cell) and not (self.points and "." in cell):
                whole, decimal = re.sub("[.,]", "", cell), cell.replace(",", ".")
                message = f'"{name}" is {cell}, which could mean {whole} or {decimal}'
                return whole, (message, f"Write {whole}, or {decimal}0 for the decimal.")
            if not _AMBIGUOUS.fullmatch(cell) and (number := _GROUPED.fullmatch(cell)):
                return re.sub(r"[^\d+-]", "", number[1]) + (f".{number[3]}" if number[3] else ""), None
        return cell, None


def _is_rule(cells: list[str]) -> bool:
    drawn = "".join(cells)
    return len(drawn) > 1 and bool(_RULE.fullmatch(drawn))


def _words(cells: list[str]) -> str:
    return "\n".join(map(fold, cells)).rstrip()
