"""Which conditions take a step's whole output for a list.

`size` and the macros also work on an object's keys and a text's letters, so on a list of one that has
lost its brackets they would give a wrong answer, and no error.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from foreplan.core.protocols import Attempt
from foreplan.plan.catalogue import Rule
from foreplan.plan.model import Plan

_WHOLE = r"""(?<![\w.])(output|(?:steps|after)(?:(?:\.\w+)+|\[\s*["'][^"']+["']\s*\]))"""
_NOT_EMPTY = r"\s*(?:(?:[=!]=|>)\s*0|>=\s*1)(?![\w.])"  # which is right for any shape
_COUNTED = re.compile(
    rf"(?:size\(\s*{_WHOLE}\s*\)|{_WHOLE}\.size\(\))(?!{_NOT_EMPTY})"
    rf"|{_WHOLE}\.(?:all|exists|exists_one|filter|map)\("
)


class Counting:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._last: tuple[Plan | None, dict[str, str]] = None, {}

    def of(self, attempt: Attempt) -> str | None:
        """A condition that counts this attempt's output, if there is one."""
        plan, found = self._last
        if plan is not attempt.plan:
            self._last = _, found = attempt.plan, counted(attempt.plan)
        step = attempt.step
        for condition in step.expect:
            if "output" in _subjects(condition):
                return condition
        for rule in self._rules:
            names = (name for name in _subjects(rule.require or "") if name.startswith("after."))
            if any(fnmatchcase(step.tool or "", name.removeprefix("after.")) for name in names):
                return rule.require
        return found.get(step.id)


def counted(plan: Plan) -> dict[str, str]:
    """For each step whose output a condition elsewhere in the plan counts, one such condition."""
    conditions = [it for step in plan.steps for it in (step.when, *step.expect) if it]
    conditions += plan.acceptance.expect if plan.acceptance else ()
    return {
        name.removeprefix("steps."): condition
        for condition in conditions
        for name in _subjects(condition)
        if name.startswith("steps.")
    }


def _subjects(condition: str) -> Iterator[str]:
    for match in _COUNTED.finditer(condition):
        yield re.sub(r"""\[\s*["'](.+)["']\s*\]""", r".\1", match[1] or match[2] or match[3])
