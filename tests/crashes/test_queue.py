"""A short crash campaign on the merge queue, and the same against a queue that was broken on purpose."""

import json
import os
import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
TRUSTS_CANDIDATES = """
from foreplan.executors.judging import Judge, Outcome
async def passes(self, attempt):
    return Outcome()
Judge._verify = passes"""


def campaign(folder, kills, fault="", seed=1):
    script = f"import sys, crash_queue\n{fault}\nsys.exit(crash_queue.main())"
    env = {**os.environ, "PYTHONPATH": str(BENCHMARKS), "TMPDIR": str(folder)}
    options = ("--kills", str(kills), "--seed", str(seed))
    done = subprocess.run([sys.executable, "-c", script, *options], env=env, capture_output=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_every_commit_is_green_and_lands_once_across_kills(tmp_path):
    unmet = {"conflicts", "failed checks"}
    for seed in range(1, 9):  # a kill may come just before either, so it may take more than one
        figures = campaign(tmp_path, 16, seed=seed)
        assert (figures["breach"], figures["kills"]) == (None, 16)
        if not (unmet := {what for what in unmet if not figures[what]}):
            break
    assert not unmet


def test_the_campaign_catches_a_queue_that_lands_what_it_has_not_checked(tmp_path):
    # It ends at the first breach. A kill may spare a run, since the next attempt mends the broken work.
    assert campaign(tmp_path, 200, TRUSTS_CANDIDATES)["breach"].startswith("red")
