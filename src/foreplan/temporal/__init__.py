"""Attempts on other machines. Temporal carries each one as a standalone activity; the journal decides.

The *coordinator* is the process that runs the plan. It sends a worker an *order*, and follows that attempt as
a *flight*. The worker's heartbeats carry *reports* back, and renew its *lease* on the attempt. Its *warden*
is a process that kills the attempt if the lease runs out. What is too large for a message is put on the
*shelf*, in parts that the server keeps. Start at `executor.py`.
"""

from importlib.util import find_spec

from foreplan.errors import ForeplanError

if find_spec("temporalio") is None:
    raise ForeplanError(
        "[temporal] in foreplan.toml needs the Temporal client, which is not installed\n"
        "  Install Foreplan with its extra, foreplan[temporal], or remove the table to run on this machine."
    )
