"""The files of a run's plans, and whether a person has edited them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from foreplan.core import events as ev
from foreplan.core.node import Stream
from foreplan.core.state import Run
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.project import documents, standing
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.settings.location import slug
from foreplan.views.listing import as_typed

LOOKS_BACK = 50  # how many of a file's latest approvals are searched


def file_of(components: Components, run: Run, stream: Stream) -> Path | None:
    if run.start.path is None:
        return None
    if stream.parent is None:
        return components.root / run.start.path
    return components.root / components.config.plans_dir / run.id / f"{stream.id}.md"


def on_disk(components: Components, run: Run, offered: Document | None) -> dict[str, Document]:
    """Each stream's plan as it now stands in its file. `offered` is the top-level plan, if already read."""
    found = {} if offered is None else {"": offered}
    for stream in run.streams.values():
        file = file_of(components, run, stream)
        finished = stream.parent is not None and stream.parent.state in ("done", "undone")
        if stream.id not in found and file is not None and file.is_file() and not finished:
            unedited = stream.proposal is None and last_seen(components, file) in stream.own
            found |= {} if unedited else {stream.id: documents.load(components, as_typed(file))}
    if "" in found and predates(components, run, run.root, found[""]):
        del found[""]
    return found


def predates(components: Components, run: Run, stream: Stream, document: Document) -> bool:
    """Whether the file may be a replica's outdated copy, which must not count as an edit of the run."""
    if components.settings.journal is None or stream.parent is not None or run.ended:
        return False
    if stream.proposal is not None and document.digest in (stream.proposal.digest, stream.proposal.written):
        return False
    if document.digest in stream.own:
        return True
    record = standing.decision(components, run, document.digest)
    if record is not None and record.number <= run.start.record:
        return True
    return superseded(components, document, run.start.environment, run.start.inputs)


def superseded(
    components: Components, document: Document, environment: str | None, inputs: Mapping[str, Json]
) -> bool:
    """Whether this version is approved, but so is a later version of its file. Only with a shared journal."""
    journal, path = components.journal, document.path_in(components)
    if components.settings.journal is None or path is None:
        return False

    def approved(digest: str) -> bool:
        record = journal.decision(digest, environment, inputs)
        return record is not None and record.kind == "approved"

    start = ev.RunStarted(digest="", nonce="", environment=environment, inputs=dict(inputs))
    # Fetch one record first, since the newest nearly always settles the question.
    records = (it for n in (1, LOOKS_BACK) for it in journal.plan_records(path=path, kind="approved", last=n))
    latest = next((it for it in records if it.covers(start) and not it.copy and approved(it.digest)), None)
    return latest is not None and latest.digest != document.digest and approved(document.digest)


def last_seen(components: Components, file: Path, data: bytes | None = None) -> str | None:
    """The plan digest that `remember` stored for exactly these bytes. This saves parsing a large plan."""
    with suppress(OSError, ValueError):
        hashed, digest = _memo(components, file).read_text().split()
        if hashed == hashlib.sha256(file.read_bytes() if data is None else data).hexdigest():
            return digest
    return None


def remember(components: Components, file: Path, data: bytes, digest: str) -> None:
    memo = _memo(components, file)
    memo.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    memo.touch(mode=0o600)
    memo.write_text(f"{hashlib.sha256(data).hexdigest()} {digest}")


def remember_read(components: Components, document: Document) -> None:
    if document.file is not None and document.file.is_file():
        with suppress(OSError):
            data = document.file.read_bytes()
            if documents.stamp(document.file) == document.stamp:
                remember(components, document.file, data, document.digest)


def remove_child_files(components: Components, run: Run, digests: Collection[str]) -> None:
    """Delete the run's child plan files that hold one of these plans. Files that a person edited stay."""
    for stream in run.streams.values():
        if stream.parent is not None and (file := file_of(components, run, stream)):
            _memo(components, file).unlink(missing_ok=True)
            with suppress(OSError, ForeplanError):
                if documents.load(components, file).digest in digests:
                    file.unlink()
                    for folder in file.parents[: stream.id.count("/") + 1]:
                        folder.rmdir()


def _memo(components: Components, file: Path) -> Path:
    return components.settings.project_state / "seen" / slug(components.relative(file))


def parent_of(components: Components, file: Path | None) -> tuple[Run, str] | None:
    """If this is the file of a child plan: its run, and its planner step."""
    if file is None or file.suffix != ".md":
        return None
    folder = (components.root / components.config.plans_dir).resolve()
    if not file.resolve().is_relative_to(folder):
        return None
    id, *steps = file.resolve().relative_to(folder).with_suffix("").parts
    run = components.journal.load(id) if steps else None
    node = run.nodes.get("/".join(steps)) if run else None
    return (run, node.id) if run and node and node.kind.plans else None
