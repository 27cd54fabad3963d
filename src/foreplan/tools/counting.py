"""Finds the conditions that treat a step's whole output as a list.

An MCP server may send a list of one item as the bare item. `size`, an index and the macros also work on an
object's keys or a text's letters, so on that item they would give a wrong answer, and no error.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from foreplan.core.protocols import Attempt
from foreplan.plan import reads
from foreplan.plan.catalogue import Rule, matches
from foreplan.plan.plan import Plan

_WHOLE = r"""(?<![\w.])(output|(?:steps|after)(?:(?:\.\w+)+|\[\s*["'][^"']+["']\s*\]))"""
_NOT_EMPTY = r"\s*(?:(?:[=!]=|>)\s*0|>=\s*1)(?![\w.])"  # a test for emptiness is right for any shape
_COUNTED = re.compile(
    rf"(?:size\(\s*{_WHOLE}\s*\)|{_WHOLE}\.size\(\))(?!{_NOT_EMPTY})"
    rf"|{_WHOLE}(?:\.(?:all|exists|exists_one|filter|map|sum|first|last|sortBy|minBy|maxBy|groupBy)\(|\[\s*\d)"
)


_last: tuple[Plan | None, dict[str, str]] = None, {}


def counter(attempt: Attempt, rules: Sequence[Rule] = ()) -> str | None:
    """A condition that treats this attempt's output as a list, if there is one."""
    step = attempt.step
    for condition in step.expect:
        if "output" in _subjects(condition):
            return condition
    for rule in rules:
        names = {f"after.{name}" for name in rule.after if matches(step.tool or "", name)}
        if not names.isdisjoint(_subjects(rule.require or "")):
            return rule.require
    return _counted(attempt.plan).get(step.id)


def _counted(plan: Plan) -> dict[str, str]:
    """For each step whose output a condition elsewhere in the plan counts, one such condition."""
    global _last
    known, found = _last
    if known is not plan:
        conditions = [it for step in plan.steps for it in reads.expressions(step)]
        conditions += plan.acceptance.expect if plan.acceptance else ()
        found = {
            name.removeprefix("steps."): condition
            for condition in conditions
            for name in _subjects(condition)
            if name.startswith("steps.")
        }
        _last = plan, found
    return found


def _subjects(condition: str) -> Iterator[str]:
    for match in _COUNTED.finditer(condition):
        yield re.sub(r"""\[\s*["'](.+)["']\s*\]""", r".\1", match[1] or match[2] or match[3])
