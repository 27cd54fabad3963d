"""Completing an agent's request for scope with what it has changed outside its `writes`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from foreplan.core.protocols import Outcome
from foreplan.executors import diffs, replies
from foreplan.plan.model import Step
from foreplan.workspace.repository import Repository

LONGEST_DIFF = 15_000  # characters


def with_changes(repository: Repository, step: Step, outcome: Outcome, outside: Sequence[str]) -> Outcome:
    """Add the files changed outside `writes`, and their diff, to an agent's request for scope.

    An agent that could write outside its scope was denied nothing, unless it says so.
    """
    if not (outside and outcome.commit):
        return outcome
    named = outcome.denied if replies.speaks_of_denial(outcome.reason) else ()
    within = repository.without(outcome.commit, repository.changes_outside(outcome.commit, step.writes))
    diff = diffs.abridged(repository.patch(within, outcome.commit, renames=True), LONGEST_DIFF)
    if len(diff) > LONGEST_DIFF or diffs.LEFT_OUT in diff:
        diff = f"{diff[:LONGEST_DIFF]}\nSee all of it with: git show {outcome.commit[:12]}"
    denied = [path for path in named if path not in outside]
    return replace(
        outcome, changed=list(outside), denied=denied, reason=f"{outcome.reason}\n\n{diff}".strip()
    )
