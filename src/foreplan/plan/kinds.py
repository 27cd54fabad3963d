"""The kinds of step. `kind_of` decides a step's kind, and all else asks the kind how to treat it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from foreplan.plan.model import Action, Effect, Step


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    # Where its output comes from. Only an attempt takes a lane.
    source: Literal["attempt", "person", "plan", "expression", "clock", "copies"] = "attempt"
    effect: Effect = "read"  # unless its tool or the step says otherwise
    takes: tuple[str, ...] = ()  # those of the `PARTICULAR` fields that it may have
    restricted: bool = True  # `allow` must cover it
    sandboxed: bool = False  # its action runs a program or an agent
    effort: float = 0.0  # seconds that it is taken to cost if it gives no `effort`
    model: bool = False  # it calls a model, so it holds when the money is spent
    briefed: bool = False  # someone reads its `args` as context, so a copy's item goes among them
    learns: bool = False  # told why its work was refused, it may do better in another attempt
    in_process: bool = False  # it runs in Foreplan's own process, so needs a worktree only to write
    locks_writes: bool = True
    travels: bool = True  # a worker on another machine may carry it out
    plans: bool = False  # its attempt writes a plan, and is no effect on the world
    written: bool = True  # it stands among the plan's steps


# Fields that mean nothing on some kinds of step, and what to do instead.
PARTICULAR = {
    "undo": "Only a run step takes it; a tool declares its own.",
    "probe": "Only a run step takes it; a tool declares its own.",
    "effect": "Put the effect in a run or tool step of its own.",
    "writes": "Remove it, or give the work to an executor.",
    "queue": "No worker runs this kind of step.",
    "signal": 'Put it in a step with a "wait", which says how long to wait for it.',
}

TOOL = Kind("tool", effect="once", takes=("effect", "writes", "queue"), effort=1.0, in_process=True)
COMMAND = Kind("command", effect="once", takes=(*TOOL.takes, "undo", "probe"), effort=10.0, sandboxed=True)
AGENT = Kind(
    "agent",
    effect="idempotent",
    takes=("writes", "queue"),
    effort=600.0,
    model=True,
    briefed=True,
    learns=True,
    sandboxed=True,
)
# Its `writes` is only a ceiling for its child plan, whose steps take the locks.
PLANNER = replace(
    AGENT, name="planner", takes=("writes",), learns=False, locks_writes=False, travels=False, plans=True
)
ASK = Kind("ask", source="person", briefed=True, travels=False)
VALUE = Kind("value", source="expression", restricted=False, travels=False)
WAIT = Kind("wait", source="clock", takes=("signal",), restricted=False, travels=False)
_BY_ACTION: dict[Action, Kind] = {
    "tool": TOOL,
    "run": COMMAND,
    "role": AGENT,
    "ask": ASK,
    "value": VALUE,
    "wait": WAIT,
}
_PLAIN = sorted(name for name, kind in _BY_ACTION.items() if kind.restricted and kind not in (TOOL, AGENT))
ALLOW_ALL = ("tool:*", *_PLAIN, "role:*")  # the default of `allow`

# In a run, a step with `for_each` only stands for its copies, which are of the step's own kind.
EACH = Kind("for_each", source="copies", locks_writes=False, travels=False)

# Steps that Foreplan adds to each plan. As steps, they get lanes, recovery, logs and the budget.
ACCEPTANCE = Kind("acceptance", source="plan", travels=False, written=False)
RECHECK = Kind("recheck", travels=False, written=False)
REPLAN = Kind("replan", model=True, travels=False, plans=True, written=False)
CHORES = (RECHECK, REPLAN)  # these never end: they run again whenever they are needed


def kind_of(step: Step) -> Kind:
    kind = _BY_ACTION[step.action]
    return PLANNER if kind is AGENT and step.role == "planner" else kind


def takes(step: Step, field: str) -> bool:
    """Whether a step may have one of the `PARTICULAR` fields."""
    only_reads = step.agent_role in ("researcher", "reviewer")
    return field in kind_of(step).takes and not (only_reads and field == "writes")
