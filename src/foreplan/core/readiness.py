"""Whether the plan's structure lets a pending step go on, and whether its output is good enough.

If not, the reason is recorded.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from foreplan.core import cleanup, copies, readers
from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import lineage
from foreplan.core.lifecycle import JUDGING, OPEN
from foreplan.core.node import Node
from foreplan.core.outcomes import Outcomes
from foreplan.core.state import Run
from foreplan.plan import conditions, references, schemas, values
from foreplan.plan.model import Json
from foreplan.plan.secrets import Secrets
from foreplan.plan.words import BOOLEANS

LONGEST_SHOWN = 2000  # characters of an output, as evidence


class Readiness:
    def __init__(self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes) -> None:
        self._run, self._facts, self._emit, self._outcomes = run, facts, emit, outcomes
        self._restored: dict[int, tuple[Json, Json]] = {}  # each value and its revealed form, by `id(value)`

    def hold(self, node: Node, hold: ev.Hold, reason: str) -> None:
        if node.hold != hold or (node.reason != reason and node.state in OPEN):
            self._emit(ev.StepHeld(step=node.id, hold=hold, reason=reason))

    def unblocked(self, node: Node) -> bool:
        """Whether the step's prerequisites, any revision and the run's mode let it go on."""
        run, step, edges, stream = self._run, node.step, node.edges, node.stream
        goes_on = run.goes_on(stream)
        bar = None if goes_on else cleanup.bar(run, node)
        # A clean-up may wait behind this step, so it must not count as ended before its prerequisites have.
        if bar and not (edges.unmet and run.cleanups):
            self.hold(node, "stuck", bar)
        elif goes_on and (stream.held or stream.parent) and _under_revision(node):
            asks = node.dialogue is not None and node.dialogue.request is not None
            why = "its agent has asked for more files" if asks else "a revision of the plan may change it"
            self.hold(node, "revision", why)
        elif edges.unmet:
            if node.hold is not None or node.state == "waiting":
                self._emit(ev.StepHeld(step=node.id, hold=None))
        elif node.next in JUDGING:  # it has acted, so its prerequisites are not judged again
            return True
        elif culprit := _culprit(node):
            origin = culprit.reason if culprit.hold == "stuck" else f'its prerequisite "{culprit.id}" failed'
            self.hold(node, "stuck", origin)
        elif missing := _missing(node):
            reason = f'"{missing.id}" {"failed" if missing.excused else "was skipped"}'
            self._emit(ev.StepEnded(step=node.id, state="skipped", reason=reason))
        elif step.waive is not None:
            self._emit(ev.StepEnded(step=node.id, state="waived", reason=step.waive))
        elif (edges.questions or stream.parent) and (question := _open_question(node)):
            self.hold(node, "question", f'the question "{question}" awaits an answer')
        else:
            return not run.unknown or self.knows(node, readers.sources(node))
        return False

    def ask_if_it_acted(self, node: Node, asker: str) -> None:
        """Put a failed command in doubt, now that `asker` needs to know how far it got."""
        if node.state in OPEN:
            reason = "it had failed, and was not run again"
            self._emit(ev.StepEnded(step=node.id, state="failed", reason=reason, cause="exited"))
        failure = node.reason.partition("\n")[0]
        reason = f"{failure}\n{asker} has to know whether it acted before it failed."
        self._emit(ev.StepInDoubt(step=node.id, reason=reason, about="failure"))

    def knows(self, node: Node, sources: Iterable[Node]) -> bool:
        """Whether all these outputs are known. If not, the step holds, and a person is asked for them."""
        left = readers.leftovers(node)
        unknown = [it for it in sources if not it.result.known and (it in left or it is node or _gave(it))]
        for source in unknown:
            if source.receipt is None or source.receipt.happened is not None:
                self.want(source)
            elif source.doubt is None:
                self.ask_if_it_acted(source, f'The clean-up "{node.id}"')
        if unknown:
            self.hold(node, "output", f'nobody knows the output of "{unknown[0].id}"')
        return not unknown

    def want(self, source: Node) -> None:
        if not self._run.unknown.get(source):
            self._emit(ev.OutputWanted(step=source.id))

    def names(self, node: Node, absent: Json) -> dict[str, Json]:
        """What the step's references and conditions see, with secrets restored."""
        names = node.stream.names(node.before, self._run.start.inputs, absent)
        if absent is references.SKIPPED:  # a condition still sees a failed step as null
            names["steps"] |= {it.step.id: it.result.output for it in readers.leftovers(node)}
        if node.item is None:
            names = revealed(names, self._facts.secrets)
        else:
            names = {root: {k: self.shared(it) for k, it in found.items()} for root, found in names.items()}
            names[references.ITEM] = self._facts.secrets.reveal(node.item.value)
        names[conditions.FAILED] = partial(copies.has_failed, node)
        return names

    def shared(self, value: Json) -> Json:
        """The value with its secrets restored.

        This is cached, since every copy of a step sees the whole list.
        """
        if value is references.SKIPPED:
            return value
        if (known := self._restored.get(id(value))) is None:
            known = self._restored[id(value)] = value, self._facts.secrets.reveal(value)
        return known[1]

    def join(self, node: Node) -> None:
        """Give a step that stands for a whole plan that plan's result."""
        stream, secrets = node.child or node.stream, self._facts.secrets
        if not stream.adopted:
            if stream.proposal is None:
                self._outcomes.fail(node, "refused", f"its plan was not adopted: {node.attempts.feedback}")
            elif stream.approval is None:
                self.hold(node, "approval", "its plan awaits approval")
            return
        unknown = [inner for inner in self._run.unknown if inner.stream is stream]
        if not self.knows(node, filter(readers.is_read, unknown)):
            return
        try:
            output = stream.output(self._run.start.inputs, lambda names: revealed(names, secrets))
        except references.BadReference as error:
            self._outcomes.fail(node, "failed", f"the plan's output: {error}")
        else:
            self._emit(ev.Produced(step=node.id, output=secrets.seal(output)))

    def flaw(self, node: Node) -> str | None:
        """How the step's output falls short of its `returns` or an `expect`, if it does."""
        step, secrets = node.step, self._facts.secrets
        output, passed = (
            secrets.reveal(node.result.output),
            {it.check for it in node.result.verdicts if it.ok},
        )
        if step.returns is not None and (mismatch := schemas.mismatch(step.returns, output)):
            self.record(node, "returns", mismatch)
            return f"its output does not match `returns`: {secrets.redact(mismatch)}"
        for condition in step.expect:
            if condition not in passed:  # it may have passed already, before the step waited for a lane
                evidence = unmet(condition, self.names(node, None), output, secrets)
                self.record(node, condition, evidence)
                if evidence:
                    return evidence
        return None

    def record(self, node: Node, check: str, evidence: str | None) -> None:
        """Record a check's verdict. `evidence` is None if the check passed."""
        self._emit(
            ev.Checked(
                step=node.id,
                check=check,
                ok=not evidence,
                evidence=self._facts.secrets.redact(evidence or ""),
                attempt=node.attempts.count,
                version=self._run.version,
            )
        )

    def unheeded(self, node: Node) -> bool:
        """Fail a step whose result is a no that nothing reads. The run would go on as if it were a yes."""
        output = node.result.output
        if node.kind.source == "person":
            reply = node.gate.reply if node.gate else None
            said = BOOLEANS.get(output.strip().lower()) if isinstance(output, str) else output
            if said is False and reply and not node.result.by_hand and not readers.is_heeded(node):
                self._outcomes.fail(node, "refused", f"{reply.by} answered no")
        elif node.step.role == "reviewer" and isinstance(output, dict) and output.get("ok") is False:
            mended = any(other.kind.model and node in other.edges.needs for other in node.edges.dependants)
            if not (mended or node.result.by_hand or readers.is_heeded(node)):
                findings = "".join(f"\n- {finding}" for finding in output.get("findings") or ())
                self._outcomes.fail(node, "blocked", f"the reviewer did not accept the work:{findings}")
        return node.state == "failed"


def revealed(names: dict[str, Json], secrets: Secrets) -> dict[str, Json]:
    return {
        root: {name: it if it is references.SKIPPED else secrets.reveal(it) for name, it in found.items()}
        for root, found in names.items()
    }


def _gave(node: Node) -> bool:
    return node.state in ("done", "undone")


def _under_revision(node: Node) -> bool:
    return node.next not in JUDGING and any(member.head in member.stream.held for member in lineage(node))


def _culprit(node: Node) -> Node | None:
    """The prerequisite whose failure keeps this step from starting, if any."""
    if node.item is not None and node.head.state == "failed":
        return node.head
    for before in node.edges.needs:
        if not before.passed:
            return before
    for before in node.edges.after:
        if not (
            before.passed or (node.step.always and before.stream is node.stream and before.head is not node)
        ):
            return before
    return None


def _missing(node: Node) -> Node | None:
    for before in node.edges.needs:
        if before.state in ("skipped", "failed"):
            return before
    return None


def _open_question(node: Node) -> str | None:
    """The id of an unanswered question that blocks the step, or a planner step above it."""
    for member in lineage(node):
        for id in member.edges.questions:
            if id not in member.stream.answers:
                return member.stream.prefix + id
    return None


def unmet(condition: str, names: dict[str, Json], output: Json, secrets: Secrets) -> str | None:
    """The evidence against an `expect`, or None if it holds."""
    try:
        if conditions.holds(condition, names | {"output": output}):
            return None
    except conditions.BadCondition as error:
        return secrets.redact(str(error))
    return f"expected {condition}, but the output was {excerpt(output, secrets)}"


def excerpt(output: Json, secrets: Secrets) -> str:
    shown = secrets.redact(values.dumps(output))
    return shown[:LONGEST_SHOWN] + "…" * (len(shown) > LONGEST_SHOWN)
