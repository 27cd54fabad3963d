"""What an environment demands of a plan before it is approved or run there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from foreplan.errors import Diagnostic, ForeplanError, PlanError
from foreplan.plan import placement
from foreplan.plan.findings import Findings
from foreplan.plan.format.source import Source
from foreplan.plan.inputs import bind_some
from foreplan.plan.model import Json
from foreplan.plan.plan import Plan
from foreplan.plan.secrets import mask
from foreplan.plan.values import REDACTED
from foreplan.plan.words import listing
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.settings import environments
from foreplan.views.environments import EnvironmentReview
from foreplan.views.wording import command, short


def require_known(components: Components, name: str | None) -> None:
    if name is not None:
        environments.named(components.config, name)


def misfits(components: Components, document: Document, name: str | None) -> list[Diagnostic]:
    require_known(components, name)
    findings = Findings(document.source or Source(), warnings=False)
    placement.check(document.plan, components.catalogue_for(name), findings)
    return findings.gathered()


def require_fit(components: Components, document: Document, name: str | None) -> None:
    """Check that the plan suits the environment. Variables may be unset: an approver needs no secrets."""
    if (name is not None or components.config.environments) and (
        errors := misfits(components, document, name)
    ):
        raise PlanError(errors)


def require_ready(components: Components, document: Document, name: str | None) -> None:
    """Check all that a new run needs of the environment, including its variables."""
    require_fit(components, document, name)
    environments.require_set(components.config, name)
    if name is not None:
        from foreplan.project.targets import require_unshadowed

        require_unshadowed(components.config, components.catalogue.tools, [document.plan], name)
    for problem in unrehearsed(components, document, name):
        raise ForeplanError(f"{problem.message}\n  Nothing was started. {problem.remedy}")


def unrehearsed(components: Components, document: Document, name: str | None) -> list[Diagnostic]:
    """An error if this version must first finish in another environment (`after`), and has not."""
    table = components.config.environments.get(name or "")
    if not (table and table.after) or components.journal.has_finished(document.digest, table.after):
        return []
    message = (
        f"{name} comes after {table.after}, and this version of the plan ({short(document.digest)}) "
        "has not finished there"
    )
    there = command("run", document.file or "PLAN", "--env", table.after)
    return [Diagnostic(code="environment", message=message, remedy=f"First: {there}")]


def warnings(components: Components, document: Document, name: str) -> list[Diagnostic]:
    """What would keep a run from starting now, and is no fault of the plan's."""
    found = unrehearsed(components, document, name)
    if unset := environments.unset(components.config, name):
        message = f'the environment "{name}" needs {listing(unset)}, which this shell does not set'
        found.append(Diagnostic(code="environment", message=message, remedy="No run can start from here."))
    return [replace(problem, severity="warning") for problem in found]


def limits(components: Components, plan: Plan, inputs: Mapping[str, Json] | None) -> dict[str, Json]:
    """Type and seal some of a plan's inputs, in the form that an approval limited to them stores."""
    return dict(components.secrets.seal(bind_some(plan, inputs))) if inputs else {}


def describe(components: Components, document: Document, name: str | None) -> EnvironmentReview | None:
    table = components.config.environments.get(name or "")
    if name is None or table is None:
        return None
    catalogue, plan = components.catalogue_for(name), document.plan
    return EnvironmentReview(
        name=name,
        variables={key: _shown(components, key, value) for key, value in table.variables.items()},
        unset=tuple(environments.unset(components.config, name)),
        confirm=table.confirm,
        gated=tuple(step.id for step in plan.steps if table.confirm and catalogue.irreversible(step)),
        after=table.after,
        after_met=not unrehearsed(components, document, name),
    )


def _shown(components: Components, name: str, value: str) -> str:
    """A reference is shown as it is written, and a password that is written out is hidden."""
    if environments.PASSWORD.fullmatch(name) and not environments.references(value):
        return REDACTED
    return mask(components.scrub(value))
