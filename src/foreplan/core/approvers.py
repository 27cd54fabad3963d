"""Who may make each decision in a run: approve a version, answer a gate, or settle a doubt.

A gate records who may answer it, so that an answer is judged alike on every machine, whatever its
configuration. The engine looks again before the step acts, and asks anew if the answer no longer counts.
"""

from __future__ import annotations

from collections.abc import Iterator

from foreplan.core import events as ev
from foreplan.core.config import Config
from foreplan.core.graph import within
from foreplan.core.lifecycle import PASSED
from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.plan import graph, policy
from foreplan.plan.approvers import Restriction
from foreplan.plan.model import Json, Step


def starter(run: Run) -> str:
    """Who started the run. Older runs don't say, so whoever chose the inputs or approved it stands in."""
    return run.start.started_by or run.start.inputs_by or run.start.by


def of_plans(config: Config, starter: str | None) -> Restriction:
    table = config.approval
    return Restriction.of(table.approvers, config.groups, starter if table.not_starter else None)


def of_call(run: Run, step: Step, config: Config, args: dict[str, Json] | None) -> Restriction:
    """Who may confirm the step's call. If `args` is None, every policy's `when` is taken to hold."""
    found = _of_step(run, step, config)
    for rule in config.policy:
        if rule.confirms and rule.governs(step.tool) and (args is None or policy.may_apply(rule, args)):
            found &= Restriction.of(rule.approvers, config.groups, starter(run) if rule.not_starter else None)
    return found


def _of_step(run: Run, step: Step, config: Config) -> Restriction:
    return Restriction.of(step.approvers, config.groups, starter(run) if step.not_starter else None)


def recorded(node: Node | None) -> Restriction:
    if node is None or node.gate is None:
        return Restriction()
    return Restriction(node.gate.opened.approvers, node.gate.opened.barred)


def to_settle(run: Run, node: Node, config: Config) -> Restriction:
    """Who may resolve a step. That passes over its gate and its child plan's gates, so all of them apply."""
    found = Restriction()
    for it in within([node]):
        if it is node or it.state not in PASSED:
            call = it.gate.opened if it.gate else it.action.intent if it.action else None
            found &= recorded(it) & of_call(run, it.step, config, (call.args or {}) if call else None)
    return found


def of_version(run: Run, proposal: ev.VersionProposed, config: Config) -> Restriction:
    found = of_plans(config, starter(run))
    for step in _weakened(run, proposal):
        found &= _of_step(run, step, config)
    return found


def _weakened(run: Run, proposal: ev.VersionProposed) -> Iterator[Step]:
    """The restricted steps, not yet passed, that the proposal changes or whose dependants it changes."""
    stream, plan = run.streams[proposal.stream], run.plans[proposal.digest]
    steps = {step.id: step for step in plan.steps}
    for id, node in stream.nodes.items() if stream.adopted else ():
        gates = [it.step for it in within([node]) if it.step.restricted and it.state not in PASSED]
        if not gates:
            continue
        held = graph.reach(graph.reverse(graph.edges(stream.plan.steps)), [id])
        unchanged = all(steps.get(it) == stream.nodes[it].step for it in held)
        if not unchanged:
            yield from gates
