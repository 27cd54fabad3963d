"""The wide benchmark still drives each interface. Its times are not judged here."""

import subprocess
import sys
from pathlib import Path


def test_it_prints_a_row_for_each_interface_that_offers_a_feature():
    command = [sys.executable, "-m", "benchmarks.wide", "--features", "status", "undo", "--stores", "sqlite"]
    done = subprocess.run(
        [*command, "--scale", "0", "--rounds", "1"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "| sqlite |" in line]
    assert {(row[0], row[1]) for row in rows if "failed |" not in row} == {
        *(("| status", interface) for interface in ("api", "cli", "page", "mcp")),
        *(("| undo", interface) for interface in ("api", "cli")),
    }, done.stderr
