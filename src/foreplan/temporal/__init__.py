"""Attempts on other machines. Temporal carries each one as a standalone activity; the journal decides."""

from importlib.util import find_spec

from foreplan.errors import ForeplanError

if find_spec("temporalio") is None:
    raise ForeplanError(
        "[temporal] in foreplan.toml needs the Temporal client, which is not installed\n"
        "  Install Foreplan with its extra, foreplan[temporal], or remove the table to run on this machine."
    )
