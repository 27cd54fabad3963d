"""All that awaits a person, with the project's plans and runs."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from foreplan.core import views
from foreplan.core.state import ENDED
from foreplan.errors import ForeplanError
from foreplan.plan.model import Json
from foreplan.project import approvals, documents
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.web.desk import Desk
from foreplan.web.watch import Watch, Watches

ENDED_SHOWN = 50


def plan_file(parts: Parts, name: str) -> Path:
    """The only way from a request to a file. Links are followed first, so none leads out."""
    with suppress(OSError, ValueError, RuntimeError):
        file = (parts.root / name).resolve()
        if file.is_relative_to(parts.root) and file.suffix in (".md", ".json") and file.is_file():
            listed = file.is_relative_to((parts.root / parts.config.plans_dir).resolve())
            if listed or parts.journal.runs(path=parts.relative(file)):
                return file
    folder = parts.config.plans_dir
    raise ForeplanError(f'"{name}" is not a plan file of this project\n  Plans are kept in {folder}/.')


class Files:
    """Each plan file is read once for all pages, until it changes."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[object, Document | str]] = {}
        self._lock = threading.Lock()

    def read(self, parts: Parts, file: Path) -> Document | str:
        """The plan, or why it cannot be read."""
        with self._lock:
            stamp = documents.stamp(file), file.stat().st_ctime_ns
            if file not in self._read or self._read[file][0] != stamp:
                try:
                    self._read[file] = stamp, documents.load(parts, file)
                except ForeplanError as error:
                    self._read[file] = stamp, str(error).replace(f"{parts.root}/", "").partition("\n")[0]
            return self._read[file][1]


class InboxFeed:
    def __init__(self, desk: Desk, watches: Watches, files: Files) -> None:
        self._desk, self._watches, self._files = desk, watches, files
        self._runs: dict[str, tuple[Watch, object, dict[str, Json]]] = {}

    def read(self) -> dict[str, Json]:
        parts = self._desk.parts
        ids = parts.journal.runs()
        ended = [id for id in ids if parts.journal.stopped_as(id) in ENDED]
        hidden = set(ended[:-ENDED_SHOWN])
        self._runs = {id: self._run(id) for id in ids if id not in hidden}
        runs = sorted((row for _, _, row in self._runs.values()), key=lambda row: -row["at"])
        for n, row in enumerate(runs):
            if row["state"] not in ("running", *ENDED) and (fault := self._desk.faults.get(row["run"])):
                runs[n] = row | {"reason": fault}
        plans, folder, children = [], parts.root / parts.config.plans_dir, set(ids)
        for file in sorted(folder.rglob("*"), reverse=True):
            inside = file.relative_to(folder).parts
            if inside[0] not in children and not any(name.startswith(".") for name in inside):
                with suppress(ForeplanError, OSError):  # it is no plan file, or has just gone
                    plans.append(self._plan(parts, plan_file(parts, str(file))))
        return {"runs": runs, "older": len(hidden), "plans": plans, "folder": parts.config.plans_dir}

    def _run(self, id: str) -> tuple[Watch, object, dict[str, Json]]:
        watch = self._watches.get(id)
        with watch.current():
            mark, known = (watch.run.length, watch.live), self._runs.get(id)
            if known is not None and known[1] == mark:
                return known
            return watch, mark, watch.summary(views.result(watch.run, watch.live))

    def _plan(self, parts: Parts, file: Path) -> dict[str, Json]:
        path, document = parts.relative(file), self._files.read(parts, file)
        if isinstance(document, str):
            return {"path": path, "title": file.name, "state": "invalid", "reason": document}
        state, reason = self._standing(parts, document, path)
        plan = document.plan
        return {"path": path, "title": plan.title, "total": len(plan.steps), "state": state, "reason": reason}

    def _standing(self, parts: Parts, document: Document, path: str) -> tuple[str, str]:
        verdict = parts.journal.decision(document.digest)
        if verdict is not None and verdict.kind == "rejected":
            return "rejected", f"{verdict.by}: {verdict.why}"
        # A plan that its run has taken up is spoken for by that run, which knows of its revisions too.
        for id in [] if document.plan.inputs else parts.journal.runs(path=path)[-1:]:
            if self._runs[id][0].has_had(document.digest) if id in self._runs else verdict is not None:
                return "started", ""
        try:
            objection = approvals.objection(parts, document)
        except ForeplanError as error:
            return "invalid", str(error).partition("\n")[0]
        return ("unapproved", objection) if objection else ("approved", "")
