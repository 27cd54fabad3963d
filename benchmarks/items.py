"""What a step with `for_each` and a condition costs, against as many plain steps.

    python benchmarks/items.py [--size 10000]

Each makes one async no-op call for each item, on 64 lanes. The time covers approving and running.
"""

import argparse
import statistics
import tempfile
import time
from typing import Any

from foreplan import Plan, Project, tool


def seconds(size: int, steps: list[dict[str, Any]]) -> float:
    calls = []

    @tool(effect="read")
    async def rows() -> list[dict[str, int]]:
        return [{"id": n, "days": 40} for n in range(size)]

    @tool(effect="once")
    async def work(to: int) -> None:
        calls.append(to)

    plan = Plan.from_dict({"title": "Benchmark", "steps": steps})
    with (
        tempfile.TemporaryDirectory() as folder,
        Project(folder, tools=[rows, work], lanes=64, model="none") as project,
    ):
        began = time.perf_counter()
        project.approve(plan, by="benchmark")
        assert project.run(plan).state == "done" and len(calls) == size
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    size = options.size
    plain = [{"id": f"s{n}", "tool": "work", "args": {"to": n}} for n in range(size)]
    each = {"id": "s", "for_each": "steps.rows", "max_items": size, "when": "item.days > 30"}
    repeated = [{"id": "rows", "tool": "rows"}, each | {"tool": "work", "args": {"to": "{{ item.id }}"}}]
    rounds = [(seconds(size, plain), seconds(size, repeated)) for _ in range(options.rounds)]
    steps, items = map(statistics.median, zip(*rounds, strict=True))
    print(f"| Plan | µs a call |\n|---|--:|\n| {size:,} plain steps | {steps / size * 1e6:,.0f} |")
    print(f"| {size:,} items, each with a condition | {items / size * 1e6:,.0f} ({items / steps:.2f}×) |")


if __name__ == "__main__":
    main()
