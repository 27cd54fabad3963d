"""Which run a request means. The same plan with the same inputs is the same run, unless its caller names it.

An id is `NAME[@ENVIRONMENT][-PERIOD][-NUMBER]`. The name is the caller's, or else the file's stem and a hash
of the inputs. Runs that `--again` makes are numbered, and belong to the family of the first.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from foreplan.core.hashing import fingerprint
from foreplan.errors import ForeplanError
from foreplan.journal import Store
from foreplan.plan.inputs import bind
from foreplan.plan.model import Json
from foreplan.project.documents import Document
from foreplan.project.parts import Parts
from foreplan.project.periods import Every
from foreplan.views.wording import command


@dataclass(frozen=True)
class Request:
    """What someone has asked to run."""

    document: Document
    inputs: Mapping[str, Json] = field(default_factory=dict)
    id: str | None = None
    again: bool = False
    every: Every | None = None
    environment: str | None = None


@dataclass(frozen=True)
class Identity:
    inputs: dict[str, Json]  # all of them, typed
    chosen: dict[str, Json]  # those that differ from their defaults
    family: str
    alias: str | None  # the family with no regard to defaults, so that changing one makes no new run


def identify(parts: Parts, request: Request) -> Identity:
    document, id = request.document, request.id
    if id is not None:
        _require_usable(parts.journal, id)
    bound = bind(document.plan, request.inputs)
    chosen = {it.name: bound[it.name] for it in document.plan.inputs if bound[it.name] != it.default}
    suffix = f"@{request.environment}" if request.environment else ""
    if id is not None:
        return Identity(bound, chosen, id + suffix, None)
    return Identity(bound, chosen, family(document, bound) + suffix, family(document, chosen) + suffix)


def latest(journal: Store, identity: Identity) -> str | None:
    """The run that a request goes on with, unless it asks for a new one."""
    known = journal.runs(family=identity.family) or (identity.alias and journal.aliased(identity.alias))
    return known[-1] if known else None


def family(document: Document, inputs: Mapping[str, Json]) -> str:
    stem = document.file.stem if document.file else f"plan-{document.digest[3:15]}"
    return f"{stem}-{fingerprint(inputs)[:10]}" if inputs else stem


def fresh(journal: Store, family: str) -> str:
    if not (known := journal.runs(family=family)):
        return family
    names = (f"{family}-{number}" for number in itertools.count(len(known) + 1))
    return next(name for name in names if not journal.runs(family=name))


def _require_usable(journal: Store, id: str) -> None:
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
