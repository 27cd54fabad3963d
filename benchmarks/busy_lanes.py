"""How many of eight lanes a plan keeps busy on average, if all its steps take equally long.

python benchmarks/busy_lanes.py PLAN...
"""

import sys

from foreplan import Plan
from foreplan.core.config import Config
from foreplan.core.simulation import predict

LANES = 8


def busy_lanes(plan: Plan) -> float:
    """By the real scheduler, so that `uses` and `writes` count as they would in a run."""
    steps = tuple(step.model_copy(update={"effort": 60}) for step in plan.steps)
    prediction = predict(plan.model_copy(update={"steps": steps}), Config(lanes=LANES))
    return prediction.serial_seconds / prediction.seconds if prediction.seconds else 0.0


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    for path in sys.argv[1:]:
        plan = Plan.load(path)
        left = sum(not step.waive for step in plan.steps)
        print(f"{busy_lanes(plan):5.2f} lanes  {left:4} open steps  {path}")
