"""The files in the project's folder of plans: listing them, and adding one for an agent."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foreplan.core import events as ev
from foreplan.errors import ForeplanError, errors_in
from foreplan.plan.format.files import write_text
from foreplan.plan.plan import read_file, read_text
from foreplan.plan.validate import validate
from foreplan.project import clearance, documents, listing
from foreplan.project.components import Components
from foreplan.project.documents import Document
from foreplan.views.checks import CheckResult
from foreplan.views.listing import PlanSummary


class _Offered(NamedTuple):
    """The plans that a run has had or been offered, as of its first `length` events."""

    length: int = 0
    digests: frozenset[str] = frozenset()
    children: frozenset[str] = frozenset()  # the files of its child plans, within its folder


class PlanFolder:
    """Lists the plans folder, cheaply enough to poll: it rereads only changed files and new events."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self._files: dict[Path, tuple[object, Document | str]] = {}  # the plan, or why it cannot be read
        self._runs: dict[str, _Offered] = {}
        self._lock = threading.Lock()

    def summaries(self) -> list[PlanSummary]:
        components, found = self._components, []
        folder = components.root / components.config.plans_dir
        for file in sorted(folder.rglob("*"), reverse=True):
            inside = file.relative_to(folder).parts
            if file.suffix not in (".md", ".json") or any(name.startswith(".") for name in inside):
                continue
            if len(inside) > 1 and self._is_child(inside[0], "/".join(inside[1:])):
                continue  # a child plan is shown with its run
            with suppress(OSError, RuntimeError):  # it has just gone, or is a link that leads nowhere
                if file.is_file() and file.resolve().is_relative_to(components.root):
                    found.append(self._summary(file.resolve()))
        return found

    def _summary(self, file: Path) -> PlanSummary:
        components = self._components
        path, document = components.relative(file), self._read(file)
        if isinstance(document, str):
            return PlanSummary(path=path, title=file.name, state="invalid", reason=document)
        plan, verdict = document.plan, components.journal.decision(document.digest)
        found = PlanSummary(path=path, title=plan.title, steps=len(plan.steps), state="approved")
        if verdict is not None and verdict.kind == "rejected":
            return replace(found, state="rejected", reason=f"{verdict.by}: {verdict.why}")
        # Once a run has this plan, the run's state says more than the approval, as it covers revisions too.
        latest = [] if plan.inputs else listing.ids(components, file, None, last=1)
        if latest and document.digest in self._had(latest[0]).digests:
            return replace(found, state="started")
        try:
            places = (None, *components.config.environments)
            objections = [clearance.of(components, document, place).objection for place in places]
        except ForeplanError as error:
            return replace(found, state="invalid", reason=str(error).partition("\n")[0])
        return replace(found, state="unapproved", reason=objections[0] or "") if all(objections) else found

    def _read(self, file: Path) -> Document | str:
        with self._lock:
            stamp = documents.stamp(file), file.stat().st_ctime_ns
            if file not in self._files or self._files[file][0] != stamp:
                try:
                    self._files[file] = stamp, documents.load(self._components, file)
                except ForeplanError as error:
                    reason = str(error).replace(f"{self._components.root}/", "").partition("\n")[0]
                    self._files[file] = stamp, reason
            return self._files[file][1]

    def _is_child(self, run: str, name: str) -> bool:
        return self._components.journal.family(run) is not None and name in self._had(run).children

    def _had(self, run: str) -> _Offered:
        known = self._runs.get(run, _Offered())
        events = self._components.journal.events(run, known.length)
        plans = [event for event in events if isinstance(event, ev.RunStarted | ev.VersionProposed)]
        self._runs[run] = found = _Offered(
            known.length + len(events),
            known.digests | {event.digest for event in plans},
            known.children | {f"{it.stream}.md" for it in plans if isinstance(it, ev.VersionProposed)},
        )
        return found


def write(components: Components, name: str, text: str, replaces: str | None) -> CheckResult:
    folder = (components.root / components.config.plans_dir).resolve()
    file = (components.root if "/" in name else folder) / name
    plain = name.isprintable() and file.suffix in (".md", ".json") and file.name[0] not in ".-"
    if not plain or file.parent.resolve() != folder or file.is_symlink():
        raise ForeplanError(
            f"{name!r} is not a plan's name\n"
            f"  Give a .md or .json file directly in {components.config.plans_dir}, and not a link."
        )
    path = components.relative(file)
    if file.exists():
        current = read_file(file)
        if current.plan is None or current.plan.digest != replaces:
            raise ForeplanError(
                f"{path} exists, and `replaces` is not its digest: a person may have edited it\n"
                "  Read it again, and pass the digest that checking it gives. Or choose another name."
            )
    if components.secrets.found_in(text):
        raise ForeplanError("the plan holds a secret's value\n  A step can read it from the environment.")
    reading = read_text(text, path)
    found = list(reading.diagnostics)
    found += validate(reading.plan, components.catalogue, reading.source) if reading.plan else []
    found.sort(key=lambda problem: problem.line or 0)
    if reading.plan is None or errors_in(found):
        return CheckResult(False, None, found)
    write_text(folder / file.name, text)
    return CheckResult(True, reading.plan.digest, found)
