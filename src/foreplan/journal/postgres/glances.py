"""A *glance* asks the server once which names are unused, for any number of runs that are starting.

Inside the glance, a lookup of an unused name needs no round trip.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakSet

from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.journal.postgres.leases import Lease
from foreplan.journal.postgres.owners import Owners

# Count for one name at a time: given a list, Postgres may read all the project's runs.
_IN_USE = """SELECT given FROM unnest(?2::text[]) AS given WHERE 0 <
    (SELECT count(*) FROM runs WHERE name = given)
    + (SELECT count(*) FROM runs WHERE project = ?1 AND id = given)
    + (SELECT count(*) FROM runs WHERE project = ?1 AND family = given)
    + (SELECT count(*) FROM runs WHERE project = ?1 AND alias = given)
    + (SELECT count(*) FROM leases WHERE project = ?1 AND id = given)"""


@dataclass(eq=False)
class _Glance:
    store: Glances
    unused: set[str]
    records: dict[tuple[Any, ...], list[Any]] = field(default_factory=dict)

    def __enter__(self) -> None:
        self.store._unused, self.store._records_read = self.unused, self.records

    def __exit__(self, *error: object) -> None:
        self.store._unused, self.store._records_read = set(), None


class Glances(Owners):
    @cached_property
    def _glances(self) -> WeakSet[_Glance]:
        return WeakSet()

    def glance(self, names: Collection[str]) -> AbstractContextManager[None]:
        forms = {name: self._hide_name(name) for name in names if name.isprintable()}
        self._lock_names(forms)
        used = {name for (name,) in self._query(_IN_USE, self.project, list({*forms, *forms.values()}))}
        glance = _Glance(self, {name for name, hidden in forms.items() if used.isdisjoint((name, hidden))})
        self._glances.add(glance)
        return glance

    def latest(self, family: str, alias: str | None) -> str | None:
        return None if {family, alias or family} <= self._unused else super().latest(family, alias)

    def family(self, id: str) -> str | None:
        return None if id in self._unused else super().family(id)

    def unique_name(self, id: str) -> str:
        return id if id in self._unused else super().unique_name(id)

    def _is_free(self, name: str) -> bool:
        return name in self._unused or super()._is_free(name)

    def _take(self, lease: Lease) -> bool:
        if (id := lease.name[1]) not in self._unused or not lease.tenure.safe:
            return super()._take(lease)
        self._execute("INSERT INTO leases VALUES (?, ?, ?, ?)", *lease.name, lease.tenure.id, lease.number)
        self._guarded[id] = lease.tenure.id
        return True

    def add_run(self, id: str, family: str, alias: str | None, start: ev.RunStarted) -> Run:
        run = super().add_run(id, family, alias, start)
        for glance in self._glances:
            glance.unused -= {id, family, alias, self._names[run]}
        return run
