"""The prompts that open and close in a live run. Only what has changed is looked at again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from foreplan.core import events as ev
from foreplan.core import prompts, proposals
from foreplan.core.node import Node
from foreplan.core.people import Prompt
from foreplan.core.state import Run

Key: TypeAlias = tuple[str, str, str | None]
Subject: TypeAlias = tuple[str, str]  # "run", "stream", "question" or "step", and its id

_FAR_REACHING = (ev.EngineStarted, ev.CancelRequested, ev.UndoRequested)


def key_of(prompt: Prompt) -> Key:
    return prompt.kind, prompt.id, prompt.digest


class PromptWatch:
    """Create this after the run's scheduler, which resets `run.watchers` and reports the touched steps."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.open: dict[Key, Prompt] = {}
        self._about: dict[Subject, list[Key]] = {}
        self._touched: dict[Node, None] = {}
        self._begun = False
        run.watchers.append(self._touched)

    def update(self, events: Sequence[ev.Event]) -> tuple[list[Prompt], list[Key]]:
        """Take all the events since the last call. Gives the prompts that have opened, and those closed."""
        opened: list[Prompt] = []
        closed: list[Key] = []
        for subject in self._subjects(events):
            found = {key_of(it): it for it in prompts.placed(self.run, self._prompts(*subject))}
            for key in self._about.pop(subject, ()):
                if key not in found:
                    closed.append(key)
                    del self.open[key]
            if found:
                opened += [prompt for key, prompt in found.items() if key not in self.open]
                self._about[subject] = list(found)
                self.open |= found
        self._touched.clear()
        return opened, closed

    def stands(self, prompt: Prompt) -> bool:
        """Whether the prompt is open at this moment, and not only as of the last update."""
        id = prompt.id
        subjects = (
            ("run", ""),
            ("stream", id),
            ("stream", id.rpartition("/")[0]),
            ("question", id),
            ("step", id),
        )
        return any(prompt in prompts.placed(self.run, self._prompts(*subject)) for subject in subjects)

    def _subjects(self, events: Sequence[ev.Event]) -> Iterable[Subject]:
        run, nodes, streams, known = self.run, list[Node](), list[str](), list[Subject]()
        for event in events:
            if isinstance(event, ev.StepEvent):
                nodes += [run.nodes[event.step]] if event.step in run.nodes else []
            elif isinstance(event, ev.StreamEvent):
                streams.append(event.stream)
            if isinstance(event, _FAR_REACHING) or _revises(run, event):
                self._begun = False
        if not self._begun:
            self._begun, known = True, list(self._about)
            nodes, streams = [*run.attention, *run.unknown], list(run.streams)
        nodes += [*self._touched, *run.dirty]
        streams += [node.id for node in nodes if node.kind.plans]
        asked = [(it, it.questions) for id in dict.fromkeys(streams) if (it := run.streams.get(id))]
        questions = [stream.prefix + id for stream, ids in asked for id in ids]
        questions += [node.stream.prefix + id for node in nodes for id in node.edges.questions]
        steps = [node.id for node in nodes] if self.open or run.attention or run.unknown else []
        by_kind = {"run": [""], "stream": streams, "question": questions, "step": steps}
        return dict.fromkeys([*((kind, id) for kind, ids in by_kind.items() for id in ids), *known])

    def _prompts(self, kind: str, id: str) -> Iterable[Prompt | None]:
        run = self.run
        if kind == "step":
            if (node := run.nodes.get(id)) is None:
                return ()
            return prompts.of_step(run, node) if node in run.attention else None, prompts.of_output(run, node)
        if kind == "stream":
            waiting = proposals.awaiting_in(run, run.streams[id]) if id in run.streams else ()
            return (prompts.of_proposal(run, proposal) for proposal in waiting)
        if kind == "question":
            return [prompts.of_question(run, id)]
        return prompts.of_stale(run), prompts.red_base(run)


def _revises(run: Run, event: ev.Event) -> bool:
    """Whether the event replaces a version, which may take away questions and whole child plans."""
    if not isinstance(event, ev.VersionAdopted):
        return False
    return event.stream not in run.streams or len(run.streams[event.stream].tried) > 1
