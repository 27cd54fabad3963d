"""Who made each commit on a branch, and which the base already has. Every call blocks on git."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from foreplan.core.node import Node
from foreplan.core.state import Run
from foreplan.journal.branches import Branch
from foreplan.views.shipping import Commit
from foreplan.workspace.repository import Repository

MOST_TRIED = 20  # how many of the base's commits are searched for a squash merge
_UNPUSHED = ("--not", "--remotes", "--not")
_TRAILERS = re.compile(r"(?m)^Foreplan-Run: (.+)\nForeplan-Step: (.+)$")


def landed(run: Run, until: Node | None = None) -> list[str]:
    """The run's commits, oldest first; with `until`, those that it had when that step ended."""
    return [it.commit for it in run.queue.landed if until is None or it.at <= until.result.index]


class BranchHistory:
    def __init__(self, repository: Repository, record: Branch, runs: Sequence[Run], known: set[str]) -> None:
        """`known` is every commit that the runs have landed."""
        self._repository, self._git, self._record, self._runs = repository, repository.git, record, runs
        self._known = known
        self._copies: dict[str, list[str]] = {}  # like `Branch.made`, for commits that the user rebased
        assert runs[0].branch is not None
        self.start = runs[0].branch.base

    def ours(self, commit: str) -> bool:
        return commit in self._known or commit in self._record.made or commit in self._copies

    def recognise(self, tip: str, base: str, remote: str | None) -> None:
        """Recognise, by their trailers, the runs' commits that the user has rebased by hand."""
        steps: dict[tuple[str, str], list[str]] = {}
        for run in self._runs:
            for it in run.queue.landed:
                steps.setdefault((run.id, it.node.id), []).append(it.commit)
        for commit in self.between(tip, base, self.start, remote, options=_UNPUSHED):
            named = [] if self.ours(commit) else _TRAILERS.findall(self._repository.read(commit).message)
            if originals := [found for step in named for found in steps.get(step, ())]:
                self._copies[commit] = originals

    def between(self, tip: str, *but: str | None, options: Sequence[str] = ()) -> list[str]:
        """The commits of `tip`, oldest first, less those of `but` and of the branch's earlier bases."""
        bounds = [f"^{commit}" for commit in (*but, *self._record.bases) if commit]
        order = ("--reverse", "--topo-order", "--ignore-missing", "--stdin")
        return self._git("rev-list", *order, *options, stdin="\n".join([tip, *bounds, ""])).split()

    def originals(self, commits: Iterable[str]) -> set[str]:
        """Map commits to those that the runs first landed, however often they have been rebased since."""
        made, copies = self._record.made, self._copies
        return {first for commit in commits for first in made.get(commit) or copies.get(commit) or [commit]}

    def work_in(self, tip: str | None) -> set[str]:
        return self.originals(self.between(tip, self.start)) if tip else set()

    def outstanding(self, tip: str, base: str, remote: str | None = None) -> list[str]:
        """The branch's commits that the base lacks; with `remote`, that were never pushed either."""
        there = {*self._record.merged}
        if remote:
            there |= self.work_in(remote) | self.work_in(self._record.pushed)
        commits = self.between(tip, base, self.start, remote, options=["--first-parent"])
        # Drop the merges that shipping made, which are made anew. Other merges may hold a step's own work.
        commits = [commit for commit in commits if self._record.made.get(commit) != []]
        return [commit for commit in commits if not self.originals([commit]) <= there]

    def others(self, tip: str, base: str) -> list[str]:
        return [commit for commit in self.between(tip, base, self.start) if not self.ours(commit)]

    def unpublished(self, tip: str, base: str, remote: str | None) -> list[str]:
        """Commits that are not the runs', and that no remote has, in this form or as a copy."""
        private = self.between(tip, base, remote, self._record.pushed, options=_UNPUSHED)
        merged = set(self._record.merged)
        private = [commit for commit in private if not (self.ours(commit) or commit in merged)]
        new = set(self._uncopied(base, tip)) if private else set()
        return [commit for commit in private if commit in new]

    def left_behind(self, base: str) -> list[str]:
        """The commits that the first run began on and the base lacks. A rebase leaves them out."""
        return [] if self._record.bases else self._uncopied(base, self.start)

    def _uncopied(self, base: str, tip: str) -> list[str]:
        options = ("--reverse", "--no-merges", "--cherry-pick", "--right-only")
        return self._git("rev-list", *options, f"{base}...{tip}").split()

    def newly_merged(self, base: str) -> set[str]:
        """The work that has reached the base, as git alone can tell."""
        found, known = set[str](), set(self._record.merged)
        ends = [commits[-1] for run in self._runs if (commits := landed(run))]
        for tip in reversed([*ends, *self._record.tips]):
            if (work := self.work_in(tip)) - known - found and self._absorbed(tip, base):
                found |= work
        return found - known

    def _absorbed(self, tip: str, base: str) -> bool:
        """Whether the base has a commit's work: by a merge, a rebase or a squash."""
        repository, fork = self._repository, self._repository.merge_base(tip, base)
        if fork in (tip, base, ""):
            return fork == tip
        paths = {change.path for change in repository.changes(fork, tip)}
        if not paths or not paths <= {change.path for change in repository.changes(fork, base)}:
            return False
        # Later commits may have changed the same lines again, so the tip alone cannot tell.
        touching = self._git.using(GIT_LITERAL_PATHSPECS="1")(
            "rev-list", "--reverse", "--first-parent", f"{fork}..{base}", "--", *sorted(paths)[:100]
        )
        return any(
            repository.merge(commit, tip) == (self._git("rev-parse", f"{commit}^{{tree}}"), [])
            for commit in [*touching.split()[:MOST_TRIED], base]
        )

    def described(self, commits: Sequence[str]) -> list[Commit]:
        if not commits:
            return []
        options = ("--no-walk=unsorted", "--no-commit-header", "--format=%H %s", "--stdin")
        lines = self._git("rev-list", *options, stdin="\n".join([*commits, ""])).split("\n")
        return [Commit(*line.partition(" ")[::2]) for line in lines]
