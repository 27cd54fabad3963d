"""Foreplan's own cost for each landed step, in a repository of 5,000 files.

    python benchmarks/landing.py [--files N] [--steps N]

Each step is a command agent that appends a line to a file, with `true` as its check, so nearly all
of the time is Foreplan's: the lane, saving, the merge queue, the journal. The first run of each
shape also makes its lanes. Exits 1 if the median of the later runs is 0.5 s or more for a step.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from foreplan import Plan, Project

TARGET = 0.5
RUNS = 3  # after the first
AGENT = ["sh", "-c", 'cat >/dev/null; echo "# changed" >>"src/0/$FOREPLAN_STEP.py"']


def git(folder, *args):
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    return subprocess.check_output(["git", *identity, *args], cwd=folder, text=True)


def repository(folder, files):
    for number in range(files):
        path = folder / f"src/{number // 50}/m{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 200)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")


def measure(folder, steps, lanes):
    """Seconds for each step, in each run."""
    listed = [{"id": f"m{n}", "writes": [f"src/0/m{n}.py"], "check": ["true"]} for n in range(steps)]
    plan = Plan.from_dict({"title": "Land", "on_failure": "stop", "steps": listed})
    agents = {"append": {"command": AGENT}}
    with Project(folder, lanes=lanes, agents=agents, roles={"executor": "append"}) as project:
        project.approve(plan, by="benchmark")
        for _ in range(1 + RUNS):
            started = time.perf_counter()
            result = project.run(plan, again=True)
            seconds = time.perf_counter() - started
            assert result.state == "done", result.reason
            assert int(git(folder, "rev-list", "--count", f"HEAD..{result.branch}")) == steps
            yield seconds / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    print(f"{args.files:,} files, {args.steps} steps; {platform.platform()}, {os.cpu_count()} cores")
    worst = 0.0
    for lanes in (1, 4):
        with tempfile.TemporaryDirectory() as base:
            os.environ.update(XDG_CACHE_HOME=f"{base}/cache", FOREPLAN_STATE=f"{base}/state")
            repository(folder := Path(base, "project"), args.files)
            first, *later = measure(folder, args.steps, lanes)
        worst = max(worst, median := statistics.median(later))
        print(f"lanes = {lanes}: {median:.3f} s a step (median of {RUNS}); first run {first:.3f} s")
    return worst >= TARGET


if __name__ == "__main__":
    sys.exit(main())
