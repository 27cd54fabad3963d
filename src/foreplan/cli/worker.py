"""`foreplan worker`."""

from __future__ import annotations

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from foreplan.cli import output
from foreplan.cli.common import Lanes, Model, opened
from foreplan.errors import ForeplanError


def worker(
    *,
    queue: Annotated[str | None, Parameter(help="The queue to serve, if not that under [temporal].")] = None,
    lanes: Lanes = None,
    model: Model = None,
) -> None:
    """Carry out steps from a Temporal task queue, in this folder.

    Ctrl-C lets the attempts under way finish. A second Ctrl-C stops them.
    """
    with opened(model=model, lanes=lanes) as (_, parts):
        if (config := parts.config.temporal) is None:
            raise ForeplanError(
                "a worker needs a Temporal server\n"
                '  Add [temporal] to foreplan.toml, with address = "HOST:PORT".'
            )
        from foreplan.engine.outputs import admit
        from foreplan.project import blocking
        from foreplan.temporal.worker import Worker

        parts.toolbox.specs()  # tools that will not load should stop the worker, not its steps
        vet = partial(admit, redact=parts.redact)
        blocking.wait(Worker(parts, config, queue or config.queue, vet, output.tell).serve())
