"""One-second steps through a real Temporal server, with one worker and with four.

    FOREPLAN_TEST_TEMPORAL=DIR python benchmarks/workers.py

Each worker is a process in a folder of its own, and takes one step at a time.
"""

import argparse
import os
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from foreplan import Plan, Project

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.temporal import Server, Site, serving


def timed(site: Site, steps: int, queue: str) -> float:
    sleeps = [{"id": f"s{number}", "run": "sleep 1", "queue": queue} for number in range(steps)]
    plan = Plan.from_dict({"title": "Sleep", "steps": sleeps})
    with Project(site.root, model="none", lanes=8) as project:
        project.approve(plan, by="benchmark")
        began = time.monotonic()
        result = project.run(plan, again=True)
        assert result.state == "done", result.reason
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    times: dict[int, list[float]] = {1: [], 4: []}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        try:
            server = Server(folder)
        except LookupError as why:
            sys.exit(f"no Temporal: {why}")
        stack.callback(server.kill)
        site = Site(Path(folder), server.start(), os.defpath)
        for count in times:
            for number in range(count):
                worker = site.start(
                    f"worker-{count}-{number}", "worker", "--queue", f"q{count}", "--lanes", "1"
                )
                stack.callback(worker.kill)
        for worker in site.running:
            serving(worker)
        timed(site, 4, "q4")  # loads what the coordinator imports
        for _ in range(options.rounds):  # in turns, so that other load falls on both alike
            for count, taken in times.items():
                taken.append(timed(site, options.steps, f"q{count}"))
                print(f"{count} worker(s): {taken[-1]:.2f} s", flush=True)
    one, four = map(statistics.median, times.values())
    print(f"{options.steps} steps, median: {one:.2f} s with one, {four:.2f} s with four: {one / four:.2f}x")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
