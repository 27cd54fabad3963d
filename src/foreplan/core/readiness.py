"""Whether a pending step may take up its next phase. If not, the reason is recorded."""

from __future__ import annotations

import json

from foreplan.core import events as ev
from foreplan.core.graph import PASSED, Node, ancestors, lineage
from foreplan.core.hashing import fingerprint
from foreplan.core.outcomes import Outcomes
from foreplan.core.state import Run
from foreplan.core.terms import Emit, Terms
from foreplan.plan import conditions, policy, references, schemas
from foreplan.plan.durations import seconds, spell
from foreplan.plan.model import Json


class Readiness:
    def __init__(self, run: Run, terms: Terms, emit: Emit, outcomes: Outcomes) -> None:
        self._run, self._terms, self._emit, self._outcomes = run, terms, emit, outcomes

    def hold(self, node: Node, hold: ev.Hold, reason: str) -> None:
        if node.hold != hold or (node.reason != reason and node.state in ("pending", "waiting")):
            self._emit(ev.StepHeld(step=node.id, hold=hold, reason=reason))

    def unblocked(self, node: Node) -> bool:
        """Whether the plan's structure lets the step go on: its prerequisites, and any revision."""
        run, step = self._run, node.step
        bar = run.bars(node)
        # In a rollback an `always` step may wait behind this one, and so for all that is before it.
        if bar and not (node.unmet and run.undo and run.undo.automatic):
            self.hold(node, "stuck", bar)
        elif node.next != "verify" and not run.undo and self._under_revision(node):
            self.hold(node, "revision", "a revision of the plan may change it")
        elif node.unmet:
            if node.hold is not None or node.gate is not None:
                self._emit(ev.StepHeld(step=node.id, hold=None))
        elif node.next == "verify":
            return True
        elif culprit := self._culprit(node):
            origin = culprit.reason if culprit.hold == "stuck" else f'its prerequisite "{culprit.id}" failed'
            self.hold(node, "stuck", origin)
        elif skipped := next((before for before in node.needs if before.state == "skipped"), None):
            self._emit(ev.StepEnded(step=node.id, state="skipped", reason=f'"{skipped.id}" was skipped'))
        elif step.waive is not None:
            self._emit(ev.StepEnded(step=node.id, state="waived", reason=step.waive))
        elif (node.questions or node.stream.parent) and (question := _open_question(node)):
            self.hold(node, "question", f'the question "{question}" awaits an answer')
        else:
            return True
        return False

    def _under_revision(self, node: Node) -> bool:
        if node.stream.parent is None:
            return node in node.stream.held
        return any(member in member.stream.held for member in lineage(node))

    def _culprit(self, node: Node) -> Node | None:
        for before in node.needs:
            if before.state not in PASSED:
                return before
        for before in node.after:
            if before.state not in PASSED and not (node.step.always and before.stream is node.stream):
                return before
        return None

    def overdue(self, node: Node, now: float) -> bool:
        """Fail an `ask` whose timeout passed before its answer came."""
        if node.due is None or (node.confirmed.at if node.confirmed else now) < node.due:
            return False
        self._outcomes.fail(
            node, "failed", f"nobody answered within {spell(seconds(node.step.timeout or 0))}"
        )
        return True

    def call(self, node: Node) -> dict[str, Json] | None:
        """The step's resolved arguments, once its condition holds and its gate is passed."""
        step, args = node.step, {}
        try:
            if step.when is not None and not conditions.holds(step.when, self._names(node, None)):
                self._emit(
                    ev.StepEnded(step=node.id, state="skipped", reason=f"its condition is false: {step.when}")
                )
                return None
            if step.args:
                args = references.resolve(step.args, self._names(node, references.SKIPPED))
        except (conditions.BadCondition, references.BadReference) as error:
            self._outcomes.fail(node, "failed", str(error))
            return None
        if step.ask is None and not self._terms.catalogue.confirms(step):
            return args
        digest = fingerprint(step.tool, step.run, step.role, step.ask, step.instructions, args)
        reply = node.confirmed if node.confirmed and node.confirmed.digest == digest else None
        if reply is None:
            if node.gate is not None and node.gate.digest == digest:
                return None
            if not self.refused(node, args, self.key(node, args)):  # so that nobody is asked in vain
                self._emit(ev.GateOpened(step=node.id, digest=digest, args=args))
        elif step.ask is not None:
            self._emit(ev.Produced(step=node.id, output=schemas.reading(step.returns, reply.value)))
        elif reply.value is not True:
            self._outcomes.fail(node, "refused", f"{reply.by} did not confirm it")
        else:
            return args
        return None

    def key(self, node: Node, args: dict[str, Json]) -> str:
        return fingerprint(self._run.start.nonce, node.id, args)

    def refused(self, node: Node, args: dict[str, Json], key: str) -> bool:
        """Check the policy on the real arguments, and fail the step if it refuses."""
        tool, terms = node.step.tool, self._terms
        if tool is None or tool not in terms.watched:
            return False
        refusal = policy.refusal(
            terms.catalogue.rules,
            tool,
            args,
            ancestors=lambda wanted: (
                policy.Call(before.step.tool, before.intent.args or {}, before.output)
                for before in ancestors(node)
                if before.step.tool is not None
                and policy.matches(before.step.tool, wanted)
                and before.state == "done"
                and before.intent
                and not before.by_hand
            ),
        )
        for limit in () if refusal else policy.limits(terms.catalogue.rules, tool, args):
            calls = terms.counted(limit, self._run, key)
            if len(calls) >= limit.most:
                refusal = policy.exceeded(limit, calls)
                break
        if refusal is not None:
            self._outcomes.fail(node, "refused", refusal)
        return refusal is not None

    def join(self, node: Node) -> None:
        """Give a step that stands for a whole plan that plan's result."""
        stream = node.child or node.stream
        if not stream.adopted:
            if stream.proposal is None:
                self._outcomes.fail(node, "refused", f"its plan was not adopted: {node.feedback}")
            elif stream.approval is None:
                self.hold(node, "approval", "its plan awaits approval")
            return
        try:
            self._emit(ev.Produced(step=node.id, output=stream.output(self._run.start.inputs)))
        except references.BadReference as error:
            self._outcomes.fail(node, "failed", f"the plan's output: {error}")

    def flaw(self, node: Node) -> str | None:
        """How the step's output falls short of its `returns` or an `expect`, if it does."""
        step = node.step
        if step.returns is not None and (mismatch := schemas.mismatch(step.returns, node.output)):
            self._emit(ev.Checked(step=node.id, check="returns", ok=False, evidence=mismatch))
            return f"its output does not match `returns`: {mismatch}"
        for condition in step.expect:
            evidence = unmet(condition, self._names(node, None), node.output)
            self._emit(ev.Checked(step=node.id, check=condition, ok=not evidence, evidence=evidence or ""))
            if evidence:
                return evidence
        return None

    def _names(self, node: Node, absent: Json) -> dict[str, Json]:
        return node.stream.names((*node.needs, *node.after), self._run.start.inputs, absent)


def _open_question(node: Node) -> str | None:
    """One that holds the step, or a planner step above it."""
    for member in lineage(node):
        for id in member.questions:
            if id not in member.stream.answers:
                return member.stream.prefix + id
    return None


def unmet(condition: str, names: dict[str, Json], output: Json) -> str | None:
    """The evidence against an `expect`, or None if it holds."""
    try:
        if conditions.holds(condition, names | {"output": output}):
            return None
    except conditions.BadCondition as error:
        return str(error)
    shown = json.dumps(output, ensure_ascii=False)
    return f"expected {condition}, but the output was {shown[:2000]}{'…' * (len(shown) > 2000)}"
