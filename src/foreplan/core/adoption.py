"""Each stream's way to its next version: asking the planner, and adopting what has been approved."""

from __future__ import annotations

from foreplan.core import approvers, proposals
from foreplan.core import events as ev
from foreplan.core.copies import with_copies
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import downstream, within
from foreplan.core.linking import steps_of
from foreplan.core.node import Node, Stream
from foreplan.core.outcomes import Outcomes
from foreplan.core.protocols import Outcome
from foreplan.core.results import POSTPONED
from foreplan.core.revisions import describe, inputs_of, passes_unseen, problems
from foreplan.core.state import Run
from foreplan.plan import kinds
from foreplan.plan.model import ACCEPTANCE
from foreplan.plan.values import canonical


class Revisions:
    def __init__(self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes) -> None:
        self._run, self._facts, self._emit, self._outcomes = run, facts, emit, outcomes
        # For each replan under way, the base version and the requests that the planner was given.
        self.asked: dict[Stream, tuple[str | None, list[ev.ReplanRequested]]] = {}
        self.loading: set[str] = set()  # the digests of proposals whose tools the engine has yet to load

    def advance(self, stream: Stream) -> None:
        run = self._run
        if not run.goes_on(stream):
            return
        if stream.rejection is not None:
            self._abandon(stream, stream.rejection[0], f"a revision was proposed, and {stream.rejection[1]}")
        unanswered = stream.requests and stream.proposal is None and not stream.replan.attempts.running
        if unanswered and (why := self._facts.cannot_replan(run)):
            self._abandon(stream, len(stream.requests), why)
        if self._facts.config.auto_approve != "none" and stream.proposal and not stream.approval:
            self._approve_unseen(stream.proposal)
        while (digest := next(iter(stream.approvals), None)) and self._is_loaded(digest):
            last = stream.nodes.get(ACCEPTANCE)
            if last and not last.kind.written and last.attempts.running:
                break
            proposal, by = stream.proposed(digest), stream.approvals[digest].by
            if (allowed := approvers.of_version(run, proposal, self._facts.config)).admits(by):
                self._adopt(stream, proposal)
            else:  # the approval was given under other settings: another machine's, or earlier ones
                self._refuse(proposal, f"{by} approved it, and it is for {allowed.who}")
        run.dirty[stream.replan] = None

    def _approve_unseen(self, proposal: ev.VersionProposed) -> None:
        run = self._run
        if self._is_loaded(proposal.digest) and passes_unseen(run, proposal, self._facts):
            pins = self._facts.pins[proposal.digest] | run.pins  # only a person may renew a pin
            proposals.approve(run, self._emit, proposal, ev.AUTOMATIC, pins, record=0)

    def _is_loaded(self, digest: str) -> bool:
        """Whether the plan's tools are loaded. If not, ask the engine to load them."""
        if digest not in self._facts.pins:
            self.loading.add(digest)
        return digest in self._facts.pins

    def loaded(self, digest: str, fault: str) -> None:
        """The engine has tried to load a proposal's tools and pins. `fault` says why, if it could not."""
        self.loading.discard(digest)
        for stream in self._run.streams.values():
            if proposal := next((it for it in stream.proposals.values() if it.digest == digest), None):
                self._run.dirty_streams[stream] = None
                if digest not in self._facts.pins:
                    self._refuse(proposal, f"it could not be loaded: {fault}")

    def _refuse(self, proposal: ev.VersionProposed, why: str) -> None:
        """Reject a proposal with a note, since a person who approved it must learn that it will not run."""
        if proposal.base is not None:
            self._emit(ev.Noted(step="", text=f"A revision was not adopted: {why}"))
        proposals.reject(self._run, self._emit, proposal, "Foreplan", why)

    def planned(self, node: Node, digest: str) -> None:
        """A planner step has written its child plan."""
        cause = f'step "{node.id}" planned it'
        self._emit(ev.VersionProposed(stream=node.id, digest=digest, base=None, cause=cause))

    def replanned(self, stream: Stream, outcome: Outcome) -> None:
        """The planner has answered: with the digest of a revision, or with why it has none."""
        base, requests = self.asked.pop(stream, (None, []))
        overtaken = base != stream.digest or stream.proposal is not None or not self._run.goes_on(stream)
        if overtaken or outcome.result == "stopped" or outcome.result in POSTPONED:
            return
        if outcome.result != "ok":
            self._abandon(stream, len(requests), f"the planner gave no usable revision: {outcome.reason}")
        elif outcome.output in stream.tried:
            which = "the same plan" if outcome.output == base else "a version that was tried before"
            self._abandon(stream, len(requests), f"the planner returned {which}")
        else:
            cause = "\n".join(map(describe, requests))
            proposal = ev.VersionProposed(
                stream=stream.id, digest=outcome.output, base=base, cause=cause, requests=len(requests)
            )
            proposals.propose(self._run, self._emit, proposal)

    def _abandon(self, stream: Stream, count: int, reason: str) -> None:
        """Give up the oldest `count` requests to replan, and fail the steps on a broken assumption."""
        requests = stream.requests[:count]
        self._emit(ev.ReplanAbandoned(stream=stream.id, requests=count, reason=reason))
        for request in requests:
            if request.cause == "person":
                self._emit(ev.Noted(step=stream.replan.id, text=f"Not replanned: {reason}"))
            elif request.cause == "assumption":
                for node in within(stream.nodes[id] for id in request.steps if id in stream.nodes):
                    if node.unstarted and not (node.stream is not stream and node.step.always):
                        self._outcomes.fail(
                            node, "assumption", f"{describe(request)}\nNot replanned: {reason}"
                        )

    def _adopt(self, stream: Stream, proposal: ev.VersionProposed) -> None:
        run = self._run
        plan = run.plans[proposal.digest]
        found = problems(run, stream, plan, self._facts.catalogue)
        if found or proposal.base != stream.digest:
            why = "; ".join(problem.message for problem in found) or "it was written for an earlier version"
            self._refuse(proposal, why)
            return
        steps = {step.id: step for step in steps_of(plan)}
        kept = {
            q.id for q in plan.questions if q.id in stream.questions and stream.questions[q.id].text == q.text
        }
        answers = {id: answer for id, answer in stream.given.items() if id in kept}
        answers |= {q.id: q.answer for q in plan.questions if q.answer is not None}
        new_inputs = canonical(inputs_of(run, plan)) != canonical(inputs_of(run, stream.plan))
        answered = {id for request in stream.requests[: proposal.requests] for id in request.steps}

        def starts_afresh(id: str, node: Node) -> bool:
            if node.kind is kinds.ACCEPTANCE or (steps[id] != node.head.step and not node.locked):
                return True
            if node.state == "skipped":  # it may have been skipped for an answer or an input that has changed
                return new_inputs or any(
                    stream.answers.get(it) != answers.get(it) for it in node.edges.questions
                )
            if (
                node.state != "failed"
                or node.excused
                or (node.child and node.child.rollback)
                or (node.receipt is not None and not node.receipt.ok)
            ):
                return False
            return (id in answered or proposal.edited) and node.result.cause not in ("refused", "person")

        fresh = [it for it in with_copies(stream) if it.step.id in steps and starts_afresh(it.step.id, it)]
        skipped = [node for node in downstream(fresh) if node.state == "skipped" and node.step.id in steps]
        gone = {
            (node.step.tool, node.step.run, node.step.agent_role): id
            for id, node in stream.nodes.items()
            if id not in steps and node.state == "failed" and node.kind.written
        }
        heirs = {
            step.id: gone[action]
            for step in plan.steps
            if step.id not in stream.nodes and (action := (step.tool, step.run, step.agent_role)) in gone
        }
        self._emit(
            ev.VersionAdopted(
                stream=stream.id,
                digest=proposal.digest,
                version=run.version + 1,
                reopened=list(dict.fromkeys(node.name for node in (*fresh, *skipped))),
                heirs=heirs,
                step=proposal.step,
            )
        )
