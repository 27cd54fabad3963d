"""What a run has done that must not be done twice."""

from collections.abc import Iterator

from foreplan.core.node import Node
from foreplan.core.state import Run


def once_calls(run: Run) -> Iterator[Node]:
    """The `once` steps that have acted or may have, and are not undone, also those of earlier versions."""
    for node in run.nodes.values():
        action, receipt = node.action, node.receipt
        once = action is not None and action.intent.effect == "once" and node.state != "undone"
        if once and ((action and action.happened is not False) or (receipt and receipt.stands)):
            yield node
