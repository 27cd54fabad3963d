"""Scripted stand-ins for the planner, the executor and the person, for testing plans without a model."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from foreplan.core.people import Decision, Prompt
from foreplan.core.protocols import Attempt, Outcome, PlanRequest
from foreplan.errors import Failed
from foreplan.plan.plan import Plan

__all__ = ["ScriptedApprover", "ScriptedExecutor", "ScriptedPlanner"]


async def _play(line: Any, cue: object) -> Any:
    """A line of a script: a value, an exception to raise, or a function (sync or async) of the cue."""
    if isinstance(line, BaseException):
        raise line
    result = line(cue) if callable(line) else line
    return await result if inspect.isawaitable(result) else result


class ScriptedPlanner:
    """Gives its plans in turn: each a `Plan`, its Markdown, its JSON form, or a function of the request."""

    def __init__(self, *plans: Any) -> None:
        self._plans = list(plans)
        self.requests: list[PlanRequest] = []

    async def plan(self, request: PlanRequest) -> Plan:
        self.requests.append(request)
        if not self._plans:
            raise Failed("the scripted planner has no more plans")
        plan = await _play(self._plans.pop(0), request)
        if isinstance(plan, Plan):
            return plan
        return Plan.from_markdown(plan) if isinstance(plan, str) else Plan.from_dict(plan)


class ScriptedExecutor:
    """Stands in for every tool, command and agent. Checks still run for real.

    The script maps a step's id to its output, an exception, an `Outcome`, or a function of the attempt.
    A step that it leaves out gives null. Undos succeed, and probes cannot tell.
    """

    def __init__(self, script: Mapping[str, Any] | None = None) -> None:
        self._script = script or {}
        self.attempts: list[Attempt] = []

    async def execute(self, attempt: Attempt) -> Outcome:
        self.attempts.append(attempt)
        if attempt.phase != "act":
            return Outcome("ok" if attempt.phase == "undo" else "unknown")
        result = await _play(self._script.get(attempt.id), attempt)
        return result if isinstance(result, Outcome) else Outcome(output=result)


class ScriptedApprover:
    """Answers prompts by the id of their step or question, else by their kind, else with `default`.

    An answer is True, False, text, None to leave the prompt open, or a function of the prompt.
    `Decision("done", output=...)` settles a doubt with its output, or gives an output that nobody knows.
    """

    def __init__(self, answers: Mapping[str, Any] | None = None, *, default: Any = True) -> None:
        self._answers, self._default = answers or {}, default
        self.prompts: list[Prompt] = []

    async def decide(self, prompt: Prompt) -> Decision | None:
        self.prompts.append(prompt)
        value = await _play(
            self._answers.get(prompt.id, self._answers.get(prompt.kind, self._default)), prompt
        )
        return value if value is None or isinstance(value, Decision) else Decision(value, by="script")
