"""The real scheduler, on a simulated clock, over recorded workflow graphs.

    python benchmarks/graphs.py FOLDER [--lanes 16]

Each JSON file in FOLDER is a list of {"id", "parents", "runtime"}. The lower bound is the longer of the
critical path and the total work divided by the lanes.
"""

import argparse
import json
import statistics
from pathlib import Path

from foreplan import Plan
from foreplan.core.config import Config
from foreplan.core.simulation import predict


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lanes", type=int, default=16)
    options, ratios = parser.parse_args(), []
    print("| Graph | Steps | Time / lower bound |\n|---|--:|--:|")
    for file in sorted(options.folder.glob("*.json")):
        if not isinstance(tasks := json.loads(file.read_text()), list):
            continue
        ids = {task["id"]: f"s{n}" for n, task in enumerate(tasks)}
        steps = [
            {
                "id": ids[t["id"]],
                "run": "true",
                "needs": [ids[p] for p in t["parents"]],
                "effort": t["runtime"],
            }
            for t in tasks
        ]
        plan = Plan.from_dict({"title": file.stem, "steps": steps})
        prediction, unlimited = (predict(plan, Config(lanes=n)) for n in (options.lanes, len(steps)))
        ratios.append(prediction.seconds / max(unlimited.seconds, prediction.serial_seconds / options.lanes))
        print(f"| {file.stem} | {len(steps)} | {ratios[-1]:.3f} |")
    print(f"| Mean | | {statistics.mean(ratios):.3f} |")


if __name__ == "__main__":
    main()
