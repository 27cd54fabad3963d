"""The traits of each kind of step. Other code asks `Step.kind` how to treat a step.

An action's kind is declared on its field of `Step`. The kinds here have no field of their own.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from msgspec import Struct

Effect: TypeAlias = Literal["read", "idempotent", "once"]


class Kind(Struct, frozen=True, eq=False):
    name: str
    # Where its output comes from. Only an attempt takes a lane.
    source: Literal["attempt", "person", "plan", "expression", "clock", "copies"] = "attempt"
    effect: Effect = "read"  # unless its tool or the step says otherwise
    takes: tuple[str, ...] = ()  # those of the `PARTICULAR` fields that it may have
    restricted: bool = True  # `allow` must cover it
    sandboxed: bool = False  # its action runs a program or an agent
    effort: float = 0.0  # seconds that it is taken to cost if it gives no `effort`
    model: bool = False  # it calls a model, so it waits once the budget is spent
    briefed: bool = False  # an agent or person reads its `args`, so a `for_each` item is added to them
    learns: bool = False  # told why its work was refused, it may do better in another attempt
    in_process: bool = False  # it runs in Foreplan's own process, so needs a working folder only to write
    locks_writes: bool = True
    travels: bool = True  # a worker on another machine may carry it out
    plans: bool = False  # its attempt writes a plan, and is no effect on the world
    written: bool = True  # it is written among the plan's steps, and not added by Foreplan
    chore: bool = False  # it never ends: it runs again whenever it is needed


# Fields that mean nothing on some kinds of step, and what to do instead.
PARTICULAR = {
    "undo": "Only a run step takes it; a tool declares its own.",
    "probe": "Only a run step takes it; a tool declares its own.",
    "effect": "Put the effect in a run or tool step of its own.",
    "writes": "Remove it, or give the work to an executor.",
    "queue": "No worker runs this kind of step.",
    "signal": 'Put it in a step with a "wait", which says how long to wait for it.',
}

# The role "planner". Its `writes` only limits its child plan, whose own steps take the locks.
PLANNER = Kind(
    "planner",
    effect="idempotent",
    takes=("writes",),
    effort=600.0,
    model=True,
    briefed=True,
    sandboxed=True,
    locks_writes=False,
    travels=False,
    plans=True,
)

# In a run, a step with `for_each` only stands for its copies, which are of the step's own kind.
EACH = Kind("for_each", source="copies", locks_writes=False, travels=False)

# Steps that Foreplan adds to each plan. As steps, they get lanes, recovery, logs and the budget.
ACCEPTANCE = Kind("acceptance", source="plan", travels=False, written=False)
RECHECK = Kind("recheck", travels=False, written=False, chore=True)
REPLAN = Kind("replan", model=True, travels=False, plans=True, written=False, chore=True)
