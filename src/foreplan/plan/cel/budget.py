"""How an evaluation stops short of a value, and the bound on its work."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from foreplan.plan.model import Json

MAX_WORK = 20_000_000  # operations: a few seconds, and enough to test each item of the largest output
CHARACTERS = 16  # reading or copying this many counts as one operation
# Among the names that an expression is given, though none can spell them as names.
NOW = "now()"
FAILED = "failed()"  # a function of a step's id


class Undecided(Exception):
    """An expression has no value. As CEL says, `false && x` and `true || x` have one all the same."""


class Unknown(Undecided):
    """It reads a value that will be known only when the plan runs."""


class TooCostly(Exception):
    def __init__(self) -> None:
        super().__init__(f"it takes more than {MAX_WORK:,} operations, which is the limit")


@dataclass(slots=True)
class Budget:
    """What one evaluation may still spend."""

    left: int = MAX_WORK
    # The lists that `in` has searched, by id, each with its items as a set if they are all of one type.
    searched: dict[int, tuple[Json, type | None, frozenset[Json]]] = field(default_factory=dict)


BUDGET: ContextVar[Budget] = ContextVar("budget")


def spend(operations: int) -> None:
    budget = BUDGET.get()
    budget.left -= operations
    if budget.left < 0:
        raise TooCostly
