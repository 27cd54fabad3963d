"""A report as text and as a web page, both laid out from the same tables."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from foreplan.cli.layout import columns, hanging, packed
from foreplan.cli.output import Line
from foreplan.plan.durations import spell
from foreplan.plan.words import clip, printable
from foreplan.views.report import Report, Row
from foreplan.views.usage import Spending, total
from foreplan.views.wording import cost

TEXT_ROWS, PAGE_ROWS = 12, 500  # the JSON has every row

_STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b1f27; --dim: #5a6373;
  --line: #e0e3e9; --good: #17753c; --bad: #b42a20 }
@media (prefers-color-scheme: dark) { :root { --page: #12151a; --card: #1b1f27; --ink: #e5e8ee;
  --dim: #9aa4b5; --line: #2e3440; --good: #62c98a; --bad: #f58a80 } }
body { margin: 0 auto; padding: 2rem 1rem; max-width: 66rem; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif }
h1 { font-size: 1.5rem; margin: 0 0 1.25rem; overflow-wrap: anywhere }
h2 { font-size: 1rem; margin: 0 }
p, dt, th { color: var(--dim); font-weight: 400 }
p { margin: .2rem 0 0 }
dl { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: .75rem; margin: 0 }
dd { margin: 0; font-size: 1.5rem; font-weight: 600 }
dl div, section { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: 1rem }
section { margin-top: .75rem; overflow-x: auto }
table { border-collapse: collapse; width: 100%; margin-top: .6rem; font-variant-numeric: tabular-nums }
th, td { padding: .35rem 1.25rem .35rem 0; text-align: left; vertical-align: top; white-space: nowrap }
th:last-child, td:last-child { padding-right: 0 }
td { border-top: 1px solid var(--line) }
.number { text-align: right }
.prose div { white-space: pre-wrap; overflow-wrap: anywhere; min-width: 18rem; max-height: 9em;
  overflow: auto }
.done, .passed, .adopted { color: var(--good) }
.failed, .abandoned { color: var(--bad) }
"""
_NUMBERS = {"Steps", "Time", "Calls", "Model calls", "Replans", "Cost", "Input", "Cached", "Output"}
_NUMBERS |= {"Attempt", "Estimate", "Actual"}
_PROSE = {"Reason", "Evidence", "Acceptance check"}
_WIDEST_PROSE, _NARROWEST_PROSE = 60, 16  # in the text
_CAUSES = {"failure": "a failure", "assumption": "an assumption", "person": "a person"}
_WORDS = {"outside_state": "outside state", "assumptions": "in assumptions", "approvals": "in approvals"}
_WORDS |= {"retry": "by a retry", "revision": "by a revision", "probe": "by a probe", "person": "by a person"}
_WORDS |= {"crash": "after a crash"}
_COLOURED = {"State", "Verdict", "Outcome"}  # their values are Foreplan's own words


@dataclass(frozen=True)
class _Table:
    title: str
    summary: str
    rows: Sequence[dict[str, str]] = ()  # each has a cell under every column's name


def _figures(report: Report) -> dict[str, str]:
    spent = total(report.usage.values())
    return {
        "Success rate": _percent(report.success_rate),
        "Failures": f"{len(report.failures):,}",
        "Replans": f"{len(report.replans):,}",
        "Model calls": f"{spent.calls:,}",
        "Cost": cost(spent),
    }


def _tables(report: Report) -> Iterator[_Table]:
    def cells(rows: Iterable[Row], *keys: str) -> list[dict[str, str]]:
        keys = keys if len(report.runs) == 1 else ("run", *keys)
        return [{key.capitalize(): str(row[key] or "") for key in keys} for row in rows]

    states = Counter(run["state"] for run in report.runs)
    troubled_first = sorted(report.runs, key=lambda run: run["state"] != "done")[::-1]
    yield _Table("Runs", _counts(states), [_run(run) for run in troubled_first])

    failures = (row | {"class": row["class"].replace("_", " ")} for row in reversed(report.failures))
    yield _Table("Failures", _counts(report.failures_by_class), cells(failures, "step", "class", "reason"))

    causes = Counter(f"for {_CAUSES[row['cause']]}" for row in report.replans)
    replans = cells(reversed(report.replans), "cause", "subject", "outcome", "evidence")
    yield _Table("Replans", _counts(causes), replans)
    yield _Table("Recoveries", _counts(report.recoveries))
    yield _Table("Stale state", _counts(report.stale_state))

    repeats = sorted(report.repeated_effects, key=lambda row: row["effect"] != "once")
    effects = Counter(row["effect"] for row in repeats)
    yield _Table("Repeated effects", _counts(effects), cells(repeats, "step", "effect", "attempt"))

    passed, failed, unchecked = (report.checks[key] for key in ("passed", "failed", "unchecked_steps"))
    summary = f"{passed:,} of {passed + failed:,} passed. Steps done with no check: {unchecked:,}."
    verdicts = (
        row | {"verdict": "passed" if row["ok"] else "failed", "acceptance check": row["check"]}
        for row in reversed(report.acceptance)
    )
    yield _Table("Checks", summary, cells(verdicts, "verdict", "acceptance check", "evidence"))
    yield _Table("Tokens and cost", _caching(report), [_role(*pair) for pair in sorted(report.usage.items())])

    holds = sorted(((time, hold) for hold, time in report.holds.items() if time >= 0.05), reverse=True)
    summary = ", ".join(f"{hold} {spell(time)}" for time, hold in holds)
    yield _Table("Time lost to holds", f"{summary or 'none'}.")

    estimates = sorted(report.estimates, key=lambda row: -abs(row["actual"] - row["estimate"]))
    planned, actual = (spell(sum(row[key] for row in estimates)) for key in ("estimate", "actual"))
    summary = f"{planned} estimated, {actual} taken." if estimates else "no finished step has an effort."
    spelt = (row | {key: spell(row[key]) for key in ("estimate", "actual")} for row in estimates)
    yield _Table("Estimate against actual", summary, cells(spelt, "step", "estimate", "actual"))


def _run(run: Row) -> dict[str, str]:
    return {
        "Run": run["run"],
        "State": run["state"],
        "Steps": f"{run['steps_finished']:,}/{run['steps']:,}",
        "Time": spell(run["seconds"]),
        "Model calls": f"{run['usage']['calls']:,}",
        "Replans": str(run["replans"]),
        "Cost": cost(Spending(**run["usage"])),
    }


def _role(role: str, spent: Spending) -> dict[str, str]:
    return {
        "Role": role,
        "Calls": f"{spent.calls:,}",
        "Input": f"{spent.input_tokens:,}",
        "Cached": f"{spent.cached_tokens:,}",
        "Output": f"{spent.output_tokens:,}",
        "Cost": cost(spent),
    }


def _caching(report: Report) -> str:
    if report.cache_hit_rate is None:
        return "no tokens were counted." if report.usage else "no model calls."
    return f"{_percent(report.cache_hit_rate)} of input tokens came from the cache."


def _counts(counts: dict[str, int]) -> str:
    most = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return (", ".join(f"{count:,} {_WORDS.get(name, name)}" for name, count in most if count) or "none") + "."


def _percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"  # never rounded to all or none


def _rest(table: _Table, shown: int) -> str:
    return f"{len(table.rows) - shown:,} more are in --json." if len(table.rows) > shown else ""


def text(report: Report) -> Iterator[Line]:
    yield from packed([], ((f"{name}:", value) for name, value in _figures(report).items()))
    for table in _tables(report):
        yield []
        yield from hanging([(f"{table.title}: ", "bold")], table.summary)
        if table.rows:
            yield from _grid(table.rows[:TEXT_ROWS])
        if rest := _rest(table, TEXT_ROWS):
            yield ["  ", rest]


def _grid(given: Sequence[dict[str, str]]) -> Iterator[Line]:
    """Prose is cut to fit the screen. A run's id never is: if need be, it stands above its rows."""
    heads = {column: column for column in given[0]}
    rows = [
        {column: printable(" ".join(cell.split())) for column, cell in row.items()} for row in (heads, *given)
    ]
    widths = {column: max(len(row[column]) for row in rows) for column in heads}
    prose = _PROSE & heads.keys()
    needed = sum(2 + (_NARROWEST_PROSE if column in prose else width) for column, width in widths.items())
    spare = (columns() or sys.maxsize) - needed
    if above := spare < 0 and "Run" in widths:
        spare += widths.pop("Run")
    for column in prose:
        widths[column] = min(widths[column], _NARROWEST_PROSE + max(spare, 0) // len(prose), _WIDEST_PROSE)
    for before, row in zip([rows[0], *rows], rows, strict=False):
        if above and row["Run"] != before["Run"]:
            yield ["  ", row["Run"]]
        cells = (
            f"{clip(row[c], width):{'>' if c in _NUMBERS else '<'}{width}}" for c, width in widths.items()
        )
        yield ["    " if above else "  ", ("  ".join(cells).rstrip(), "dim" if row is rows[0] else "")]


def html(report: Report, subject: str) -> str:
    """One page that loads nothing and runs nothing."""
    title = _safe(f"Foreplan report: {subject}")
    figures = "".join(f"<div><dt>{k}</dt><dd>{_safe(v)}</dd></div>" for k, v in _figures(report).items())
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
        """style-src 'unsafe-inline'">\n"""
        f"<title>{title}</title><style>{_STYLE}</style></head>\n"
        f"<body><main><h1>{title}</h1><dl>{figures}</dl>\n{''.join(map(_section, _tables(report)))}"
        "</main></body></html>\n"
    )


def _section(table: _Table) -> str:
    def cell(tag: str, column: str, value: str) -> str:
        style = "number" if column in _NUMBERS else "prose" if column in _PROSE else ""
        style = _safe(value) if column in _COLOURED else style
        return f'<{tag} class="{style}"><div>{_safe(value)}</div></{tag}>'

    def line(tag: str, cells: dict[str, str]) -> str:
        return f"<tr>{''.join(cell(tag, *pair) for pair in cells.items())}</tr>\n"

    grid = ""
    if table.rows:
        head = line("th", {column: column for column in table.rows[0]})
        grid = f"<table>{head}{''.join(line('td', row) for row in table.rows[:PAGE_ROWS])}</table>"
    summary = f"{table.summary[:1].upper()}{table.summary[1:]} {_rest(table, PAGE_ROWS)}".strip()
    return f"<section><h2>{table.title}</h2><p>{_safe(summary)}</p>{grid}</section>\n"


def _safe(value: str) -> str:
    return escape("\n".join(clip(line, 400) for line in value.strip().expandtabs(4).splitlines()))
