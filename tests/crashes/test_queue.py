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


def campaign(folder, kills, fault=""):
    script = f"import sys, crash_queue\n{fault}\nsys.exit(crash_queue.main())"
    env = {**os.environ, "PYTHONPATH": str(BENCHMARKS), "TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", script, "--kills", str(kills)], env=env, capture_output=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_every_commit_is_green_and_lands_once_across_kills(tmp_path):
    figures = campaign(tmp_path, 16)
    assert figures["breach"] is None
    assert figures["kills"] == 16 and figures["conflicts"] and figures["failed checks"]


def test_the_campaign_catches_a_queue_that_lands_what_it_has_not_checked(tmp_path):
    assert campaign(tmp_path, 16, TRUSTS_CANDIDATES)["breach"].startswith("red")
