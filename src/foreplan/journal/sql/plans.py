"""Plans, by their digests."""

from __future__ import annotations

from functools import cached_property

from foreplan.journal.sql.hiding import Hiding
from foreplan.plan.plan import Plan, digest_of
from foreplan.plan.values.reading import loads_own

SCHEMA = "CREATE TABLE IF NOT EXISTS plans (digest TEXT PRIMARY KEY, body TEXT NOT NULL);"
KEPT = 64  # how many parsed plans are cached in memory


class Plans(Hiding):
    @cached_property
    def _plans(self) -> dict[str, Plan]:
        return {}

    def save_plan(self, plan: Plan, text: str | None = None) -> str:
        text = text or plan.text
        digest = digest_of(text)
        self._lock_name(digest, exclusive=False)  # another project may be forgetting the same plan
        self._execute("INSERT OR IGNORE INTO plans VALUES (?, ?)", digest, text)
        return digest

    def has_plan(self, digest: str) -> bool:
        return bool(self._query("SELECT 1 FROM plans WHERE digest = ?", digest))

    def plan(self, digest: str) -> Plan:
        if digest not in self._plans:
            rows = self._execute("SELECT body FROM plans WHERE digest = ?", digest)
            if not rows or digest_of(rows[0][0]) != digest:
                raise self._damaged(f"the plan {digest} is missing or altered")
            if len(self._plans) >= KEPT:
                del self._plans[next(iter(self._plans))]
            self._plans[digest] = Plan.model_validate(loads_own(rows[0][0]))
        return self._plans[digest]
