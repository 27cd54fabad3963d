"""The kinds of step. `kind_of` decides a step's kind, and all else asks the kind how to treat it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from foreplan.plan.model import Step


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    # Where its output comes from: an attempt, which takes a lane; a person; or a whole plan.
    source: Literal["attempt", "person", "plan"] = "attempt"
    effort: float = 0.0  # seconds that it is taken to cost if it gives no `effort`
    model: bool = False  # it calls a model, so it holds when the money is spent
    learns: bool = False  # told why its work was refused, it may do better in another attempt
    in_process: bool = False  # it runs in Foreplan's own process, so needs a worktree only to write
    locks_writes: bool = True
    travels: bool = True  # a worker on another machine may carry it out
    plans: bool = False  # its attempt writes a plan, and is no effect on the world
    written: bool = True  # it stands among the plan's steps


TOOL = Kind("tool", effort=1.0, in_process=True)
COMMAND = Kind("command", effort=10.0)
AGENT = Kind("agent", effort=600.0, model=True, learns=True)
# Its `writes` is only a ceiling for its child plan, whose steps take the locks.
PLANNER = Kind("planner", effort=600.0, model=True, locks_writes=False, travels=False, plans=True)
ASK = Kind("ask", source="person", travels=False)

# Steps that Foreplan adds to each plan. As steps, they get lanes, recovery, logs and the budget.
ACCEPTANCE = Kind("acceptance", source="plan", travels=False, written=False)
RECHECK = Kind("recheck", travels=False, written=False)
REPLAN = Kind("replan", model=True, travels=False, plans=True, written=False)
CHORES = (RECHECK, REPLAN)  # these never end: they run again whenever they are needed


def kind_of(step: Step) -> Kind:
    if step.tool is not None:
        return TOOL
    if step.run is not None:
        return COMMAND
    if step.ask is not None:
        return ASK
    return PLANNER if step.role == "planner" else AGENT
