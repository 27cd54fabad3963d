"""The errors that stop an evaluation, and the limit on how much work one may do."""

from contextvars import ContextVar

from msgspec import Struct, field

from foreplan.plan.model import Json

MAX_WORK = 20_000_000  # operations: a few seconds, and enough to test each item of the largest output
CHARACTERS = 16  # reading or copying this many counts as one operation
# Keys among an expression's names. The parentheses keep an expression from reading them as variables.
NOW = "now()"
FAILED = "failed()"  # a function of a step's id


class Undecided(Exception):
    """An expression has no value. As CEL specifies, `false && x` and `true || x` still have one."""


class Unknown(Undecided):
    """An expression reads a value that will be known only when the plan runs."""


class TooCostly(Exception):
    def __init__(self) -> None:
        super().__init__(f"it takes more than {MAX_WORK:,} operations, which is the limit")


class Budget(Struct):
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
