"""Remedies, arranged for display. They are computed with the run's result, which the journal indexes."""

from __future__ import annotations

from collections.abc import Iterable

from foreplan.core.people import Prompt
from foreplan.core.remedies import Remedy, approval

__all__ = ["approval", "by_problem", "pasted", "settling"]


def by_problem(remedies: Iterable[Remedy]) -> dict[tuple[str, str], list[Remedy]]:
    """Group remedies by `about` and `step`, which for a prompt are its `kind` and `id`."""
    groups: dict[tuple[str, str], list[Remedy]] = {}
    for remedy in remedies:
        groups.setdefault((remedy.about, remedy.step), []).append(remedy)
    return groups


def settling(prompt: Prompt, remedies: Iterable[Remedy]) -> list[Remedy]:
    return [it for it in remedies if (it.about, it.step) == (prompt.kind, prompt.id)]


def pasted(remedy: Remedy) -> str:
    """The command, with its condition as a comment."""
    return f"{remedy.command}  # {remedy.note}" if remedy.note else remedy.command
