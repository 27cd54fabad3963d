"""Foreplan's own cost for each landed step, in a repository of 5,000 files.

    python benchmarks/landing.py [--files N] [--steps N]

Each step is a command agent that appends a line to a file, with `true` as its check, so nearly all
of the time is Foreplan's: the lane, saving, the merge queue, the journal. The first run of each
shape also makes its lanes. Exits 1 if the median of the later runs is over 0.1 s for a step.
Processor time, which includes git's, and the count of git's processes say more on a busy machine.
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

TARGET = 0.1
RUNS = 3  # after the first
STARTED = []  # an entry for each git process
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


def count_git(event, args):
    if event == "subprocess.Popen" and args[0] == "git":
        STARTED.append(None)


def meters():
    return time.perf_counter(), sum(os.times()[:4]), len(STARTED)


def measure(folder, steps, lanes):
    """The seconds, processor seconds and git processes for each step, in each run."""
    listed = [{"id": f"m{n}", "writes": [f"src/0/m{n}.py"], "check": ["true"]} for n in range(steps)]
    plan = Plan.from_dict({"title": "Land", "on_failure": "stop", "steps": listed})
    agents = {"append": {"command": AGENT}}
    with Project(folder, lanes=lanes, agents=agents, roles={"executor": "append"}) as project:
        project.approve(plan, by="benchmark")
        for _ in range(1 + RUNS):
            before = meters()
            result = project.run(plan, again=True)
            used = [(now - then) / steps for now, then in zip(meters(), before, strict=True)]
            assert result.state == "done", result.reason
            assert int(git(folder, "rev-list", "--count", f"HEAD..{result.branch}")) == steps
            yield used


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    print(f"{args.files:,} files, {args.steps} steps; {platform.platform()}, {os.cpu_count()} cores")
    sys.addaudithook(count_git)
    worst = 0.0
    for lanes in (1, 4):
        with tempfile.TemporaryDirectory() as base:
            os.environ.update(XDG_CACHE_HOME=f"{base}/cache", FOREPLAN_STATE=f"{base}/state")
            repository(folder := Path(base, "project"), args.files)
            first, *later = measure(folder, args.steps, lanes)
        seconds, processor, calls = map(statistics.median, zip(*later, strict=True))
        worst = max(worst, seconds)
        print(
            f"lanes = {lanes}: {seconds:.3f} s a step, {processor:.3f} s of processor time, "
            f"{calls:.1f} git processes (medians of {RUNS}); first run {first[0]:.3f} s"
        )
    return worst > TARGET


if __name__ == "__main__":
    sys.exit(main())
