"""What follows from how an attempt ended: another attempt, a failure, a receipt, or doubt."""

from __future__ import annotations

from typing import Literal

from foreplan.core import events as ev
from foreplan.core.graph import Node
from foreplan.core.protocols import MAY_HAVE_HAPPENED, NOTHING_HAPPENED, POSTPONED, Outcome, Phase, Result
from foreplan.core.state import Run
from foreplan.core.terms import Emit, Terms

NOT_THE_PLANS_FAULT = frozenset({"refused", "assumption", "person"})
PASSING = frozenset({"retry", "unknown", "exited"})

FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 60.0
FIRST_LIMIT_WAIT, LONGEST_LIMIT_WAIT = 15.0, 900.0


class Outcomes:
    def __init__(self, run: Run, terms: Terms, emit: Emit) -> None:
        self._run, self._terms, self._emit = run, terms, emit

    def settle(self, node: Node, outcome: Outcome) -> None:
        assert node.running is not None
        phase = node.running.phase
        if phase == "act" and outcome.result in NOTHING_HAPPENED:
            self._void(node)
        if phase == "probe":
            self._probed(node, outcome)
        elif outcome.result in POSTPONED:
            self._postpone(node, outcome)
        elif phase == "act":
            self._acted(node, outcome)
        elif phase == "verify":
            self._verified(node, outcome)
        elif phase == "undo":
            self._undid(node, outcome)
        else:
            self._end(
                node, outcome, self._again(node), spent=phase == "replan" and outcome.result != "stopped"
            )

    def fail(self, node: Node, cause: Result | Literal["assumption", "person"], reason: str) -> None:
        """End a step as failed, and do as its plan's `on_failure` says."""
        run, stream = self._run, node.stream
        self._emit(ev.StepEnded(step=node.id, state="failed", reason=reason, cause=cause))
        if run.cancel or run.undo:
            return
        if stream.on_failure == "undo":
            self._emit(rollback(node))
        elif stream.on_failure == "replan" and self._terms.planner and cause not in NOT_THE_PLANS_FAULT:
            id = node.step.id
            self._emit(
                ev.ReplanRequested(stream=stream.id, cause="failure", subject=id, evidence=reason, steps=[id])
            )

    def _acted(self, node: Node, outcome: Outcome) -> None:
        assert node.intent is not None
        result, once = outcome.result, node.intent.effect == "once"
        if result == "ok":
            self._end(node, outcome, "verify", receipt=once or node.intent.undoable)
        elif once and result in MAY_HAVE_HAPPENED:
            self._end(node, outcome, "probe", spent=result == "unknown")
            self._emit(ev.StepInDoubt(step=node.id, reason=f"it may or may not have acted: {_why(outcome)}"))
        elif once and result not in NOTHING_HAPPENED:
            # A tool whose output could not be kept has still done its work. A command has not.
            self._end(node, outcome, "verify" if node.step.tool else "act", receipt=True, spent=True)
            self.fail(node, result, outcome.reason)
        else:
            self._try_again(
                node, outcome, "act", result in PASSING or (result == "rejected" and node.is_agent)
            )

    def _verified(self, node: Node, outcome: Outcome) -> None:
        if outcome.result == "ok":
            self._end(node, outcome, "verify")
            self._emit(ev.StepEnded(step=node.id))
        elif outcome.result == "rejected":
            self._try_again(node, outcome, "act" if node.is_agent else "verify", node.is_agent)
        else:
            self._try_again(node, outcome, "verify", outcome.result in PASSING)

    def _try_again(self, node: Node, outcome: Outcome, then: Phase, worth_it: bool) -> None:
        if outcome.result == "stopped":
            self._end(node, outcome, then)
        elif worth_it and node.spent < node.retries:
            wait = 0.0 if outcome.result == "rejected" else _backoff(node, outcome)
            self._end(node, outcome, then, spent=True, wait=wait)
        else:
            self._end(node, outcome, then, spent=True)
            tries = f"after {node.attempts} attempts: " if worth_it and node.attempts > 1 else ""
            self.fail(node, outcome.result, tries + _why(outcome))

    def _postpone(self, node: Node, outcome: Outcome) -> None:
        wait = 0.0
        if outcome.result == "limit":
            guess = min(FIRST_LIMIT_WAIT * 2 ** min(node.limits, 10), LONGEST_LIMIT_WAIT)
            wait = guess if outcome.after is None else max(outcome.after, 0.1)
        self._end(node, outcome, self._again(node), wait=wait)

    def _probed(self, node: Node, outcome: Outcome) -> None:
        doubt, undoing = node.reason.partition("\n")[0], node.acted
        if outcome.result == "absent" and undoing:
            self._end(node, outcome, "undo")
            self._emit(ev.StepEnded(step=node.id, state="undone"))
        elif outcome.result == "absent":
            self._void(node)
            self._end(node, outcome, "act")
            if node.spent > node.retries:
                self.fail(node, "failed", f"it did not act, and has no attempts left ({doubt})")
        elif outcome.result == "ok" and not undoing:
            self._end(node, outcome, "verify", receipt=True)
        else:
            # A refund leaves the payment for a probe to find, so finding it does not show an undo undone.
            found = "still finds the effect" if outcome.result == "ok" else f"cannot tell: {_why(outcome)}"
            self._end(node, outcome, "probe")
            self._emit(ev.StepInDoubt(step=node.id, reason=f"{doubt}\nIts probe {found}"))

    def _undid(self, node: Node, outcome: Outcome) -> None:
        assert node.receipt is not None
        result, once = outcome.result, node.receipt.intent.effect == "once"
        if result == "ok":
            self._end(node, outcome, "undo")
            self._emit(ev.StepEnded(step=node.id, state="undone"))
        elif once and result in MAY_HAVE_HAPPENED:
            self._end(node, outcome, "probe")
            self._emit(
                ev.StepInDoubt(step=node.id, reason=f"its undo may or may not have acted: {_why(outcome)}")
            )
        elif result == "stopped":
            self._end(node, outcome, "undo")
        elif (result == "retry" or (result in PASSING and not once)) and node.spent < node.retries:
            self._end(node, outcome, "undo", spent=True, wait=_backoff(node, outcome))
        else:
            self._end(node, outcome, "undo")
            self._emit(ev.UndoFailed(step=node.id, reason=_why(outcome)))

    def _again(self, node: Node) -> Phase:
        """Where a step picks up after a phase that got it no further. Its own recheck precedes "act"."""
        assert node.running is not None
        return "act" if node.running.phase == "recheck" and node.kind != "chore" else node.running.phase

    def _void(self, node: Node) -> None:
        if event := voiding(node):
            self._emit(event)

    def _end(
        self,
        node: Node,
        outcome: Outcome,
        then: Phase,
        *,
        receipt: bool = False,
        spent: bool = False,
        wait: float = 0,
    ) -> None:
        assert node.running is not None
        keep = receipt or (node.running.phase == "act" and node.step.role != "planner")
        self._emit(
            ev.AttemptEnded(
                step=node.id,
                result=outcome.result,
                then=then,
                output=outcome.output if keep else None,
                reason=outcome.reason,
                commit=outcome.commit,
                receipt=receipt,
                spent=spent,
                wait=wait,
                alive=outcome.alive,
            )
        )


def rollback(failed: Node) -> ev.UndoRequested:
    return ev.UndoRequested(by="on_failure", why=f"{failed.id} failed", automatic=True)


def voiding(node: Node) -> ev.CallVoided | None:
    intent = node.intent
    if intent is None or intent.tool is None or not intent.counted:
        return None
    return ev.CallVoided(step=node.id, tool=intent.tool, serial=node.intent_serial)


def _backoff(node: Node, outcome: Outcome) -> float:
    if outcome.after is not None:
        return max(outcome.after, 0.0)
    return float(min(FIRST_BACKOFF * 2 ** min(node.spent, 10), LONGEST_BACKOFF))


def _why(outcome: Outcome) -> str:
    return outcome.reason or ("it was interrupted" if outcome.result == "stopped" else outcome.result)
