"""A run's id. The same plan with the same inputs is the same run, unless its caller names it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from foreplan.core.hashing import fingerprint
from foreplan.errors import ForeplanError
from foreplan.journal import Journal
from foreplan.plan.model import Json
from foreplan.project.documents import Document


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
