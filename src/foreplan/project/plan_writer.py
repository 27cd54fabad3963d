"""Writes adopted revisions and child plans to their files and ticks boxes, but never over an edit."""

from __future__ import annotations

import asyncio
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan.comments import save_revision
from foreplan.plan.encoding import decode
from foreplan.plan.format.files import ticked, write_bytes
from foreplan.plan.plan import read_text
from foreplan.project import edits
from foreplan.project.components import Components
from foreplan.project.documents import stamp

SHORTEST_PAUSE = 0.2


class PlanFileWriter:
    """Keeps one run's plan files up to date, for as long as one engine drives the run."""

    def __init__(self, components: Components, note: Callable[[Run, str], None]) -> None:
        self._components, self._note = components, note
        self._due: asyncio.TimerHandle | None = None
        self._pause = SHORTEST_PAUSE

    def __call__(self, run: Run, events: Sequence[ev.Event]) -> None:
        if run.start.path is None:
            return
        versioned: dict[str, None] = {}
        for event in events:
            if type(event) is ev.VersionProposed and event.base is None and not event.edited:
                self._make_room(run, event.stream)
            if type(event) is ev.VersionProposed or type(event) is ev.VersionAdopted:
                versioned[event.stream] = None
        if run.stop is not None:
            self._write_all(run)
            return
        if versioned:
            self._write(run, filter(None, map(run.streams.get, versioned)))
        if self._due is None and ev.StepEnded in map(type, events):
            self._due = asyncio.get_running_loop().call_later(self._pause, self._write_all, run)

    def _make_room(self, run: Run, step: str) -> None:
        """Move aside any file at a new child plan's path, where it would be taken for an edit of the plan."""
        file = edits.file_of(self._components, run, run.streams[step]) if step in run.streams else None
        if file is not None and file.exists():
            names = (file.with_name(f"{file.name}.{number}.old") for number in itertools.count(1))
            with suppress(OSError):
                file.rename(next(name for name in names if not name.exists()))

    def _write_all(self, run: Run) -> None:
        if self._due is not None:
            self._due.cancel()
        self._due, began = None, time.monotonic()
        self._write(run, run.streams.values())
        # Huge or many files must not slow the run.
        self._pause = max(SHORTEST_PAUSE, 20 * (time.monotonic() - began))

    def _write(self, run: Run, streams: Iterable[Stream]) -> None:
        for stream in streams:
            file = edits.file_of(self._components, run, stream)
            if file is not None and (stream.parent is not None or not stream.plan.inputs):
                # The file is only a view: it may be gone, read-only, or half way through an edit.
                with suppress(OSError, UnicodeError, ForeplanError):
                    self._update(run, stream, file)

    def _update(self, run: Run, stream: Stream, file: Path) -> None:
        wanted = stream.digest or (stream.proposal.digest if stream.proposal else None)
        if wanted is None:
            return
        if stream.parent is not None and not file.exists():
            run.plans[wanted].save(file)
        before, data = stamp(file), file.read_bytes()
        digest = edits.last_seen(self._components, file, data)
        digest = digest or read_text(decode(data, str(file)).text, str(file)).require().digest
        note = f"{file.name} was edited while the run was live. An edit takes effect once it is approved."
        if not (digest in run.digests or digest in stream.own or run.undo or run.cancel) and all(
            earlier.text != note for earlier in run.notes
        ):
            self._note(run, note)
        if digest not in (stream.own if stream.adopted else run.digests) or stamp(file) != before:
            return
        if digest != wanted:
            others = self._components.journal.runs(path=run.start.path, unfinished=True)
            if stream.parent is None and set(others) - {run.id}:
                return  # the file's other runs would take the revision for an edit
            save_revision(file, run.plans[wanted])
            before, data = stamp(file), file.read_bytes()
        done = [id for id, node in stream.nodes.items() if node.state == "done"]
        new = ticked(data, done)
        if len(new) != len(data):  # a box held a no-break space, which is longer than its tick
            if stamp(file) == before:
                write_bytes(file, new)
        elif new != data:
            # In place: if an editor replaces the file meanwhile, its version stands.
            with file.open("r+b", buffering=0) as opened:
                if stamp(opened.fileno()) == before:
                    for offset, byte in _differences(data, new):
                        os.pwrite(opened.fileno(), byte, offset)
        if digest == wanted:
            edits.remember(self._components, file, new, wanted)


def _differences(old: bytes, new: bytes) -> Iterator[tuple[int, bytes]]:
    """Each byte that ticking has changed, and its offset. In UTF-16 a box holds two bytes."""
    for box in re.finditer(rb"(?<=\[)\0?x\0?", new):
        yield from ((at, new[at : at + 1]) for at in range(*box.span()) if new[at] != old[at])
