"""Short campaigns on features in combination, and the same against a store that was broken on purpose."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
OVERLOOKS_CRASHED_RUNS = """
from foreplan.journal.sql.calls import Calls
enter = Calls._enter
def at_stops_only(self, name, run, since, covered):
    if covered or run.stop is not None:
        enter(self, name, run, since, covered)
Calls._enter = at_stops_only"""


def campaign(folder, kind, kills, *options, fault=""):
    script = f"import sys, crash_together\n{fault}\nsys.exit(crash_together.main())"
    env = {**os.environ, "PYTHONPATH": str(BENCHMARKS), "TMPDIR": str(folder)}
    command = [sys.executable, "-c", script, kind, "--kills", str(kills), *options]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout and not done.stderr, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(params=["sqlite", "postgres"])
def journal(request):
    if request.param == "sqlite":
        return ()
    server = request.getfixturevalue("postgres")
    return "--journal", server.url(server.database())


def test_steered_copies_land_green_and_once_across_kills(tmp_path, journal):
    figures = campaign(tmp_path, "code", 4, *journal)
    assert figures["breach"] is None
    assert figures["revisions"] and figures["redos"]


def test_a_new_policy_counts_the_calls_of_crashed_and_forgotten_runs(tmp_path, journal):
    figures = campaign(tmp_path, "policy", 8, *journal)
    assert figures["breach"] is None and figures["refused"]


def test_the_campaign_catches_a_policy_that_overlooks_crashed_runs(tmp_path):
    assert campaign(tmp_path, "policy", 40, fault=OVERLOOKS_CRASHED_RUNS)["breach"].startswith("miscounted")
