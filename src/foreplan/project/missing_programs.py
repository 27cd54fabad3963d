"""Finds a program that the workspace's set-up or checks need, and that this machine lacks."""

from __future__ import annotations

from dataclasses import replace

from foreplan.errors import Diagnostic
from foreplan.plan.commands import programs
from foreplan.plan.plan import Plan
from foreplan.project.components import Components
from foreplan.settings import FILE


def for_plan(components: Components, plan: Plan) -> list[Diagnostic]:
    """The workspace's commands run only for a plan that writes."""
    lack = in_workspace(components) if any(step.writes for step in plan.steps) else None
    return [replace(lack, message=f"the workspace's command {lack.message}")] if lack else []


def in_workspace(components: Components) -> Diagnostic | None:
    """Warn of a missing program, without running anything.

    A set-up command may install any program, so if there is one, only its own first program is looked for.
    """
    config = components.config.workspace
    for command in [config.setup] if config.setup else config.check:
        try:
            needed = [*programs(command)][: 1 if config.setup else None]
        except ValueError:
            return _warning(f"`{command}` leaves a quotation mark open", "Close it.")
        if missing := next((it for it in needed if not components.catalogue.has_program(it)), None):
            remedy = "Install it, or activate the environment that has it."
            if not config.setup:
                remedy += f"\nOr have setup under [workspace] in {FILE} install it in each lane."
            return _warning(f"`{command}` needs {missing}, which is not found", remedy)
    return None


def _warning(message: str, remedy: str) -> Diagnostic:
    return Diagnostic(severity="warning", code="workspace-command", message=message, remedy=remedy)
