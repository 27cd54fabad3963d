"""The cost of a step as plans grow, and the time to resume and to start.

    python benchmarks/scale.py [--sizes 10000 100000]

The plan has layers of 100 async no-op steps, each needing one step of the layer before, on 64 lanes.
With `writes` or resources it is one layer, so that every step waits on the others. The time covers
approving and running. The last row needs the `peers` dependency group.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 9
KINDS = {
    "plain": lambda n: {"needs": [f"s{n - 100}"] if n >= 100 else []},
    "overlapping writes": lambda n: {"writes": [f"d{n % 32}/**" if n % 10 == 0 else f"d{n % 32}/f{n}"]},
    "resources": lambda n: {"uses": [f"r{n % 32}"]},
}
TOOLS = """
import time
from foreplan import tool

@tool
async def work() -> None: ...

@tool
async def now() -> float:
    return time.time()
"""


def build(folder, kind, size, *last):
    from foreplan import Plan

    (folder / "tools.py").write_text(TOOLS)
    (folder / "foreplan.toml").write_text('tools = ["tools.py"]\nlanes = 64\n')
    steps = [{"id": f"s{n}", "tool": "work", **KINDS[kind](n)} for n in range(size)]
    return Plan.from_dict({"title": "Benchmark", "steps": [*steps, *last]})


def grow(folder, kind, size):
    from foreplan import Project

    plan = build(folder, kind, size)
    with Project(folder, model="none") as project:
        began = time.perf_counter()
        project.approve(plan, by="benchmark")
        assert project.run(plan).state == "done"
        seconds = time.perf_counter() - began
    stored = sum(file.stat().st_size for file in (folder / ".foreplan").glob("journal.db*"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds / size * 1e6, stored / size, peak / 2**20


def command(folder, *arguments):
    """A fresh process's seconds, the time at which it began, and its output."""
    began = time.time()
    environment = {
        "FOREPLAN_MODEL": "none",
        "HOME": str(folder),
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    output = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True)
    return time.time() - began, began, output.stdout


def resume(folder, size):
    """From starting `foreplan resume` to its first tool call, with all other steps finished."""
    build(folder, "plain", size, {"id": "last", "tool": "now", "confirm": True}).save(folder / "big.md")
    command(folder, "-m", "foreplan", "run", "big.md", "--yes")
    command(folder, "-m", "foreplan", "answer", "big", "last", "--yes")
    _, began, output = command(folder, "-m", "foreplan", "resume", "big", "--json")
    return json.loads(output)["steps"][-1]["output"] - began


def start(folder):
    """Each round answers another of the run's gates."""
    gates = [{"id": f"g{n}", "tool": "work", "confirm": True} for n in range(ROUNDS)]
    build(folder, "plain", 1, *gates).save(folder / "small.md")
    ran = command(folder, "-m", "foreplan", "run", "small.md", "--yes", "--json")
    assert json.loads(ran[2])["state"] == "waiting"

    def one_round(number):
        commands = {
            "`foreplan --help`": ("-m", "foreplan", "--help"),
            "`foreplan status RUN`, ten steps": ("-m", "foreplan", "status", "small"),
            "`foreplan show PLAN`": ("-m", "foreplan", "show", "small.md"),
            "`foreplan answer RUN STEP --yes`": ("-m", "foreplan", "answer", "small", f"g{number}", "--yes"),
            "`import langgraph.graph`": ("-c", "import langgraph.graph; print(1)"),
        }
        return {name: command(folder, *arguments) for name, arguments in commands.items()}

    rounds = [one_round(number) for number in range(ROUNDS)]
    return {name: statistics.median(r[name][0] for r in rounds) for name in rounds[0] if rounds[0][name][2]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fresh = lambda: Path(tempfile.mkdtemp(dir=scratch))  # noqa: E731
        if options.one:
            print(json.dumps(grow(fresh(), *json.loads(options.one))))
            return
        print("| Plan | Steps | µs a step | Journal bytes a step | Peak memory, MiB |\n|---|--:|--:|--:|--:|")
        for kind in KINDS:
            for size in options.sizes:
                found = subprocess.check_output([sys.executable, __file__, "--one", json.dumps([kind, size])])
                print(
                    f"| {kind} | {size:,} |", *(f"{value:,.0f} |" for value in json.loads(found)), flush=True
                )
        print("\n| Command | Seconds |\n|---|--:|")
        seconds = statistics.median(resume(fresh(), 10_000) for _ in range(3))
        print(f"| `foreplan resume`, 10,000 steps, to the first step | {seconds:.2f} |")
        for name, seconds in start(fresh()).items():
            print(f"| {name} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
