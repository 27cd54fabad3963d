"""`foreplan report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output
from foreplan.cli.common import AsJson, reading, run_id
from foreplan.project import report as metrics
from foreplan.project import report_page


def report(
    run: Annotated[str | None, Parameter(help="The run's id. The default is every run.")] = None,
    /,
    *,
    html: Annotated[Path | None, Parameter(help="Write the report to this file, as one web page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Report failures, replans, recoveries, checks, cost and time, for a run or the project."""
    with reading() as parts:
        run = run and run_id(parts, run)
        made = metrics.report(parts, run)
    if html is not None:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(report_page.html(made, run or parts.root.name), encoding="utf-8")
        output.say(f"Wrote {html}")
    if as_json:
        output.emit(made.to_dict())
    elif html is None:
        empty = not (made.runs or made.usage)
        output.say("No plan has been run in this project yet." if empty else report_page.text(made))
