"""Serving a Temporal task queue from this project's folder."""

from collections.abc import Callable
from functools import partial

from foreplan.engine.outputs import admit
from foreplan.errors import ForeplanError
from foreplan.project.components import Components


async def serve(components: Components, queue: str | None, progress: Callable[[str], None]) -> None:
    if (config := components.config.temporal) is None:
        raise ForeplanError(
            'a worker needs a Temporal server\n  Add [temporal] to foreplan.toml, with address = "HOST:PORT".'
        )
    from foreplan.temporal.worker import Worker  # an optional extra

    components.toolbox.specs()  # tools that will not load should stop the worker, not its steps
    await Worker(
        components, config, queue or config.queue, partial(admit, secrets=components.secrets), progress
    ).serve()
