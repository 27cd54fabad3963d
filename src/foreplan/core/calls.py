"""From a ready step to the call that it makes: its condition, its arguments, the policy and its gate."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from foreplan.core import approvers, repeating
from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import Nearest, ancestors
from foreplan.core.hashing import fingerprint
from foreplan.core.node import Call, Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.prompts import unanswered
from foreplan.core.readiness import Readiness
from foreplan.core.record import Leaf
from foreplan.core.state import Run
from foreplan.errors import Failed
from foreplan.plan import conditions, policy, references, schemas, values
from foreplan.plan.approvers import Restriction
from foreplan.plan.catalogue import Rule
from foreplan.plan.compared import compared
from foreplan.plan.model import Json
from foreplan.plan.secrets import SecretUnavailable

REPEATS = "A step before it has acted again since it ran, so this clean-up is due a second time."


class ResolvedCall(Leaf):
    call: Call
    written: dict[str, Json]  # the arguments as the plan gives them, before the tool's validators
    unprepared: bool = False  # its tool's validators must run first, as an attempt


class Calls:
    def __init__(self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes, readiness: Readiness) -> None:
        self._run, self._facts, self._emit = run, facts, emit
        self._outcomes, self._readiness = outcomes, readiness

    def overdue(self, node: Node, now: float) -> bool:
        """Fail an `ask` whose timeout passed before its answer came."""
        gate = node.gate
        if gate is None or gate.due is None or (gate.reply.at if gate.reply else now) < gate.due:
            return False
        self._outcomes.fail(node, "failed", unanswered(node))
        return True

    def resolve(self, node: Node) -> ResolvedCall | None:
        """The step's call with its arguments filled in. None if the step was skipped or failed instead."""
        step, secrets, args = node.step, self._facts.secrets, {}
        try:
            if step.when is not None and not conditions.holds(
                step.when, seen := self._readiness.names(node, None)
            ):
                reason = f"its condition is false: {step.when}{compared(step.when, seen, secrets.seal)}"
                self._emit(ev.StepEnded(step=node.id, state="skipped", reason=reason))
                return None
            if node.item is not None and (fault := repeating.out_of_scope(node)):
                self._outcomes.fail(node, "refused", fault)
                return None
            if step.args and references.templates(step.args):
                names = self._readiness.names(node, references.SKIPPED)
                args = references.resolve(step.args, names, shown=step.tool is None and step.run is None)
            elif step.args:
                args = step.args
            if node.item is not None and node.kind.briefed and not _names_item(step.args):
                args = {references.ITEM: secrets.reveal(node.item.value)} | args
            written, again = secrets.seal(args), node.result.round
            key = fingerprint(self._run.start.nonce, node.id, written, *([again] if again else ()))
            if (
                node.action is not None
                and secrets
                and not again
                and secrets.reveal(node.action.intent.args) == args
            ):
                key = node.action.intent.key  # the same call, though a variable has become secret since
            if node.call is not None and node.call[:2] == (step.tool, key):
                return ResolvedCall(node.call, written)  # validators and defaults are applied only once
            spec = self._facts.catalogue.tools.get(step.tool) if step.tool is not None else None
            if spec is None or spec.bind is None:
                # Copied, so that a tool cannot change the plan's values.
                call = Call(step.tool, key, values.copy(written))
                return ResolvedCall(call, written, spec is not None and spec.prepares)
            bound, form = spec.bind(args)
            return ResolvedCall(Call(step.tool, key, secrets.seal(bound), secrets.seal(form)), written)
        except (conditions.BadCondition, references.BadReference, Failed) as error:
            self._outcomes.fail(node, "failed", str(error))
            return None

    def gate(self, node: Node, resolved: ResolvedCall) -> ev.GateOpened | bool:
        """True if the call may be made, and False if it may not, or not yet. Otherwise the gate to open."""
        step, gate, asks = node.step, node.gate, node.kind.source == "person"
        repeats = node.result.round > 0 and self._facts.catalogue.effect(step) == "once"
        confirms = self._facts.catalogue.confirms(step, lambda rule: self._applies(rule, resolved.call))
        if not (asks or repeats or confirms or (gate and (gate.opened.concern or approvers.recorded(node)))):
            return True
        digest = digest_of(self._run, node, resolved)
        if gate is None or (gate.opened.call or gate.opened.digest) != digest:
            return opening(node, resolved, digest, REPEATS * repeats)
        allowed, recorded = self._restriction(node, resolved.call), approvers.recorded(node)
        # A reply to a gate that was open to anyone has a name that nobody checked.
        stands = gate.reply is not None and (not allowed or (recorded and allowed.admits(gate.reply.by)))
        if allowed != recorded and not stands:
            return replace(gate.opened)
        if gate.reply is None:
            return False if node.state == "waiting" else opening(node, resolved, digest, REPEATS * repeats)
        if asks:
            answer = schemas.reading(step.returns, self._facts.secrets.reveal(gate.reply.value))
            self._emit(ev.Produced(step=node.id, output=self._facts.secrets.seal(answer)))
        elif gate.reply.value is not True:
            self._outcomes.fail(node, "refused", f"{gate.reply.by} did not confirm it")
        return not asks and gate.reply.value is True

    def restricted(self, node: Node, call: Call, gate: ev.GateOpened) -> ev.GateOpened:
        """The gate, with who may answer it."""
        allowed = self._restriction(node, call)
        return replace(gate, approvers=allowed.approvers, barred=allowed.barred)

    def _restriction(self, node: Node, call: Call) -> Restriction:
        """Who may answer the gate. A recorded restriction also holds in a checkout that lacks the policy."""
        now = approvers.of_call(self._run, node.step, self._facts.config, self._revealed(call))
        return now or approvers.recorded(node)

    def _applies(self, rule: Rule, call: Call) -> bool:
        return rule.when is None or (args := self._revealed(call)) is None or policy.may_apply(rule, args)

    def _revealed(self, call: Call) -> dict[str, Json] | None:
        try:
            return dict(self._facts.secrets.reveal(call.args))
        except SecretUnavailable:
            return None

    def judged_by(self, node: Node) -> Iterator[Node]:
        """The earlier steps whose outputs are unknown, and may be read by a policy on this step's call."""
        rules = [
            rule for rule in self._facts.catalogue.rules if rule.require and rule.governs(node.step.tool)
        ]
        patterns = [pattern for rule in rules for pattern in rule.after]
        for before in ancestors(node) if patterns else ():
            tool = before.step.tool
            if not before.result.known and tool and any(policy.matches(tool, it) for it in patterns):
                yield before

    def refusal(self, node: Node, call: Call, fresh: Mapping[Node, Json]) -> str | None:
        """Why a policy's `after` or `require` forbids the call. `fresh` outputs replace recorded ones."""
        rules, reveal = self._facts.catalogue.rules, self._facts.secrets.reveal
        if call.tool is None or not rules:
            return None

        def earlier(pattern: str) -> Iterator[policy.Call]:
            for before in self._callers(pattern).of(node):
                tool, action, output = (
                    before.step.tool,
                    before.action,
                    fresh.get(before, before.result.output),
                )
                stands = before.state == "done" and not before.result.by_hand and output is not LOST
                if tool is not None and action is not None and stands:
                    other = repeating.for_other_item(before, node)
                    yield policy.Call(tool, reveal(action.intent.args or {}), reveal(output), other)

        return policy.refusal(
            rules, call.tool, reveal(call.args), ancestors=earlier, seal=self._facts.secrets.seal
        )

    def _callers(self, pattern: str) -> Nearest:
        def calls_it(node: Node) -> bool:
            return node.step.tool is not None and policy.matches(node.step.tool, pattern)

        return self._run.callers.setdefault(pattern, Nearest(calls_it))

    def limits(self, call: Call) -> list[policy.Limit]:
        """The policies' limits on the number of such calls. Only the store can judge them."""
        rules = [
            it for it in self._facts.catalogue.rules if it.governs(call.tool) and self._applies(it, call)
        ]
        return policy.limits(rules, call.tool, call.args) if call.tool is not None and rules else []


def _names_item(args: Json) -> bool:
    return any(root == references.ITEM for root, _ in references.mentions(args))


LOST = object()  # stands for the fresh output of a step that was tried again and gave none


def digest_of(run: Run, node: Node, resolved: ResolvedCall) -> str:
    step = node.step
    return fingerprint(
        step.tool, step.run, step.role, step.ask, step.instructions, resolved.written, *run.target
    )


def opening(node: Node, resolved: ResolvedCall, digest: str, concern: str, call: str = "") -> ev.GateOpened:
    _, key, args, form = resolved.call
    return ev.GateOpened(
        step=node.id, digest=digest, args=args, key=key, form=form, concern=concern, call=call
    )
