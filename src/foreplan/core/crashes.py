"""When a step is taken to be what kills the process."""

from foreplan.core.node import Node
from foreplan.core.state import Run

MOST_CRASHES = 5
MOST_REPLICAS_LOST = 2  # a step that kills its process would go on to kill all that take its run over


def crashes(run: Run, node: Node) -> int:
    """The crashes that count against a step. With replicas, other steps' progress does not reset them."""
    return max(run.history.crashes, node.attempts.crashes)


def crashing(run: Run, node: Node) -> bool:
    return crashes(run, node) >= (MOST_REPLICAS_LOST if run.engine.process else MOST_CRASHES)
