"""When assumptions are tried again, and what follows when one is broken."""

from __future__ import annotations

from collections.abc import Iterator

from foreplan.core import cleanup
from foreplan.core import events as ev
from foreplan.core.facts import Emit, Facts
from foreplan.core.graph import lineage, within
from foreplan.core.node import Node, Stream
from foreplan.core.outcomes import Outcomes
from foreplan.core.protocols import Outcome
from foreplan.core.revisions import describe
from foreplan.core.state import Run
from foreplan.plan.durations import spell
from foreplan.plan.model import Assumption

Named = tuple[Stream, str]  # an assumption, by its stream and its id there

SHORTEST_PAUSE, LONGEST_PAUSE = 0.5, 30.0  # seconds between tries of an assumption that steps wait for


def in_words(assumption: Assumption) -> bool:
    """Whether the assumption has no check or tool, so that only a model can judge it."""
    return not assumption.check and assumption.tool is None


def unchecked(outcome: Outcome) -> str:
    """An assumption that cannot be tried counts as broken, with this as the evidence."""
    return f"It could not be checked: {outcome.reason or outcome.result}"


def _broken(stream: Stream, id: str) -> list[ev.ReplanRequested]:
    return [request for request in stream.requests if (request.cause, request.subject) == ("assumption", id)]


def _affects(assumption: Assumption, node: Node) -> bool:
    """Whether the step relies on the assumption. An owed clean-up does only if `affects` names it."""
    if assumption.affects:
        return node.step.id in assumption.affects
    return not (node.step.always and cleanup.is_owed(node))


class Assumptions:
    def __init__(self, run: Run, facts: Facts, emit: Emit, outcomes: Outcomes) -> None:
        self._run, self._config, self._emit, self._outcomes = run, facts.config, emit, outcomes
        self._versions: dict[Stream, str | None] = {}
        self._assuming: dict[Stream, None] = {}  # the streams that have had assumptions
        self._finished = 0
        self.any = False  # most plans have no assumptions, and their steps then skip this work
        self.due: dict[Named, None] = {}

    def notice(self, stream: Stream) -> None:
        """Make assumptions due when a run starts or resumes, and when a new version is adopted."""
        if self._versions.get(stream) != stream.digest:
            self._versions[stream] = stream.digest
            if stream.assumptions:
                self._assuming[stream] = None
            self.any = self.any or bool(stream.assumptions)
            self.due |= {(stream, id): None for id in stream.awaited}
            self._fall_due(stream, words=False)

    def step_finished(self) -> None:
        self._finished += 1
        for every, words in ((self._config.recheck_every, False), (self._config.review_every, True)):
            if every is not None and self._finished % every == 0:
                for stream in self._assuming:
                    if self._run.streams.get(stream.id) is stream:
                        self._fall_due(stream, words)

    def _fall_due(self, stream: Stream, words: bool) -> None:
        for id, assumption in stream.assumptions.items():
            if in_words(assumption) == words:
                self.due[stream, id] = None
        self._run.dirty[stream.recheck] = None

    def take(self, stream: Stream) -> tuple[list[Named], list[Named]]:
        """The stream's due assumptions: those to try, and those that no longer matter."""
        wanted: list[Named] = []
        moot: list[Named] = []
        for named in [named for named in self.due if named[0] is stream]:
            id = named[1]
            matters = (
                id in stream.assumptions and not _broken(stream, id) and any(self._unstarted(stream, id))
            )
            (wanted if matters else moot).append(named)
        return wanted, moot

    def next_try(self, which: Named) -> float:
        """When to try a due assumption. The longer that steps have waited for it, the longer the pause."""
        stream, id = which
        if id not in stream.awaited:
            return 0.0
        since, last = stream.awaited[id]
        pause = min(max((last - since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
        return min(last + pause, since + stream.assumptions[id].deadline)

    def under(self, node: Node) -> list[Named]:
        """The assumptions that affect a step, its planner steps' included."""
        return [
            (member.stream, id)
            for member in lineage(node)
            for id, assumption in member.stream.assumptions.items()
            if _affects(assumption, member if assumption.affects else node)
        ]

    def before_once(self, node: Node) -> list[Named]:
        return [(stream, id) for stream, id in self.under(node) if not in_words(stream.assumptions[id])]

    def _unstarted(self, stream: Stream, id: str) -> Iterator[Node]:
        """The affected steps that have yet to start, last first, since a search finds one soonest there."""
        assumption = stream.assumptions[id]
        for node in map(stream.nodes.__getitem__, reversed(assumption.affects or stream.nodes)):
            if any(self._exposed(assumption, node)):
                yield node

    def _exposed(self, assumption: Assumption, node: Node) -> Iterator[Node]:
        """The step, or those of its child plan, if they have yet to start and rely on the assumption."""
        for member in within([node]):
            waiting = member.unstarted and not member.edges.ended
            if waiting and (assumption.affects or _affects(assumption, member)):
                yield member

    def tried(self, which: Named, evidence: str | None, now: float) -> None:
        """Record the verdict on an assumption, and act on it. `evidence` is None if the assumption holds."""
        (stream, id), run = which, self._run
        if (assumption := stream.assumptions.get(id)) is None:
            return
        holds, since = evidence is None, stream.awaited.get(id, (now,))[0]
        awaited = not holds and assumption.otherwise == "hold" and now < since + assumption.deadline
        self._emit(
            ev.AssumptionTried(
                stream=stream.id, assumption=id, holds=holds, evidence=evidence or "", awaited=awaited
            )
        )
        if awaited:
            self.due[which] = run.dirty[stream.recheck] = None
        if holds or awaited:
            return
        nodes = list(self._unstarted(stream, id))[::-1]
        waited = f"\nIt did not come to hold within {spell(assumption.deadline)}."
        # Steps that were trying it at the same moment were left out of an earlier request.
        named = {step for request in _broken(stream, id) for step in request.steps}
        request = ev.ReplanRequested(
            stream=stream.id,
            cause="assumption",
            subject=id,
            evidence=f"{assumption.text}\n{evidence}{waited * (assumption.otherwise == 'hold')}",
            steps=[node.step.id for node in nodes if node.step.id not in named],
        )
        goes_on = run.goes_on(stream)
        if assumption.otherwise == "cancel" and run.cancel is None:
            self._emit(ev.CancelRequested(by="Foreplan", why=describe(request)))
        elif assumption.otherwise in (None, "replan") and stream.on_failure == "replan" and goes_on:
            if request.steps:
                self._emit(request)
        else:
            for node in [member for it in nodes for member in self._exposed(assumption, it)]:
                self._outcomes.fail(node, "assumption", describe(request))
