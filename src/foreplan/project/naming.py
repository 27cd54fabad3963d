"""A run's id. The same plan with the same inputs is the same run, unless its caller names it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from foreplan.core.hashing import fingerprint
from foreplan.errors import ForeplanError
from foreplan.journal import Journal
from foreplan.plan.model import Json
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.views.wording import command


def family(document: Document, inputs: Mapping[str, Json]) -> str:
    """The id of the first such run. Those that `--again` makes are numbered after it."""
    stem = document.file.stem if document.file else f"plan-{document.digest[3:15]}"
    return f"{stem}-{fingerprint(inputs)[:10]}" if inputs else stem


def fresh(journal: Journal, family: str) -> str:
    if not (known := journal.runs(family=family)):
        return family
    names = (f"{family}-{number}" for number in itertools.count(len(known) + 1))
    return next(name for name in names if not journal.runs(family=name))


def require_usable(journal: Journal, id: str) -> None:
    """For an id that someone has chosen."""
    if not id.strip() or "/" in id or not id.isprintable() or id[0] in ".-" or len(id) > 200:
        raise ForeplanError(f"{id!r} cannot be a run's id\n  Use up to 200 letters, digits, - and _.")
    if (first := journal.family(id)) not in (None, id):
        raise ForeplanError(
            f"run {id} is a repeat of {first}\n  Go on with it by resume, or choose another id."
        )


def refuse_renamed(parts: Parts, document: Document, inputs: Mapping[str, Json]) -> None:
    """Under a new name, a plan would keep its approval, get a new run, and do again what it has done."""
    journal = parts.journal
    limited = {rule.tool for rule in parts.config.policy if rule.same and rule.max_calls == 1}
    for path in {verdict.path for verdict in journal.verdicts(digest=document.digest)}:
        if document.file is None or path is None or (parts.root / path).exists():
            continue
        for id in journal.runs(family=family(replace(document, file=Path(path)), inputs)):
            nodes = (n for n in parts.find(id).nodes.values() if n.intent and n.intent.effect == "once")
            acted = (
                n for n in nodes if n.state != "undone" and (n.receipt or n.running or n.next == "probe")
            )
            if node := next((node for node in acted if node.step.tool not in limited), None):
                raise ForeplanError(
                    f'this plan has been run as {path}, and a new run would repeat step "{node.id}"\n'
                    f"  That run goes on under its own id. See: {command('status', id)}\n"
                    "  For a new run all the same, add --again."
                )
