"""Wrappers that give a program's own executor and planner plain JSON values in place of Foreplan's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from foreplan.core.protocols import Attempt, Executor, Outcome, Planner, PlanRequest
from foreplan.plan.plan import Plan
from foreplan.plan.values import public_copy


class OwnExecutor:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    async def execute(self, attempt: Attempt) -> Outcome:
        given = {name: public_copy(getattr(attempt, name)) for name in ("args", "output", "needs", "answers")}
        return await self._executor.execute(replace(attempt, **given))

    def __getattr__(self, name: str) -> Any:  # the executor may also be a `Recoverer`
        return getattr(self._executor, name)


class OwnPlanner:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    async def plan(self, request: PlanRequest) -> Plan:
        names = ("outputs", "inputs", "answers")
        given = {name: public_copy(dict(getattr(request, name))) for name in names}
        return await self._planner.plan(replace(request, **given))
