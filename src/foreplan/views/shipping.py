"""How far a branch has come on its way to a merge, and a plan for more work on it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from foreplan.core.hashing import fingerprint
from foreplan.core.state import Spending
from foreplan.journal.branches import CheckVerdict, Resolution
from foreplan.plan.model import Json
from foreplan.views.drafts import Draft

ShipState: TypeAlias = Literal[
    "ready",  # there is no remote, and the branch can be merged by a fast-forward
    "waiting",  # it is ready, and nobody has agreed to the push
    "shipped",
    "merged",  # the base has all its work, so there is nothing to ship
    "failed",  # a conflict, a hook or a check stopped it
]


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(kw_only=True)
class Shipment:
    """What `ship` did with a branch, or would push."""

    run: str
    branch: str
    state: ShipState = "failed"
    reason: str = ""
    remedies: list[str] = field(default_factory=list)  # commands that go on from here
    runs: list[str] = field(default_factory=list)  # whose work it carries
    base: str = ""  # the branch to merge into, with its remote's name if it has one
    base_commit: str = ""
    commit: str | None = None  # the one that is checked and pushed
    previous: str | None = None  # a ref to the branch as it was, if it has been rewritten
    commits: list[Commit] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    resolutions: list[Resolution] = field(default_factory=list)
    checks: list[CheckVerdict] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)  # for a reviewer
    notes: list[str] = field(default_factory=list)  # for whoever ships
    usage: Spending = field(default_factory=Spending)  # of planning, the runs and shipping
    remote: str | None = None  # the remote that the branch is pushed to
    remote_url: str | None = None
    remote_branch: str | None = None
    repository: str | None = None  # the repository in which the pull request opens
    pull_request: int | None = None
    url: str | None = None  # of the pull request, or else of the page on which to open one

    @property
    def digest(self) -> str:
        """A hash of what would be pushed, and where."""
        return fingerprint(self.commit, self.base, self.remote_url, self.remote_branch, self.repository)

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class FollowUpDraft:
    """A plan for more work on a branch. `draft` is None if the pull request has nothing new to work on."""

    run: str
    branch: str
    draft: Draft | None = None
    pull_request: str | None = None
    ignored: list[str] = field(default_factory=list)  # who commented, and is not known to have write access
    pending: list[Path] = field(default_factory=list)  # earlier follow-ups that have yet to be run

    def to_dict(self) -> dict[str, Json]:
        return vars(self) | {
            "draft": self.draft and self.draft.to_dict(),
            "pending": list(map(str, self.pending)),
        }
