"""A branch has one owner at a time: a run that is being carried out, or shipping."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from msgspec import structs

from foreplan.core import events as ev
from foreplan.core.state import Run
from foreplan.core.steering import refuse_if_forgotten
from foreplan.errors import ForeplanError
from foreplan.plan.model import FOLLOWS_UP, Section
from foreplan.plan.words import command
from foreplan.project.components import Components
from foreplan.project.documents import Document

if TYPE_CHECKING:
    from foreplan.journal.branches import FollowUp

_ADDS_TO, _MADE_FROM = "adds to the branch", "made from"


def name_of(components: Components, run: str, verb: str) -> str:
    refuse_if_forgotten(found := components.find(run))
    if (opened := found.branch) is None:
        raise ForeplanError(
            f"run {run} has no branch to {verb}, since none of its steps changes files in git\n"
            f"  For new work: {command('do', 'GOAL')}"
        )
    return opened.branch


@contextmanager
def owned(components: Components, branch: str, but: str | None = None) -> Iterator[None]:
    """Own the branch inside the block, or refuse. `but` is a run that the caller owns."""
    journal = components.journal
    lock = journal.own_branch(branch)
    try:
        # A run that got its branch through a revision does not hold the lock, so look for live runs too.
        live = next((id for id in journal.runs_on(branch) if id != but and journal.live(id)), None)
        if live is not None and (lock is None or but is None):
            raise ForeplanError(
                f"run {live} is working on {branch}\n"
                f"  Try again when it has stopped. See: {command('status', live)}"
            )
        if lock is None:
            raise ForeplanError(f"{branch} is being shipped\n  Try again when that has ended.")
        yield
    finally:
        if lock is not None:
            lock.release()


def held(components: Components, run: Run, tidy_only: bool) -> AbstractContextManager[None]:
    """Own the run's branch while an engine drives the run. Tidying needs no lock, so cancel always works."""
    if run.branch is None or tidy_only:
        return nullcontext()
    return owned(components, run.branch.branch, but=run.id)


def follow_up(components: Components, document: Document) -> FollowUp | None:
    """What the journal knows of a plan that follows up on a branch. None for any other plan."""
    path = document.path_in(components)
    journal = components.journal
    if found := journal.follow_up(path, document.digest):
        return found
    # The file may have been both renamed and edited, so go by the section that `origin` wrote in it.
    text = " ".join(" ".join(it.text.split()) for it in document.plan.sections if it.title == FOLLOWS_UP)
    if not (named := re.search(f"{_ADDS_TO} (\\S+),", text)):
        return None
    alike = [it for it in journal.follow_ups(named[1]) if bool(it.remarks) == (_MADE_FROM in text)]
    return alike[-1] if alike else None


def origin(branch: str, tip: str, source: str) -> Section:
    """The plan section that marks a follow-up. `source` names the pull request it was made from, if any."""
    text = f"This plan {_ADDS_TO} {branch}, as it was at {tip[:12]}."
    return Section(title=FOLLOWS_UP, text=text + f" It was {_MADE_FROM} {source}." * bool(source))


def start_of(components: Components, document: Document) -> str | None:
    """The commit that a follow-up would start from. None for any other plan."""
    following = follow_up(components, document)
    return None if following is None else tip(components, following.branch)


def opening(components: Components, document: Document, run: str) -> list[ev.Event]:
    """The events that give a new run its branch: a follow-up's, or one of its own if it needs one."""
    if (following := follow_up(components, document)) is None:
        from foreplan.engine.attempts import branching  # which a review has no need to load

        return branching(components, run) if components.needs_branch(document.plan) else []
    with owned(components, following.branch):
        pass  # refuse a busy branch now, before a run is created
    if document.file and (path := components.relative(document.file)) != following.path:
        with components.journal.transaction():  # record the rename, or the comments would seem unaddressed
            components.journal.add_follow_up(replace(following, path=path, digest=document.digest))
    first = components.find(components.journal.runs_on(following.branch)[0]).branch
    assert first is not None
    base = tip(components, following.branch)
    return [structs.replace(first, base=base, from_comments=bool(following.remarks))]


def tip(components: Components, branch: str) -> str:
    """The branch's tip. For a deleted branch, as after a merge, the commit at which it would be restored."""
    repository = components.workspace.repository
    resolve = repository.git.resolve
    return resolve(f"refs/heads/{branch}") or resolve(repository.backup_ref(branch)) or repository.tip(branch)
