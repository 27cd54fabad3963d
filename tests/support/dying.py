"""A shipping that is killed, at a later point each time."""

import inspect
import json
import os
import signal

from foreplan import Project


def ship_until_killed(folder, environment, survived):
    """Dies just after its first effect that no earlier process has been killed at."""
    from foreplan.delivery.context import ShipContext
    from foreplan.delivery.remotes import Remotes
    from foreplan.forges import Forge
    from foreplan.workspace.repository import Repository

    os.environ.clear()
    os.environ.update(environment)
    seen = json.loads(survived.read_text())

    def reached(point):
        if point not in seen:
            survived.write_text(json.dumps([*seen, point]))
            os.kill(os.getpid(), signal.SIGKILL)

    def after(owner, name, call):
        async def slow(*args):
            result = await call(*args)
            reached(name)
            return result

        def quick(*args):
            result = call(*args)
            reached(name if owner is Repository else f"save at {inspect.stack()[1].function}")
            return result

        setattr(owner, name, slow if inspect.iscoroutinefunction(call) else quick)

    for owner, name in ((ShipContext, "save"), (Repository, "move"), (Remotes, "push"), (Forge, "open")):
        after(owner, name, getattr(owner, name))
    with Project(folder) as project:
        assert project.ship("work").state == "shipped"
