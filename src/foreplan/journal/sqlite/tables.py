"""The store's parts, put together. A new part adds its class and its schema here."""

from foreplan.journal.sqlite import (
    assignment,
    batches,
    branches,
    calls,
    claims,
    index,
    logs,
    origins,
    plan_records,
    plans,
    runs,
)


class Tables(
    assignment.Assignment,
    origins.Origins,
    batches.Batches,
    branches.Branches,
    calls.Calls,
    claims.Claims,
    plan_records.PlanRecords,
    logs.Logs,
):
    SCHEMA = "".join(
        part.SCHEMA for part in (plans, plan_records, runs, index, calls, claims, origins, batches, branches)
    )
