"""A report as text and as a web page, both laid out from the same tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from html import escape

from foreplan.plan.durations import spell
from foreplan.plan.words import clip
from foreplan.project.report import Report, Row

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
_CAUSES = {"failure": "a failure", "assumption": "an assumption", "person": "a person"}
_WORDS = {"outside_state": "outside state", "assumptions": "in assumptions", "approvals": "in approvals"}
_WORDS |= {"retry": "by a retry", "revision": "by a revision", "probe": "by a probe", "person": "by a person"}
_WORDS |= {"crash": "after a crash"}
_COLOURED = {"State", "Verdict", "Outcome"}  # their values are Foreplan's own words


@dataclass(frozen=True)
class _Table:
    title: str
    summary: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def _figures(report: Report) -> dict[str, str]:
    total = {
        name: sum(getattr(spending, name) for spending in report.usage.values())
        for name in ("calls", "usd", "unpriced")
    }
    return {
        "Success rate": _percent(report.success_rate),
        "Failures": f"{len(report.failures):,}",
        "Replans": f"{len(report.replans):,}",
        "Model calls": f"{total['calls']:,}",
        "Cost": _cost(total),
    }


def _tables(report: Report) -> Iterator[_Table]:
    def listed(title: str, summary: str, columns: list[str], rows: list[Row], *keys: str) -> _Table:
        first = len(report.runs) == 1  # then no row needs to name its run
        cells = [[str(row[key] or "") for key in ("run", *keys)[first:]] for row in rows]
        return _Table(title, summary, ["Run", *columns][first:], cells)

    runs, checks = report.runs, report.checks
    yield _Table(
        "Runs",
        _counts(Counter(run["state"] for run in runs)),
        ["Run", "State", "Steps", "Time", "Model calls", "Replans", "Cost"],
        [
            [
                *(run["run"], run["state"], f"{run['steps_finished']:,}/{run['steps']:,}"),
                *(spell(run["seconds"]), f"{run['usage']['calls']:,}", str(run["replans"])),
                _cost(run["usage"]),
            ]
            for run in reversed(runs)
        ],
    )
    failures = [row | {"class": row["class"].replace("_", " ")} for row in reversed(report.failures)]
    summary = _counts(report.failures_by_class)
    yield listed("Failures", summary, ["Step", "Class", "Reason"], failures, "step", "class", "reason")
    causes = Counter(f"for {_CAUSES[row['cause']]}" for row in report.replans)
    yield listed(
        "Replans",
        _counts(causes),
        ["Cause", "Subject", "Outcome", "Evidence"],
        report.replans[::-1],
        *("cause", "subject", "outcome", "evidence"),
    )
    yield _Table("Recoveries", _counts(report.recoveries))
    yield _Table("Stale state", _counts(report.stale_state))
    yield listed(
        "Repeated effects",
        _counts(Counter(row["effect"] for row in report.repeated_effects)),
        ["Step", "Effect", "Attempt"],
        sorted(report.repeated_effects, key=lambda row: row["effect"] != "once"),
        *("step", "effect", "attempt"),
    )
    yield listed(
        "Checks",
        f"{checks['passed']:,} of {checks['passed'] + checks['failed']:,} passed. "
        f"Steps done with no check: {checks['unchecked_steps']:,}.",
        ["Verdict", "Acceptance check", "Evidence"],
        [row | {"ok": "passed" if row["ok"] else "failed"} for row in reversed(report.acceptance)],
        *("ok", "check", "evidence"),
    )
    yield _Table(
        "Tokens and cost",
        _caching(report),
        ["Role", "Calls", "Input", "Cached", "Output", "Cost"],
        [
            [role, *(f"{n:,}" for n in (s.calls, s.input_tokens, s.cached_tokens, s.output_tokens)), cost]
            for role, s in sorted(report.usage.items())
            for cost in [_cost(asdict(s))]
        ],
    )
    holds = sorted(((time, hold) for hold, time in report.holds.items() if time >= 0.05), reverse=True)
    summary = ", ".join(f"{hold} {spell(time)}" for time, hold in holds)
    yield _Table("Time lost to holds", f"{summary or 'none'}.")
    estimates = sorted(report.estimates, key=lambda row: -abs(row["actual"] - row["estimate"]))
    planned, actual = (spell(sum(row[key] for row in estimates)) for key in ("estimate", "actual"))
    yield listed(
        "Estimate against actual",
        f"{planned} estimated, {actual} taken." if estimates else "no finished step has an effort.",
        ["Step", "Estimate", "Actual"],
        [row | {key: spell(row[key]) for key in ("estimate", "actual")} for row in estimates],
        *("step", "estimate", "actual"),
    )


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


def _cost(usage: Row) -> str:
    if usage["unpriced"] and not usage["usd"]:
        return "unknown"
    dollars = f"${usage['usd']:,.{4 if 0 < usage['usd'] < 0.01 else 2}f}"
    return f"over {dollars}" if usage["unpriced"] else dollars


def _rest(table: _Table, shown: int) -> str:
    return f"{len(table.rows) - shown:,} more are in --json." if len(table.rows) > shown else ""


def text(report: Report) -> str:
    lines = ["   ".join(f"{name}: {value}" for name, value in _figures(report).items())]
    for table in _tables(report):
        lines += ["", f"{table.title}: {table.summary}"]
        rows = [
            [
                clip(" ".join(cell.split()), 60 if column in _PROSE else 200)
                for column, cell in zip(table.columns, row, strict=True)
            ]
            for row in ([table.columns, *table.rows[:TEXT_ROWS]] if table.rows else ())
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(table.columns, row, widths, strict=True)
            padded = (cell.rjust(n) if column in _NUMBERS else cell.ljust(n) for column, cell, n in cells)
            lines.append(f"  {'  '.join(padded)}".rstrip())
        if rest := _rest(table, TEXT_ROWS):
            lines.append(f"  {rest}")
    return "\n".join(lines)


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

    rows = [("th", table.columns), *(("td", row) for row in table.rows[:PAGE_ROWS])]
    body = "".join(
        f"<tr>{''.join(cell(tag, *pair) for pair in zip(table.columns, row, strict=True))}</tr>\n"
        for tag, row in rows
    )
    summary = f"{table.summary[:1].upper()}{table.summary[1:]} {_rest(table, PAGE_ROWS)}".strip()
    grid = f"<table>{body}</table>" if table.rows else ""
    return f"<section><h2>{table.title}</h2><p>{_safe(summary)}</p>{grid}</section>\n"


def _safe(value: str) -> str:
    return escape("\n".join(clip(line, 400) for line in value.strip().expandtabs(4).splitlines()))
