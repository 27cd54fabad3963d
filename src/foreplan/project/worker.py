"""Serving a Temporal task queue from this project's folder."""

from collections.abc import Callable
from functools import partial

from foreplan.engine.outputs import admit
from foreplan.errors import ForeplanError
from foreplan.project.parts import Parts


async def serve(parts: Parts, queue: str | None, progress: Callable[[str], None]) -> None:
    if (config := parts.config.temporal) is None:
        raise ForeplanError(
            'a worker needs a Temporal server\n  Add [temporal] to foreplan.toml, with address = "HOST:PORT".'
        )
    from foreplan.temporal.worker import Worker  # an optional extra

    parts.toolbox.specs()  # tools that will not load should stop the worker, not its steps
    await Worker(
        parts, config, queue or config.queue, partial(admit, secrets=parts.secrets), progress
    ).serve()
