"""The store's parts, put together. A new part adds its class and its schema here."""

from foreplan.journal.sqlite import (
    assignment,
    batches,
    calls,
    claims,
    index,
    logs,
    origins,
    plans,
    runs,
    verdicts,
)


class Tables(
    assignment.Assignment,
    origins.Origins,
    batches.Batches,
    calls.Calls,
    claims.Claims,
    verdicts.Verdicts,
    logs.Logs,
):
    SCHEMA = "".join(part.SCHEMA for part in (plans, verdicts, runs, index, calls, claims, origins, batches))
