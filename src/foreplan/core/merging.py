"""What a step does next on its way through the merge queue, and what follows from how that ends."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from foreplan.core import events as ev
from foreplan.core.facts import Emit
from foreplan.core.lifecycle import Phase
from foreplan.core.merge_queue import BRIEF_HOLDS, MergeQueue, candidate_of
from foreplan.core.node import Candidate, Node, Work
from foreplan.core.state import Run
from foreplan.core.timers import Timers
from foreplan.plan.words import clip, listing

QUEUED = "in the merge queue"
SHORTEST_PATIENCE = 1.0  # seconds, so that checks of much the same length never overtake one another
LONGEST_INTENT = 2000  # characters of another step's instructions to quote in a conflict


class Wait(NamedTuple):
    hold: ev.Hold
    reason: str
    keeps: bool = True  # whether the step keeps its `writes` and resources meanwhile


class Blame(NamedTuple):
    """The step's work is at fault."""

    evidence: str


class Conflict(NamedTuple):
    """The step's work does not merge with what has landed."""

    evidence: str


class Done:
    """The step changed nothing, and its checks pass on the tip."""


Turn = Phase | Wait | Blame | Conflict | Done


def lands(run: Run, node: Node) -> bool:
    """Whether the step's work goes through the queue. One that was marked done by hand may have none."""
    work = node.work
    if work is None or not node.writes or run.branch is None:
        return False
    return work.saved is not None or not node.result.by_hand


class Rules:
    def __init__(self, run: Run, emit: Emit, timers: Timers) -> None:
        self._run, self._queue, self._emit, self._timers = run, run.queue, emit, timers

    def next(self, node: Node, now: float) -> Turn:
        work = node.work
        assert work is not None
        candidate = work.candidate
        if work.landing is not None:  # it may have landed before a crash
            return "land"
        if candidate is None or candidate.outdated:
            return self._stack(node, work)
        if candidate.conflicts:
            return self._conflicted(node, candidate)
        if candidate.speculative and node not in self._queue.chain and not self._queue.red_base(candidate):
            return self._unqueued(node, work, candidate)
        queues = candidate.commit is not None and not work.unreviewed(node.step)
        if queues and node not in self._queue.chain and not self._queue.red_base(candidate):
            # As after a review, which runs outside the chain so as to delay nobody.
            return self._stack(node, work)
        if candidate.failure is not None:
            return self._failed(node, candidate, now)
        if not candidate.passed:
            return self._verify(node, alone=self._queue.turns)
        if work.unreviewed(node.step):
            return "review"
        if candidate.commit is None:
            return Done()
        return self._behind(node, candidate, now) or "land"

    def parent(self, node: Node) -> str | None:
        """What to stack the step's work on. None is the branch's tip."""
        assert node.work is not None
        return None if _outside(node) else self._queue.tail

    def admits(self, node: Node) -> bool:
        """Whether the candidate that has just been built joins the chain."""
        queue, work, candidate = self._queue, node.work, candidate_of(node)
        assert work is not None
        if (
            candidate.commit is None
            or candidate.conflicts
            or candidate.outdated
            or work.unreviewed(node.step)
        ):
            return False
        return candidate.parent == (queue.tail or candidate.parent) and not queue.red_base(candidate)

    def _stack(self, node: Node, work: Work) -> Turn:
        queue = self._queue
        if claimant := claimed(queue, node, work.candidate.paths if work.candidate else ()):
            return Wait("writes", f'"{claimant.id}" has conflicted, and holds files that it changes', False)
        if queue.stacking is None and not self._yields(work) and (_outside(node) or self._has_room(node)):
            return "stack"
        return self._queued

    def _yields(self, work: Work) -> bool:
        """Whether this work must let the step that overtook it be stacked first."""
        other = work.overtaker
        if other is None or other.work is None or other.work.candidate is None:
            return False
        queue, theirs = self._queue, other.work.candidate
        return other in queue.members and theirs.outdated and not claimed(queue, other, theirs.paths)

    def _unqueued(self, node: Node, work: Work, candidate: Candidate) -> Turn:
        """The next turn for work that was stacked on another candidate, but did not join the chain."""
        # The work seems to change nothing, but a candidate ahead may make the same change and then not land.
        if candidate.commit is None and self._queue.chain:
            return self._queued
        return self._stack(node, work)

    def _has_room(self, node: Node) -> bool:
        queue = self._queue
        if not queue.chain:
            return True
        speculates = node.stream.merges and all(other.stream.merges for other in queue.chain)
        return speculates and not queue.turns and candidate_of(queue.chain[-1]).failure is None

    @property
    def _queued(self) -> Wait:
        return Wait("landing", QUEUED)

    def _verify(self, node: Node, alone: bool) -> Turn:
        others = self._queue.checking
        busy = bool(others) if alone else any(_retrying(other) for other in others)
        return self._queued if busy else "verify"

    def _conflicted(self, node: Node, candidate: Candidate) -> Turn:
        """Send conflicting work back to its agent, but only once the other work has landed."""
        if unlanded := _sharing(self._queue.chain, candidate.paths):
            return Wait(
                "landing", f'its work conflicts with that of "{unlanded[0].id}", which has yet to land'
            )
        if candidate.speculative:  # on the tip it may conflict no longer
            return self._stack(node, node.work or Work())
        others = _sharing(neighbours(self._run, node), candidate.conflicts)
        evidence = (
            f"the work conflicts with what has landed since it began, in {listing(candidate.conflicts)}"
        )
        return Conflict(evidence + "".join(map(_intent, others)))

    def _failed(self, node: Node, candidate: Candidate, now: float) -> Turn:
        queue, check = self._queue, candidate.failed_check
        assert candidate.failure is not None
        if waiting := self._behind(node, candidate, now):
            return waiting
        if queue.red_base(candidate):
            return Wait("base", f"`{check}` fails on the branch's tip too", False)
        if candidate.crowded and node.stream.merges:
            return self._verify(node, alone=True)
        if check and check not in queue.enforced and (candidate.parent, check) not in queue.bases:
            return self._queued if queue.checking else "base"
        return Blame(candidate.failure)

    def _behind(self, node: Node, candidate: Candidate, now: float) -> Turn | None:
        """Wait for the candidates ahead, or overtake a slow one once that is quicker.

        None if first in line.
        """
        if not (ahead := self._queue.ahead(node)):
            return None
        slow = next((other for other in ahead if not candidate_of(other).judged), None)
        # A step that has been overtaken never overtakes, so that two cannot go on displacing each other.
        free = node.work is not None and node.work.overtaker is None
        if (
            slow is not None
            and free
            and all(n.work and n.work.claim.isdisjoint(candidate.paths) for n in ahead)
        ):
            began = candidate_of(slow).began
            # Overtaking costs the slow step this much checking.
            head_start = max(candidate.began - began, 0.0) if began else 0.0
            due = candidate.ended + max(candidate.ended - candidate.began + head_start, SHORTEST_PATIENCE)
            if now >= due:
                self._emit(ev.Overtaken(step=slow.id, by=node.id))
                return self.next(node, now)  # if the slow one was not running, nothing else would wake this
            self._timers.deadline(node.id, due)
        return self._queued


def claimed(queue: MergeQueue, node: Node, paths: Collection[str]) -> Node | None:
    """A step that conflicted before `node` did, has claimed one of these files, and is able to go on."""
    for other in queue.claims:
        if other is node:
            break
        at_work = other.state == "running" or (other.state == "pending" and other.hold in BRIEF_HOLDS)
        if at_work and other not in queue.chain and other.work and not other.work.claim.isdisjoint(paths):
            return other
    return None


def must_wait_to_rework(queue: MergeQueue, node: Node) -> Node | None:
    """The step that a conflicted step must wait for, because it is about to change the same files."""
    files = node.work.claim if node.work else frozenset()
    return claimed(queue, node, files) or next(iter(_sharing(queue.chain, files)), None)


def neighbours(run: Run, node: Node) -> list[Node]:
    """The steps that change a file of this step's, and have landed or queued ahead since this step began."""
    work = node.work
    if work is None or work.candidate is None:
        return []
    return _sharing(newer(run, node), work.candidate.paths)


def newer(run: Run, node: Node) -> list[Node]:
    queue, since = run.queue, node.work.since if node.work else 0
    ahead = queue.ahead(node) if node is not queue.stacking else queue.chain
    return [other for other in (*(it.node for it in queue.landed[since:]), *ahead) if other is not node]


def _sharing(nodes: Iterable[Node], paths: Collection[str]) -> list[Node]:
    return [n for n in nodes if n.work and n.work.candidate and not n.work.candidate.paths.isdisjoint(paths)]


def _outside(node: Node) -> bool:
    """Whether its work is tried on the tip, beside the chain: before a review, or to confirm a conflict."""
    assert node.work is not None
    candidate = node.work.candidate
    return node.work.unreviewed(node.step) or bool(
        candidate and candidate.conflicts and candidate.speculative
    )


def _retrying(node: Node) -> bool:
    """Whether its checks are being run again alone."""
    return (
        node.work is not None and node.work.candidate is not None and node.work.candidate.failure is not None
    )


def _intent(node: Node) -> str:
    step = node.step
    words = "\n".join(filter(None, (step.title, clip(step.instructions, LONGEST_INTENT)))) or step.run or ""
    return f'\n\nKeep what step "{node.id}" did there. Its task was: {words}'
