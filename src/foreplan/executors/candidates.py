"""A step's saved work, and the commit that it would be on the branch's tip. These calls block on git."""

from __future__ import annotations

from dataclasses import dataclass

from foreplan.core.protocols import Attempt
from foreplan.executors import marking, overlaps
from foreplan.executors.lanes import out_of_scope
from foreplan.plan.model import Step
from foreplan.plan.secrets import mask
from foreplan.plan.words import listing
from foreplan.workspace import leaks, weakening
from foreplan.workspace.manifests import in_scope
from foreplan.workspace.repository import ref_part
from foreplan.workspace.workspace import Workspace


class Rejected(Exception):
    """The work is not good enough. The message is the evidence."""

    workspace_check: str | None = None  # the command, if it was one of the workspace's that failed


@dataclass(frozen=True)
class SavedWork:
    commit: str
    paths: list[str]
    diff: str
    flags: list[str]  # signs that it weakens the tests, or drops another step's work


def lands(step: Step) -> bool:
    return bool(step.writes) and step.kind.locks_writes


def examine(workspace: Workspace, attempt: Attempt, commit: str | None) -> SavedWork | None:
    """The step's work, if it may go on to the checks; None if it rightly changed nothing."""
    repository, step = workspace.repository, attempt.step
    paths = repository.changed_by(commit) if commit else []
    if not (commit and paths):
        redone = attempt.code is not None and attempt.code.redone
        if step.kind.learns and not (step.verifies or step.task or redone or _nothing_to_fix(attempt)):
            raise Rejected(f"the step changed nothing in its writes ({', '.join(step.writes)})")
        return None
    if outside := [path for path in paths if not in_scope(step.writes, path)]:
        raise Rejected(out_of_scope(outside, step.writes))
    diff = workspace.diff(commit)
    # The diff leaves out binary files, so the commit itself must be searched.
    unseen = "\nBinary files " in diff
    if (unseen or leaks.SIGN in diff) and (leak := leaks.refusal(repository, commit)):
        raise Rejected(leak)
    if (unseen or "<" * 7 in diff or ">" * 7 in diff) and (unresolved := repository.unresolved(commit)):
        raise Rejected(f"conflict markers remain in {listing(unresolved)}")
    flags = [f"The tests may have been weakened. {flag}" for flag in weakening.flags(diff)]
    if attempt.code is not None and attempt.code.resolves:
        flags += overlaps.dropped(repository, commit, attempt.code.resolves, attempt.code.neighbours)
    return SavedWork(commit, paths, diff, flags)


def build(
    workspace: Workspace, attempt: Attempt, change: SavedWork | None, parent: str
) -> tuple[str | None, list[str]]:
    """The commit that would land on `parent`, kept under a ref; or else the files that conflict.

    There is neither if nothing is left to change, as when another step has made the very same change.
    """
    repository, step, known = workspace.repository, attempt.step, attempt.code and attempt.code.candidate
    if known and repository.git.resolve(f"{known}^") == parent:
        return known, []
    tree, conflicts = repository.replay(change.commit, parent) if change else (parent, [])
    if conflicts:
        return None, conflicts
    paths = repository.paths(parent, tree) if change else []
    if outside := [path for path in paths if not in_scope(step.writes, path)]:  # a merge follows renames
        raise Rejected(f"the step's files have moved outside its writes since it began: {listing(outside)}")
    marked = marking.mark_done(repository, tree, step.task, attempt.trace) if step.task else None
    if not (paths or marked):
        return None, []
    flagged = "".join(f"\n- {flag}" for flag in change.flags) if change else ""
    left = "".join(f"\n- {line}" for line in mask(attempt.briefing.caveat).splitlines())
    paragraphs = (
        " ".join(step.title.split()) or attempt.id,
        left and f"Not done, its agent says:{left}",
        flagged and f"Flagged for review:{flagged}",
        f"Foreplan-Run: {attempt.run}\nForeplan-Step: {attempt.id}\nForeplan-Version: {attempt.version}\n",
    )
    message = attempt.trace.redact("\n\n".join(filter(None, paragraphs)))
    merged = repository.merged(change.commit, parent) if change else []
    commit = repository.commit(marked or tree, message, parent, *merged)
    repository.git(
        "update-ref", f"refs/foreplan/candidates/{ref_part(attempt.run)}/{ref_part(attempt.id)}", commit
    )
    return commit, []


def _nothing_to_fix(attempt: Attempt) -> bool:
    """Whether the step follows reviews, and none of them had findings."""
    outputs = (output for output in attempt.needs.values() if isinstance(output, dict))
    findings = [output["findings"] for output in outputs if {"ok", "findings"} <= output.keys()]
    return bool(findings) and not any(findings)
