"""What follows from how an attempt ended: the next phase, another attempt, a failure, a receipt, or doubt.

For an attempt that acts, all of it follows from one account, `results.happened`: it happened, it did
not, or nobody knows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from foreplan.core import events as ev
from foreplan.core import optional, requests
from foreplan.core.crashes import crashes, crashing
from foreplan.core.facts import Emit, Facts
from foreplan.core.lifecycle import JUDGING, Phase
from foreplan.core.merge_queue import candidate_of
from foreplan.core.node import Candidate, Node
from foreplan.core.protocols import Outcome
from foreplan.core.results import CUT_OFF, POSTPONED, Result, happened
from foreplan.core.state import Run

NOT_THE_PLANS_FAULT = frozenset({"refused", "assumption", "person"})
TRANSIENT = frozenset({"retry", "unknown", "exited"})
FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 60.0
MOST_OUTAGE_HOLDS = 9  # about an hour of waiting, after which an overloaded provider costs an attempt
FIRST_LIMIT_WAIT, LONGEST_LIMIT_WAIT = 15.0, 900.0
MOST_CONFLICTS = 5  # conflicts that cost no attempt; more can only come from someone else moving the branch


class Outcomes:
    def __init__(self, run: Run, facts: Facts, emit: Emit) -> None:
        self._run, self._facts, self._emit = run, facts, emit
        self._after: dict[Phase, Callable[[Node, Outcome], None]] = {
            "prepare": self._prepared,
            "recheck": self._advised,
            "act": self._acted,
            "stack": self._stacked,
            "verify": self._verified,
            "base": self._tried_base,
            "review": self._reviewed,
            "land": self._landed,
            "probe": self._probed,
            "undo": self._undid,
            "replan": self._advised,
        }

    def settle(self, node: Node, outcome: Outcome) -> None:
        running = node.attempts.running
        assert running is not None
        # The attempt got no further than setting up its working folder.
        if running.staged and outcome.result == "unknown":
            outcome = replace(outcome, result="retry")
        if outcome.outage and node.attempts.limits >= MOST_OUTAGE_HOLDS:
            outcome = replace(outcome, result="retry")
        if running.phase == "act" and (running.staged or happened(outcome.result) is False):
            self._void(node)
        if outcome.result in POSTPONED and running.phase != "probe":
            self._postpone(node, outcome)
        else:
            self._after[running.phase](node, outcome)
        if outcome.result == "stopped" and crashing(self._run, node) and not node.kind.chore:
            self._give_up_restarting(node, running.phase)

    def fail(self, node: Node, cause: Result | Literal["assumption", "person"], reason: str) -> None:
        """End a step as failed, and do as its plan's `on_failure` says."""
        stream, reason = node.stream, self._facts.secrets.redact(reason)
        excused = optional.covers(node, cause)
        self._emit(ev.StepEnded(step=node.id, state="failed", reason=reason, cause=cause, excused=excused))
        if excused or not self._run.goes_on(stream):
            return
        if stream.on_failure == "undo":
            self._emit(rollback(node))
        elif stream.on_failure == "replan" and self._facts.planner and cause not in NOT_THE_PLANS_FAULT:
            name, id = node.name, node.step.id
            self._emit(
                ev.ReplanRequested(
                    stream=stream.id, cause="failure", subject=name, evidence=reason, steps=[id]
                )
            )

    def _give_up_restarting(self, node: Node, phase: Phase) -> None:
        if node.state != "in_doubt":
            times = crashes(self._run, node)
            reason = f"the process has died {times} times while it ran, with no progress in between"
            about: ev.Doubted = "undo" if phase == "undo" else "crashes"
            self._emit(ev.StepInDoubt(step=node.id, reason=reason, about=about, probed=True))

    def _prepared(self, node: Node, outcome: Outcome) -> None:
        if outcome.result == "ok":
            self._end(node, outcome, "act")
        else:
            self._try_again(node, outcome, "act", outcome.result in TRANSIENT)

    def _advised(self, node: Node, outcome: Outcome) -> None:
        """A recheck or a planner has answered. `assumptions` and `revisions` act on what it said."""
        spent = node.kind.plans and node.kind.chore and outcome.result != "stopped"
        self._end(node, outcome, self._again(node), spent=spent)

    def _acted(self, node: Node, outcome: Outcome) -> None:
        intent, result = node.attempts.running, outcome.result
        assert intent is not None
        once, acted = intent.effect == "once", False if intent.staged else happened(result)
        if result == "ok":
            self._end(node, outcome, "verify", receipt=once or intent.undoable)
        elif result in ("asked", "scope"):
            self._end(node, outcome, "act")
            requests.put(self._run, self._emit, node, outcome)
        elif not once or acted is False:
            worth_it = result in TRANSIENT or (result == "rejected" and node.kind.learns)
            self._try_again(node, outcome, "act", worth_it)
        elif acted:  # it acted, but its output could not be kept or its work cannot land
            self._end(node, outcome, "verify", receipt=True, spent=True)
            self.fail(node, result, outcome.reason)
        elif result in CUT_OFF:
            self._end(node, outcome, "probe", spent=result == "unknown")
            self._doubt(node, "act", f"it may or may not have acted: {_why(outcome)}")
        elif node.step.probe is not None or node.step.optional:
            # `optional` excuses the failure only if the command did not act.
            self._end(node, outcome, "probe", spent=True)
            self._doubt(node, "failure", outcome.reason)
        else:  # Nobody is asked how far the command got until a retry or a rollback has to know.
            self._end(node, outcome, "act", receipt=True, spent=True)
            self.fail(node, result, outcome.reason)

    def _stacked(self, node: Node, outcome: Outcome) -> None:
        if outcome.result == "ok":
            self._end(node, outcome, "verify")
        else:
            self._refused(node, outcome, "verify")

    def _verified(self, node: Node, outcome: Outcome) -> None:
        candidate = node.work.candidate if node.work else None
        if outcome.result == "ok" and outcome.commit is not None:
            self._finish(node, outcome)  # it had landed before a crash
        elif candidate is not None:
            self._candidate_verified(node, candidate, outcome)
        elif outcome.result != "ok":
            self._refused(node, outcome, "verify")
        elif node.step.accept:
            self._end(node, outcome, "review")
        else:
            self._finish(node, outcome)

    def _candidate_verified(self, node: Node, candidate: Candidate, outcome: Outcome) -> None:
        """Only record the verdict. `merging.Rules` decides whose fault a failure is."""
        queue, retried = self._run.queue, candidate.failure is not None
        if outcome.result in ("ok", "rejected") or candidate.outdated:
            self._end(node, outcome, "verify")
        elif queue.ahead(node) and outcome.result != "stopped":
            # A candidate ahead may have broken the set-up.
            self._end(node, replace(outcome, result="rejected", reason=_why(outcome)), "verify")
        else:
            self._refused(node, outcome, "verify")
        if retried and candidate.passed and not queue.turns:
            self._emit(ev.ChecksTakeTurns(step=node.id))
            note = "Its checks failed beside others and passed alone, so checks take turns from here on."
            self._emit(ev.Noted(step=node.id, text=note))

    def _tried_base(self, node: Node, outcome: Outcome) -> None:
        if outcome.result not in ("ok", "rejected"):
            self._refused(node, outcome, "verify")
            return
        candidate, ok = candidate_of(node), outcome.result == "ok"
        tip, check, evidence = candidate.parent, candidate.failed_check, outcome.reason
        self._end(node, Outcome(), "verify")
        self._emit(ev.BaseTried(step=node.id, tip=tip, check=check, ok=ok, evidence=evidence))

    def _reviewed(self, node: Node, outcome: Outcome) -> None:
        queued = node.work is not None and node.work.candidate is not None
        if outcome.result != "ok":
            self._refused(node, outcome, "verify" if queued else "review")
        elif queued:
            self._end(node, outcome, "verify")
        else:
            self._finish(node, outcome)

    def _landed(self, node: Node, outcome: Outcome) -> None:
        if outcome.result == "ok":
            self._finish(node, outcome)
        elif outcome.result == "moved":
            self._end(node, outcome, "verify")
        else:
            self._refused(node, outcome, "verify")

    def _finish(self, node: Node, outcome: Outcome) -> None:
        self._end(node, outcome, "verify")
        self._emit(ev.StepEnded(step=node.id))

    def refuse(self, node: Node, evidence: str) -> None:
        """Refuse a step's work on grounds that needed no attempt. It is journalled as a failed "verify"."""
        number, version = node.attempts.count, self._run.version
        self._emit(ev.AttemptStarted(step=node.id, phase="verify", number=number, version=version))
        self._refused(node, Outcome("rejected", reason=evidence), "verify")

    def send_back(self, node: Node, evidence: str) -> None:
        """Have a step redo work that conflicts. A conflict is nobody's fault, so it spends no attempt."""
        assert node.work is not None and node.action is not None
        if node.action.intent.effect == "once":
            kept = f"It is not run again. Its work is the commit {node.work.saved}, for someone to merge."
            self.fail(node, "rejected", evidence.partition("\n")[0] + f"\n{kept}")
        elif node.work.conflicts >= MOST_CONFLICTS:
            self.refuse(node, evidence)
        else:
            self._emit(ev.Conflicted(step=node.id, reason=evidence))

    def _refused(self, node: Node, outcome: Outcome, phase: Phase) -> None:
        """The work was judged not good enough, or could not be judged."""
        if outcome.result == "rejected":
            self._try_again(node, outcome, "act" if node.kind.learns else "verify", node.kind.learns)
        else:
            self._try_again(node, outcome, phase, outcome.result in TRANSIENT)

    def _try_again(self, node: Node, outcome: Outcome, then: Phase, worth_it: bool) -> None:
        attempts = node.attempts
        if outcome.result == "stopped":
            self._end(node, outcome, then)
        elif worth_it and attempts.spent < node.retries:
            wait = 0.0 if outcome.result == "rejected" else _backoff(node, outcome)
            self._end(node, outcome, then, spent=True, wait=wait)
        else:
            self._end(node, outcome, then, spent=True)
            tries = f"after {attempts.count} attempts: " if worth_it and attempts.count > 1 else ""
            self.fail(node, outcome.result, tries + _why(outcome))

    def _postpone(self, node: Node, outcome: Outcome) -> None:
        wait = 0.0
        if outcome.result == "limit":
            guess = min(FIRST_LIMIT_WAIT * 2 ** min(node.attempts.limits, 10), LONGEST_LIMIT_WAIT)
            wait = guess if outcome.after is None else max(outcome.after, 0.1)
        self._end(node, outcome, self._again(node), wait=wait)

    def _probed(self, node: Node, outcome: Outcome) -> None:
        doubt = node.doubt
        if doubt is None:
            self._probed_before_retry(node, outcome)
        elif outcome.result not in ("ok", "absent"):
            self._still_in_doubt(node, outcome, f"cannot tell: {_why(outcome)}")
        elif doubt.about == "undo" and outcome.result == "ok":
            # A probe may find a payment even after its refund, so this does not prove that the undo failed.
            self._still_in_doubt(node, outcome, "still finds the effect")
        elif doubt.about == "undo":
            self._end(node, outcome, "undo")
            self._emit(ev.StepEnded(step=node.id, state="undone"))
        elif node.result.cause is not None:  # the step had failed, and a rollback has to know if it acted
            self._end(node, replace(outcome, reason=node.reason.partition("\n")[0]), "undo")
        elif outcome.result == "ok":
            self._found(node, outcome, node.reason)
        else:
            self._absent(node, outcome, doubt.about)

    def _found(self, node: Node, outcome: Outcome, failure: str) -> None:
        if node.action is None or node.action.ending != "exited":
            self._end(node, outcome, "verify", receipt=True)
            return
        self._end(node, outcome, "act", receipt=not node.acted)
        self.fail(node, "exited", f"{failure}\nIts probe finds that it acted, so it is not run again.")

    def _absent(self, node: Node, outcome: Outcome, about: ev.Doubted) -> None:
        reason = node.reason
        self._void(node)
        self._end(node, outcome, "act")
        if about == "failure":
            self.fail(node, "exited", f"{reason}\nIts probe says that it did not act.")
        elif node.attempts.spent > node.retries:
            doubt = reason.partition("\n")[0]
            self.fail(node, "failed", f"it did not act, and has no attempts left ({doubt})")
        elif crashing(self._run, node):
            self._give_up_restarting(node, "act")

    def _probed_before_retry(self, node: Node, outcome: Outcome) -> None:
        """A person has asked for the command to run again. Their word stands unless its probe denies it."""
        if outcome.result == "stopped":
            self._end(node, outcome, "probe")
        elif outcome.result == "ok":
            self._found(node, outcome, "the command had failed")
        elif outcome.result != "absent" and node.action is not None and node.action.happened:
            self._end(node, outcome, "act")
            self.fail(node, "exited", f"it had acted, and its probe cannot tell now: {_why(outcome)}")
        else:
            self._end(node, outcome, "act")

    def _still_in_doubt(self, node: Node, outcome: Outcome, finding: str) -> None:
        assert node.doubt is not None
        about, reason = node.doubt.about, node.reason.partition("\nIts probe ")[0]
        self._end(node, outcome, "probe")
        probed = outcome.result != "stopped" or crashing(self._run, node)
        reason = f"{reason}\nIts probe {finding}"
        self._emit(ev.StepInDoubt(step=node.id, reason=reason, about=about, probed=probed))

    def _undid(self, node: Node, outcome: Outcome) -> None:
        assert node.receipt is not None and node.attempts.running is not None
        result, once = outcome.result, node.receipt.intent.effect == "once"
        if result == "ok":
            self._end(node, outcome, "undo")
            self._emit(ev.StepEnded(step=node.id, state="undone"))
        elif once and result in CUT_OFF and not node.attempts.running.staged:
            self._end(node, outcome, "probe")
            self._doubt(node, "undo", f"its undo may or may not have acted: {_why(outcome)}")
        elif result == "stopped":
            self._end(node, outcome, "undo")
        elif (result == "retry" or (result in TRANSIENT and not once)) and node.attempts.spent < node.retries:
            self._end(node, outcome, "undo", spent=True, wait=_backoff(node, outcome))
        else:
            self._end(node, outcome, "undo")
            self._emit(ev.UndoFailed(step=node.id, reason=_why(outcome)))

    def _doubt(self, node: Node, about: ev.Doubted, reason: str) -> None:
        self._emit(ev.StepInDoubt(step=node.id, reason=reason, about=about))

    def _again(self, node: Node) -> Phase:
        """The phase to take up after one that made no progress. "prepare" and "recheck" restart as "act"."""
        assert node.attempts.running is not None
        phase = node.attempts.running.phase
        if phase in JUDGING:
            return "review" if node.next == "review" else "verify"
        return "act" if phase in ("prepare", "recheck") and not node.kind.chore else phase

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
        assert node.attempts.running is not None
        keep = node.attempts.running.phase not in ("recheck", "undo") and not node.kind.plans
        self._emit(
            ev.AttemptEnded(
                step=node.id,
                result=outcome.result,
                then=then,
                output=outcome.output if keep else None,
                known=outcome.output_known,
                reason=outcome.reason,
                commit=outcome.commit,
                receipt=receipt,
                spent=spent,
                wait=wait,
                alive=outcome.alive,
                caveat=outcome.caveat,
                stacked=node.attempts.running.phase == "stack",
            )
        )


def rollback(failed: Node) -> ev.UndoRequested:
    scope = failed.stream.rollback_scope
    return ev.UndoRequested(by="on_failure", why=f"{failed.id} failed", automatic=True, stream=scope.id)


def voiding(node: Node) -> ev.CallVoided | None:
    """The event that stops policies from counting the step's latest call, if they count it."""
    action = node.action
    if action is None or action.intent.tool is None or not action.intent.counted:
        return None
    return ev.CallVoided(step=node.id, tool=action.intent.tool, serial=action.serial)


def _backoff(node: Node, outcome: Outcome) -> float:
    if outcome.after is not None:
        return max(outcome.after, 0.0)
    return float(min(FIRST_BACKOFF * 2 ** min(node.attempts.spent, 10), LONGEST_BACKOFF))


def _why(outcome: Outcome) -> str:
    return outcome.reason or ("it was interrupted" if outcome.result == "stopped" else outcome.result)
