"""The merge queue: how finished work gets onto the run's branch.

A step's work is first stacked: made into a candidate commit on top of the last one in the queue, or on
the branch's tip. Its checks then run on that very commit, and it lands when it is first in line.

Under `overlap: hold` the queue holds one candidate at a time. Under `merge` it speculates: candidates
stack on one another, and are checked at the same time. So a failure may be the fault of one ahead, of a
check that ran beside it, or of the branch itself, and a step is blamed only once all three are ruled out.
Whenever a candidate leaves without landing, those behind it are stacked again, at no cost to their steps.

This is what the fold keeps of the queue. `merging.py` decides what a step does next.
"""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct, field

from foreplan.core import events as ev
from foreplan.core.node import Candidate, Node


class Landing(NamedTuple):
    """A commit on the branch. It stays there if its step is redone."""

    node: Node
    commit: str
    at: int  # the landing's position among the run's events


# These holds end without a person, so the step keeps its place in the queue and the files that it claims.
BRIEF_HOLDS = (None, "lane", "landing", "writes", "resource", "backoff")


class MergeQueue(Struct, eq=False):
    chain: list[Node] = field(default_factory=list)  # the candidates in order, each stacked on the one before
    members: dict[Node, None] = field(default_factory=dict)  # steps whose work is on its way to landing
    stacking: Node | None = None
    checking: dict[Node, bool] = field(default_factory=dict)  # steps in their checks; True if not alone
    landed: list[Landing] = field(default_factory=list)
    claims: list[Node] = field(default_factory=list)  # steps that have conflicted, oldest first
    turns: bool = False  # checks run one at a time, since they were seen to disturb one another
    bases: dict[tuple[str, str], ev.BaseTried] = field(default_factory=dict)  # by tip and check
    waived: set[str] = field(default_factory=set)  # workspace checks that a person has set aside
    # Workspace checks that steps must pass, though they fail on the tip.
    enforced: set[str] = field(default_factory=set)

    @property
    def tail(self) -> str | None:
        """The commit to stack on, unless that is the branch's tip."""
        return candidate_of(self.chain[-1]).commit if self.chain else None

    def ahead(self, node: Node) -> list[Node]:
        return self.chain[: self.chain.index(node)] if node in self.chain else []

    def evict(self, node: Node) -> None:
        """Take a candidate out of the chain, and with it all that stand on it."""
        if node in self.chain:
            at = self.chain.index(node)
            for other in self.chain[at:]:
                candidate_of(other).outdated = True
            del self.chain[at:]

    def awaited(self) -> dict[str, ev.BaseTried]:
        """The checks that fail on the branch's tip, and on which steps await a person's ruling."""
        found = (self.red_base(candidate_of(node)) for node in self.members if node.hold == "base")
        return {tried.check: tried for tried in found if tried and tried.check not in self.waived}

    def red_base(self, candidate: Candidate) -> ev.BaseTried | None:
        """The evidence that the candidate's failed check also fails without its work (a "red base").

        None if there is no such evidence, or if a person has ruled that the check must pass anyway.
        """
        tried = self.bases.get((candidate.parent, candidate.failed_check))
        return tried if tried and not tried.ok and tried.check not in self.enforced else None


def candidate_of(node: Node) -> Candidate:
    assert node.work is not None and node.work.candidate is not None
    return node.work.candidate
