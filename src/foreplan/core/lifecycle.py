"""The life of a step: the states that it can be in, the moves between them, and the phases of its work.

A step begins `pending`. It is `running` from the moment that an attempt's intent is recorded until the
attempt's end is, and then `pending` again until it takes up its next phase, or ends:

    prepare -> recheck -> act -> stack -> verify -> review -> land -> done

Only `act` is always there. `prepare` applies a tool's own validators. `recheck` tries assumptions and old
evidence again, just before an effect that cannot be repeated. `verify` runs the checks, and `review` asks the
reviewer. For work on a branch, `stack` makes the commit that is checked, and `land` moves the branch to it
(see `merge_queue.py`). Off that line, `base` tries a failed check on the tip, `probe` asks whether an
effect happened, `undo` reverses one, and `replan` revises the plan. Each phase is an attempt of its own,
in a lane, and all are journalled alike. `outcomes.py` says which phase follows which.

A step is `waiting` while a person must answer or approve, and `in_doubt` while nobody knows what it did.
`done`, `failed`, `skipped` and `waived` end it, but a person or a revision can restart it, and an undo
takes it through `running` to `undone`. That includes one that was skipped when it was redone.

Every change of state is one of the moves below. Any other is a fault in Foreplan, or a damaged journal.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

StepState: TypeAlias = Literal[
    "pending", "running", "waiting", "in_doubt", "done", "failed", "skipped", "waived", "undone"
]
Phase: TypeAlias = Literal[
    "prepare", "recheck", "act", "stack", "verify", "base", "review", "land", "probe", "undo", "replan"
]

OPEN: frozenset[StepState] = frozenset({"pending", "waiting"})  # between attempts, and not over
PASSED: frozenset[StepState] = frozenset({"done", "skipped", "waived", "undone"})  # dependants may go on
ACTED: frozenset[StepState] = frozenset({"done", "failed"})  # the step may have a receipt to undo
# The phases after a step has acted.
JUDGING: frozenset[str] = frozenset({"stack", "verify", "base", "review", "land"})

AWAITS_ANSWER = "its agent awaits an answer"


class Move(NamedTuple):
    name: str
    sources: frozenset[StepState]
    target: StepState


# fmt: off
#                      name                 from                                        to
HOLD            = Move("hold",              OPEN,                                       "pending")
ASK             = Move("ask a person",      OPEN,                                       "waiting")
ANSWER          = Move("answer",            frozenset({"waiting"}),                     "pending")
START           = Move("start an attempt",  OPEN | ACTED | {"skipped"},                 "running")
END             = Move("end an attempt",    frozenset({"running", "in_doubt"}),         "pending")
FINISH          = Move("finish",            OPEN,                                       "done")
FAIL            = Move("fail",              OPEN | {"in_doubt"},                        "failed")
SKIP            = Move("skip",              OPEN,                                       "skipped")
WAIVE           = Move("waive",             OPEN,                                       "waived")
# A call that outlived its timeout may succeed at any later moment, whatever was decided meanwhile.
DOUBT           = Move("doubt",             OPEN | PASSED | {"failed", "in_doubt"},     "in_doubt")
RESTART         = Move("restart",           OPEN | PASSED | {"failed", "in_doubt"},     "pending")
# An undo, or a probe for one, leaves the step as it had ended until its effect is known to be gone.
STAY_DONE       = Move("stay done",         OPEN | {"running", "in_doubt", "done"},     "done")
STAY_FAILED     = Move("stay failed",       OPEN | {"running", "in_doubt", "failed"},   "failed")
UNDO            = Move("undo",              ACTED | {"pending"},                        "undone")
# fmt: on

ENDINGS = {move.target: move for move in (FINISH, FAIL, SKIP, WAIVE, UNDO)}


class IllegalMove(AssertionError):
    def __init__(self, step: str, state: StepState, move: Move) -> None:
        super().__init__(f'step "{step}" is {state}, and cannot {move.name}')
