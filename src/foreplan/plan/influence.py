"""Which inputs have a say in what a plan's `once` steps do."""

from foreplan.plan import graph, reads
from foreplan.plan.catalogue import Catalogue
from foreplan.plan.plan import Plan


def decisive_inputs(plan: Plan, catalogue: Catalogue) -> set[str]:
    """The inputs that can reach a `once` step, by references or through an earlier step's effects."""
    steps = {step.id: step for step in plan.steps if step.waive is None}
    if any(step.kind.plans for step in steps.values()):  # a child plan may use any input
        return {item.name for item in plan.inputs}
    effects = {id: catalogue.effect(step) for id, step in steps.items()}
    upstream = graph.reach(graph.edges(plan.steps), (id for id in steps if effects[id] == "once"))
    mentions = {id: reads.mentions(step) for id, step in steps.items()}
    sources = {id: [name for root, name in found if root == "steps"] for id, found in mentions.items()}
    feeding = graph.reach(sources, (id for id in upstream if effects.get(id, "read") != "read"))
    return {name for id in feeding for root, name in mentions.get(id, ()) if root == "inputs"}
