"""Foreplan: plan, approve, and run exactly that plan.

These names and `foreplan.testing` are the public API. All other modules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foreplan.core.protocols import (
        Approver,
        Attempt,
        Decision,
        Executor,
        Outcome,
        Planner,
        PlanRequest,
        Prompt,
    )
    from foreplan.core.views import Receipt, RunResult, StepResult
    from foreplan.errors import Blocked, Diagnostic, Failed, ForeplanError, PlanError, Retry
    from foreplan.plan.model import Plan, Step
    from foreplan.project import Project
    from foreplan.tools.define import ABSENT, Context, tool

__all__ = [
    "ABSENT",
    "Approver",
    "Attempt",
    "Blocked",
    "Context",
    "Decision",
    "Diagnostic",
    "Executor",
    "Failed",
    "ForeplanError",
    "Outcome",
    "Plan",
    "PlanError",
    "PlanRequest",
    "Planner",
    "Project",
    "Prompt",
    "Receipt",
    "Retry",
    "RunResult",
    "Step",
    "StepResult",
    "tool",
]

# Lightest first: a name is loaded when it is first used, so that the command line starts fast.
_HOMES = ("errors", "tools.define", "plan.model", "core.protocols", "core.views", "project")


def __getattr__(name: str) -> Any:
    if name in __all__:
        modules = (import_module(f"foreplan.{home}") for home in _HOMES)
        globals()[name] = next(vars(module)[name] for module in modules if name in vars(module))
        return globals()[name]
    raise AttributeError(f"module 'foreplan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
