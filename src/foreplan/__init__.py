"""Foreplan: plan, approve, and run exactly that plan.

These names and `foreplan.testing` are the public API. All other modules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foreplan.core.people import Approver, Decision, Prompt
    from foreplan.core.protocols import Attempt, Executor, Outcome, Planner, PlanRequest
    from foreplan.core.remedies import Remedy
    from foreplan.core.views import Receipt, RunResult, StepResult
    from foreplan.errors import Blocked, Diagnostic, Failed, ForeplanError, PlanError, Retry
    from foreplan.plan.model import Step
    from foreplan.plan.plan import Plan
    from foreplan.project.api import Project
    from foreplan.project.api_reading import ReadOnlyProject
    from foreplan.project.documents import Document
    from foreplan.project.launch import Launch
    from foreplan.project.watching import RunWatch
    from foreplan.tools.define import ABSENT, Context, tool
    from foreplan.views.batches import BatchResult, RowResult

__all__ = [
    "ABSENT",
    "Approver",
    "Attempt",
    "BatchResult",
    "Blocked",
    "Context",
    "Decision",
    "Diagnostic",
    "Document",
    "Executor",
    "Failed",
    "ForeplanError",
    "Launch",
    "Outcome",
    "Plan",
    "PlanError",
    "PlanRequest",
    "Planner",
    "Project",
    "Prompt",
    "ReadOnlyProject",
    "Receipt",
    "Remedy",
    "Retry",
    "RowResult",
    "RunResult",
    "RunWatch",
    "Step",
    "StepResult",
    "tool",
]

# A name is loaded when it is first used, so that the command line starts fast.
_HOMES = {
    "core.people": "Approver Decision Prompt",
    "core.protocols": "Attempt Executor Outcome Planner PlanRequest",
    "core.remedies": "Remedy",
    "core.views": "Receipt RunResult StepResult",
    "errors": "Blocked Diagnostic Failed ForeplanError PlanError Retry",
    "plan.model": "Step",
    "plan.plan": "Plan",
    "project.api": "Project",
    "project.documents": "Document",
    "project.api_reading": "ReadOnlyProject",
    "project.launch": "Launch",
    "project.watching": "RunWatch",
    "tools.define": "ABSENT Context tool",
    "views.batches": "BatchResult RowResult",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"foreplan.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'foreplan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
