"""Revisions and child plans: what one changes, and whether it may be adopted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from foreplan.core import approvers, repeating
from foreplan.core import events as ev
from foreplan.core.effects import once_calls
from foreplan.core.facts import Facts
from foreplan.core.graph import ancestors, downstream, lineage
from foreplan.core.node import Node, Stream
from foreplan.core.protocols import CallMade
from foreplan.core.state import Run
from foreplan.errors import Diagnostic
from foreplan.plan import globs, misleading
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.diff import Diff, compare
from foreplan.plan.durations import seconds
from foreplan.plan.model import MAX_STEPS, Input, Json
from foreplan.plan.plan import Plan
from foreplan.plan.validate import validate
from foreplan.plan.values import Sealed, canonical, convert, public, public_copy

DEEPEST_CHILD = 5


def affected(stream: Stream, requests: list[ev.ReplanRequested]) -> list[str]:
    """The steps that the planner may change in answer to these requests."""
    roots = [stream.nodes[id] for request in requests for id in request.steps if id in stream.nodes]
    nodes = sorted({node.head for node in downstream(roots)}, key=lambda node: node.edges.order)
    return [n.step.id for n in nodes if n.kind.written and (not n.locked or _replaceable(n))]


def _replaceable(node: Node) -> bool:
    """Whether a revision may remove this locked step: it has failed. Its receipt stays in the run."""
    return node.state == "failed" and not node.attempts.alive


def _spent(node: Node) -> bool:
    """Whether the step has acted and failed, so that no revision could start it again."""
    rolled_back = node.child is not None and node.child.rollback is not None
    return rolled_back or (node.receipt is not None and not node.receipt.ok)


def _why_locked(node: Node) -> str | None:
    return "has carried out its plan" if node.child is not None else node.locked


def problems(
    run: Run, stream: Stream, plan: Plan, catalogue: Catalogue, only: list[str] | None = None
) -> list[Diagnostic]:
    """All that keeps `plan` from being the stream's next version. `only` limits what may change."""
    return invalid(stream, plan, catalogue) + conflicts(run, stream, plan, only)


def invalid(stream: Stream, plan: Plan, catalogue: Catalogue) -> list[Diagnostic]:
    """What is wrong with the plan itself. The catalogue may have to load tools to find out."""
    found = validate(plan, seen_from(stream.parent, catalogue), warnings=False)
    if found and stream.adopted:
        locked = {id for id, node in stream.nodes.items() if node.locked}
        found = [error for error in found if not misleading.inherited(error, stream.plan, plan, locked)]
    return found


def conflicts(run: Run, stream: Stream, plan: Plan, only: list[str] | None = None) -> list[Diagnostic]:
    """Where the plan is at odds with the run so far."""
    found = list(_unusable_inputs(run, stream, plan))

    def refuse(code: str, message: str, remedy: str, step: str | None = None) -> None:
        found.append(Diagnostic(code=code, message=message, remedy=remedy, step=step))

    proposed = {step.id: step for step in plan.steps}
    for id, node in stream.nodes.items():
        step = proposed.get(id)
        if not node.kind.written:
            continue
        if step == node.step:
            if only is not None and id in only and _spent(node):
                message = f'step "{id}" has acted and failed, and cannot run again'
                refuse("spent-step", message, "Remove it, and add a step with a new id in its place.", id)
        elif step is not None and node.locked and _replaceable(node):
            remedy = "Remove it, and add a step with a new id in its place."
            refuse("locked-step", f'step "{id}" {_why_locked(node)}, so it cannot change', remedy, id)
        elif node.locked and not (step is None and _replaceable(node)):
            remedy = "Leave it as it is, and add a new step for what is still to do."
            if node.attempts.running is not None and node.receipt is None:
                remedy = "Wait for its attempt to end, or interrupt the run. Then approve the edit again."
            refuse("locked-step", f'step "{id}" {node.locked}, so it cannot change', remedy, id)
        elif only is not None and id not in only:
            remedy = f"Change only {', '.join(only)}, or add steps." if only else "Only add steps."
            refuse("unaffected-step", f'step "{id}" is not affected, so it may not change', remedy, id)
    for id, message, remedy in repeating.conflicts(stream, plan):
        refuse("locked-step", message, remedy, id)
    for id in proposed.keys() - stream.nodes.keys():
        former = run.nodes.get(stream.prefix + id)
        if former is not None and (former.attempts.serial or repeating.has_started(former)):
            refuse("reused-id", f'"{id}" names a step that an earlier version removed', "Use a new id.", id)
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
            if last and step.kind.plans:
                message = f"child plans may nest at most {DEEPEST_CHILD} deep"
                refuse("too-deep", message, "Write out its steps here.", step.id)
    return found


def _unusable_inputs(run: Run, stream: Stream, plan: Plan) -> Iterator[Diagnostic]:
    """A run keeps the inputs that it started with, so a version must not promise others."""
    defaults = {it.name: it.default for it in stream.plan.inputs}
    for item in plan.inputs:
        name, was, value = item.name, defaults.get(item.name), run.start.inputs.get(item.name)
        remedy = "Restore the input. To give this run another value, write it into the steps that use it."
        if name not in run.start.inputs:
            if stream.parent is None or item.default is None:
                message = f'the run has no input "{name}"'
                yield Diagnostic(code="new-input", message=message, remedy="Write its value into the plan.")
        elif item.default is not None and _same(item, was, value) and not _same(item, item.default, value):
            message = f'the run keeps its input "{name}", so the new default would not apply to it'
            yield Diagnostic(code="changed-default", message=message, remedy=remedy)
        elif not (isinstance(value, Sealed) or item.allows(value)):
            message = f'the run keeps its input "{name}", which is not among the choices'
            yield Diagnostic(code="changed-choices", message=message, remedy=remedy)


def _same(item: Input, default: Json, value: Json) -> bool:
    with suppress(ValueError):
        default = convert(default, item.type, typed=True)
    return canonical(default) == canonical(value)


def inputs_of(run: Run, plan: Plan) -> dict[str, Json]:
    """The values that a version of the run's plan, or a child plan, gets."""
    return {item.name: item.default for item in plan.inputs if item.default is not None} | run.start.inputs


def calls_made(run: Run) -> list[CallMade]:
    """The run's `once` calls so far, shown to whoever writes or approves more steps so as to repeat none."""
    return [
        CallMade(
            node.id,
            node.step.tool,
            node.step.run,
            public_copy(action.intent.args),
            certain=action.happened is True,
        )
        for node in once_calls(run)
        if (action := node.action) is not None
    ]


def seen_from(parent: Node | None, catalogue: Catalogue) -> Catalogue:
    """The catalogue for validating a child plan. Calls before its planner step satisfy a policy's `after`."""
    if parent is None or not catalogue.rules:
        return catalogue
    called = {node.step.tool for node in ancestors(parent) if node.state == "done" and node.step.tool}
    return replace(catalogue, upstream=called)


def difference(run: Run, proposal: ev.VersionProposed, catalogue: Catalogue) -> Diff:
    """The diff from the proposal's base version to the proposed one."""
    stream, plan = run.streams[proposal.stream], run.plans[proposal.digest]
    base = run.plans[proposal.base] if proposal.base else plan.model_copy(update={"steps": ()})
    called = [id for id, node in stream.nodes.items() if node.receipt is not None]
    elsewhere = [
        (f"{run.id}/{node.id}", node.step.model_copy(update={"args": args}))
        for node in once_calls(run)
        if node.action is not None and (node.stream is not stream or node.retired or node.item)
        for args in (node.step.args, public(node.action.intent.args))
    ]
    return compare(base, plan, catalogue, called=called, elsewhere=elsewhere)


def passes_unseen(run: Run, proposal: ev.VersionProposed, facts: Facts) -> bool:
    """Whether `auto_approve` covers the proposal."""
    config, stream = facts.config, run.streams[proposal.stream]
    if config.auto_approve == "none" or proposal.step or (run.branch and run.branch.from_comments):
        return False
    if approvers.of_version(run, proposal, config):
        return False
    diff = difference(run, proposal, facts.catalogue)
    covered = config.auto_approve == "all" or (diff.small and stream.adopted)
    return covered and not diff.guarded and diff.effort <= seconds(config.auto_approve_effort)


def describe(request: ev.ReplanRequested) -> str:
    lead = {
        "failure": f'step "{request.subject}" failed',
        "assumption": f'the assumption "{request.subject}" does not hold',
        "person": f"{request.subject} asked for a change",
    }
    return f"{lead[request.cause]}: {request.evidence}"
