"""A branch outlives the run that made it: follow-ups add to it, and shipping rewrites and publishes it."""

from __future__ import annotations

from dataclasses import dataclass, field

from foreplan.plan.model import Json


@dataclass(frozen=True)
class Resolution:
    """What the executor made of a conflict."""

    subject: str  # of the commit that conflicted
    files: list[str]
    diff: str  # from the files with their conflict markers
    dropped: list[str] = field(default_factory=list)  # in words, each file of which only one side is left


@dataclass(frozen=True)
class CheckVerdict:
    check: str  # a command, or a criterion
    ok: bool
    evidence: str = ""
    excuse: str = ""  # why this failure does not stop the branch from shipping


@dataclass(kw_only=True)
class Branch:
    """What shipping has done with a branch. Only the branch's owner saves this, before each effect."""

    name: str
    onto: str | None = None  # a person's choice of the branch to merge into
    retarget: bool = False  # that choice is newer than the pull request's base, and so overrules it
    bases: list[str] = field(default_factory=list)  # the commits that the branch has been rebased onto
    made: dict[str, list[str]] = field(default_factory=dict)  # each new commit, and the originals it holds
    current: dict[str, str] = field(default_factory=dict)  # each original, and the commit that holds it now
    tips: list[str] = field(default_factory=list)  # the branch's tip after each shipping
    merged: list[str] = field(default_factory=list)  # the original commits that are in the base by now
    head: str | None = None  # the branch's name on the remote
    checked: str = ""  # a fingerprint of the commit and the checks that gave `verdicts`
    verdicts: list[CheckVerdict] = field(default_factory=list)
    stopped: str = ""  # why the last shipping failed, if it did; a follow-up's planner is told
    # The rest is about the work that has yet to be merged.
    pushed: str | None = None
    pull: tuple[str, int] | None = None  # the pull request: its repository's page, and its number
    resolutions: list[Resolution] = field(default_factory=list)
    waived: list[str] = field(default_factory=list)
    usage: list[dict[str, Json]] = field(default_factory=list)

    def begin_again(self) -> None:
        """After a merge, further work is for a new pull request."""
        self.pushed = self.pull = None
        self.resolutions, self.waived, self.usage = [], [], []


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    """A plan whose run works on an earlier run's branch."""

    branch: str
    path: str
    digest: str  # of the plan as it was drafted, since its file may be edited or renamed
    # The keys of the comments and checks that the plan was made from.
    remarks: list[str] = field(default_factory=list)
