"""What the stages of shipping share."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace

from foreplan.core.briefing import Briefing
from foreplan.core.config import Config
from foreplan.core.protocols import Attempt, Executor, Outcome, Place, Trace
from foreplan.core.state import Run
from foreplan.engine.briefing import clarifications
from foreplan.journal import Store
from foreplan.journal.branches import Branch
from foreplan.plan.model import Json, Step
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import Secrets
from foreplan.workspace.repository import Repository, ref_part
from foreplan.workspace.workspace import Workspace


class Stopped(Exception):
    """The branch is not fit to ship. `goal` is the goal of a follow-up plan that would mend it."""

    def __init__(self, reason: str, goal: str = "") -> None:
        super().__init__(reason)
        self.goal = goal


class Unresolved(Stopped):
    """A conflict is left for a person."""


def answers_of(runs: list[Run]) -> dict[str, Json]:
    """What people have answered, to plans and to agents."""
    return {asked: said for run in runs for asked, said in (run.root.answers | clarifications(run)).items()}


@dataclass(frozen=True, kw_only=True)
class ShipContext:
    """The state of one shipping. The caller must own the branch for as long as this is in use."""

    record: Branch
    runs: list[Run]  # on the branch, oldest first
    journal: Store
    workspace: Workspace
    config: Config
    secrets: Secrets
    executor: Executor
    judge: Callable[[Attempt], Awaitable[Outcome]]
    variables: Callable[[Run], Mapping[str, str]]  # those of the run's environment
    place: Place  # the user's checkout, with the branch's marker, by which a crash's processes are found
    agent_work: Callable[[], bool]  # whether the branch now holds an agent's work, so checks are confined
    trace: Trace
    announce: Callable[[str], None]  # called as each stage begins

    @property
    def repository(self) -> Repository:
        return self.workspace.repository

    def save(self) -> None:
        with self.journal.transaction():
            self.journal.save_branch(self.record)

    def ref(self, *parts: str) -> str:
        name = ref_part(self.record.name.removeprefix("foreplan/"))
        return "/".join(["refs/foreplan/ship", name, *parts])

    def step_place(self, step: str, run: Run | None = None, **env: str) -> Place:
        """The place for checks, hooks and agents.

        It has a step's variables, by which Foreplan refuses to let such programs approve or answer.
        """
        own = {"FOREPLAN_RUN": (run or self.runs[-1]).id, "FOREPLAN_STEP": step, "FOREPLAN_ATTEMPT": "1"}
        return replace(self.place, env={**self.place.env, **own, **env}, agent_work=self.agent_work())

    def attempt(self, step: Step, run: Run | None = None, plan: Plan | None = None) -> Attempt:
        run = run or self.runs[-1]
        return Attempt(
            run=run.id,
            id=step.id,
            step=step,
            plan=plan or run.root.plan,
            token=os.urandom(8).hex(),
            effect="read",
            timeout=step.deadline,
            place=self.step_place(step.id, run),
            trace=self.trace,
            answers=answers_of(self.runs),
            briefing=Briefing(may_ask=False),
        )
