"""Whether a plan fits the environment that it is given, or can do without one."""

from foreplan.plan.catalogue import Catalogue
from foreplan.plan.findings import Findings, Subject
from foreplan.plan.model import Acceptance, Assumption, Step
from foreplan.plan.plan import Plan
from foreplan.plan.words import listing


def check(plan: Plan, catalogue: Catalogue, findings: Findings) -> None:
    if catalogue.environments and (effects := catalogue.effects(plan)):
        remedy = "Give " + " or ".join(f"--env {name}" for name in catalogue.environments) + "."
        first = findings.step(plan.steps.index(effects[0]), effects[0].id)
        first.error((), "no-environment", "has an effect, so the plan needs an environment", remedy)
    if not catalogue.variables:
        return
    for at, step in enumerate(plan.steps):
        if step.run is not None or step.check:
            _clashes(findings.step(at, step.id), step, catalogue)
    for at, assumption in enumerate(plan.assumptions):
        if assumption.check:
            _clashes(findings.assumption(at, assumption), assumption, catalogue)
    if plan.acceptance is not None:
        _clashes(findings.about("the acceptance", "acceptance"), plan.acceptance, catalogue)


def _clashes(it: Subject, part: Step | Assumption | Acceptance, catalogue: Catalogue) -> None:
    """Refuse args that the environment also sets: the review would show a value that goes unused."""
    if both := [name for name in part.args or () if name in catalogue.variables]:
        message = f'has {listing(both)} in its args, which the environment "{catalogue.environment}" sets'
        it.error("args", "environment-variable", message, "Remove it from args, or rename it.")
