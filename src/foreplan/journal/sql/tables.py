"""The shared parts, put together. A new part adds its class and its schema here."""

from foreplan.journal.sql import (
    batches,
    branches,
    calls,
    claims,
    forgetting,
    index,
    origins,
    plan_records,
    plans,
    runs,
)

PARTS = (plans, plan_records, runs, index, calls, claims, origins, batches, branches)
SCHEMA = "".join(part.SCHEMA for part in PARTS)


class Tables(
    forgetting.Forgetting,
    branches.Branches,
    claims.Claims,
):
    """All that is the same in each store."""
