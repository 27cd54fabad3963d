"""Revisions and child plans: whether one may be adopted, and each stream's way to its next version."""

from __future__ import annotations

from dataclasses import replace

from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import ancestors, downstream, lineage, within
from foreplan.core.linking import steps_of
from foreplan.core.node import Node, Stream
from foreplan.core.outcomes import Outcomes
from foreplan.core.protocols import POSTPONED, Outcome
from foreplan.core.state import Run
from foreplan.errors import Diagnostic
from foreplan.plan import globs, kinds, misleading
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import Diff, compare
from foreplan.plan.durations import seconds
from foreplan.plan.model import ACCEPTANCE, MAX_STEPS, Plan
from foreplan.plan.validate import validate

DEEPEST_CHILD = 5


def affected(stream: Stream, requests: list[ev.ReplanRequested]) -> list[str]:
    """The steps that the planner may change in answer to these requests."""
    roots = [stream.nodes[id] for request in requests for id in request.steps if id in stream.nodes]
    nodes = sorted(downstream(roots), key=lambda node: node.edges.order)
    return [n.step.id for n in nodes if n.kind.written and (not n.locked or _replaceable(n))]


def _replaceable(node: Node) -> bool:
    """A step that acted and failed cannot be changed, but it may make way for others. Its receipt stays."""
    return node.state == "failed" and not node.attempts.alive


def problems(
    run: Run, stream: Stream, plan: Plan, catalogue: Catalogue, only: list[str] | None = None
) -> list[Diagnostic]:
    """All that keeps `plan` from being the stream's next version. `only` limits what may change."""
    found = validate(plan, seen_from(stream.parent, catalogue), warnings=False)
    if found and stream.adopted:
        locked = {id for id, node in stream.nodes.items() if node.locked}
        found = [error for error in found if not misleading.inherited(error, stream.plan, plan, locked)]

    def refuse(code: str, message: str, remedy: str, step: str | None = None) -> None:
        found.append(Diagnostic(code=code, message=message, remedy=remedy, step=step))

    proposed = {step.id: step for step in plan.steps}
    for id, node in stream.nodes.items():
        step = proposed.get(id)
        if not node.kind.written:
            continue
        if step == node.step:
            if only is not None and id in only and node.receipt and not node.receipt.ok:
                message = f'step "{id}" has acted and failed, and cannot run again'
                refuse("spent-step", message, "Remove it, and add a step with a new id in its place.", id)
        elif node.locked and not (step is None and _replaceable(node)):
            remedy = "Leave it as it is, and add a new step for what is still to do."
            refuse("locked-step", f'step "{id}" {node.locked}, so it cannot change', remedy, id)
        elif only is not None and id not in only:
            remedy = f"Change only {', '.join(only)}, or add steps." if only else "Only add steps."
            refuse("unaffected-step", f'step "{id}" is not affected, so it may not change', remedy, id)
    for id in proposed.keys() - stream.nodes.keys():
        former = run.nodes.get(stream.prefix + id)
        if former is not None and former.attempts.serial:
            refuse("reused-id", f'"{id}" names a step that an earlier version removed', "Use a new id.", id)
    for given in plan.inputs:
        if given.name not in run.start.inputs and (stream.parent is None or given.default is None):
            refuse("new-input", f'the run has no input "{given.name}"', "Write its value into the plan.")
    if only is not None and stream.adopted and not only and plan.acceptance != stream.plan.acceptance:
        refuse("changed-acceptance", "the acceptance may not change", "Add steps that make it pass.")
    others = sum(len(other.plan.steps) for other in run.streams.values() if other is not stream)
    if others + len(plan.steps) > MAX_STEPS:
        refuse("too-many-steps", f"a run may have at most {MAX_STEPS:,} steps", "Split the work.")
    parent = stream.parent
    if (
        parent
        and stream.adopted
        and plan != stream.plan
        and (parent.attempts.running or parent.state == "done")
    ):
        refuse(
            "finished-parent", f'step "{parent.id}" is done or being checked', "Add steps to its parent plan."
        )
    if stream.parent is not None:
        ceiling, last = stream.parent.step.writes, len(list(lineage(stream.parent))) >= DEEPEST_CHILD
        for step in plan.steps:
            for pattern in step.writes:
                if not globs.within(pattern, ceiling):
                    message = f'step "{step.id}" writes {pattern}, outside its planner step'
                    refuse(
                        "outside-parent", message, f"Keep to: {', '.join(ceiling) or 'no writes'}.", step.id
                    )
            if last and kinds.kind_of(step).plans:
                message = f"child plans may nest at most {DEEPEST_CHILD} deep"
                refuse("too-deep", message, "Write out its steps here.", step.id)
    return found


def seen_from(parent: Node | None, catalogue: Catalogue) -> Catalogue:
    """For a child plan, calls made before its planner step may be what a policy's `after` asks for."""
    if parent is None or not catalogue.rules:
        return catalogue
    called = {node.step.tool for node in ancestors(parent) if node.state == "done" and node.step.tool}
    return replace(catalogue, upstream=called)


def difference(stream: Stream, plan: Plan, catalogue: Catalogue) -> Diff:
    called = [id for id, node in stream.nodes.items() if node.receipt is not None]
    base = stream.plan if stream.adopted else plan.model_copy(update={"steps": ()})
    return compare(base, plan, catalogue, called=called)


def passes_unseen(run: Run, stream: Stream, facts: Facts) -> bool:
    """Whether `auto_approve` covers the stream's proposal."""
    config = facts.config
    if config.auto_approve == "none" or stream.proposal is None:
        return False
    diff = difference(stream, run.plans[stream.proposal.digest], facts.catalogue)
    covered = config.auto_approve == "all" or (diff.small and stream.adopted)
    return covered and not diff.guarded and diff.effort <= seconds(config.auto_approve_effort)


class Revisions:
    def __init__(self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes) -> None:
        self._run, self._facts, self._emit, self._outcomes = run, facts, emit, outcomes
        self.asked: dict[Stream, tuple[str | None, list[ev.ReplanRequested]]] = {}  # what each planner got
        self.loading: set[str] = set()  # the digests of proposals whose tools the engine has yet to load

    def advance(self, stream: Stream) -> None:
        run = self._run
        if not run.goes_on(stream):
            return
        if stream.rejection is not None:
            self._abandon(stream, stream.rejection[0], f"a revision was proposed, and {stream.rejection[1]}")
        if stream.proposal is None:
            if (
                stream.requests
                and not stream.replan.attempts.running
                and (why := self._facts.cannot_replan(run))
            ):
                self._abandon(stream, len(stream.requests), why)
        elif stream.approval is not None or self._facts.config.auto_approve != "none":
            self._take_up(stream, stream.proposal)
        run.dirty[stream.replan] = None

    def _take_up(self, stream: Stream, proposal: ev.VersionProposed) -> None:
        """Adopt a proposal that a person has approved, or that `auto_approve` covers."""
        run, digest = self._run, proposal.digest
        if digest not in self._facts.pins:
            self.loading.add(digest)
            return
        pins = self._facts.pins[digest] | run.pins  # only a person may renew one
        if stream.approval is None and passes_unseen(run, stream, self._facts):
            self._emit(ev.VersionApproved(stream=stream.id, digest=digest, by=ev.AUTOMATIC, pins=pins))
        last = stream.nodes.get(ACCEPTANCE)
        if stream.approval is not None and not (last and not last.kind.written and last.attempts.running):
            self._adopt(stream, proposal)

    def loaded(self, digest: str, fault: str) -> None:
        """The engine has put a proposal's tools and pins among the facts, if they could be loaded."""
        self.loading.discard(digest)
        for stream in self._run.streams.values():
            if stream.proposal is not None and stream.proposal.digest == digest:
                self._run.dirty_streams[stream] = None
                if digest not in self._facts.pins:
                    why = f"it could not be loaded: {fault}"
                    self._emit(ev.VersionRejected(stream=stream.id, digest=digest, by="Foreplan", why=why))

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
            self._emit(
                ev.VersionProposed(
                    stream=stream.id, digest=outcome.output, base=base, cause=cause, requests=len(requests)
                )
            )

    def _abandon(self, stream: Stream, count: int, reason: str) -> None:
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
            self._emit(ev.VersionRejected(stream=stream.id, digest=proposal.digest, by="Foreplan", why=why))
            return
        steps = {step.id: step for step in steps_of(plan)}
        kept = {
            q.id for q in plan.questions if q.id in stream.questions and stream.questions[q.id].text == q.text
        }
        answers = {id: answer for id, answer in stream.given.items() if id in kept}
        answers |= {q.id: q.answer for q in plan.questions if q.answer is not None}
        answered = {id for request in stream.requests[: proposal.requests] for id in request.steps}

        def starts_afresh(id: str, node: Node) -> bool:
            if node.kind is kinds.ACCEPTANCE or steps[id] != node.step:
                return True
            if node.state == "skipped":  # it may have been skipped for an answer that has changed
                return any(stream.answers.get(it) != answers.get(it) for it in node.edges.questions)
            if (
                node.state != "failed"
                or (node.child and node.child.rollback)
                or (node.receipt is not None and not node.receipt.ok)
            ):
                return False
            return (id in answered or proposal.edited) and node.result.cause not in ("refused", "person")

        fresh = [node for id, node in stream.nodes.items() if id in steps and starts_afresh(id, node)]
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
                reopened=list(dict.fromkeys(node.step.id for node in (*fresh, *skipped))),
                heirs=heirs,
            )
        )


def describe(request: ev.ReplanRequested) -> str:
    lead = {
        "failure": f'step "{request.subject}" failed',
        "assumption": f'the assumption "{request.subject}" does not hold',
        "person": f"{request.subject} asked for a change",
    }
    return f"{lead[request.cause]}: {request.evidence}"
